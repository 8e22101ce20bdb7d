"""Rows by layer, line or any other field, so that other ops or shapes make one changed row."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from kernlens.analysis.compare import names
from kernlens.analysis.compare.causes import Work, causes_of, main_origin, sites_by_change
from kernlens.analysis.compare.rows import Amount, Change, ComparisonRow, Group, Part, unjudged
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.grouping import FieldReader, layer_types
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Cost
from kernlens.model.origins import ORIGIN_FIELDS, Origin
from kernlens.model.sites import Site

MODEL = "(model)"
_MOST_NAMES = 3

_Key: TypeAlias = tuple[int | None, tuple[str | None, ...]]


class _Member(NamedTuple):
    launch: int
    origin: Origin
    site: Site
    cost: Cost
    kernel_row: int
    scale: float


class _Found(NamedTuple):
    parts: dict[tuple[Origin, Site], Cost]
    launches: list[Cost]


def grouped(
    kernels: Sequence[ComparisonRow],
    old: SideCosts,
    new: SideCosts,
    by: Sequence[str],
    depth: int | None,
) -> list[ComparisonRow]:
    """Split the rows of kernels by origin and sum them by these fields. The totals stay."""
    fields = [name for name in by if name != "kernel"]
    before = _members(old, [(row.baseline_sites, row.baseline) for row in kernels])
    after = _members(new, [(row.candidate_sites, row.candidate) for row in kernels])
    layers = _paired_layers(before, after, is_graph=bool(old.nodes() and new.nodes()))
    lines: names.Renaming = {}
    if "line" in fields:
        lines = names.pair_lines(*([(m.origin, m.site) for m in side] for side in (before, after)))
    found = [
        _collected(old, before, by, depth, layers[0], lines),
        _collected(new, after, by, depth, layers[1], {}),
    ]
    for side, groups in zip((old, new), found, strict=True):
        _require_fields(side, fields, groups)
    types = layer_types(old.profile) | layer_types(new.profile)
    rows = []
    for key in found[1] | found[0]:
        values = dict(zip(fields, key[1], strict=True))
        row = _row(values, (old, found[0].get(key)), (new, found[1].get(key)), "kernel" in by)
        if row.group and row.group.origin and (layer := values.get("layer")) is not None:
            origin = row.group.origin
            kind = origin.layer_type if origin.layer == layer else types.get(layer)
            row.group.origin = origin._replace(layer=layer, layer_type=kind)
            if depth is None:
                row.changes = [*row.changes, *_renamed(row.group, layer)]
        rows.append(row)
    return rows


def parts_of(side: SideCosts, sites: Sequence[Site], amount: Amount) -> list[Part]:
    """Return one side of a kernel's row, by origin."""
    members = _members(side, [(sites, amount)])
    return _parts(side, _collected(side, members, (), None, {}, {}).get((None, ())))


def _members(side: SideCosts, rows: Sequence[tuple[Sequence[Site], Amount]]) -> list[_Member]:
    places = {}
    for number, (sites, amount) in enumerate(rows):
        unscaled = side.amount(sites).total
        places.update(dict.fromkeys(sites, (number, amount.total / unscaled if unscaled else 1)))
    return [
        _Member(*found, *place) for found in side.by_origin() if (place := places.get(found[2]))
    ]


def _paired_layers(
    before: list[_Member], after: list[_Member], is_graph: bool
) -> tuple[names.Renaming, names.Renaming]:
    old, new = (
        {m.origin.layer: m.origin.layer_type for m in side if m.origin.layer is not None}
        for side in (before, after)
    )
    return names.pair_nodes(old, new) if is_graph else names.pair_modules(old, new)


def _collected(
    side: SideCosts,
    members: list[_Member],
    by: Sequence[str],
    depth: int | None,
    layers: names.Renaming,
    lines: names.Renaming,
) -> dict[_Key, _Found]:
    fields = [name for name in by if name != "kernel"]
    read = FieldReader(side.profile, fields, depth)
    groups: dict[_Key, _Found] = {}
    for launch, origin, site, cost, kernel_row, scale in members:
        named = origin
        if origin.layer is not None and origin.layer in layers:
            named = named._replace(layer=layers[origin.layer])
        if lines and (line := origin.line) and line in lines:
            named = named._replace(file=lines[line], number=None)
        key = kernel_row if "kernel" in by else None, read.values(named, site)
        if (found := groups.get(key)) is None:
            found = groups[key] = _Found({}, [Cost() for _ in side.tables])
        count = cost.count if scale == 1 else cost.count * scale
        for tally in (found.parts.setdefault((origin, site), Cost()), found.launches[launch]):
            tally.add_bulk(cost.total * scale, count)
    return groups


def _require_fields(side: SideCosts, fields: Sequence[str], groups: dict[_Key, _Found]) -> None:
    for place, name in enumerate(fields):
        if name in ORIGIN_FIELDS and groups and all(key[1][place] is None for key in groups):
            raise KernlensError(
                f"--by {name}: {side.profile.label} ({side.profile.format}) does not say which "
                f"{name.replace('_', ' ')} asked for its work. Record both sides with "
                "`kernlens profile -o DIR -- COMMAND`."
            )


def _parts(side: SideCosts, found: _Found | None) -> list[Part]:
    per_run = side.profile.per_run
    items = found.parts.items() if found else ()
    return [Part(*where, per_run(cost.count), per_run(cost.total)) for where, cost in items]


def _row(
    values: dict[str, str | None],
    baseline: tuple[SideCosts, _Found | None],
    candidate: tuple[SideCosts, _Found | None],
    is_kernel: bool,
) -> ComparisonRow:
    works, amounts, samples = [], [], []
    for side, found in (baseline, candidate):
        work = Work(_parts(side, found), side)
        works.append(work)
        calls = round(sum(part.calls for part in work.parts), 9)
        amounts.append(Amount(calls if side.basis is Basis.TIMED else None, work.total))
        samples.append(
            side.evened(found.launches if found else [Cost()] * len(side.tables), work.total)
        )
    old, new = works
    causes = causes_of(old, new)
    group = Group(values, old.parts, new.parts, (samples[0], samples[1]), causes)
    group.origin = main_origin(old, new)
    sites = sites_by_change(old, new)
    words = [_word(name, value, group) for name, value in values.items()]
    if is_kernel:
        words.append((sites[1] or sites[0])[0].op or "")
    verdict, changes = unjudged(old.parts, new.parts), [cause.change for cause in causes]
    return ComparisonRow(
        *sites, amounts[0], amounts[1], verdict, changes, None, ", ".join(words), group
    )


def _word(name: str, value: str | None, group: Group) -> str:
    if value is not None:
        return value or MODEL
    if name == "layer":  # such as "(outside the model)", or the kernels that nothing launched
        parts = (*group.baseline, *group.candidate)
        rows: set[Hashable] = {part.origin.host_op or part.site.op for part in parts}
        if len(rows) == 1 and (only := str(rows.pop())).startswith("("):
            return only
    return f"(no {name.replace('_', ' ')})"


def _renamed(group: Group, layer: str) -> list[Change]:
    old, new = (
        list(dict.fromkeys(part.origin.layer or "" for part in parts))
        for parts in (group.baseline, group.candidate)
    )
    if not old or not new or set(old) == set(new):
        return []
    scope = layer[: layer.rfind("/") + 1]

    def listed(layers: list[str]) -> str:
        if len(layers) > _MOST_NAMES:
            return f"{len(layers):,} layers"
        return " + ".join(name.removeprefix(scope) or MODEL for name in layers)

    return [Change("layer", listed(old), listed(new))]
