"""When `ab` may stop before its last round. Each look is a chance for a false alarm, so an early
one is judged more strictly than the last, and its verdicts are the ones reported."""

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.significance import Risk, Verdict

_ACCOUNTED_FOR = 0.75
_CHANGED = (Verdict.WORSE, Verdict.BETTER)

# Looks thin out, so that even all of them together, with the last, stay under a 5% risk for the
# step: 14 * 0.002 + 0.02. tests/experiments/test_statistics.py simulates it.
LOOKS_BY_TURNS = (3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 55, 75, 100)
EARLY_BY_TURNS = Risk(total=0.002, kernels=0.005)
_ROUNDS_FOR_SAME = 5
_ROUNDS_FOR_A_LAYER = 6


def is_clear_by_launches(comparison: Comparison) -> bool:
    """It never stops for "the same": only all rounds can say so."""
    if comparison.verdict not in _CHANGED:
        return False
    settled = comparison.with_verdict(*_CHANGED, Verdict.ADDED, Verdict.REMOVED)
    if sum(entry.difference for entry in settled) / comparison.difference < _ACCOUNTED_FOR:
        return False
    fail_on = comparison.options.fail_on
    # Passing early would pass kernels that later rounds might show to be worse.
    low = comparison.interval[0] if comparison.interval else 0
    return fail_on is None or low > 1 + fail_on / 100


def is_clear_by_turns(comparison: Comparison) -> bool:
    if comparison.interval is None:
        return False
    rounds, (low, high) = comparison.baseline.launches, comparison.interval
    if (fail_on := comparison.options.fail_on) is not None:
        limit = 1 + fail_on / 100
        # The interval is for one look, so a pass must clear the limit by half its width again.
        if rounds >= _ROUNDS_FOR_A_LAYER and high + (high - low) / 2 < limit:
            return True
        if low <= limit:
            return False
    if comparison.verdict not in _CHANGED:
        within = 1 / comparison.thresh <= low and high <= comparison.thresh
        return within and rounds >= _ROUNDS_FOR_SAME
    # A change that is spread over all layers would never be pinned on one.
    blame = comparison.blame
    blamed = blame and (blame.cause or blame.row.verdict in _CHANGED)
    return bool(blamed) or rounds >= _ROUNDS_FOR_A_LAYER
