"""A row for each kernel or function, with both sides brought to one length."""

import operator
from collections.abc import Iterable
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
from kernlens.model.costs import Basis, Cost
from kernlens.model.sites import Function, Kernel

_Kernels: TypeAlias = dict[Kernel, Cost]


def kernel_rows(
    old: SideCosts, new: SideCosts, selection: Selection
) -> tuple[list[ComparisonRow], RunLength]:
    rows = [
        ComparisonRow(
            before,
            after,
            old.amount(before),
            new.amount(after),
            unjudged(before, after),
            changes,
            None,
            title,
        )
        for before, after, changes, title in _matches(old, new, selection)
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
    return amount._replace(calls=whole((amount.calls or 0) * scale), total=amount.total * scale)
