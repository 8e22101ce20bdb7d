"""The verdict on each row and on the total: by a threshold for one launch, by a test for more."""

from collections.abc import Sequence

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.compare.rows import DECIDED, ONE_SIDED, Amount, ComparisonRow
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.significance import (
    SMALLEST_BY_TURNS,
    SMALLEST_CHANGE,
    Sample,
    Verdict,
    judge,
)
from kernlens.model.costs import Basis

# Logs time calls with a clock that ticks in microseconds.
_CLOCK_TICKS_MS = 0.0025
_MANY_TICKS_MS = 0.05
_FEW_SAMPLES = 10
_FEWEST_FOR_DRIFT = 3


def give_verdicts(
    comparison: Comparison, old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]
) -> None:
    """`kernels` are the rows before any grouping, which must not change the total's verdict."""
    if comparison.untimed:
        return
    if comparison.replicated:
        by_turns = comparison.method == "turns"
        comparison.thresh = 1 + (SMALLEST_BY_TURNS if by_turns else SMALLEST_CHANGE)
    fail_on = comparison.options.fail_on
    if fail_on is not None and (comparison.replicated or new.basis is Basis.SIMULATED):
        # Where noise is measured or absent, a gate may ask about a smaller change.
        comparison.thresh = min(comparison.thresh, 1 + fail_on / 100)
    if comparison.replicated:
        _by_launches(comparison, old, new)
    else:
        _by_threshold(comparison, kernels)
    _doubt_trifles(comparison, old, new)
    if comparison.has_steps and not comparison.replicated:
        _doubt_drift(comparison)
        _by_changed_work(comparison)
    _by_waiting(comparison)
    _doubt_missing_time(comparison, kernels)


def lost_its_clock(row: ComparisonRow) -> bool:
    """No kernel takes many clock ticks on one side and none on the other."""
    old, new = row.baseline, row.candidate
    if old.total and new.total:
        return False
    return bool(old.calls and new.calls) and max(old.mean or 0, new.mean or 0) > _MANY_TICKS_MS


def passed(baseline: float, candidate: float, thresh: float) -> Verdict:
    # The margin keeps the rounding of a sum from deciding a ratio that is exactly `thresh`.
    limit = thresh * (1 + 1e-12)
    if candidate > baseline * limit:
        return Verdict.WORSE
    return Verdict.BETTER if baseline > candidate * limit else Verdict.SAME


def _by_threshold(comparison: Comparison, kernels: Sequence[ComparisonRow]) -> None:
    thresh = comparison.thresh
    before = after = 0.0
    for row in kernels:
        old, new, is_paired = (
            row.baseline,
            row.candidate,
            row.baseline_sites and row.candidate_sites,
        )
        # A fastest call counts only if the other side has one to be compared with.
        if is_paired and (old.best is None or new.best is None):
            was, now = old.total, new.total
        else:
            was, now = _at_best(old), _at_best(new)
        before, after = before + was, after + now
        if is_paired:
            row.verdict = _by_calls(old, new, was, now, thresh)
    for row in comparison.entries if comparison.by else ():
        if row.is_paired:
            row.verdict = passed(row.baseline.total, row.candidate.total, thresh)
    in_all = passed(comparison.baseline.total, comparison.candidate.total, thresh)
    is_median = comparison.has_steps  # which no spike has moved
    comparison.verdict = in_all if is_median else _agreed(in_all, passed(before, after, thresh))


def drift_of(rows: Sequence[ComparisonRow]) -> float:
    """Return how much slower the machine was: the median ratio, by time, of unchanged rows."""
    ratios = sorted(
        (row.candidate.total / row.baseline.total, min(row.baseline.total, row.candidate.total))
        for row in rows
        if row.baseline.total > 0 and row.candidate.total > 0 and not row.did_other_work
    )
    if len(ratios) < _FEWEST_FOR_DRIFT:
        return 1
    below = sum(weight for _, weight in ratios) / 2
    for ratio, weight in ratios:
        if (below := below - weight) <= 0:
            return ratio
    return 1


def stands_out(comparison: Comparison, row: ComparisonRow, drift: float) -> bool:
    """With one launch a side, a row may only have followed the others, or moved too little."""
    expected, found = drift * row.baseline.total, row.candidate.total
    beyond = passed(expected, found, comparison.thresh) is row.verdict
    return beyond and abs(found - expected) > SMALLEST_CHANGE * comparison.whole


def _doubt_drift(comparison: Comparison) -> None:
    """Few steps are traced, and one interruption can double a small layer."""
    drift = drift_of(comparison.entries)
    for row in comparison.entries:
        if not row.did_other_work:
            if row.verdict in DECIDED and not stands_out(comparison, row, drift):
                row.verdict = Verdict.INCONCLUSIVE
        elif row.verdict is Verdict.SAME:
            moved = passed(row.baseline.total, row.candidate.total, 1 + SMALLEST_CHANGE)
            row.verdict = Verdict.INCONCLUSIVE if moved in DECIDED else Verdict.SAME


def _by_changed_work(comparison: Comparison) -> None:
    """A step that moved by less than the threshold has changed if other work accounts for it."""
    if comparison.verdict is not Verdict.SAME:
        return
    moved = passed(comparison.baseline.total, comparison.candidate.total, 1 + SMALLEST_CHANGE)
    if moved is not Verdict.SAME:
        rows = comparison.with_verdict(*DECIDED, *ONE_SIDED)
        changed = sum(row.difference for row in rows if row.did_other_work)
        comparison.verdict = (
            moved if changed / comparison.difference > 0.5 else Verdict.INCONCLUSIVE
        )


