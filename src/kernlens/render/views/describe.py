"""The words for a kernel and for a profile, the same in every table."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from kernlens.analysis.findings.thresholds import STARVED_SHARE
from kernlens.analysis.summary import mean_of, steps_of
from kernlens.model.costs import CREATE_TIME
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel
from kernlens.registry import format_named, library_named
from kernlens.render.document import Paragraph, Span
from kernlens.units import amount, counted, percent

_SHORT_PROP_KINDS = {
    "forward_training": "fwd_train",
    "forward_inference": "fwd_infer",
    "backward_data": "bwd_data",
    "backward_weights": "bwd_weights",
}


def prop_kind(kind: str | None, *, short: bool = False) -> str:
    if kind in (None, "undef"):
        return ""
    return _SHORT_PROP_KINDS.get(kind, kind) if short else kind


def kernel_details(kernel: Kernel) -> list[str]:
    """Return the lines that tell a kernel from the others of its op."""
    device = None if kernel.device in ("cpu", "CPUExecutionProvider") else kernel.device
    what = (kernel.node, kernel.shape)
    how = (prop_kind(kernel.prop_kind), device, kernel.impl, kernel.dtype, kernel.layout)
    fusion = f"+ {kernel.fusion}" if kernel.fusion else None
    lines = ["  ".join(filter(None, parts)) for parts in (what, (*how, fusion))]
    joined = "  ".join(filter(None, lines))
    return [line for line in ([joined] if len(joined) <= 76 else lines) if line]


def timed_profile(profile: Profile, *, companion: bool = False) -> Paragraph:
    """Return the opening lines for a profile of timed kernels."""
    steps = steps_of(profile)
    calls, ms = counted(profile.calls or 0, "call"), f"{amount(profile.total_ms)} ms"
    if not steps:
        total = f"{calls}, {ms}"
    elif companion and steps["median_ms"]:
        share = percent((profile.total_ms or 0) / steps.get("mean_ms", steps["median_ms"]))
        total = f"{ms} in {calls}, {share} of the step"
    else:
        total = f"{ms} a step, {calls}"
    if len(profile.runs) > 1:
        total += f" (mean of {len(profile.runs)} launches)"
    title = Span(f"{profile.label} ({profile.format}): {total}", "bold")
    about = (Span(line, "dim") for line in _about(profile))
    return Paragraph([title, *(_steps(profile, steps) if steps and not companion else ()), *about])


def _steps(profile: Profile, steps: dict[str, Any]) -> Iterator[str | Span]:
    waited = median(run.conditions.run_queue_share or 0 for run in profile.runs)
    took_turns = any(run.steps and run.steps.pair for run in profile.runs)  # which deducts it
    if waited >= STARVED_SHARE and not took_turns:
        yield Span(
            f"It waited for a core {min(waited, 1):.0%} of the time, so these times are too long.",
            "warn",
        )
    if steps["cold"]:
        yield Span(
            "This is one cold step, with its start-up costs. Call the model in a loop to see "
            "a warm one.",
            "warn",
        )
    else:
        tail = f"; p95 {amount(steps['p95_ms'])} ms" if steps["p95_ms"] else ""
        count = counted(steps["count"], "step")
        statistic = "Median"
        if "mean_ms" in steps:
            statistic, count = "Mean", f"{count} in turns,"
            tail = f"; median {amount(steps['median_ms'])} ms{tail}"
        yield f"{statistic} of {count} after {steps['warmup']} of warm-up{tail}."
    sentences = []
    if steps["in_ops"] is not None:
        sentences.append(f"{percent(steps['in_ops'])} of it is in ops.")
    if (overhead := steps["tracing_overhead"]) is not None:
        cost = f"{overhead:.0%} longer" if overhead >= 0.005 else "no longer"
        sentences.append(f"Traced steps took {cost}, and are not in the median.")
    if sentences:
        yield " ".join(sentences)


def _about(profile: Profile) -> Iterator[str]:
    run = profile.runs[0]
    library = library_named(format_named(profile.format).library)
    setup = [
        f"{library.title} {run.version}" if library and run.version else run.version,
        run.isa,
        counted(run.threads, "thread") if run.threads else None,
        counted(run.processes, "process", "processes") if run.processes > 1 else None,
    ]
    if any(setup):
        yield ", ".join(filter(None, setup))
    yield from (f"{name}: {value}" for name, value in run.facts.items())
    if CREATE_TIME in profile.metrics:
        count = sum(cost.count for cost in profile.pooled(CREATE_TIME).values())
        yield (
            f"Creation, not in the total: {counted(profile.per_run(count), 'time')}, "
            f"{amount(profile.total(CREATE_TIME))} ms"
        )
    if not run.steps and (wall_ms := mean_of(profile, "wall_ms")):
        share = (profile.total_ms or 0) / wall_ms
        overlap = " (calls overlap)" if share > 1 else ""
        yield f"The calls explain {percent(share)} of {amount(wall_ms)} ms of wall time{overlap}"
