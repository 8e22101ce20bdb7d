"""One library's outputs against another's, on the same inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernlens.libraries.onednn.plan.model import Enum, Plan
from kernlens.libraries.reproducing.reproducer import Disagreement

# As a share of the tensor's largest value: a few roundings of the type, and for f32 the error of
# the polynomials that stand in for exp, tanh and erf.
_TOLERANCES = {
    "f64": 1e-4, "f32": 1e-4, "tf32": 4e-3, "f16": 4e-3, "bf16": 2e-2, "any": 2e-2, "relaxed": 2e-2,
    "convolution_winograd": 4e-3, "f8_e4m3": 0.13, "f8_e5m2": 0.26, "f4_e2m1": 0.5, "f4_e3m0": 0.5,
    "e8m0": 0.5,
}  # fmt: skip
_SMALLEST_SCALE = 0.01
"""The inputs are near 1, so an output that cancels to nothing keeps their rounding errors."""
_RANDOM = ("set_dropout", "set_rounding_mode")


def compare(ran: Sequence[tuple[str, Plan, Path]]) -> Iterator[Disagreement]:
    nans = [_with_nan(file) for _, _, file in ran]
    # NaN is the likelier one to be wrong.
    first, plan, reference = ran[nans.index(min(nans, key=len))]
    for (_, _, file), names in zip(ran, nans, strict=True):
        if _is_random(plan):
            yield Disagreement(note="its outputs are random, so they were not compared")
        elif file != reference and (found := _first_departure(plan, reference, file)):
            yield Disagreement(f"unlike {first}, {found}")
        elif names and all(nans):
            yield Disagreement(note=f"{names[0]} has NaN on every library, given these inputs")
        else:
            yield Disagreement()


def _is_random(plan: Plan) -> bool:
    """Whether libraries may rightly disagree, each with its own random numbers."""
    return any(call.name in _RANDOM for call in plan.settings)


def _with_nan(path: Path) -> list[str]:
    return [name for name, _, values in _tensors(path) if np.isnan(values).any()]


def _first_departure(plan: Plan, reference: Path, other: Path) -> str | None:
    """Describe the first output in `other` that is beyond the tolerance of the reference."""
    expected = {name: values for name, _, values in _tensors(reference)}
    for name, dtype, actual in _tensors(other):
        if name in expected and (found := _departure(expected[name], actual, dtype, plan)):
            return f"{name} {found}"
    return None


def _departure(
    expected: NDArray[np.float32], actual: NDArray[np.float32], dtype: str, plan: Plan
) -> str | None:
    if nans := np.count_nonzero(np.isnan(actual) & ~np.isnan(expected)):
        return f"has NaN in {nans:,} of {actual.size:,} values"
    peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=_SMALLEST_SCALE))
    allowed = max(_tolerance(plan, dtype) * peak, float(dtype not in _TOLERANCES))  # integers: 1
    wrong = ~np.isclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    return (
        f"differs by more than {allowed:.2g} in {np.count_nonzero(wrong):,} of {actual.size:,} "
        f"values, first at index {first:,}: {actual[first]:g}, not {expected[first]:g}"
    )


def _tolerance(plan: Plan, dtype: str) -> float:
    """The coarsest arithmetic on the way decides. Narrower inputs are exact, and don't count."""
    arguments = (value for call in (plan.create, *plan.settings) for value in call.arguments)
    names = [name for value in arguments if isinstance(value, Enum) for name in value.names]
    names += (tensor.dtype for tensor in plan.tensors)
    on_the_way = (_TOLERANCES.get(name, 0.0) for name in names)
    coarsest = max((x for x in on_the_way if x <= _TOLERANCES["bf16"]), default=0.0)
    return max(coarsest, _TOLERANCES.get(dtype, 0.0), _TOLERANCES["f32"])


def _tensors(path: Path) -> Iterator[tuple[str, str, NDArray[np.float32]]]:
    with np.load(path) as arrays:
        for key in arrays:
            name, dtype = key.split()
            yield name, dtype, arrays[key]
