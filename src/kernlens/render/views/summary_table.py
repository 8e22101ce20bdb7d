"""A summary's rows as a table, with several profiles side by side."""

import zlib
from collections.abc import Callable, Hashable

from kernlens.analysis.grouping import is_device_work
from kernlens.analysis.summary import ProfileSummary, SummaryOptions, SummaryRow
from kernlens.model.origins import ORIGIN_FIELDS
from kernlens.model.sites import Kernel
from kernlens.render.document import Bar, Cell, Column, Row, Span, Table
from kernlens.render.views import describe
from kernlens.units import amount, count, counted, percent

DEFAULT_ROWS = 30
_LONGEST_NAME = 120

_Group = list[tuple[ProfileSummary, SummaryRow]]


def table(parts: list[ProfileSummary], options: SummaryOptions) -> Table:
    single = "kernel" in options.by
    groups = _groups(parts)
    # A shape is as wide as the table, so it goes under its row unless it is all there is.
    names = [name for name in options.by if name not in ("shape", "kernel")]
    names = list(dict.fromkeys(["id", *names, "op"])) if single else names or ["shape"]
    rows = [row for group in groups for _, row in group if not row.others]
    names = [name for name in names if any(_label(row, name) for row in rows)] or names[:1]
    figures = _figures(parts[0], groups, single)
    columns = [
        Column(name.replace("_", " "), "label" if name == "id" else "text") for name in names
    ]
    lines = []
    for group in groups:
        for index, (part, row) in enumerate(group):
            cells: list[Cell] = [_label(row, name) if index == 0 else "" for name in names]
            if row.others:
                cells = [Span(counted(row.others, "other"), "dim"), *[""] * (len(names) - 1)]
            if len(parts) > 1:
                cells.append(part.profile.label)
            cells += [cell(part, row) for cell in figures.values()]
            lines.append(Row(cells, _details(row, names) if index == len(group) - 1 else ()))
    if len(parts) > 1:
        columns.append(Column("label", "text"))
    return Table([*columns, *figures], lines)


def _figures(
    first: ProfileSummary, groups: list[_Group], single: bool
) -> dict[Column, Callable[[ProfileSummary, SummaryRow], Cell]]:
    """Return the columns of numbers, each with what makes its cells."""
    every = [pair for group in groups for pair in group]
    longest = max((_weight(group) for group in groups if not group[0][1].only_waits), default=0)
    figures: dict[Column, Callable[[ProfileSummary, SummaryRow], Cell]] = {
        Column("calls", "number"): lambda _, row: count(row.count) if row.count else "",
        Column(_unit(first), "number"): lambda part, row: amount(row.totals[part.metric]),
    }
    if first.step_ms is None:
        figures[Column("share", "number")] = lambda part, row: percent(part.share(row))
    else:
        figures[Column("of step", "number")] = _of_step
    if any(row.device_ms and not is_device_work(part.profile) for part, row in every):
        figures[Column("device ms", "number")] = lambda _, row: amount(row.device_ms or None)
    if single:
        figures[Column("rate", "number")] = _rate
    else:
        figures[Column("", "bar")] = lambda part, row: Bar(
            row.totals[part.metric] / longest if longest and not row.only_waits else 0
        )
    if any(part.share_of_peak(row) for part, row in every):
        figures[Column("of peak", "number")] = _of_peak
    return figures


def _of_step(part: ProfileSummary, row: SummaryRow) -> str:
    return percent(row.totals[part.metric] / part.step_ms if part.step_ms else None)


def _of_peak(part: ProfileSummary, row: SummaryRow) -> str:
    return f"{share:.0%}" if (share := part.share_of_peak(row)) else ""


def _groups(parts: list[ProfileSummary]) -> list[_Group]:
    """Return the rows in groups of one key: the costliest op first, and within it likewise."""
    if len(parts) == 1:
        groups = [[(parts[0], row)] for row in parts[0].rows(DEFAULT_ROWS)]
    else:
        groups = _side_by_side(parts)
    first, *inner = parts[0].options.by
    if not inner or "kernel" in parts[0].options.by:
        return groups
    outer: dict[str | None, float] = {}
    for group in groups:
        value = group[0][1].fields.get(first)
        outer[value] = outer.get(value, 0) + _weight(group)

    def place(group: _Group) -> tuple[bool, bool, float, str]:
        row = group[0][1]
        value = row.fields.get(first)
        return bool(row.others), row.only_waits, -outer[value], value or ""

    return sorted(groups, key=place)


def _side_by_side(parts: list[ProfileSummary]) -> list[_Group]:
    groups: dict[Hashable, _Group] = {}
    for part in parts:
        for row in part.all_rows:
            groups.setdefault(row.key, []).append((part, row))
    options = parts[0].options
    ranked = sorted(groups.values(), key=_weight, reverse=True)
    kept = [
        group
        for group in ranked[: options.top or (None if options.threshold else DEFAULT_ROWS)]
        if any(100 * part.share(row) >= (options.threshold or 0) for part, row in group)
    ]
    shown = {group[0][1].key for group in kept}
    rests = [(part, [row for row in part.all_rows if row.key not in shown]) for part in parts]
    rest = [(part, SummaryRow.sum_of(rows)) for part, rows in rests if rows]
    return [*kept, rest] if rest else kept


def _weight(group: _Group) -> float:
    return max(row.totals[part.metric] for part, row in group)


def _unit(part: ProfileSummary) -> str:
    return "ms" if part.metric == part.profile.metric else part.metric.name


def _label(row: SummaryRow, name: str) -> str:
    if name == "id":
        return row.site.id if row.site else ""
    value = row.value(name)
    if name in ORIGIN_FIELDS and not value:
        return "(model)" if value == "" else "(none)"
    if name in ("op", "line") and row.only_waits:
        return f"{value} (waiting)"
    return describe.prop_kind(value) if name == "prop_kind" else _clipped(value or "")


def _clipped(name: str) -> str:
    """A generated GPU kernel's name can fill ten lines. The digest keeps two of them apart."""
    if len(name) <= _LONGEST_NAME or " " in name:
        return name
    return f"{name[: _LONGEST_NAME - 30]}...{zlib.crc32(name.encode(errors='replace')) >> 16:04x}"


def _details(row: SummaryRow, names: list[str]) -> list[str]:
    if isinstance(row.site, Kernel):
        return describe.kernel_details(row.site)
    shape = row.fields.get("shape")
    return [shape] if shape and "shape" not in names else []


def _rate(part: ProfileSummary, row: SummaryRow) -> str:
    gflops, gigabytes = part.rate(row)
    if gflops is not None:
        return f"{amount(gflops)} GFLOP/s"
    return "" if gigabytes is None else f"{amount(gigabytes)} GB/s"
