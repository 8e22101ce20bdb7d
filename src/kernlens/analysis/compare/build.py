"""Two profiles to a Comparison: match, scale, group, judge, explain, gate."""

import operator
from collections.abc import Sequence
from typing import cast

from kernlens.analysis.compare import guesses
from kernlens.analysis.compare.blame import blame
from kernlens.analysis.compare.comparable import comparable, run_facts
from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.analysis.compare.explain import explain
from kernlens.analysis.compare.gate import gate
from kernlens.analysis.compare.groups import grouped
from kernlens.analysis.compare.inputs import other_inputs, other_outputs
from kernlens.analysis.compare.matching import Match, match_functions, match_kernels, match_ops
from kernlens.analysis.compare.names import pair_nodes
from kernlens.analysis.compare.rows import DECIDED, Amount, Change, ComparisonRow, unjudged
from kernlens.analysis.compare.run_length import (
    Counts,
    RunLength,
    about_equal,
    moves_data,
    run_length,
)
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.sides import device_times, wall_times
from kernlens.analysis.compare.unlogged import unlogged_types
from kernlens.analysis.compare.verdicts import give_verdicts
from kernlens.analysis.grouping import has_origins, require_groupings
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import Verdict
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel

__all__ = ["CompareOptions", "Comparison", "compare"]

_DEFAULTS = CompareOptions()
# If more of the time than this is in kernels with no partner, who asked for them pairs better.
_UNPAIRED_SHARE = 0.01


def compare(
    baseline: Profile, candidate: Profile, options: CompareOptions = _DEFAULTS
) -> Comparison:
    first, second, notes = comparable(baseline, candidate, options.metric)
    old, new = SideCosts(first), SideCosts(second)
    kernels, length = _kernel_rows(old, new, options.selection)
    if not kernels:
        raise KernlensError(
            f"Neither {baseline.label} nor {candidate.label} has any {second.metric.name}"
            f"{f' for {options.selection}' if options.selection else ''}. Choose another --metric."
        )
    notes += unlogged_types(kernels, old, new)
    by = _grouping(old, new, kernels, options)
    entries = grouped(kernels, old, new, by, options.depth) if by else kernels
    # A function's gain is as much the news as its loss: an edit is usually meant to help.
    if isinstance(entries[0].site, Function):
        entries.sort(key=lambda entry: -abs(entry.difference))
    else:
        entries.sort(key=lambda entry: entry.baseline.total - entry.candidate.total)

    scales = length.scales(Counts(0, 1))
    changes, facts = run_facts(old.profile, new.profile)
    comparison = Comparison(
        baseline=old.side(sum(entry.baseline.total for entry in entries), scales[0]),
        candidate=new.side(sum(entry.candidate.total for entry in entries), scales[1]),
        verdict=Verdict.INCONCLUSIVE,
        entries=entries,
        options=options,
        thresh=options.thresh,
        by=by,
        method="turns" if _took_turns(old.profile, new.profile) else "launches",
        changes=changes,
        facts=facts,
        other_inputs=other_inputs(old, new, kernels),
        devices=device_times(old.profile, new.profile, scales),
    )
    comparison.notes += [*notes, *guesses.notes(comparison, old, new, kernels)]
    comparison.notes += other_outputs(old, new)
    # Steps leave start-up out, and the time that a simulator took is not the program's own.
    if not comparison.has_steps and new.basis is not Basis.SIMULATED:
        alike = length.factor == 1 and new.metric.unit == "ms" and not comparison.mixed_bases
        difference = comparison.difference if alike else None
        comparison.wall = wall_times(old.profile, new.profile, difference)
    give_verdicts(comparison, old, new, kernels)
    comparison.blame = blame(comparison, old, new)
    if by:
        blamed = comparison.blame and comparison.blame.row
        proven = DECIDED if comparison.replicated else ()
        entries.sort(key=lambda e: (e is not blamed, e.verdict not in proven, -abs(e.difference)))
    comparison.causes = explain(comparison)
    if options.fail_on is not None:
        assumed = list(guesses.guesses(comparison, old, new, kernels))
        comparison.gate = gate(comparison, options.fail_on, assumed)
    return comparison


def _took_turns(baseline: Profile, candidate: Profile) -> bool:
    old, new = ([run.steps and run.steps.pair for run in p.runs] for p in (baseline, candidate))
    return all(old) and old == new


def _grouping(
    old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow], options: CompareOptions
) -> tuple[str, ...]:
    """Return the fields to group by; none for a row for each kernel."""

    def both_have(name: str) -> bool:
        return all(
            s.metric == s.profile.metric and has_origins(s.profile, name) for s in (old, new)
        )

    if options.by:
        require_groupings(options.by)
    if options.by or options.depth is not None:
        if old.basis is not new.basis and options.by != ("op",):
            raise KernlensError("Timed and sampled costs compare only by op. Leave out --by.")
        plain = options.by == ("kernel",) or old.basis is not new.basis
        return () if plain else options.by or ("layer",)
    if old.steps and new.steps and both_have("layer"):
        return ("layer",)
    known = next((name for name in ("host_op", "layer", "line") if both_have(name)), None)
    if old.nodes() and new.nodes():
        known = "layer"
        loose = [row for row in kernels if any(change.field == "op" for change in row.changes)]
    else:
        loose = [row for row in kernels if not row.is_paired] if known else []
    if known is None:
        return ()
    unpaired = sum(row.baseline.total + row.candidate.total for row in loose)
    whole = sum(row.baseline.total + row.candidate.total for row in kernels)
    return (known,) if unpaired > _UNPAIRED_SHARE * whole else ()


def _kernel_rows(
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
            title=title,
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


def _matches(old: SideCosts, new: SideCosts, selection: Selection) -> list[Match]:
    if selection:
        selection.require_match(old.profile, new.profile)
    before, after = old.costliest_first(), new.costliest_first()
    if old.basis is new.basis and any(isinstance(site, Kernel) for site in before[:1] + after[:1]):
        # Kernels are selected afterwards, so that `--impl ref` keeps what they ran on before.
        nodes = pair_nodes(old.nodes(), new.nodes())
        return match_kernels(cast(list[Kernel], before), cast(list[Kernel], after), nodes)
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
    row.baseline, row.candidate = (
        _scaled(row.baseline, old_scale),
        _scaled(row.candidate, new_scale),
    )
    same_count = operator.eq if length.factor == 1 else about_equal
    if row.is_paired and not same_count(counts.baseline * old_scale, counts.candidate * new_scale):
        row.changes = [*row.changes, Change("calls", row.baseline.calls, row.candidate.calls)]


def _scaled(amount: Amount, scale: float) -> Amount:
    if scale == 1:
        return amount
    calls = round((amount.calls or 0) * scale, 9)
    return amount._replace(
        calls=int(calls) if calls.is_integer() else calls, total=amount.total * scale
    )
