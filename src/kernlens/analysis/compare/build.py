"""Two profiles to a Comparison: match, scale, judge, gate, explain."""

import operator
from typing import cast

from kernlens.analysis.compare.comparable import comparable, run_facts
from kernlens.analysis.compare.comparison import (
    Amount,
    Change,
    CompareOptions,
    Comparison,
    ComparisonRow,
    Wall,
)
from kernlens.analysis.compare.explain import explain
from kernlens.analysis.compare.gate import gate
from kernlens.analysis.compare.matching import Match, match_functions, match_kernels, match_ops
from kernlens.analysis.compare.run_length import Counts, RunLength, about_equal, run_length
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.verdicts import covering, give_verdicts
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import Verdict, judge
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel

__all__ = ["CompareOptions", "Comparison", "compare"]

_DEFAULTS = CompareOptions()


def compare(
    baseline: Profile, candidate: Profile, options: CompareOptions = _DEFAULTS
) -> Comparison:
    first, second, notes = comparable(baseline, candidate, options.metric)
    old, new = SideCosts(first), SideCosts(second)
    matches = _matches(old, new, options.selection)
    length = RunLength()
    if old.basis is new.basis is Basis.TIMED:
        length = run_length([_counts(match, old, new) for match in matches])
    entries = [_entry(m, old, new, length) for m in matches if _selected(m, options.selection)]
    if new.basis is Basis.SIMULATED:
        entries = [entry for entry in entries if entry.baseline.total or entry.candidate.total]
    if not entries:
        raise KernlensError(
            f"Neither {baseline.label} nor {candidate.label} has any {second.metric.name}"
            f"{f' for {options.selection}' if options.selection else ''}. Choose another --metric."
        )
    # A function's gain is as much the news as its loss: an edit is usually meant to help.
    by_size = isinstance(entries[0].site, Function)
    entries.sort(key=lambda entry: -abs(entry.difference) if by_size else -entry.difference)

    old_scale, new_scale = length.scales(Counts(0, 1))
    changes, facts = run_facts(first.profile, second.profile)
    comparison = Comparison(
        baseline=old.side(sum(entry.baseline.total for entry in entries), old_scale),
        candidate=new.side(sum(entry.candidate.total for entry in entries), new_scale),
        verdict=Verdict.INCONCLUSIVE,
        entries=entries,
        options=options,
        thresh=options.thresh,
        changes=changes,
        facts=facts,
        notes=notes + _scaling_notes(length, baseline.label, candidate.label),
    )
    give_verdicts(comparison, old, new)
    if options.fail_on is not None:
        comparison.gate = gate(comparison, options.fail_on)
    comparison.wall = _wall(comparison, first.profile, second.profile)
    comparison.explanation = explain(comparison)
    return comparison


def _matches(old: SideCosts, new: SideCosts, selection: Selection) -> list[Match]:
    selection.require_match(old.profile, new.profile)
    before, after = old.costliest_first(), new.costliest_first()
    if old.basis is new.basis and any(isinstance(site, Kernel) for site in before[:1] + after[:1]):
        # Kernels are selected afterwards, so that `--impl ref` keeps what they ran on before.
        return match_kernels(cast(list[Kernel], before), cast(list[Kernel], after))
    if selection:
        before, after = ([s for s in side if selection.accepts(s)] for side in (before, after))
    if old.basis is not new.basis:
        return match_ops(before, after)
    return match_functions(cast(list[Function], before), cast(list[Function], after))


def _selected(match: Match, selection: Selection) -> bool:
    return not selection or any(map(selection.accepts, (*match.candidate, *match.baseline)))


def _counts(match: Match, old: SideCosts, new: SideCosts) -> Counts:
    op = (match.candidate or match.baseline)[0].op
    return Counts(old.calls(match.baseline), new.calls(match.candidate), op == "reorder")


def _entry(match: Match, old: SideCosts, new: SideCosts, length: RunLength) -> ComparisonRow:
    before, after = old.amount(match.baseline), new.amount(match.candidate)
    if length.factor != 1:
        old_scale, new_scale = length.scales(_counts(match, old, new))
        before, after = _scaled(before, old_scale), _scaled(after, new_scale)
    changes = match.changes
    same_count = operator.eq if length.factor == 1 else about_equal
    if before.calls and after.calls and not same_count(before.calls, after.calls):
        changes = [*changes, Change("calls", before.calls, after.calls)]
    verdict = Verdict.INCONCLUSIVE
    if not (match.baseline and match.candidate):
        verdict = Verdict.REMOVED if match.baseline else Verdict.ADDED
    return ComparisonRow(
        match.baseline, match.candidate, before, after, verdict, changes, group=match.group
    )


def _scaled(amount: Amount, scale: float) -> Amount:
    if scale == 1:
        return amount
    calls = round((amount.calls or 0) * scale, 9)
    return Amount(int(calls) if calls.is_integer() else calls, amount.total * scale, amount.best)


def _scaling_notes(length: RunLength, baseline: str, candidate: str) -> list[str]:
    if length.factor == 1:
        return []
    longer, shorter = (candidate, baseline) if length.factor > 1 else (baseline, candidate)
    factor = max(length.factor, 1 / length.factor)
    return [
        f"The runs have different lengths: most kernels have {factor:.4g}x as many calls in "
        f"{longer}, so its calls and totals are scaled down to the length of {shorter}."
    ]


def _wall(comparison: Comparison, baseline: Profile, candidate: Profile) -> Wall | None:
    before, after = ([run.wall_ms or 0 for run in p.runs] for p in (baseline, candidate))
    # The time that a simulator took says nothing about the program's own.
    if min(*before, *after) <= 0 or comparison.metric.basis is Basis.SIMULATED:
        return None
    old, new = sum(before) / len(before), sum(after) / len(after)
    if not comparison.replicated:
        return Wall(old, new, None, None)
    low, high = covering(judge([(before, after)])[0], new / old).interval
    unscaled = comparison.baseline.scale == comparison.candidate.scale
    is_time = comparison.metric.unit == "ms" and not comparison.mixed_bases
    explains = unscaled and is_time and not low <= 1 <= high
    return Wall(old, new, (low, high), comparison.difference / (new - old) if explains else None)
