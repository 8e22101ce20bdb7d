"""Puts the analyses together as one page."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from kernlens.analysis.annotation import Annotation
from kernlens.analysis.compare import compare
from kernlens.analysis.comparison import CompareOptions, Comparison, Side
from kernlens.analysis.sources import SourceSearch
from kernlens.analysis.summary import ProfileSummary, SummaryOptions, summarize
from kernlens.errors import KernlensError
from kernlens.profile import Basis, Kernel, Profile
from kernlens.render import simulated
from kernlens.render.document import Block
from kernlens.render.html import assets, difference, markup, sites, source, thinning, trees

# These bound the page's data, whatever the size of the inputs. The inputs share them.
_ROWS = 1_000
_POINTS = 60_000
_FEWEST_ROWS = 100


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

    def position(self, side: Side) -> int:
        names = [(summary.profile.label, summary.profile.format) for summary in self.summaries]
        return names.index((side.label, side.format))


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
        try:
            comparisons.append(compare(profiles[0], candidate, options))
        except KernlensError as refusal:
            refusals.append(str(refusal))
    return Report(summaries, annotations, comparisons, refusals, [], options)


def render(report: Report) -> bytes:
    rows = report.options.top or max(_ROWS // len(report.summaries), _FEWEST_ROWS)
    profiles = [_profile(report, position, rows) for position in range(len(report.summaries))]
    comparisons = [
        {"baseline": report.position(found.baseline), "candidate": report.position(found.candidate)}
        | difference.data_of(found, rows)
        for found in report.comparisons
    ]
    charted = comparisons or any(s["calls"] or s["intensity"] for p in profiles for s in p["sites"])
    plotly = assets.plotly() if charted else ""
    script = assets.script()
    page = markup.template({site["id"] for p in profiles for site in p["sites"]}).render(
        report=report,
        profiles=profiles,
        version=version("kernlens"),
        policy=assets.policy(filter(None, (script, plotly))),
        styles=assets.styles(),
        data=assets.embedded_json({"profiles": profiles, "comparisons": comparisons}),
        plotly=plotly and assets.packed(plotly),
        script=script,
    )
    return page.encode(errors="replace")


def _profile(report: Report, position: int, limit: int) -> dict[str, Any]:
    summary = report.summaries[position]
    profile, metric, rows = summary.profile, summary.metric, summary.all_rows[:limit]
    noun = "kernel" if metric.basis is Basis.TIMED else "function"
    table = sites.table(summary, rows)
    totals = {row.site: row.totals[profile.metric] for row in rows if isinstance(row.site, Kernel)}
    calls = thinning.series_of(profile, totals, _POINTS // len(report.summaries))
    for site, row in zip(table["sites"], rows, strict=True):
        site["calls"] = calls.get(row.site) if isinstance(row.site, Kernel) else None
    return table | {
        "label": f"{profile.label} ({profile.format})" if summary.companion else profile.label,
        "series": position if len(report.summaries) > 1 else 1,
        "peer_group": f"{metric.name} {profile.format * summary.companion}",
        "unit": "ms" if metric.unit == "ms" else metric.name,
        "whole": summary.whole,
        "noun": noun,
        "has_calls": bool(calls),
        "left_out": _left_out(summary, limit, noun),
        "levels": trees.LEVELS[metric.basis],
        "breakdown": trees.breakdown(summary),
        "flame": trees.flame(summary),
        "source": source.data_of(report.annotations[position]),
    }


def _left_out(summary: ProfileSummary, limit: int, noun: str) -> str | None:
    if not (rest := summary.all_rows[limit:]):
        return None
    return (
        f"These are the {limit:,} costliest {noun}s. The other {len(rest):,} hold "
        f"{sum(map(summary.share, rest)):.1%} of the total; `--top` lists more."
    )
