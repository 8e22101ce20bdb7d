"""A comparison as the page's verdict and its rows."""

from typing import Any

from kernlens.analysis.compare.comparison import Comparison, ComparisonRow
from kernlens.render.html.sites import named
from kernlens.render.views.compare_table import span, words

_SITES_OF_A_SIDE = 8


def data_of(comparison: Comparison, limit: int) -> dict[str, Any]:
    """Return the `limit` rows that changed most, either way."""
    entries = sorted(comparison.entries, key=lambda entry: -abs(entry.difference))
    left_out = f"These are the {limit:,} that changed most, of {len(entries):,}."
    return {
        "unit": "ms" if comparison.metric.unit == "ms" else comparison.metric.name,
        "noun": comparison.noun,
        "of_sites": comparison.noun != "layer",
        "replicated": comparison.replicated,
        "total": {
            "name": "Total",
            "change": comparison.difference,
            "ratio": comparison.total_ratio,
            **_interval(comparison.interval),
            "verdict": comparison.verdict.value,
        },
        "row_count": len(entries),
        "rows": [_row(entry) for entry in entries[:limit]],
        "left_out": left_out if len(entries) > limit else None,
    }


def _row(entry: ComparisonRow) -> dict[str, Any]:
    sides = (entry.baseline_sites, entry.candidate_sites)
    return (named(entry.site) if entry.site else {"id": "", "name": entry.name, "about": ""}) | {
        "ids": [[site.id for site in sites[:_SITES_OF_A_SIDE]] for sites in sides],
        "baseline": entry.baseline.total,
        "candidate": entry.candidate.total,
        "change": entry.difference,
        "ratio": entry.total_ratio,
        **_interval(entry.interval),
        "verdict": entry.verdict.value,
        "changes": [words(change).replace(" -> ", " → ") for change in entry.changes],
    }


def _interval(interval: tuple[float, float] | None) -> dict[str, Any]:
    return {"interval": interval, "interval_text": interval and span(interval)}
