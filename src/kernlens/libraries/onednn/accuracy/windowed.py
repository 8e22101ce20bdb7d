"""Convolution, deconvolution and pooling, one position of the kernel at a time.

The wide tensor is the one that windows lie on, and the narrow one has a value for each window.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernlens.libraries.onednn.accuracy.attributes import real
from kernlens.libraries.onednn.accuracy.estimate import Array, Estimate, Given, peak
from kernlens.libraries.onednn.plan import Unsupported

_Index = tuple[Any, ...]


def _taps(
    given: Given, wide: tuple[int, ...], narrow: tuple[int, ...], kernel: tuple[int, ...]
) -> Iterator[tuple[_Index, _Index, _Index]]:
    """Yield each position of the kernel, with the parts of both tensors that meet there."""
    steps = map(given.sizes, ("strides", "dilation", "padding_l"))
    axes = []
    for size, count, length, stride, gap, padding in zip(
        wide[2:], narrow[2:], kernel, *steps, strict=True
    ):
        axis = []
        for tap in range(length):
            shift = tap * (gap + 1) - padding
            first, last = max(-(shift // stride), 0), min((size - 1 - shift) // stride, count - 1)
            if first <= last:
                reached = slice(first * stride + shift, last * stride + shift + 1, stride)
                axis.append((tap, reached, slice(first, last + 1)))
        axes.append(axis)
    for chosen in itertools.product(*axes):
        taps, on_wide, on_narrow = zip(*chosen, strict=True)
        yield (..., *taps), (..., *on_wide), (..., *on_narrow)


def _convolution(given: Given) -> dict[str, Estimate]:
    """Each pass finds one of three tensors from the other two."""
    names = {
        role: role if role in given.dims else f"diff_{role}" for role in ("src", "weights", "dst")
    }
    wanted = {"backward_data": "src", "backward_weights": "weights"}.get(
        given.primitive.prop_kind, "dst"
    )
    args = {"src": "src0", "weights": "wei", "dst": ""}
    tensors = {
        role: np.zeros(given.dims[name]) if role == wanted else real(given, name, args[role])
        for role, name in names.items()
    }
    src, weights, dst = tensors.values()
    weights = weights if weights.ndim > src.ndim else weights[None]
    ends = [x.reshape(x.shape[0], len(weights), -1, *x.shape[2:]) for x in (src, dst)]
    roles, kernel = ["src", "dst"], weights.shape[3:]
    if given.primitive.kind == "deconvolution":
        ends, roles, weights = ends[::-1], roles[::-1], weights.swapaxes(1, 2)
    wide, narrow = ends
    for tap, on_wide, on_narrow in _taps(given, wide.shape[1:], narrow.shape[1:], kernel):
        matrix, left, right = weights[tap], wide[on_wide], narrow[on_narrow]
        if wanted == roles[1]:
            right += (matrix @ _rows(left)).reshape(right.shape)
        elif wanted == roles[0]:
            left += (matrix.swapaxes(1, 2) @ _rows(right)).reshape(left.shape)
        else:
            matrix += (_rows(right) @ _rows(left).swapaxes(2, 3)).sum(0)
    result = tensors.pop(wanted)
    terms = narrow.size * math.prod(weights.shape[2:]) / result.size
    return with_bias(given, names[wanted], given.summed(result, terms, peak(*tensors.values())))


def _rows(part: Array) -> Array:
    return part.reshape(*part.shape[:3], -1)


def with_bias(given: Given, name: str, result: Estimate) -> dict[str, Estimate]:
    """Add the bias of each channel to a forward result, or give its gradient beside another."""
    if "bias" in given.inputs:
        bias = given.inputs["bias"]
        return {name: result.plus(bias.reshape(-1, *[1] * (result.value.ndim - 2)))}
    if "diff_bias" not in given.dims:
        return {name: result}
    gradient = given.inputs["diff_dst"]
    sums = gradient.sum((0, *range(2, gradient.ndim)))
    return {
        name: result,
        "diff_bias": given.summed(sums, gradient.size / sums.size, peak(gradient)),
    }


def _pooling(given: Given) -> dict[str, Estimate]:
    prefix, kernel = "diff_" if given.is_backward else "", given.sizes("kernel")
    wide, narrow = given.dims[f"{prefix}src"], given.dims[f"{prefix}dst"]
    taps = [tap[1:] for tap in _taps(given, wide, narrow, kernel)]
    counts = np.zeros(narrow[2:])
    for _, on_narrow in taps:
        counts[on_narrow] += 1
    if given.text("alg") == "pooling_max":
        if given.is_backward:
            raise Unsupported("of equal maxima in a window, any may get the gradient")
        result = np.full(narrow, -np.inf)
        for on_wide, on_narrow in taps:
            np.maximum(result[on_narrow], given.inputs["src"][on_wide], out=result[on_narrow])
        return {"dst": Estimate(result, np.where(counts, 0, np.inf))}
    if "include" in given.text("alg"):
        counts[...] = math.prod(kernel)
    source = given.inputs["diff_dst" if given.is_backward else "src"]
    result = np.zeros(wide if given.is_backward else narrow)
    for on_wide, on_narrow in taps:
        if given.is_backward:
            result[on_wide] += source[on_narrow] / counts[on_narrow]
        else:
            result[on_narrow] += source[on_wide] / counts[on_narrow]
    name = "diff_src" if given.is_backward else "dst"
    value, error = given.summed(result, math.prod(kernel), peak(source) / max(counts.min(), 1))
    if given.is_backward:  # windows that overlap are added up in the result's own type
        error = error + given.step(name) * peak(source)
    return {name: Estimate(value, error)}


KINDS: dict[str, Callable[[Given], dict[str, Estimate]]] = {
    "convolution": _convolution,
    "deconvolution": _convolution,
    "pooling": _pooling,
}
