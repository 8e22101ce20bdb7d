"""Telling a change from noise, given one number for each launch.

Calls within a launch share its luck (memory placement, neighbours, clock speed), so the launch is
the observation. Times are compared as logarithms, because noise multiplies them.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

from kernlens.analysis import student

SMALLEST_CHANGE = 0.05
SMALLEST_BY_TURNS = 0.01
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
FINAL_BY_TURNS = Risk(total=0.02, kernels=0.02)
EARLY_ROUNDS = (4, 6, 8)


class Judgement(NamedTuple):
    ratio: float
    """Candidate over baseline, of geometric means."""
    interval: tuple[float, float]
    """For this pair alone. The verdict is stricter: it allows for the other pairs."""
    verdict: Verdict
    detectable: float
    """The smallest change that these launches would have shown, as a fraction."""
    launches_needed: int | None
    """If inconclusive: about how many launches a side would settle it."""

    def covering(self, ratio: float | None) -> "Judgement":
        """Widen the interval, which is for geometric means, to hold a ratio of plain ones."""
        ends = (*self.interval, self.ratio if ratio is None else ratio)
        return self._replace(interval=(min(ends), max(ends)))


class _Test(NamedTuple):
    shift: float
    error: float
    freedom: float
    variance: float
    """Of the difference between one launch of each side."""


def judge(
    pairs: Sequence[tuple[Sample, Sample]],
    risk: float = FINAL_LOOK.kernels,
    smallest: float | Sequence[float] = SMALLEST_CHANGE,
    paired: bool = False,
    confidence: float = CONFIDENCE,
) -> list[Judgement]:
    """Judge (baseline, candidate) samples by a t-test, with Holm's correction across pairs.

    Each sample needs two or more values, none negative and not all zero. The chance that any
    unchanged pair is called worse or better is at most `risk`. `smallest` is the change worth
    reporting, for all pairs or for each. With `paired`, values in the same place of both samples
    met the same conditions, and their ratios are tested; without, the test is Welch's.
    """
    if not pairs:
        return []
    tests = [(_paired if paired else _welch)(*pair) for pair in pairs]
    p_values = [2 * student.tail(_t_value(test), test.freedom) for test in tests]
    strictest = 1 - risk / len(pairs) / 2
    z_risk, z_power = NormalDist().inv_cdf(strictest), NormalDist().inv_cdf(POWER)
    sizes = smallest if isinstance(smallest, Sequence) else [smallest] * len(pairs)

    judgements = []
    for (baseline, candidate), test, real, least in zip(
        pairs, tests, holm(p_values, risk), sizes, strict=True
    ):
        floor = math.log1p(least)
        half = student.quantile((1 + confidence) / 2, test.freedom) * test.error
        verdict = _verdict(test.shift, half, real, floor)
        needed = None
        if verdict is Verdict.INCONCLUSIVE:
            size = max(abs(test.shift), floor, 0.001)
            # Guenther's term in z^2 makes up for using normal quantiles in place of Student's.
            extra = z_risk**2 / (2 if paired else 4)
            estimate = test.variance * ((z_risk + z_power) / size) ** 2 + extra
            needed = max(math.ceil(estimate), min(len(baseline), len(candidate)) + 2)
        interval = (_exp(test.shift - half), _exp(test.shift + half))
        reach = student.quantile(strictest, test.freedom) + student.quantile(POWER, test.freedom)
        detectable = max(_exp(reach * test.error) - 1, least)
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


def _welch(baseline: Sample, candidate: Sample) -> _Test:
    moments = _log_moments if min(*baseline, *candidate) > 0 else _relative_moments
    (old, old_variance), (new, new_variance) = moments(baseline), moments(candidate)
    a, b = old_variance / len(baseline), new_variance / len(candidate)
    share = a / (a + b) if a + b else 0.5
    freedom = 1 / (share**2 / (len(baseline) - 1) + (1 - share) ** 2 / (len(candidate) - 1))
    return _Test(new - old, math.sqrt(a + b), freedom, old_variance + new_variance)


def _paired(baseline: Sample, candidate: Sample) -> _Test:
    count, both = len(baseline), list(zip(baseline, candidate, strict=True))
    if min(*baseline, *candidate) > 0:
        shift, variance = _moments([math.log(new / old) for old, new in both])
    else:
        before, after = math.fsum(baseline) / count, math.fsum(candidate) / count
        shift = math.log(after / before)
        variance = _moments([new / after - old / before for old, new in both])[1]
    return _Test(shift, math.sqrt(variance / count), count - 1, variance)


def _log_moments(sample: Sample) -> tuple[float, float]:
    return _moments([math.log(value) for value in sample])


def _relative_moments(sample: Sample) -> tuple[float, float]:
    """The first-order stand-in for `_log_moments`, for a site that some launch never saw."""
    mean = math.fsum(sample) / len(sample)
    return math.log(mean), _moments([value / mean for value in sample])[1]


def _moments(values: Sample) -> tuple[float, float]:
    mean = math.fsum(values) / len(values)
    return mean, math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _t_value(test: _Test) -> float:
    if abs(test.shift) < 1e-12:  # rounding, which samples with no spread would make significant
        return 0.0
    return abs(test.shift) / test.error if test.error else math.inf


def _exp(power: float) -> float:
    return math.exp(max(min(power, 700), -700))
