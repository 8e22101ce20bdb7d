"""A summary as a document."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from kernlens.analysis.grouping import has_origins
from kernlens.analysis.summary import (
    DEFAULT_GROUPING,
    ProfileSummary,
    Summary,
    SummaryOptions,
    SummaryRow,
)
from kernlens.model.costs import Basis
from kernlens.model.origins import ORIGIN_FIELDS
from kernlens.model.sites import Kernel
from kernlens.render.document import Bar, Block, Cell, Column, Heading, Paragraph, Row, Span, Table
from kernlens.render.views import describe
from kernlens.units import amount, count, counted, percent

DEFAULT_ROWS = 30
_OVERVIEW_ROWS = 6


def blocks(summary: Summary) -> Iterator[Block]:
    by_basis = {
        basis: [part for part in summary.profiles if part.profile.metric.basis is basis]
        for basis in Basis
    }
    tables: dict[str | None, list[ProfileSummary]] = {}
    for part in by_basis[Basis.TIMED]:
        tables.setdefault(part.profile.format if part.companion else None, []).append(part)
    for parts in tables.values():
        yield from _timed(parts, summary.options)
    yield from _untimed(by_basis[Basis.SAMPLED], by_basis[Basis.SIMULATED])
    for part in summary.profiles:
        if part.findings:
            from kernlens.render.views import findings

            whose = f" in {part.profile.label}" if len(summary.profiles) > 1 else ""
            yield Heading(f"Findings{whose}")
            yield from findings.blocks(part.findings)


def _untimed(sampled: list[ProfileSummary], simulated: list[ProfileSummary]) -> Iterator[Block]:
    if not sampled and not simulated:
        return
    from kernlens.render.views import sampled as render_sampled
    from kernlens.render.views import simulated as render_simulated

    for part in sampled:
        yield from render_sampled.blocks(part)
    for part in simulated:
        yield from render_simulated.blocks(part)
    if len(sampled) == len(simulated) == 1:
        yield from render_simulated.side_by_side(simulated[0], sampled[0])


def _timed(parts: list[ProfileSummary], options: SummaryOptions) -> Iterator[Block]:
    for part in parts:
        yield describe.timed_profile(part.profile)
        if part.companion:
            yield Paragraph([_overlap(part)])
    if options.selection:
        yield Paragraph([f"{options.selection} selects:", *map(_selected, parts)])
    first = parts[0]
    if len(parts) > 1 or options.by != DEFAULT_GROUPING:
        yield _table(parts, options)
    elif first.companion and has_origins(first.profile, "host_op") and first.profile.runs[0].steps:
        yield _table(*_regrouped(first, ("host_op", "op", "impl"), _OVERVIEW_ROWS))
    elif has_origins(first.profile, "layer"):
        yield from _overview(first)
    else:
        yield _table(parts, options)
    for part in parts:
        if partitions := part.partitions():
            whose = f" of {part.profile.label}" if len(parts) > 1 else ""
            yield Heading(f"Graph partitions{whose}, which contain kernels above")
            by_kernel = SummaryOptions(by=("kernel",), top=options.top)
            whole = ProfileSummary(part.profile, by_kernel, part.profile.metric, partitions, {})
            yield _table([whole], by_kernel)


def _overlap(part: ProfileSummary) -> str:
    if has_origins(part.profile, "host_op"):
        return "The ops above asked for this work, so it is not added to them."
    return "Found in the same input. It can overlap the rest, so it is apart."


def _overview(part: ProfileSummary) -> Iterator[Block]:
    """The layers, then the costliest ops with their shapes."""
    from kernlens.analysis.layers import layer_tree
    from kernlens.render.views import layers

    options = part.options
    tree = layer_tree(part.profile, options.selection, options.depth)
    # To ask for a depth is to ask for every layer down to it.
    most = options.top or (layers.DEFAULT_ROWS if options.depth is None else None)
    yield from layers.blocks(tree, part.whole, most)
    yield _table(*_regrouped(part, ("kernel",), _OVERVIEW_ROWS))


def _regrouped(
    part: ProfileSummary, by: tuple[str, ...], rows: int
) -> tuple[list[ProfileSummary], SummaryOptions]:
    options = replace(part.options, by=by)
    if options.top is None and options.threshold is None:
        options = replace(options, top=rows)
    return [part.regrouped(options)], options


def _selected(part: ProfileSummary) -> str:
    total = part.totals[part.metric]
    share = percent(total / part.whole if part.whole else None)
    return f"{counted(part.count, 'call')}, {amount(total)} ms, {share} of {part.profile.label}"


def _table(parts: list[ProfileSummary], options: SummaryOptions) -> Table:
    single = "kernel" in options.by
    groups = _groups(parts)
    # A shape is as wide as the table, so it goes under its row unless it is all there is.
    names = [name for name in options.by if name not in ("shape", "kernel")]
    names = list(dict.fromkeys(["id", *names, "op"])) if single else names or ["shape"]
    rows = [row for group in groups for _, row in group if not row.others]
    names = [name for name in names if any(_label(row, name) for row in rows)] or names[:1]
    labelled = len(parts) > 1
    columns = [
        *(Column(name.replace("_", " "), "label" if name == "id" else "text") for name in names),
        *([Column("label", "text")] if labelled else []),
        *(Column(title, "number") for title in ("calls", _unit(parts[0]), "share")),
        Column("rate", "number") if single else Column("", "bar"),
    ]
    if peaked := any(part.share_of_peak(row) for group in groups for part, row in group):
        columns.append(Column("of peak", "number"))
    longest = max(map(_weight, groups), default=0)
    lines = []
    for group in groups:
        for index, (part, row) in enumerate(group):
            total = row.totals[part.metric]
            cells: list[Cell] = [_label(row, name) if index == 0 else "" for name in names]
            if row.others:
                cells = [Span(counted(row.others, "other"), "dim"), *[""] * (len(names) - 1)]
            if labelled:
                cells.append(part.profile.label)
            cells += [count(row.count), amount(total), percent(part.share(row))]
            cells.append(_rate(part, row) if single else Bar(total / longest if longest else 0))
            if peaked:
                cells.append(f"{share:.0%}" if (share := part.share_of_peak(row)) else "")
            lines.append(Row(cells, _details(row, names) if index == len(group) - 1 else ()))
    return Table(columns, lines)


def _groups(parts: list[ProfileSummary]) -> list[list[tuple[ProfileSummary, SummaryRow]]]:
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

    def place(group: list[tuple[ProfileSummary, SummaryRow]]) -> tuple[bool, float, str]:
        value = group[0][1].fields.get(first)
        return bool(group[0][1].others), -outer[value], value or ""

    return sorted(groups, key=place)


def _side_by_side(parts: list[ProfileSummary]) -> list[list[tuple[ProfileSummary, SummaryRow]]]:
    groups: dict[Hashable, list[tuple[ProfileSummary, SummaryRow]]] = {}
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


def _weight(group: Sequence[tuple[ProfileSummary, SummaryRow]]) -> float:
    return max(row.totals[part.metric] for part, row in group)


def _unit(part: ProfileSummary) -> str:
    return "ms" if part.metric == part.profile.metric else part.metric.name


def _label(row: SummaryRow, name: str) -> str:
    if name == "id":
        return row.site.id if row.site else ""
    value = row.value(name)
    if name in ORIGIN_FIELDS and not value:
        return "(model)" if value == "" else "(none)"
    return describe.prop_kind(value) if name == "prop_kind" else value or ""


def _details(row: SummaryRow, names: list[str]) -> list[str]:
    if isinstance(row.site, Kernel):
        return describe.kernel_details(row.site)
    shape = row.fields.get("shape")
    return [shape] if shape and "shape" not in names else []


def _rate(part: ProfileSummary, row: SummaryRow) -> str:
    gflops, gigabytes = row.rate(part.profile.metric)
    if gflops is not None:
        return f"{amount(gflops)} GFLOP/s"
    return "" if gigabytes is None else f"{amount(gigabytes)} GB/s"
