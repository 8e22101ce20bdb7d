"""Batch, group and layer normalization, which differ only in the axes that they average over."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernlens.libraries.onednn.accuracy import attributes
from kernlens.libraries.onednn.accuracy.estimate import F32, Array, Estimate, Given, peak
from kernlens.libraries.onednn.plan import Unsupported
from kernlens.libraries.onednn.plan.normalization import EPSILON


class _View(NamedTuple):
    shape: tuple[int, ...]
    averaged: tuple[int, ...]
    shared: tuple[int, ...]
    """The axes along which the scale and the shift stay the same."""

    def without(self, axes: tuple[int, ...]) -> list[int]:
        return [1 if axis in axes else size for axis, size in enumerate(self.shape)]

    def count(self, axes: tuple[int, ...]) -> int:
        return math.prod(self.shape[axis] for axis in axes)


def _view(given: Given) -> _View:
    dims = given.dims["src"]
    if given.primitive.kind == "layer_normalization":
        return _View((math.prod(dims[:-1]), dims[-1]), (1,), (0,))
    if given.primitive.kind == "batch_normalization":
        return _View((*dims[:2], math.prod(dims[2:])), (0, 2), (0, 2))
    groups = given.primitive.problem.groups or 1
    return _View((dims[0], groups, dims[1] // groups, math.prod(dims[2:])), (2, 3), (0, 3))


def _normalization(given: Given) -> dict[str, Estimate]:
    view, flags = _view(given), given.text("flags")

    def read(name: str, axes: tuple[int, ...], absent: float = 0.0) -> Array:
        found = given.inputs.get(name)
        return np.array(absent) if found is None else found.reshape(view.without(axes))

    x, scale, shift = read("src", ()), read("scale", view.shared, 1.0), read("shift", view.shared)
    mean, variance = (Estimate(read(name, view.averaged)) for name in ("mean", "variance"))
    computed = "variance" not in given.inputs
    if computed:
        count = view.count(view.averaged)
        if "M" not in flags:
            mean = given.summed(x.mean(view.averaged, keepdims=True), count, peak(x) / count)
        squares = (x * x).mean(view.averaged, keepdims=True)
        # A kernel may subtract the square of the mean from the mean of the squares.
        error = 2 * given.summed(squares, count, peak(x, x) / count).error
        variance = Estimate(((x - mean.value) ** 2).mean(view.averaged, keepdims=True), error)
    factor = variance.through(lambda v: (np.maximum(v, 0) + EPSILON) ** -0.5, 4 * F32)
    centred = x - mean.value
    normal = centred * factor.value
    if given.is_backward:
        return _backward(given, view, normal, factor.value, scale)
    error = np.abs(centred) * factor.error + (mean.error + 2 * F32 * peak(x)) * factor.value
    result = Estimate(normal, error).times(scale).plus(shift).plus(read("src_1", ()))
    if set(flags) & {"R", "A"}:
        result = result.through(lambda values: np.maximum(values, 0))
    result = result.times(attributes.scale(given, "src0", ()))
    return {"dst": result, **({"mean": mean, "variance": variance} if computed else {})}


def _backward(
    given: Given, view: _View, normal: Array, factor: Array, scale: Array
) -> dict[str, Estimate]:
    flags = given.text("flags")
    if set(flags) & {"R", "A"}:
        raise Unsupported("its fused ReLU's mask is in a workspace of the library's own")
    if "M" in flags and "G" not in flags:
        raise Unsupported(
            "oneDNN's gradient of an RMS norm subtracts a mean that the formula lacks"
        )
    gradient = given.inputs["diff_dst"].reshape(view.shape)
    scaled, count = gradient * scale, view.count(view.averaged)
    largest = peak(scaled) * max(peak(normal, normal), 1)
    if "G" not in flags:
        along = normal * (scaled * normal).mean(view.averaged, keepdims=True)
        scaled = scaled - along - scaled.mean(view.averaged, keepdims=True)
    error = given.summed(scaled, count, largest / count).error + 4 * F32 * largest
    shared = view.count(view.shared)
    return {
        "diff_src": Estimate(scaled, error).times(factor),
        "diff_scale": given.summed(
            (gradient * normal).sum(view.shared), shared, peak(gradient, normal)
        ),
        "diff_shift": given.summed(gradient.sum(view.shared), shared, peak(gradient)),
    }


KINDS: dict[str, Callable[[Given], dict[str, Estimate]]] = {
    f"{name}_normalization": _normalization for name in ("batch", "group", "layer")
}
