"""A sampled profile as a document: kernels by op, what is outside them, then all functions."""

import re
from collections.abc import Iterator
from typing import TypeVar

from kernlens.analysis.sampled import OTHER, Split, split
from kernlens.analysis.summary import DEFAULT_GROUPING, ProfileSummary, SummaryRow
from kernlens.model.costs import Metric
from kernlens.model.sites import Function
from kernlens.render.document import Bar, Block, Cell, Column, Heading, Paragraph, Row, Span, Table
from kernlens.render.views import describe
from kernlens.units import amount, count, counted, percent

Key = TypeVar("Key")

_OPS, _SHAPES, _OUTSIDE, _FUNCTIONS = 15, 10, 8, 15
_LONGEST_NAME = 70
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>")


def blocks(summary: ProfileSummary) -> Iterator[Block]:
    parts = split(summary.profile, summary.options.selection, summary.metric)
    yield _opening(summary, parts)
    if summary.options.by != DEFAULT_GROUPING and "kernel" not in summary.options.by:
        yield _grouped(summary)
        return
    if parts.ops:
        yield Heading("Kernels by op")
        yield _ops(summary, parts)
    if parts.without_op > 0.1 * parts.kernels:
        yield Paragraph(
            [
                f"For {percent(parts.without_op / parts.kernels)} of the kernels' cost, no stack "
                "shows which op called the routine. `kernlens record --with sampler` keeps stacks."
            ]
        )
    if parts.calls:
        yield Heading("oneDNN calls by shape")
        yield _shapes(summary, parts)
    if parts.outside and (parts.ops or set(parts.kinds) != {OTHER}):
        yield Heading("Outside the known kernels" if parts.ops else "Functions by kind")
        yield _outside(summary, parts)
    yield Heading("All functions, by exclusive " + ("time" if _is_time(summary.metric) else "cost"))
    yield _functions(summary)
    if not parts.ops and not summary.options.selection:
        yield Paragraph(
            [
                "No function is a kernel of a library that kernlens knows. To group your own "
                "kernels by op, name them with `kernlens summary --kernel-pattern REGEX`."
            ]
        )


def _opening(summary: ProfileSummary, parts: Split) -> Paragraph:
    profile, metric = summary.profile, summary.metric
    unit = "s" if _is_time(metric) else metric.name
    title = f"{profile.label} ({profile.format}): {_value(metric, parts.whole)} {unit} sampled"
    samples = profile.per_run(sum(cost.count for cost in profile.pooled(metric).values()))
    if samples and metric.unit != "samples":
        title += f", {counted(samples, 'sample')}"
    if len(profile.runs) > 1:
        title += f" (mean of {len(profile.runs)} launches)"
    lines: list[str | Span] = [Span(title, "bold")]
    lines += [Span(f"{name}: {text}", "dim") for name, text in profile.runs[0].facts.items()]
    halves = ", ".join(
        f"{name} {_value(metric, cost)} {unit} ({_share(cost, parts.whole)})"
        for name, cost in (("kernels", parts.kernels), ("elsewhere", parts.overhead))
    )
    selection = summary.options.selection
    if selection:
        lines.append(f"{selection} selects: {halves}")
    elif parts.ops:
        lines.append(f"In {halves}")
    return Paragraph(lines)


def _ops(summary: ProfileSummary, parts: Split) -> Table:
    shown, rest, others = _limited(summary, parts.ops, _OPS)
    named: list[tuple[Cell, float]] = [
        (op or f"{_short(name or '')} (op unknown)", cost) for (op, name), cost in shown
    ]
    if others:
        named.append((_others(others), rest))
    rows = [
        Row(
            [
                name,
                _value(summary.metric, cost),
                _share(cost, parts.kernels),
                _share(cost, parts.whole),
                Bar(cost / parts.kernels if parts.kernels else 0),
            ]
        )
        for name, cost in named
    ]
    numbers = _numbers(_title(summary.metric), "of kernels", "of run")
    return Table([Column("op", "text"), *numbers, Column("", "bar")], rows)


def _shapes(summary: ProfileSummary, parts: Split) -> Table:
    shown, rest, others = _limited(summary, parts.calls, _SHAPES)
    rows = [
        Row([call.id, call.op, *_figures(summary, cost)], describe.kernel_details(call))
        for call, cost in shown
    ]
    if others:
        rows.append(Row([_others(others), "", *_figures(summary, rest)]))
    numbers = _numbers(_title(summary.metric), "of run")
    return Table([Column("id"), Column("op", "text"), *numbers], rows)


