"""Telling a longer run from extra calls: a longer run multiplies most call counts alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kernlens.model.sites import Kernel, Role, Site

# A log that was cut in mid-iteration has one call more of some kernels than of others.
TOLERANCE = 0.02
_ENOUGH_TO_IGNORE_SETUP = 3


class Counts(NamedTuple):
    baseline: float
    candidate: float
    moves_data: bool = False


class RunLength(NamedTuple):
    factor: float = 1.0
    """How many times longer the candidate ran."""
    iterations: float = 0
    """The fewest calls, in the shorter run, of any kernel that follows the run's length."""

    def scales(self, calls: Counts) -> tuple[float, float]:
        """Return what to multiply each side by. The longer run shrinks: nothing is extrapolated."""
        # Equal layers load their weights in one kernel, which can outnumber the iterations.
        may_be_setup = calls.moves_data or calls.baseline < max(self.iterations, 2)
        if self.factor == 1 or (may_be_setup and calls.baseline == calls.candidate):
            return 1, 1
        return (1, 1 / self.factor) if self.factor > 1 else (self.factor, 1)


def run_length(counts: Sequence[Counts]) -> RunLength:
    """Find the factor by which most of these kernels' call counts differ."""
    # One kernel among others that found no partner is not "most".
    fewest = min(len(counts), 2)
    counts = [count for count in counts if count.baseline and count.candidate]
    # Weights are reordered once, however long the run, and can outnumber the other kernels.
    looping = [c for c in counts if not (c.moves_data and c.baseline == c.candidate == 1)]
    for voters, quorum in ((counts, fewest), (looping, _ENOUGH_TO_IGNORE_SETUP)):
        if not voters or (factor := _median_ratio(voters)) == 1:
            continue
        agreeing = [c for c in voters if about_equal(c.baseline * factor, c.candidate)]
        # More reorders around the same computation is a regression, not a longer run.
        only_reorders = all(c.moves_data for c in agreeing) and len(agreeing) < len(voters)
        if len(agreeing) > len(voters) / 2 and len(agreeing) >= quorum and not only_reorders:
            return RunLength(factor, min(min(c.baseline, c.candidate) for c in agreeing))
    return RunLength()


def moves_data(site: Site) -> bool:
    """Such as a reorder, which may prepare weights once, however long the run."""
    return isinstance(site, Kernel) and site.role is Role.DATA_MOVEMENT


def about_equal(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=TOLERANCE)


def _median_ratio(counts: Sequence[Counts]) -> float:
    ratios = sorted(count.candidate / count.baseline for count in counts)
    low, high = ratios[(len(ratios) - 1) // 2], ratios[len(ratios) // 2]
    # Of two middle values, the one nearer 1 is the same whichever side is the baseline.
    return min(low, high, key=lambda ratio: abs(math.log(ratio)))
