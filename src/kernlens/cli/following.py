"""The commands to run after a result. Each is its words, without `kernlens`."""

import shlex
from collections.abc import Iterator, Sequence

from kernlens.analysis.grouping import has_origins
from kernlens.analysis.summary import DEFAULT_GROUPING, ProfileSummary, Summary
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile

Words = list[str]


def after_summary(summary: Summary, flags: Sequence[str]) -> list[Words]:
    """`flags` are those with which the inputs were read."""
    parts = [part for part in summary.profiles if not part.companion]
    profiles = [part.profile for part in parts]
    commands = list(_closer(parts[0], flags)) if len(parts) == 1 else []
    if len(parts) == 2 and profiles[0].format == profiles[1].format and named(profiles):
        commands.append(["compare", *named(profiles), *flags])
    return [*commands, *report(profiles, flags)]


def after_annotate(profiles: Sequence[Profile], flags: Sequence[str], asked: bool) -> list[Words]:
    """`asked` says that the user chose functions or files."""
    from kernlens.analysis.annotate.ops import installed_files

    first = profiles[0]
    commands = [
        ["annotate", first.path, *flags, "--function", name]
        for name in installed_files(first)[:1]
        if first.path and not asked
    ]
    return [*commands, *report(profiles, flags)]


def report(profiles: Sequence[Profile], flags: Sequence[str]) -> list[Words]:
    inputs = named(profiles)
    return [["report", *inputs, *flags, "-o", "report.html"]] if inputs else []


def _closer(part: ProfileSummary, flags: Sequence[str]) -> Iterator[Words]:
    profile, run = part.profile, part.profile.runs[0]
    if run.steps and run.command and not run.steps.cold:
        yield ["tune", "--", *shlex.split(run.command)]
    if profile.path is None:
        return
    counts_lines = profile.metric.basis is Basis.SIMULATED and profile.format != "cg-annotate"
    if counts_lines or has_origins(profile, "line"):
        yield ["annotate", profile.path, *flags]
    elif profile.metric.basis is Basis.TIMED and part.options.by == DEFAULT_GROUPING:
        yield ["summary", profile.path, *flags, "--by", "kernel", "--top", "10"]


def named(profiles: Sequence[Profile]) -> Words:
    """Return the arguments that name these inputs again; none if one can't be read twice."""
    words = []
    for profile in profiles:
        if profile.path is None:
            return []
        own_name = profile.path.rstrip("/").endswith(profile.label) or ":" in profile.label
        words += [profile.path] if own_name else ["-f", f"{profile.label}:{profile.path}"]
    return words
