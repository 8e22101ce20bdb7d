"""A comparison as the page's verdict and its rows."""

from typing import Any

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.compare.rows import ComparisonRow
from kernlens.render.html.sites import named
from kernlens.render.views.compare_table import span_of, words

_SITES_OF_A_SIDE, _SITES_OF_A_GROUP = 8, 1


def data_of(comparison: Comparison, limit: int) -> dict[str, Any]:
    """Return the `limit` rows that changed most, either way."""
    entries = sorted(comparison.entries, key=lambda entry: -abs(entry.difference))
    left_out = f"These are the {limit:,} that changed most, of {len(entries):,}."
    return {
        "unit": "ms" if comparison.metric.unit == "ms" else comparison.metric.name,
        "noun": comparison.noun,
        "of_sites": not comparison.by,
        "replicated": comparison.replicated,
        "total": {
            "name": "Total",
            "change": comparison.difference,
            "ratio": comparison.total_ratio,
            **_interval(comparison, comparison.interval),
            # Where a device's waiting decided it, the verdict is not about these rows.
            "verdict": None if comparison.waiting else comparison.verdict.value,
        },
        "row_count": len(entries),
        "rows": [_row(comparison, entry) for entry in entries[:limit]],
        "left_out": left_out if len(entries) > limit else None,
    }


def _row(comparison: Comparison, entry: ComparisonRow) -> dict[str, Any]:
    sides = (entry.baseline_sites, entry.candidate_sites)
    most = _SITES_OF_A_GROUP if entry.group else _SITES_OF_A_SIDE
    return _named(entry) | {
        "ids": [[site.id for site in sites[:most]] for sites in sides],
        "baseline": entry.baseline.total,
        "candidate": entry.candidate.total,
        "change": entry.difference,
        "ratio": entry.total_ratio,
        **_interval(comparison, entry.interval),
        "verdict": entry.verdict.value,
        "changes": [words(change).replace(" -> ", " → ") for change in entry.changes],
    }


def _named(entry: ComparisonRow) -> dict[str, Any]:
    if entry.site and not entry.group:
        return named(entry.site)
    facts = (entry.fields.get("layer_type"), entry.line, entry.site and entry.site.op)
    about = " · ".join(fact for fact in facts if fact and fact != entry.name)
    return {"id": "", "name": entry.name, "about": about, "line": entry.line}


def _interval(comparison: Comparison, interval: tuple[float, float] | None) -> dict[str, Any]:
    return {"interval": interval, "interval_text": interval and span_of(comparison, interval)}
