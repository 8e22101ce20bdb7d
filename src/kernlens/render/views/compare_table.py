"""The rows of a comparison as a table."""

import heapq
from collections import Counter
from collections.abc import Sequence

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.compare.rows import ONE_SIDED, Change, ComparisonRow, clipped
from kernlens.analysis.compare.run_length import moves_data
from kernlens.analysis.significance import Verdict
from kernlens.model.costs import Basis
from kernlens.model.sites import Function, Kernel, Site
from kernlens.render.document import Cell, Column, Row, Span, Style, Table
from kernlens.render.views.describe import prop_kind
from kernlens.units import MISSING, amount, count, counted, ratio

STYLES: dict[Verdict, Style] = {Verdict.WORSE: "bad", Verdict.BETTER: "good"}
_FEWEST_ROWS = 10
_TITLE_WIDTH, _NAME_WIDTH, _DETAIL_WIDTH = 9, 60, 78
_LONGEST_NAME = 400
_MOST_LINES = 4
_TRIFLE = 0.001
_POOL = round(2 / _TRIFLE)
"""Beyond this many rows, the others are trifles."""


def chosen(comparison: Comparison, limit: int | None) -> list[ComparisonRow]:
    """Return the rows to print. Beyond `limit`, those that moved least are summed in one."""
    entries = comparison.listed()
    if limit is None or comparison.options.top is not None:
        return entries
    trifle = _TRIFLE * comparison.whole

    # Functions come and go with single samples.
    timed = comparison.metric.basis is Basis.TIMED and not comparison.mixed_bases

    def is_notable(entry: ComparisonRow) -> bool:
        if not timed or entry.verdict in STYLES:
            return timed
        return (entry.verdict in ONE_SIDED or bool(entry.changes)) and _size(entry) >= trifle

    exact = comparison.metric.basis is Basis.SIMULATED
    pool = entries
    if not comparison.by and len(entries) > 2 * _POOL:  # ranked, so the largest are at the ends
        pool = [*entries[:_POOL], *entries[-_POOL:]]
    notable = list(filter(is_notable, pool))
    size = limit
    if comparison.options.show == "all" and not exact:
        size = min(limit, max(len(notable), _FEWEST_ROWS))
    others = [entry for entry in pool if not is_notable(entry)]
    largest = heapq.nlargest(size, notable, key=_size)
    largest += heapq.nlargest(size - len(largest), others, key=_size)
    kept = {id(entry) for entry in largest if entry.difference or not exact}
    if gain := comparison.largest_gain(pool):
        kept.add(id(gain))
    if comparison.blame:
        kept.add(id(comparison.blame.row))
    shown: list[ComparisonRow] = []
    rest: list[ComparisonRow] = []
    for entry in entries:
        (shown if id(entry) in kept else rest).append(entry)
    return [*shown, ComparisonRow.rest(rest)] if len(rest) > 1 else entries


def _size(entry: ComparisonRow) -> float:
    return abs(entry.candidate.total - entry.baseline.total)


def table(comparison: Comparison, entries: Sequence[ComparisonRow], lines: bool) -> Table:
    labels = comparison.baseline.label, comparison.candidate.label
    old, new = labels if max(map(len, labels)) <= _TITLE_WIDTH else ("baseline", "candidate")
    unit = "ms" if comparison.metric.unit == "ms" else comparison.metric.name
    columns = {
        "id": Column("id"),
        "name": Column(", ".join(comparison.by) or _title(comparison.noun), "text"),
        "old": Column(old, "number"),
        "new": Column(new, "number"),
        "difference": Column(f"+/- {unit}", "number"),
        "ratio": Column("ratio", "number"),
        "interval": Column("95% int.", "number"),
        "verdict": Column("verdict"),
    }
    del columns["new" if comparison.replicated else "interval"]  # both don't fit in 80 columns
    if comparison.noun != "kernel":
        del columns["id"]
    names = Counter(e.name for e in (comparison.entries if comparison.noun == "function" else ()))
    rows = []
    for entry in entries:
        cells = _cells(comparison, entry)
        verbatim = _original_lines(comparison, entry) if lines else ()
        if entry.group:
            details = _group_details(comparison, entry)
        else:
            details = _details(entry, has_namesake=names[entry.name] > 1)
        rows.append(Row([cells[name] for name in columns], details, verbatim))
    return Table(list(columns.values()), rows)


def quantity(comparison: Comparison, value: float) -> str:
    if comparison.metric.unit != "ms":
        return count(value)
    # One number of decimals lines a column up. A value that it would blur keeps its own.
    whole = comparison.whole
    decimals = 3 if whole < 10 else 2 if whole < 1e4 else 1 if whole < 1e6 else 0
    return f"{value:,.{decimals}f}" if abs(value) > 0.99 / 10**decimals else amount(value)


def signed(comparison: Comparison, value: float) -> str:
    if abs(value) < 1e-9:  # what is left of rounding in a sum
        return "0"
    return f"{'+' if value > 0 else ''}{quantity(comparison, value)}"


def factor_of(comparison: Comparison, value: float | None) -> str:
    """By turns, a change of 1% counts, so it needs a third decimal."""
    fine = comparison.method == "turns" and value is not None and 0.1 <= value < 10
    return f"{value:.3f}x" if fine else ratio(value)


def span_of(comparison: Comparison, interval: tuple[float, float]) -> str:
    fine = comparison.method == "turns" and interval[1] < 10
    return "-".join(f"{end:.3f}" for end in interval) if fine else span(interval)


