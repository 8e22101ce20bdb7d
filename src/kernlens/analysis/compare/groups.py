"""Rows by layer, line or any other field, so that other ops or shapes make one changed row."""

from collections.abc import Sequence
from typing import NamedTuple

from kernlens.analysis.compare import names
from kernlens.analysis.compare.causes import Work, causes_of, main_origin, sites_by_change
from kernlens.analysis.compare.rows import (
    Amount,
    Change,
    ComparisonRow,
    Group,
    Part,
    unjudged,
    whole,
)
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.grouping import FieldReader, layer_types
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Cost
from kernlens.model.origins import ORIGIN_FIELDS, Origin
from kernlens.model.sites import Site
from kernlens.model.steps import OUTSIDE, PYTHON

MODEL = "(model)"
_MOST_NAMES = 3


class _Key(NamedTuple):
    values: tuple[str | None, ...]
    kernel_row: int | None = None
    apart: str | None = None
    """Work in no layer that has a name of its own, such as the kernels that nothing launched."""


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
    aliases: dict[str, str],
) -> list[ComparisonRow]:
    """Split the rows of kernels by origin and sum them by these fields. The totals stay.

    `aliases` has the fields whose values are read from another.
    """
    titles = [name for name in by if name != "kernel"]
    by = [aliases.get(name, name) for name in by]
    fields = [name for name in by if name != "kernel"]
    before = _members(old, [(row.baseline_sites, row.baseline) for row in kernels])
    after = _members(new, [(row.candidate_sites, row.candidate) for row in kernels])
    layers = _paired_layers(before, after, is_graph=bool(old.nodes and new.nodes))
    renamed = {place: _paired(name, before, after) for place, name in enumerate(fields)}
    found = [
        _collected(old, before, by, depth, layers[0], renamed),
        _collected(new, after, by, depth, layers[1], {}),
    ]
    for side, groups in zip((old, new), found, strict=True):
        _require_fields(side, fields, groups)
    types = layer_types(old.profile) | layer_types(new.profile)
    rows = []
    for key in found[1] | found[0]:
        values = dict(zip(titles, key.values, strict=True))
        row = _row(values, (old, found[0].get(key)), (new, found[1].get(key)))
        no_layer = key.apart or (OUTSIDE if new.steps else None)
        words = [_word(name, value, no_layer) for name, value in values.items()]
        if "kernel" in by:
            words.append((row.candidate_sites or row.baseline_sites)[0].op or "")
        row.title = ", ".join(words)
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
    return _parts(side, _collected(side, members, (), None, {}, {}).get(_Key(())))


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


def _paired(field: str, before: list[_Member], after: list[_Member]) -> names.Renaming:
    """Return the baseline's values of a field that the candidate has under another name."""
    sides = before, after
    if field == "line":
        return names.pair_lines(*([(m.origin, m.site) for m in side] for side in sides))
    if field == "host_op":
        return names.pair_ops(*([m.origin.host_op or "" for m in side] for side in sides))
    if field == "op" and any(m.origin.layer for m in after):
        return names.pair_ops(*([m.site.op or "" for m in side] for side in sides))
    return {}


def _collected(
    side: SideCosts,
    members: list[_Member],
    by: Sequence[str],
    depth: int | None,
    layers: names.Renaming,
    renamed: dict[int, names.Renaming],
) -> dict[_Key, _Found]:
    fields = [name for name in by if name != "kernel"]
    read = FieldReader(side.profile, fields, depth)
    groups: dict[_Key, _Found] = {}
    for launch, origin, site, cost, kernel_row, scale in members:
        named = origin
        if origin.layer is not None and origin.layer in layers:
            named = named._replace(layer=layers[origin.layer])
        values = read.values(named, site)
        if any(renamed.values()):
            values = tuple(renamed[at].get(v, v) if v else v for at, v in enumerate(values))
        apart = None
        if origin.layer is None and "layer" in by:
            name = origin.host_op or site.op or ""
            apart = name if name.startswith("(") and name not in (OUTSIDE, PYTHON) else None
        key = _Key(values, kernel_row if "kernel" in by else None, apart)
        if (found := groups.get(key)) is None:
            found = groups[key] = _Found({}, [Cost() for _ in side.tables])
        count = cost.count if scale == 1 else cost.count * scale
        for tally in (found.parts.setdefault((origin, site), Cost()), found.launches[launch]):
            tally.add_bulk(cost.total * scale, count)
    return groups


def _require_fields(side: SideCosts, fields: Sequence[str], groups: dict[_Key, _Found]) -> None:
    for place, name in enumerate(fields):
        if name in ORIGIN_FIELDS and groups and all(key.values[place] is None for key in groups):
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
) -> ComparisonRow:
    works, amounts, samples = [], [], []
    for side, found in (baseline, candidate):
        work = Work(_parts(side, found), side)
        works.append(work)
        calls = whole(sum(part.calls for part in work.parts))
        amounts.append(Amount(calls if side.basis is Basis.TIMED else None, work.total))
        samples.append(
            side.evened(found.launches if found else [Cost()] * len(side.tables), work.total)
        )
    old, new = works
    causes = causes_of(old, new)
    group = Group(values, old.parts, new.parts, (samples[0], samples[1]), causes)
    group.origin = main_origin(old, new, of_a_layer=values.get("layer") is not None)
    sites = sites_by_change(old, new)
    verdict, changes = unjudged(old.parts, new.parts), [cause.change for cause in causes]
    return ComparisonRow(*sites, amounts[0], amounts[1], verdict, changes, group=group)


def _word(name: str, value: str | None, no_layer: str | None) -> str:
    if value is not None:
        return value or MODEL
    return no_layer if name == "layer" and no_layer else f"(no {name.replace('_', ' ')})"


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