def _by_waiting(comparison: Comparison) -> None:
    """A device that does the same work in a longer span has got worse."""
    if not (devices := comparison.waiting):
        return
    moved = passed(1, devices.ratio, 1)
    if comparison.verdict is moved:
        return
    if devices.interval:
        shown = not devices.interval[0] <= 1 <= devices.interval[1]
    else:
        was, now = next(iter(devices.waits.values()), (1, devices.ratio))
        shown = passed(was, now, comparison.thresh) is moved
    comparison.verdict = moved if shown else Verdict.INCONCLUSIVE


def _doubt_missing_time(comparison: Comparison, kernels: Sequence[ComparisonRow]) -> None:
    """Time that was not recorded is no gain, and no loss to the other side."""
    zeros = (row for row in kernels if not (row.baseline.total and row.candidate.total))
    untimed = list(filter(lost_its_clock, zeros))
    for row in untimed:
        row.verdict = Verdict.INCONCLUSIVE
    unrecorded = sum(abs(row.difference) for row in untimed)
    cheaper = comparison.baseline if comparison.verdict is Verdict.WORSE else comparison.candidate
    if cheaper.incomplete or 2 * unrecorded > abs(comparison.difference):
        comparison.verdict = Verdict.INCONCLUSIVE


def _at_best(amount: Amount) -> float:
    """Return the total if every call had been the fastest."""
    if amount.best is None:
        return amount.total
    return (amount.best if amount.floor is None else amount.floor) * (amount.calls or 0)


def _by_calls(old: Amount, new: Amount, was: float, now: float, thresh: float) -> Verdict:
    """Judge a kernel by its fastest and its mean call, and by how often it is called.

    `was` and `now` are its totals if every call had been the fastest.
    """
    in_all = passed(old.total, new.total, thresh)
    if (was, now) != (old.total, new.total):
        in_all = _agreed(passed(was, now, thresh), in_all)
    if old.calls == new.calls or in_all in DECIDED or not old.calls or not new.calls:
        return in_all
    each = _agreed(
        passed(was / old.calls, now / new.calls, thresh),
        passed(old.total / old.calls, new.total / new.calls, thresh),
    )
    if each in DECIDED and passed(old.total, new.total, 1) in (each, Verdict.SAME):
        return each
    return _agreed(each, in_all)


def _agreed(first: Verdict, second: Verdict) -> Verdict:
    return first if first is second else Verdict.INCONCLUSIVE


def _by_launches(comparison: Comparison, old: SideCosts, new: SideCosts) -> None:
    risk, thresh = comparison.options.risk, comparison.thresh
    smallest = round(thresh - 1, 12)
    paired = comparison.method == "turns"
    samples = [_samples(entry, old, new) for entry in comparison.entries]
    tested = []
    for entry, pair in zip(comparison.entries, samples, strict=True):
        if entry.baseline.total > 0 and entry.candidate.total > 0:
            tested.append((entry, pair))
        elif entry.is_paired and (not entry.difference or new.basis is Basis.SIMULATED):
            entry.verdict = passed(entry.baseline.total, entry.candidate.total, thresh)
    found = judge([pair for _, pair in tested], risk.kernels, smallest, paired)
    for (entry, _), judgement in zip(tested, found, strict=True):
        entry.judgement, entry.verdict = judgement.covering(entry.total_ratio), judgement.verdict

    if comparison.baseline.total > 0 and comparison.candidate.total > 0:
        before, after = (
            [sum(run) for run in zip(*side, strict=True)] for side in zip(*samples, strict=True)
        )
        (total,) = judge([(before, after)], risk.total, smallest, paired)
        comparison.judgement = total.covering(comparison.total_ratio)
        comparison.verdict = total.verdict
    else:
        comparison.verdict = passed(comparison.baseline.total, comparison.candidate.total, thresh)


def _samples(entry: ComparisonRow, old: SideCosts, new: SideCosts) -> tuple[Sample, Sample]:
    if entry.group:
        return entry.group.samples
    return (
        old.sample(entry.baseline_sites, entry.baseline.total),
        new.sample(entry.candidate_sites, entry.candidate.total),
    )


def _doubt_trifles(comparison: Comparison, old: SideCosts, new: SideCosts) -> None:
    """Withdraw a verdict that rests on a clock tick or a few samples, unless it moves the total."""
    trifle = SMALLEST_CHANGE * comparison.whole
    sampled = old.basis is new.basis is Basis.SAMPLED
    if comparison.replicated and not sampled:
        return
    for entry in comparison.with_verdict(*DECIDED):
        moved = abs(entry.candidate.total - entry.baseline.total)
        if sampled:
            counts = old.calls(entry.baseline_sites), new.calls(entry.candidate_sites)
            coarse = 0 < max(counts) < _FEW_SAMPLES
        else:
            calls = entry.baseline.calls or 0, entry.candidate.calls or 0
            coarse = moved < _CLOCK_TICKS_MS * calls[0] and moved < _CLOCK_TICKS_MS * calls[1]
        if coarse and moved < trifle:
            entry.verdict = Verdict.INCONCLUSIVE
