"""Puts the analyses together as one page."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from kernlens.analysis.annotate.annotation import Annotation
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.build import compare
from kernlens.analysis.compare.comparison import CompareOptions, Comparison, Side
from kernlens.analysis.summary import ProfileSummary, SummaryOptions, summarize
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel
from kernlens.render.document import Block
from kernlens.render.html import assets, difference, layers, markup, sites, source, thinning, trees
from kernlens.render.views import simulated

# The inputs share the rows and the points. Long names can still make the data too large for its
# target, and then a smaller part of each bound is tried.
_ROWS = 1_000
_POINTS = 60_000
_FEWEST_ROWS = 100
_BREAKDOWN_NODES = 4_000
_LAYERS = 1_500
_FLAME_NODES = 20_000
_DATA_BYTES = 2_500_000
_PARTS = (1, 0.6, 0.3, 0.1)


@dataclass(frozen=True)
class Report:
    summaries: list[ProfileSummary]
    """The baseline first; after each input, its companions."""
    annotations: list[Annotation | None]
    """One for each summary."""
    comparisons: list[Comparison]
    """Of each other input with the baseline."""
    refusals: list[str]
    """Why an input could not be compared."""
    beside: list[Block]
    """Simulated counts beside real time."""
    options: CompareOptions

    @property
    def holds_source(self) -> bool:
        functions = (entry for found in self.annotations if found for entry in found.functions)
        return any(listing.source.path for entry in functions for listing in entry.listings)

    @property
    def inputs(self) -> list[str]:
        return [summary.profile.label for summary in self.summaries if not summary.companion]

    def position(self, side: Side) -> int:
        names = [(summary.profile.label, summary.profile.format) for summary in self.summaries]
        return names.index((side.label, side.format))

    def scale(self, position: int) -> float:
        """Return what brings an input's run to the length of the shortest that was compared."""
        scales = {}
        for found in self.comparisons:
            scales[self.position(found.baseline)] = 1.0
            scales[self.position(found.candidate)] = found.candidate.scale / found.baseline.scale
        return scales[position] / max(scales.values()) if position in scales else 1


def analyse(profiles: Sequence[Profile], options: CompareOptions, search: SourceSearch) -> Report:
    """The first profile is the baseline."""
    chosen = SummaryOptions(("kernel",), options.selection, sort=options.metric)
    summaries = summarize(profiles, chosen).profiles
    annotations = [source.annotation_of(summary, search) for summary in summaries]
    by_basis = {summary.metric.basis: summary for summary in summaries}
    if len(profiles) == 2 and set(by_basis) == {Basis.SIMULATED, Basis.SAMPLED}:
        beside = simulated.side_by_side(by_basis[Basis.SIMULATED], by_basis[Basis.SAMPLED])
        return Report(summaries, annotations, [], [], list(beside), options)
    comparisons, refusals = [], []
    for candidate in profiles[1:]:
        if _names_samples(profiles[0], candidate) or _names_samples(candidate, profiles[0]):
            continue
        try:
            comparisons.append(compare(profiles[0], candidate, options))
        except KernlensError as refusal:
            refusals.append(str(refusal))
    return Report(summaries, annotations, comparisons, refusals, [], options)


def _names_samples(log: Profile, samples: Profile) -> bool:
    """Tell whether a log was given to put shapes on the samples of its run, and not to compare."""
    logged = log.pooled()
    return any(isinstance(site, Function) and site.kernel in logged for site in samples.pooled())


def render(report: Report) -> bytes:
    for part in _PARTS:
        profiles, comparisons = _contents(report, part)
        data = assets.embedded_json({"profiles": profiles, "comparisons": comparisons})
        if len(data) <= _DATA_BYTES or report.options.top:
            break
    script = assets.script()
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


def _contents(report: Report, part: float) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the data of each profile and of each comparison, within `part` of the bounds."""
    count = len(report.summaries)
    rows = report.options.top or max(round(part * _ROWS / count), _FEWEST_ROWS)
    comparisons = [
        {"baseline": report.position(found.baseline), "candidate": report.position(found.candidate)}
        | difference.data_of(found, rows)
        for found in report.comparisons
    ]
    return [_profile(report, position, rows, part) for position in range(count)], comparisons


def _profile(report: Report, position: int, limit: int, part: float) -> dict[str, Any]:
    summary = report.summaries[position]
    profile, metric, rows = summary.profile, summary.metric, summary.all_rows[:limit]
    noun = "kernel" if metric.basis is Basis.TIMED else "function"
    table = sites.table(summary, rows)
    totals = {row.site: row.totals[profile.metric] for row in rows if isinstance(row.site, Kernel)}
    calls = thinning.series_of(profile, totals, round(part * _POINTS / len(report.summaries)))
    for site, row in zip(table["sites"], rows, strict=True):
        site["calls"] = calls.get(row.site) if isinstance(row.site, Kernel) else None
    model = layers.tree_of(summary)
    shares_label = summary.companion or profile.companions
    return table | {
        "label": f"{profile.label} ({profile.format})" if shares_label else profile.label,
        # Series 0 is the baseline's grey, which an input alone should not get.
        "series": report.inputs.index(profile.label) if len(report.inputs) > 1 else 1,
        "peer_group": f"{metric.name} {profile.format if summary.companion else ''}",
        "unit": "ms" if metric.unit == "ms" else metric.name,
        "whole": summary.whole,
        "noun": noun,
        "has_calls": bool(calls),
        "left_out": _left_out(summary, limit, noun),
        "levels": trees.LEVELS[metric.basis],
        "breakdown": trees.breakdown(summary, round(part * _BREAKDOWN_NODES)),
        "scale": report.scale(position),
        "layers": model and layers.table(model, round(part * _LAYERS)),
        "steps": None if summary.companion else layers.steps(profile),
        "flames": trees.flames(summary, model, round(part * _FLAME_NODES)),
        "source": source.data_of(report.annotations[position]),
    }


def _left_out(summary: ProfileSummary, limit: int, noun: str) -> str | None:
    if not (rest := summary.all_rows[limit:]):
        return None
    return (
        f"These are the {limit:,} costliest {noun}s. The other {len(rest):,} hold "
        f"{sum(map(summary.share, rest)):.1%} of the total; `--top` lists more."
    )
