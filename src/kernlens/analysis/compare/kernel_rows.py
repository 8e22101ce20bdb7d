"""A row for each kernel or function, with both sides brought to one length."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

from kernlens.analysis.compare.matching import Match, match_functions, match_kernels, match_ops
from kernlens.analysis.compare.names import pair_nodes
from kernlens.analysis.compare.rows import Amount, Change, ComparisonRow, unjudged, whole
from kernlens.analysis.compare.run_length import (
    Counts,
    RunLength,
    about_equal,
    moves_data,
    run_length,
)
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.selection import Selection
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis, Cost
from kernlens.model.sites import Function, Kernel

_Kernels: TypeAlias = dict[Kernel, Cost]

_ASSUMED = "f32 (assumed)"
# The types that a program must ask for, each with the words that show it in a name.
_SIGNS = {
    "bf16": ("bf16",),
    "f16": ("f16",),
    "s8": ("s8", "u8", "int8"),
    "u8": ("s8", "u8", "int8"),
}


def kernel_rows(
    old: SideCosts, new: SideCosts, selection: Selection
) -> tuple[list[ComparisonRow], RunLength]:
    rows = [
        ComparisonRow(
            match.baseline,
            match.candidate,
            old.amount(match.baseline),
            new.amount(match.candidate),
            unjudged(match.baseline, match.candidate),
            match.changes,
            None,
            match.title,
        )
        for match in _matches(old, new, selection)
    ]
    length = RunLength()
    uneven = [row for row in rows if row.baseline.calls != row.candidate.calls]
    if old.basis is new.basis is Basis.TIMED and uneven:
        if not (old.steps and new.steps):
            length = run_length([_counts(row) for row in rows])
        for row in uneven if length.factor == 1 else rows:
            _scale(row, length)
    if selection:
        rows = [
            r for r in rows if any(map(selection.accepts, (*r.candidate_sites, *r.baseline_sites)))
        ]
    if new.basis is Basis.SIMULATED:
        rows = [row for row in rows if row.baseline.total or row.candidate.total]
    return rows, length


def _matches(old: SideCosts, new: SideCosts, selection: Selection) -> Iterable[Match]:
    if selection:
        selection.require_match(old.profile, new.profile)
    first = (next(iter(side.costs), None) for side in (old, new))
    if old.basis is new.basis and any(isinstance(site, Kernel) for site in first):
        # Kernels are selected afterwards, so that `--impl ref` keeps what they ran on before.
        nodes = pair_nodes(old.nodes, new.nodes) if old.nodes and new.nodes else None
        return match_kernels(cast(_Kernels, old.costs), cast(_Kernels, new.costs), nodes)
    before, after = old.costliest_first(), new.costliest_first()
    if selection:
        before, after = ([s for s in side if selection.accepts(s)] for side in (before, after))
    if old.basis is not new.basis:
        return match_ops(before, after)
    return match_functions(cast(list[Function], before), cast(list[Function], after))


def _counts(row: ComparisonRow) -> Counts:
    site = (row.candidate_sites or row.baseline_sites)[0]
    before, after = row.baseline.calls or 0, row.candidate.calls or 0
    if isinstance(site, Kernel) and site.node and row.changes:
        # Two nodes that were fused into one are not half the calls.
        old, new = (
            {getattr(s, "node", None) for s in side}
            for side in (row.baseline_sites, row.candidate_sites)
        )
        before, after = before / len(old), after / len(new)
    return Counts(before, after, moves_data(site))


def _scale(row: ComparisonRow, length: RunLength) -> None:
    """Bring both sides to one length, and note a count of calls that still differs."""
    counts = _counts(row)
    old_scale, new_scale = length.scales(counts)
    row.baseline = _scaled(row.baseline, old_scale)
    row.candidate = _scaled(row.candidate, new_scale)
    same_count = operator.eq if length.factor == 1 else about_equal
    if row.is_paired and not same_count(counts.baseline * old_scale, counts.candidate * new_scale):
        row.changes = [*row.changes, Change("calls", row.baseline.calls, row.candidate.calls)]


def _scaled(amount: Amount, scale: float) -> Amount:
    if scale == 1:
        return amount
    return replace(amount, calls=whole((amount.calls or 0) * scale), total=amount.total * scale)


def unlogged_types(
    rows: Sequence[ComparisonRow], old: SideCosts, new: SideCosts
) -> Iterator[Caveat]:
    """Add the change to each row that has a low precision on one side and no type on the other.

    Old dialects print types only for reorders. If neither those nor any implementation's name
    shows the type, the program did not use it.
    """
    for place, side in enumerate((old, new)):
        kernels = [site for site in side.costs if isinstance(site, Kernel)]
        if all(kernel.dtype for kernel in kernels):
            continue
        shown = " ".join({f"{kernel.dtype} {kernel.impl}" for kernel in kernels})
        unused = {name for name, signs in _SIGNS.items() if not any(s in shown for s in signs)}
        changed = False
        for row in rows:
            pair = [
                s
                for s in (*row.baseline_sites[:1], *row.candidate_sites[:1])
                if isinstance(s, Kernel)
            ]
            if len(pair) < 2 or pair[place].dtype or not pair[place].impl:
                continue
            if not unused.isdisjoint((pair[1 - place].dtype or "").split(":")):
                was, now = (kernel.dtype or _ASSUMED for kernel in pair)
                row.changes, changed = [Change("dtype", was, now), *row.changes], True
        if changed:
            template = (
                "{label} does not log the data type of every kernel. It shows no sign of the "
                "other side's, so f32 is assumed."
            )
            yield Caveat.of("unlogged-types", None, template, label=side.profile.label)
