"""The verdict on each row and on the total: by a threshold for one launch, by a test for more."""

from kernlens.analysis.compare.comparison import Amount, Comparison, ComparisonRow
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.significance import SMALLEST_CHANGE, Judgement, Verdict, judge
from kernlens.model.costs import Basis

_DECIDED = (Verdict.WORSE, Verdict.BETTER)
# Logs time calls with a clock that ticks in microseconds.
_CLOCK_TICKS_MS = 0.0025
_FEW_SAMPLES = 10


def give_verdicts(comparison: Comparison, old: SideCosts, new: SideCosts) -> None:
    if comparison.replicated:
        comparison.thresh = 1 + SMALLEST_CHANGE
    fail_on = comparison.options.fail_on
    if fail_on is not None and (comparison.replicated or new.basis is Basis.SIMULATED):
        # Where noise is measured or absent, a gate may ask about a smaller change.
        comparison.thresh = min(comparison.thresh, 1 + fail_on / 100)
    if comparison.replicated:
        _by_launches(comparison, old, new)
    else:
        _by_threshold(comparison)
    _doubt_trifles(comparison, old, new)


def passed(baseline: float, candidate: float, thresh: float) -> Verdict:
    # The margin keeps the rounding of a sum from deciding a ratio that is exactly `thresh`.
    limit = thresh * (1 + 1e-12)
    if candidate > baseline * limit:
        return Verdict.WORSE
    return Verdict.BETTER if baseline > candidate * limit else Verdict.SAME


def covering(judgement: Judgement, ratio: float | None) -> Judgement:
    """Widen an interval, which is for geometric means, to hold the ratio of means beside it."""
    ends = (*judgement.interval, judgement.ratio if ratio is None else ratio)
    return judgement._replace(interval=(min(ends), max(ends)))


def _is_paired(entry: ComparisonRow) -> bool:
    return bool(entry.baseline_sites and entry.candidate_sites)


def _by_threshold(comparison: Comparison) -> None:
    entries, thresh = comparison.entries, comparison.thresh
    pairs = [_alike(entry) for entry in entries]
    for entry, (old, new) in zip(entries, pairs, strict=True):
        if _is_paired(entry):
            entry.verdict = _by_calls(old, new, thresh)
    at_best = [sum(_at_best(pair[side]) for pair in pairs) for side in (0, 1)]
    comparison.verdict = _agreed(
        passed(comparison.baseline.total, comparison.candidate.total, thresh),
        passed(at_best[0], at_best[1], thresh),
    )


def _alike(entry: ComparisonRow) -> tuple[Amount, Amount]:
    """Forget a fastest call that has none on the other side to be compared with."""
    if _is_paired(entry) and (entry.baseline.best is None) != (entry.candidate.best is None):
        return entry.baseline._replace(best=None), entry.candidate._replace(best=None)
    return entry.baseline, entry.candidate


def _at_best(amount: Amount) -> float:
    """Return the total if every call had been the fastest."""
    return amount.total if amount.best is None else amount.best * (amount.calls or 0)


def _by_calls(old: Amount, new: Amount, thresh: float) -> Verdict:
    """Judge a kernel by its fastest and its mean call, and by how often it is called."""
    in_all = _agreed(
        passed(_at_best(old), _at_best(new), thresh), passed(old.total, new.total, thresh)
    )
    if in_all in _DECIDED or not old.calls or not new.calls or old.calls == new.calls:
        return in_all
    each = _agreed(
        passed(_at_best(old) / old.calls, _at_best(new) / new.calls, thresh),
        passed(old.total / old.calls, new.total / new.calls, thresh),
    )
    if each in _DECIDED and passed(old.total, new.total, 1) in (each, Verdict.SAME):
        return each
    return _agreed(each, in_all)


def _agreed(first: Verdict, second: Verdict) -> Verdict:
    return first if first is second else Verdict.INCONCLUSIVE


def _by_launches(comparison: Comparison, old: SideCosts, new: SideCosts) -> None:
    risk, thresh = comparison.options.risk, comparison.thresh
    smallest = round(thresh - 1, 12)
    samples = [
        (
            old.sample(entry.baseline_sites, entry.baseline.total),
            new.sample(entry.candidate_sites, entry.candidate.total),
        )
        for entry in comparison.entries
    ]
    tested = []
    for entry, pair in zip(comparison.entries, samples, strict=True):
        if entry.baseline.total > 0 and entry.candidate.total > 0:
            tested.append((entry, pair))
        elif _is_paired(entry) and (not entry.difference or new.basis is Basis.SIMULATED):
            entry.verdict = passed(entry.baseline.total, entry.candidate.total, thresh)
    found = judge([pair for _, pair in tested], risk.kernels, smallest)
    for (entry, _), judgement in zip(tested, found, strict=True):
        entry.judgement, entry.verdict = covering(judgement, entry.total_ratio), judgement.verdict

    if comparison.baseline.total > 0 and comparison.candidate.total > 0:
        before, after = (
            [sum(run) for run in zip(*side, strict=True)] for side in zip(*samples, strict=True)
        )
        (total,) = judge([(before, after)], risk.total, smallest)
        comparison.judgement = covering(total, comparison.total_ratio)
        comparison.verdict = total.verdict
    else:
        comparison.verdict = passed(comparison.baseline.total, comparison.candidate.total, thresh)


def _doubt_trifles(comparison: Comparison, old: SideCosts, new: SideCosts) -> None:
    """Withdraw a verdict that rests on a clock tick or a few samples, unless it moves the total."""
    trifle = SMALLEST_CHANGE * max(comparison.baseline.total, comparison.candidate.total)
    for entry in comparison.with_verdict(*_DECIDED):
        if old.basis is new.basis is Basis.SAMPLED:
            counts = old.calls(entry.baseline_sites), new.calls(entry.candidate_sites)
            coarse = 0 < max(counts) < _FEW_SAMPLES
        else:
            calls = min(entry.baseline.calls or 0, entry.candidate.calls or 0)
            coarse = abs(entry.difference) < _CLOCK_TICKS_MS * calls and not comparison.replicated
        if coarse and abs(entry.difference) < trifle:
            entry.verdict = Verdict.INCONCLUSIVE