def span(interval: tuple[float, float]) -> str:
    low, high = interval
    if high >= 1000:
        return f"{low:.2f}-999+" if low < 999 else "over 999"
    return "-".join(f"{end:.2f}" if end < 10 else f"{end:.0f}" for end in interval)


def words(change: Change) -> str:
    number = amount if change.field.endswith("_ms") else count
    old, new = (
        "unset" if value is None else value if isinstance(value, str) else number(value)
        for value in change[1:]
    )
    if change.field == "op" and None in change:
        return f"{'new op' if change.baseline is None else 'no more'}: {change.baseline or new}"
    return f"{change.field}: {old} -> {new}"


def _title(noun: str) -> str:
    return "op" if noun == "kernel" else noun


def _cells(comparison: Comparison, entry: ComparisonRow) -> dict[str, Cell]:
    is_rest = not (entry.baseline_sites or entry.candidate_sites)
    added, removed = entry.verdict is Verdict.ADDED, entry.verdict is Verdict.REMOVED
    factor = entry.total_ratio
    # Simulated counts are exact, and a change of 0.3% would read as 1.00x.
    exact = comparison.metric.basis is Basis.SIMULATED and factor is not None and factor < 10
    return {
        "id": entry.site.id if entry.site else "",
        "name": clipped(entry.name, _LONGEST_NAME if entry.group else _NAME_WIDTH),
        "old": MISSING if added else quantity(comparison, entry.baseline.total),
        "new": MISSING if removed else quantity(comparison, entry.candidate.total),
        "difference": signed(comparison, entry.difference),
        "ratio": f"{factor:.4f}x" if exact else factor_of(comparison, factor),
        "interval": span_of(comparison, entry.interval) if entry.interval else "",
        "verdict": "" if is_rest else Span(entry.verdict.value, STYLES.get(entry.verdict, "plain")),
    }


def _group_details(comparison: Comparison, entry: ComparisonRow) -> list[str | Span]:
    by, site = comparison.by, entry.site
    about = [entry.fields.get(name) for name in ("layer_type", "line") if name not in by]
    named = [value for change in entry.changes for value in change[1:]]
    if isinstance(site, Kernel) and "kernel" in by:
        about += [site.id, site.shape]
    elif site and "op" not in by and site.op not in (entry.name, *about, *named):
        about.append(clipped(site.op or "", _NAME_WIDTH))
    changes = [words(_shortened(change)) for change in entry.changes]
    return [*_packed(about), *(Span(line, "warn") for line in _packed(changes))]


def _shortened(change: Change) -> Change:
    old, new = (clipped(v, _NAME_WIDTH) if isinstance(v, str) else v for v in change[1:])
    return Change(change.field, old, new)


def _details(entry: ComparisonRow, has_namesake: bool) -> list[str | Span]:
    site = entry.site
    what: list[str] = []
    if len(entry.name) > _NAME_WIDTH:
        what.append(clipped(entry.name, _LONGEST_NAME))
    measured: list[str | None] = []
    if isinstance(site, Kernel):
        what += _packed([site.node, site.shape, *_how(entry, site)])
        measured = _calls(entry)
    elif isinstance(site, Function):
        ops = {other.op for other in (*entry.baseline_sites, *entry.candidate_sites)}
        op = site.op if len(ops) == 1 and site.op != site.name else None
        what += _packed([op, (site.file or site.library) if has_namesake else None])
    if not entry.changes:
        return [*_packed([*what, *_packed(measured)])]
    changed = _packed([*measured, *map(words, entry.changes)])
    return [*what, *(Span(line, "warn") for line in changed)]


def _how(entry: ComparisonRow, kernel: Kernel) -> list[str | None]:
    """Describe what stayed as it was; the rest is among the changes."""
    changed = {change.field for change in entry.changes}
    pooled = max(len(entry.baseline_sites), len(entry.candidate_sites)) > 1
    parts = {"prop_kind": prop_kind(kernel.prop_kind, short=True), "impl": kernel.impl}
    if moves_data(kernel) and not pooled:
        parts["layout"] = kernel.layout
    found = [text for field, text in parts.items() if field not in changed]
    if pooled:
        found.append(f"pools {len(entry.baseline_sites)} -> {len(entry.candidate_sites)} kernels")
    return found


def _calls(entry: ComparisonRow) -> list[str | None]:
    calls = entry.candidate.calls or entry.baseline.calls
    counted_elsewhere = any(change.field == "calls" for change in entry.changes)
    return [
        counted(calls, "call") if calls and not counted_elsewhere else None,
        f"fastest {ratio(entry.best_ratio)}" if entry.best_ratio is not None else None,
    ]


def _packed(parts: Sequence[str | None]) -> list[str]:
    """Join parts into as few lines as keep each part whole."""
    lines: list[str] = []
    for part in filter(None, parts):
        if lines and len(lines[-1]) + 2 + len(part) <= _DETAIL_WIDTH - 2:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    return lines


def _original_lines(comparison: Comparison, entry: ComparisonRow) -> list[str]:
    def of(label: str, sites: Sequence[Site]) -> list[str]:
        found = [f"{label}: {s.line}" for s in sites if isinstance(s, Kernel) and s.line]
        more = len(found) - _MOST_LINES
        return [*found[:_MOST_LINES], f"{label}: and {more:,} more"] if more > 0 else found

    return of(comparison.baseline.label, entry.baseline_sites) + of(
        comparison.candidate.label, entry.candidate_sites
    )
