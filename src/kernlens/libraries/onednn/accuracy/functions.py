"""The element-wise algorithms, alone or as post-ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlens.libraries.onednn.accuracy.estimate import F32, Array, Estimate
from kernlens.libraries.onednn.plan import Unsupported

APPROXIMATE = 4e-6
"""The error, near 1, of the polynomials that stand in for exp, tanh and erf."""
_FROM_DST = "_use_dst_for_bwd"
_NUDGE = 1e-6
_erf: Callable[[Array], Array] = np.vectorize(math.erf, otypes=[float])
_Function = Callable[[Array, float, float], Any]

_EXACT: dict[str, _Function] = {
    "relu": lambda x, a, b: np.where(x > 0, x, a * x),
    "square": lambda x, a, b: x * x,
    "abs": lambda x, a, b: np.abs(x),
    "clip": lambda x, a, b: np.where(x > b, b, np.maximum(x, a)),
    "clip_v2": lambda x, a, b: np.where(x > b, b, np.maximum(x, a)),
    "round": lambda x, a, b: np.rint(x),
}
_ROUNDED: dict[str, _Function] = {
    "linear": lambda x, a, b: a * x + b,
    "sqrt": lambda x, a, b: np.sqrt(x),
    "tanh": lambda x, a, b: np.tanh(x),
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "soft_relu": lambda x, a, b: np.logaddexp(0, a * x) / a,
    "hardsigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hardswish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "logistic": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "exp": lambda x, a, b: np.exp(x),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x, a, b: x / 2 * (1 + _erf(x / 2**0.5)),
    "swish": lambda x, a, b: x / (1 + np.exp(-a * x)),
    "log": lambda x, a, b: np.log(x),
    "pow": lambda x, a, b: a * x**b,
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
}
_SLOPES_FROM_DST: dict[str, _Function] = {
    "relu": lambda y, a, b: np.where(y > 0, 1, a),
    "tanh": lambda y, a, b: 1 - y * y,
    "elu": lambda y, a, b: np.where(y > 0, 1, y + a),
    "sqrt": lambda y, a, b: 1 / (2 * y),
    "logistic": lambda y, a, b: y * (1 - y),
    "exp": lambda y, a, b: y,
    "clip_v2": lambda y, a, b: ((a < y) & (y < b)).astype(float),
}
_BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "div": np.divide,
    "sub": np.subtract, "ge": np.greater_equal, "gt": np.greater, "le": np.less_equal,
    "lt": np.less, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
_COMPARISONS = ("ge", "gt", "le", "lt", "eq", "ne")


def eltwise(algorithm: str, x: Estimate, alpha: float, beta: float) -> Estimate:
    name, function = _function(algorithm, alpha, beta)
    if name in _EXACT:
        return x.through(function)
    precision = 2 * F32 if name == "linear" else APPROXIMATE
    value, error = x.through(function, precision)
    # A small result is often the difference of two larger ones.
    larger = np.abs(beta) if name == "linear" else max(1, abs(alpha), 1 / abs(alpha or 1))
    return Estimate(value, error + precision * (larger + np.abs(x.value)))


def slope(algorithm: str, at: Array, alpha: float, beta: float) -> Estimate:
    """At a corner, the slope of either side is right."""
    name, function = _function(algorithm, alpha, beta)
    if algorithm.endswith(_FROM_DST):
        value = np.asarray(_SLOPES_FROM_DST[name](at, alpha, beta), float)
        return Estimate(value, APPROXIMATE * (1 + np.abs(value)))
    left, right = ((function(at + h) - function(at)) / h for h in (-_NUDGE, _NUDGE))
    value = (left + right) / 2
    return Estimate(value, np.abs(left - right) + 4 * APPROXIMATE * (1 + np.abs(value)))


def binary(algorithm: str, x: Estimate, other: Array, condition: Array | None = None) -> Estimate:
    name = algorithm.removeprefix("binary_")
    if condition is not None:
        return Estimate(np.where(condition, x.value, other), np.where(condition, x.error, 0))
    if name not in _BINARY:
        raise Unsupported(f"kernlens has no reference for {algorithm}")
    if name in _COMPARISONS:
        undecided = (np.abs(x.value - other) <= x.error) & (x.error > 0)
        return Estimate(_BINARY[name](x.value, other).astype(float), undecided.astype(float))
    return x.through(lambda values: _BINARY[name](values, other), 2 * F32)


def _function(algorithm: str, alpha: float, beta: float) -> tuple[str, Callable[[Array], Array]]:
    name = algorithm.removeprefix("eltwise_").removesuffix(_FROM_DST)
    if (function := (_EXACT | _ROUNDED).get(name)) is None:
        raise Unsupported(f"kernlens has no reference for {algorithm}")
    return name, lambda x: function(x, float(np.float32(alpha)), float(np.float32(beta)))
