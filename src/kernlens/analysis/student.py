"""Student's t distribution, for any positive degrees of freedom. Tests check it against SciPy."""

import math
from functools import lru_cache
from statistics import NormalDist

_MOST_STEPS = 500
_PRECISION = 1e-13
_GRID = 4096


def tail(t: float, freedom: float) -> float:
    """Return the chance of a value above `t`."""
    if t < 0:
        return 1 - tail(-t, freedom)
    square = t * t
    if square == 0 or math.isinf(square):
        return 0.5 if square == 0 else 0.0
    x, rest = freedom / (freedom + square), square / (freedom + square)
    a = freedom / 2
    # The tail is half the incomplete beta function I_x(a, 1/2). Its continued fraction converges
    # quickly only below the mean, so above it the mirror image is used.
    scale = t * _density(t, freedom)
    if x < (a + 1) / (a + 2.5):
        return scale * _fraction(a, 0.5, x) / freedom
    return 0.5 - scale * _fraction(0.5, a, rest)


def quantile(chance: float, freedom: float) -> float:
    """Return the value below which this share of the distribution lies. `freedom` is 1 or more.

    Welch's test gives every row its own degrees of freedom. The quantile is smooth in their
    inverse, so it is interpolated from a grid, to about eight digits.
    """
    if chance <= 0.5:
        return -quantile(1 - chance, freedom) if chance < 0.5 else 0.0
    below, part = divmod(_GRID / freedom, 1)
    low, high = _log_quantile(chance, below), _log_quantile(chance, below + 1)
    return math.exp(low + part * (high - low))


@lru_cache(maxsize=4 * _GRID)
def _log_quantile(chance: float, place: float) -> float:
    """Newton's method on the logarithms, where the tail is nearly a straight line."""
    power = math.log(NormalDist().inv_cdf(chance))
    if not place:
        return power
    freedom = _GRID / place
    for _ in range(_MOST_STEPS):
        t = math.exp(power)
        beyond = tail(t, freedom)
        step = math.log(beyond / (1 - chance)) * beyond / (t * _density(t, freedom))
        power += step
        if abs(step) < 1e-7:  # the next would be about its square
            break
    return power


def _density(t: float, freedom: float) -> float:
    height = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    fall = (freedom + 1) / 2 * math.log1p(t * t / freedom)
    return math.exp(height - fall) / math.sqrt(freedom * math.pi)


def _fraction(a: float, b: float, x: float) -> float:
    """Evaluate 1 / (1 + d1 / (1 + d2 / ...)), the fraction of I_x(a, b), by Lentz's method."""
    upper, lower = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = lower
    for m in range(1, _MOST_STEPS):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            value *= upper * lower
        if abs(upper * lower - 1) < _PRECISION:
            break
    return value
