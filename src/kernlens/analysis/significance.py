"""Telling a change from noise, given one number for each launch.

Calls within a launch share its luck (memory placement, neighbours, clock speed), so the launch is
the observation. Times are compared as logarithms, because noise multiplies them.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

SMALLEST_CHANGE = 0.05
CONFIDENCE = 0.95
POWER = 0.8
"""A change counts as detectable if it would be found this often."""

Sample: TypeAlias = Sequence[float]


class Verdict(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"


class Risk(NamedTuple):
    """The chances of a false alarm that one look at the data may take."""

    total: float
    kernels: float
    """For all kernels together."""


# Every look that `ab` can take adds up to under 5%: 0.01 + 0.02 + 3 * (0.002 + 0.004).
FINAL_LOOK = Risk(total=0.01, kernels=0.02)
EARLY_LOOK = Risk(total=0.002, kernels=0.004)
EARLY_ROUNDS = (4, 6, 8)


class Judgement(NamedTuple):
    ratio: float
    """Candidate over baseline, of geometric means."""
    interval: tuple[float, float]
    """95% for this pair alone. The verdict is stricter: it allows for the other pairs."""
    verdict: Verdict
    detectable: float
    """The smallest change that these launches would have shown, as a fraction."""
    launches_needed: int | None
    """If inconclusive: about how many launches a side would settle it."""


class _Welch(NamedTuple):
    shift: float
    error: float
    freedom: float
    variance: float
    """Of one launch of each side, summed."""


def judge(
    pairs: Sequence[tuple[Sample, Sample]],
    risk: float = FINAL_LOOK.kernels,
    smallest: float = SMALLEST_CHANGE,
) -> list[Judgement]:
    """Judge (baseline, candidate) samples by Welch's test, with Holm's correction across pairs.

    Each sample needs two or more values, none negative and not all zero. The chance that any
    unchanged pair is called worse or better is at most `risk`.
    """
    if not pairs:
        return []
    from scipy.special import ndtri, stdtr, stdtrit

    tests = [_welch(baseline, candidate) for baseline, candidate in pairs]
    freedoms = [test.freedom for test in tests]
    p_values = (2 * stdtr(freedoms, [-_t_value(test) for test in tests])).tolist()
    strictest = 1 - risk / len(pairs) / 2
    margins = stdtrit(freedoms, (1 + CONFIDENCE) / 2).tolist()
    reaches = (stdtrit(freedoms, strictest) + stdtrit(freedoms, POWER)).tolist()
    z_risk, z_power = float(ndtri(strictest)), float(ndtri(POWER))
    floor = math.log1p(smallest)

    judgements = []
    for (baseline, candidate), test, real, margin, reach in zip(
        pairs, tests, holm(p_values, risk), margins, reaches, strict=True
    ):
        half = margin * test.error
        verdict = _verdict(test.shift, half, real, floor)
        needed = None
        if verdict is Verdict.INCONCLUSIVE:
            size = max(abs(test.shift), floor, 0.001)
            # Guenther's term z^2/4 makes up for using normal quantiles in place of Student's.
            estimate = test.variance * ((z_risk + z_power) / size) ** 2 + z_risk**2 / 4
            needed = max(math.ceil(estimate), min(len(baseline), len(candidate)) + 2)
        interval = (_exp(test.shift - half), _exp(test.shift + half))
        detectable = max(_exp(reach * test.error) - 1, smallest)
        judgements.append(Judgement(_exp(test.shift), interval, verdict, detectable, needed))
    return judgements


def holm(p_values: Sequence[float], risk: float) -> list[bool]:
    """Return which hypotheses Holm's step-down procedure rejects."""
    rejected = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] * (len(p_values) - rank) > risk:
            break
        rejected[index] = True
    return rejected


def balanced_order(arms: int, rounds: int) -> list[list[int]]:
    """Return the order in which to run `arms` things, for each round: AB BA BA AB for two.

    Each second round mirrors the one before, so a steady drift falls on every arm alike.
    """
    orders = []
    for number in range(rounds):
        order = [(arm + number // 2) % arms for arm in range(arms)]
        orders.append(order[::-1] if number % 2 else order)
    return orders


def _verdict(shift: float, half_width: float, real: bool, floor: float) -> Verdict:
    if real and abs(shift) > floor:
        return Verdict.WORSE if shift > 0 else Verdict.BETTER
    if real or abs(shift) + half_width <= floor:
        return Verdict.SAME
    return Verdict.INCONCLUSIVE


def _welch(baseline: Sample, candidate: Sample) -> _Welch:
    moments = _log_moments if min(*baseline, *candidate) > 0 else _relative_moments
    (old, old_variance), (new, new_variance) = moments(baseline), moments(candidate)
    a, b = old_variance / len(baseline), new_variance / len(candidate)
    share = a / (a + b) if a + b else 0.5
    freedom = 1 / (share**2 / (len(baseline) - 1) + (1 - share) ** 2 / (len(candidate) - 1))
    return _Welch(new - old, math.sqrt(a + b), freedom, old_variance + new_variance)


def _log_moments(sample: Sample) -> tuple[float, float]:
    return _moments([math.log(value) for value in sample])


def _relative_moments(sample: Sample) -> tuple[float, float]:
    """The first-order stand-in for `_log_moments`, for a site that some launch never saw."""
    mean = math.fsum(sample) / len(sample)
    return math.log(mean), _moments([value / mean for value in sample])[1]


def _moments(values: Sample) -> tuple[float, float]:
    mean = math.fsum(values) / len(values)
    return mean, math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _t_value(test: _Welch) -> float:
    if abs(test.shift) < 1e-12:  # rounding, which samples with no spread would make significant
        return 0.0
    return abs(test.shift) / test.error if test.error else math.inf


def _exp(power: float) -> float:
    return math.exp(max(min(power, 700), -700))
