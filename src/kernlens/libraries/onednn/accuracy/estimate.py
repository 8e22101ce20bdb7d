"""A right value, and how far from it a correct kernel may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernlens.libraries.onednn.plan import Plan, constants
from kernlens.libraries.onednn.plan.model import Dims
from kernlens.libraries.onednn.verbose import Attributes, Primitive

Array: TypeAlias = NDArray[Any]

F32 = 2.0**-23
"""The distance between 1 and the next float."""
_HEADROOM = 4
# That distance, the least positive value, and the largest value.
_FLOATS = {
    "f64": (F32, 1e-37, 3e38),  # outputs are read as f32
    "f32": (F32, 1e-37, 3e38),
    "bf16": (2.0**-7, 1e-37, 3e38),
    "f16": (2.0**-10, 2.0**-24, 65504.0),
    "f8_e4m3": (2.0**-3, 2.0**-9, 448.0),
    "f8_e5m2": (2.0**-2, 2.0**-16, 57344.0),
    "f4_e2m1": (0.5, 0.5, 6.0),
    "f4_e3m0": (1.0, 0.25, 16.0),
    "e8m0": (1.0, 1e-37, 3e38),
}
_ACCUMULATORS = {"f16": 2.0**-10, "relaxed": 2.0**-10, "any": 2.0**-10}
_WINOGRAD = 2.0**-14


class Estimate(NamedTuple):
    value: Array
    error: Array | float = 0.0
    """Infinite where any result is right."""

    def through(self, function: Callable[[Array], Array], precision: float = F32) -> "Estimate":
        """Apply a function that is itself computed to a relative `precision`."""
        value = function(self.value)
        moved = (np.abs(function(self.value + side * self.error) - value) for side in (-1, 1))
        error = np.maximum(*moved) if np.any(self.error) else 0.0
        return Estimate(value, error + precision * np.abs(value))

    def plus(self, other: Array | float) -> "Estimate":
        return Estimate(self.value + other, self.error + F32 * (np.abs(self.value) + np.abs(other)))

    def times(self, other: Array | float) -> "Estimate":
        value = self.value * other
        return Estimate(value, self.error * np.abs(other) + F32 * np.abs(value))

    def reshaped(self, dims: tuple[int, ...]) -> "Estimate":
        error = np.broadcast_to(self.error, self.value.shape)
        return Estimate(self.value.reshape(dims), error.reshape(dims))

    def stored_as(self, dtype: str) -> "Estimate":
        value, error = self.value, self.error + F32 * np.abs(self.value)
        if dtype in _FLOATS:
            step, least, largest = _FLOATS[dtype]
            error = np.where(
                np.abs(value) + error > largest, np.inf, error + step * np.abs(value) + least
            )
        else:
            count = 2 ** constants.BITS[dtype]
            low = 0 if dtype[0] == "u" else -count // 2
            value, error = np.clip(value, low, low + count - 1), error + 0.5
        return Estimate(value, np.where(np.isfinite(value + error), error, np.inf))


@dataclass(frozen=True)
class Given:
    """A plan with its buffers, by name. The inputs are in their logical order."""

    plan: Plan
    primitive: Primitive
    dims: dict[str, tuple[int, ...]]
    dtypes: dict[str, str]
    inputs: dict[str, Array]

    @property
    def attributes(self) -> Attributes:
        return self.primitive.attributes or Attributes()

    @property
    def is_backward(self) -> bool:
        return self.primitive.prop_kind.startswith("backward")

    def text(self, key: str) -> str:
        return self.primitive.parameter(key) or ""

    def sizes(self, name: str) -> tuple[int, ...]:
        """Return a list that the primitive was created with, such as `strides`."""
        return next(
            x.values for x in self.plan.create.arguments if isinstance(x, Dims) and x.name == name
        )

    def step(self, name: str) -> float:
        """Return the relative size of one rounding to a buffer's type; 0 for whole numbers."""
        return _FLOATS.get(self.dtypes[name], (0.0,))[0]

    def summed(self, value: Array, terms: float, largest: Array | float) -> Estimate:
        """Each addition rounds a partial sum, and such errors grow as a random walk does."""
        step = _ACCUMULATORS.get(self.attributes.option("attr-acc-mode") or "", F32)
        if "winograd" in self.text("alg"):
            step = max(step, _WINOGRAD)
        walk = math.sqrt(terms)
        return Estimate(value, _HEADROOM * step / 2 * walk * (np.abs(value) + walk * largest))


def peak(*factors: Array) -> float:
    """Return the largest term that a product of these can have."""
    return math.prod(float(np.abs(factor).max(initial=0)) for factor in factors)