def _outside(summary: ProfileSummary, parts: Split) -> Table:
    """Each kind with its total, and under it those of its functions that are among the top."""
    shown = dict(_limited(summary, parts.outside, _OUTSIDE)[0])
    rows = []
    for kind, total in parts.kinds.items():
        names = [name for name, its_kind in parts.outside if its_kind == kind]
        own = [name for name in names if (name, kind) in shown and len(names) > 1]
        several = counted(len(names), "function") + (", among them:" if own else "")
        what = _short(names[0]) if len(names) == 1 else several
        rows.append(Row([Span(kind, "bold"), what, *_figures(summary, total)]))
        for name in own:
            cells = (_short(name), *_figures(summary, shown[name, kind]))
            rows.append(Row(["", *(Span(text, "dim") for text in cells)]))
    numbers = _numbers(_title(summary.metric), "of run")
    return Table([Column("kind"), Column("function", "text"), *numbers], rows)


def _functions(summary: ProfileSummary) -> Table:
    rows = []
    for row in summary.rows(_FUNCTIONS):
        if isinstance(site := row.site, Function):
            role = site.op or ("kernel" if site.kind == "kernel" else "")
            cells: list[Cell] = [site.id, _short(site.name), role]
        else:
            cells = ["", _others(row.others), ""]
        rows.append(Row([*cells, *_row_figures(summary, row)]))
    columns = [Column("id"), Column("function", "text"), Column("op or kind", "text")]
    return Table([*columns, *_row_columns(summary)], rows)


def _grouped(summary: ProfileSummary) -> Table:
    names = summary.options.by
    rows = []
    for row in summary.rows(2 * _FUNCTIONS):
        cells: list[Cell] = [row.fields.get(name) or "-" for name in names]
        if row.others:
            cells = [_others(row.others), *[""] * (len(names) - 1)]
        rows.append(Row([*cells, *_row_figures(summary, row)]))
    columns = [Column(name.replace("_", " "), "text") for name in names]
    return Table([*columns, *_row_columns(summary)], rows)


def _row_metrics(summary: ProfileSummary) -> list[Metric]:
    asked = summary.options.show
    others = [m for m in summary.profile.metrics if m.name in asked or not asked]
    return [metric for metric in others if metric != summary.metric]


def _row_columns(summary: ProfileSummary) -> list[Column]:
    return _numbers(_title(summary.metric), "of run", *map(_title, _row_metrics(summary)))


def _row_figures(summary: ProfileSummary, row: SummaryRow) -> list[str]:
    more = [_value(metric, row.totals[metric]) for metric in _row_metrics(summary)]
    return [*_figures(summary, row.totals[summary.metric]), *more]


def _limited(
    summary: ProfileSummary, costs: dict[Key, float], default: int
) -> tuple[list[tuple[Key, float]], float, int]:
    """Return the rows to show, then the cost and the number of the others."""
    options = summary.options
    ranked = list(costs.items())
    shown = ranked[: options.top or (None if options.threshold is not None else default)]
    least = (options.threshold or 0) / 100 * summary.whole
    shown = [(key, cost) for key, cost in shown if cost >= least]
    return shown, sum(cost for _, cost in ranked[len(shown) :]), len(ranked) - len(shown)


def _short(name: str) -> str:
    """Leave out template arguments, which can fill a screen. JSON and CSV keep them."""
    name = name.replace("(anonymous namespace)::", "")
    head, tail = name[:1], name[1:]  # a Rust method starts with its type in angle brackets
    while len(tail) > _LONGEST_NAME and (cut := _INNERMOST_ARGUMENTS.sub("\0", tail)) != tail:
        tail = cut
    return head + tail.replace("\0", "<...>")


def _numbers(*titles: str) -> list[Column]:
    return [Column(title, "number") for title in titles]


def _others(number: int) -> Span:
    return Span(counted(number, "other"), "dim")


def _figures(summary: ProfileSummary, cost: float) -> list[str]:
    return [_value(summary.metric, cost), _share(cost, summary.whole)]


def _is_time(metric: Metric) -> bool:
    return metric.unit == "ms"


def _title(metric: Metric) -> str:
    return "seconds" if _is_time(metric) else metric.name


def _value(metric: Metric, cost: float) -> str:
    if not _is_time(metric):
        return count(cost)
    return f"{cost / 1000:,.3f}" if cost >= 0.5 or not cost else amount(cost / 1000)


def _share(cost: float, whole: float) -> str:
    return percent(cost / whole if whole else None)
