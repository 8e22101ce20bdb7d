"""A report as one page, whose data is bounded whatever the size of the inputs."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.analysis.grouping import is_device_work
from kernlens.analysis.summary import ProfileSummary, SummaryRow
from kernlens.experiments.tuning.result import Attempt
from kernlens.files import whole_file
from kernlens.model.costs import Basis
from kernlens.model.sites import Kernel
from kernlens.render.html import (
    assets,
    devices,
    difference,
    layers,
    markup,
    sites,
    source,
    thinning,
    trees,
)
from kernlens.render.html.report import Report, of_tuning
from kernlens.units import amount, percent

# The inputs share the rows and the points. Long names can still make the data too large for its
# target, and then a smaller part of each bound is tried.
_ROWS = 1_000
_POINTS = 60_000
_SLICES = 60_000
_FEWEST_ROWS = 100
_BREAKDOWN_NODES = 4_000
_LAYERS = 1_500
_FLAME_NODES = 20_000
_DATA_BYTES = 2_500_000
_PARTS = (1, 0.6, 0.3, 0.1)


def render(report: Report) -> bytes:
    for part in _PARTS:
        contents = _contents(report, part)
        data = assets.embedded_json(contents)
        if len(data) <= _DATA_BYTES or report.options.top:
            break
    profiles, script = contents["profiles"], assets.script()
    page = markup.template({site["id"] for p in profiles for site in p["sites"]}).render(
        report=report,
        profiles=profiles,
        version=version("kernlens"),
        policy=assets.policy(script),
        styles=assets.styles(),
        data=data,
        script=script,
    )
    return page.encode(errors="replace")


def write_tuning(folder: Path) -> Path:
    """Write the page of what `tune -o` kept into that folder, and return its path."""
    html = render(of_tuning(folder, CompareOptions(), SourceSearch()))
    with whole_file(path := folder / "report.html") as file:
        file.write(html)
    return path


def _contents(report: Report, part: float) -> dict[str, Any]:
    """Return the page's data, within `part` of the bounds."""
    count = len(report.summaries)
    rows = report.options.top or max(round(part * _ROWS / (count or 1)), _FEWEST_ROWS)
    with_devices = report.with_devices
    slices = round(part * _SLICES / (len(with_devices) or 1))
    return {
        "first": report.first,
        "profiles": [_profile(report, position, rows, part) for position in range(count)],
        "comparisons": [
            {side: report.position(getattr(found, side)) for side in ("baseline", "candidate")}
            | {"pair": pair}
            | difference.data_of(found, rows)
            for pair, first in enumerate(report.comparisons)
            for found in (first, *report.regrouped[pair])
        ],
        "devices": [
            devices.data_of(profile, slices) | {"profile": report.position(profile)}
            for profile in with_devices
        ],
        "trials": report.tuning
        and [_trial(one) for one in report.tuning.trials if one.status != "skipped"],
    }


def _trial(attempt: Attempt) -> dict[str, Any]:
    """As speed-ups. A remedy that can't be recommended gets no colour."""
    return {
        "ratio": attempt.ratio and 1 / attempt.ratio,
        "interval": attempt.interval and [1 / end for end in attempt.interval[::-1]],
        "verdict": attempt.verdict if attempt.status == "ok" else None,
    }


def _profile(report: Report, position: int, limit: int, part: float) -> dict[str, Any]:
    summary = report.summaries[position]
    profile, metric = summary.profile, summary.metric
    rows, rest = summary.all_rows[:limit], summary.all_rows[limit:]
    if not report.options.top:  # waits are ranked last however long they are
        rows += [row for row in rest if row.only_waits][:_FEWEST_ROWS]
        rest = [row for row in rest if all(row is not kept for kept in rows[limit:])]
    noun = "kernel" if metric.basis is Basis.TIMED else "function"
    table = sites.table(summary, rows)
    totals = {row.site: row.totals[profile.metric] for row in rows if isinstance(row.site, Kernel)}
    calls = thinning.series_of(profile, totals, round(part * _POINTS / len(report.summaries)))
    for site, row in zip(table["sites"], rows, strict=True):
        site["calls"] = calls.get(row.site) if isinstance(row.site, Kernel) else None
    model = layers.tree_of(summary)
    return table | {
        "label": _label(summary),
        # Series 0 is the baseline's grey, which an input alone should not get.
        "series": report.inputs.index(profile.label) if len(report.inputs) > 1 else 1,
        "peer_group": f"{metric.name} {profile.format if summary.companion else ''}",
        "unit": "ms" if metric.unit == "ms" else metric.name,
        "whole": summary.whole,
        "noun": noun,
        "has_calls": bool(calls),
        "left_out": _left_out(summary, rest, noun),
        "waiting": _waiting(summary),
        "scope": _scope(summary),
        "levels": trees.LEVELS[metric.basis],
        "breakdown": trees.breakdown(summary, round(part * _BREAKDOWN_NODES)),
        "scale": report.scale(position),
        "layers": model and layers.table(model, round(part * _LAYERS)),
        "steps": None if summary.companion else layers.steps(profile),
        "flames": trees.flames(summary, model, round(part * _FLAME_NODES)),
        "source": source.data_of(report.annotations[position], summary),
    }


def _label(summary: ProfileSummary) -> str:
    profile = summary.profile
    if not summary.companion and (profile.runs[0].steps or not profile.companions):
        return profile.label
    if is_device_work(profile):
        return f"{profile.label} (device)"
    on_host = not summary.companion and any(map(is_device_work, profile.companions))
    return f"{profile.label} ({'host' if on_host else profile.format})"


def _waiting(summary: ProfileSummary) -> str | None:
    waits = [row for row in summary.all_rows if row.only_waits]
    if not (ms := sum(row.totals[summary.metric] for row in waits)):
        return None
    return (
        f"Waiting takes {amount(ms)} ms ({percent(sum(map(summary.share, waits)))}), most in "
        f"{waits[0].value('op')}. It is not ranked as work."
    )


def _scope(summary: ProfileSummary) -> str | None:
    """A library's calls can be a sliver of the step, which their shares alone would hide."""
    if not summary.step_ms:
        return None
    return (
        f"Shares are of the {amount(summary.whole)} ms in {summary.profile.format}, which is "
        f"{percent(summary.whole / summary.step_ms)} of the step."
    )


def _left_out(summary: ProfileSummary, rest: Sequence[SummaryRow], noun: str) -> str | None:
    if not rest:
        return None
    listed, share = len(summary.all_rows) - len(rest), percent(sum(map(summary.share, rest)))
    return (
        f"These are the {listed:,} costliest {noun}s. The other {len(rest):,} hold {share} of the "
        "total; --top lists more."
    )
