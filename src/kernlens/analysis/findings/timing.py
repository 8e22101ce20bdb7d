"""Time lost in some calls of a kernel that other calls show to be quick."""

from kernlens.analysis.findings import thresholds, words
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Survey, above_fastest, stake, without_slowest
from kernlens.model.costs import Cost, Spread


def cold_start(survey: Survey) -> Finding | None:
    """A first call generates code, starts threads and touches new pages."""
    stakes = survey.cold
    if not stakes or stake(stakes) < thresholds.COLD_SHARE * survey.total:
        return None
    kernel = words.worst(stakes)
    cost = survey.costs[kernel]
    usual = cost.later.low if survey.unmarked_first_calls(cost) else cost.later.mean
    if survey.format in ("onednn", "zendnn", "mkl"):
        how = "print a line after it, and pass that line to --delimiter"
    else:
        how = "start the profiler after it"
    return words.finding(
        "cold-start",
        stakes,
        f"Slow first calls add {words.share(survey, stakes)}: {words.named(kernel)} takes "
        f"{words.ms(cost.first.mean)} the first time, and {words.ms(usual)} after that.",
        "A first call pays for generating code, starting threads and touching new memory.",
        f"Make a warm-up call, and leave it out of timings: {how}.",
    )


def unstable_timing(survey: Survey) -> Finding | None:
    """The same work takes the same time, unless its threads have to wait for a core."""
    stakes = [(kernel, ms) for kernel, cost in survey.repeated if (ms := _erratic_ms(survey, cost))]
    if not survey.matters(stake(stakes), thresholds.UNSTABLE_SHARE):
        return None
    kernel = words.worst(stakes)
    later = survey.costs[kernel].later
    if (kernel.device or "cpu").startswith("cpu"):
        cause = "Its threads probably compete for cores, with each other or with other programs."
        advice = "Use fewer threads in each process, then pin them (OMP_PROC_BIND=close, taskset)."
    else:
        cause = "The device is probably shared, or its clock is changing."
        advice = "Run alone on the device, and check its clock and power limits."
    return words.finding(
        "unstable-timing",
        stakes,
        f"Erratic calls add {words.share(survey, stakes)}: after its first call, "
        f"{words.named(kernel)} takes from {words.ms(later.low)} to {words.ms(later.high)}, and "
        f"about {above_fastest(later)[0]:,.0f} of {later.count:,} calls are slow.",
        cause,
        advice,
    )


def _erratic_ms(survey: Survey, cost: Cost) -> float:
    later = cost.later
    if later.count < thresholds.UNSTABLE_CALLS:
        return 0
    fewest = thresholds.UNSTABLE_SLOW_CALLS
    if cost.first.high >= thresholds.COLD_FACTOR * later.low:
        fewest += survey.unmarked_first_calls(cost)
    if cost.first.high >= thresholds.COLD_FACTOR_OVER_WORST * later.high:
        fewest += 1  # a warm-up can take a few calls
    # One spike far above the others would make them all count as one.
    erratic = _has_spikes(later, fewest) or _has_spikes(without_slowest(later), fewest - 1)
    return above_fastest(later)[1] if erratic else 0


def _has_spikes(calls: Spread, fewest: float) -> bool:
    if calls.mean < thresholds.UNSTABLE_MEAN_FACTOR * calls.low:
        return False
    slow_calls, excess = above_fastest(calls)
    if not fewest <= slow_calls <= calls.count - thresholds.UNSTABLE_SLOW_CALLS:
        return False  # one spike, or one lucky call, is an accident
    floor_ms = max((thresholds.UNSTABLE_FACTOR - 1) * calls.low, thresholds.UNSTABLE_EXCESS_MS)
    return excess / slow_calls >= floor_ms
