"""What the count, sum, extremes and variance of a kernel's calls say about its slow ones."""

from kernlens.analysis.findings import thresholds
from kernlens.model.costs import Cost, Spread


def cold_ms(cost: Cost, processes: int) -> float:
    """Return what slow first calls add."""
    first, later = cost.first, cost.later
    if not first.count:
        return 0
    usual, worst, excess = usual_ms(cost), later.high, 0.0
    if not later.count:
        worst = usual
    elif unmarked := unmarked_first_calls(cost, processes):
        slow_calls, slow_ms = above_fastest(later)
        if slow_calls < min(unmarked + 0.5, later.count - 1):
            usual, worst, excess = later.low, later.low, slow_ms
    if first.mean < max(thresholds.COLD_FACTOR * usual, thresholds.COLD_FACTOR_OVER_WORST * worst):
        return 0
    added = first.total - first.count * usual
    # A table's first block holds many calls, of which perhaps only one was slow.
    slowest = first.mean - usual if later.count else added
    return added + excess if slowest >= thresholds.COLD_EXCESS_MS else 0


def usual_ms(cost: Cost) -> float:
    """Return the mean of the calls after the first ones. There must be some."""
    if cost.later.count:
        return cost.later.mean
    return (cost.total - cost.first.total) / (cost.count - cost.first.count)


def unmarked_first_calls(cost: Cost, processes: int) -> int:
    """Count the first calls among `cost.later`: processes that share a file each have one."""
    return max(processes - cost.first.count, 0)


def erratic_ms(cost: Cost, processes: int) -> float:
    """Return what several slow calls after the first one add."""
    later = cost.later
    if later.count < thresholds.UNSTABLE_CALLS:
        return 0
    fewest = thresholds.UNSTABLE_SLOW_CALLS
    if cost.first.high >= thresholds.COLD_FACTOR * later.low:
        fewest += unmarked_first_calls(cost, processes)
    if cost.first.high >= thresholds.COLD_FACTOR_OVER_WORST * later.high:
        fewest += 1  # a warm-up can take a few calls
    # One spike far above the others would make them all count as one.
    erratic = _has_spikes(later, fewest) or _has_spikes(without_slowest(later), fewest - 1)
    return above_fastest(later)[1] if erratic else 0


def above_fastest(calls: Spread) -> tuple[float, float]:
    """Return about how many calls hold the time above the fastest call, and that time.

    The count is Kish's effective number, (sum x)^2 / sum x^2, which is k for k equal spikes.
    """
    excess = calls.total - calls.count * calls.low
    squares = calls.squares + excess * excess / calls.count
    return (excess * excess / squares, excess) if excess > 0 and squares > 0 else (0, 0)


def without_slowest(calls: Spread) -> Spread:
    """Take out the slowest of two or more calls. The next slowest is unknown, so `high` stays."""
    count, total = calls.count - 1, calls.total - calls.high
    squares = calls.squares - (calls.high - total / count) ** 2 * count / calls.count
    return Spread(count, total, calls.low, calls.high, max(squares, 0))


def _has_spikes(calls: Spread, fewest: float) -> bool:
    if calls.mean < thresholds.UNSTABLE_MEAN_FACTOR * calls.low:
        return False
    slow_calls, excess = above_fastest(calls)
    if not fewest <= slow_calls <= calls.count - thresholds.UNSTABLE_SLOW_CALLS:
        return False  # one spike, or one lucky call, is an accident
    floor_ms = max((thresholds.UNSTABLE_FACTOR - 1) * calls.low, thresholds.UNSTABLE_EXCESS_MS)
    return excess / slow_calls >= floor_ms
