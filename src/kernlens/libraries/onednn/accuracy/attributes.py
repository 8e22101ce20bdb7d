"""Scales and zero points on the way in, and post-ops on the way out."""

import math

import numpy as np

from kernlens.libraries.onednn.accuracy import functions
from kernlens.libraries.onednn.accuracy.estimate import Array, Estimate, Given
from kernlens.libraries.onednn.plan import Unsupported
from kernlens.libraries.onednn.verbose import PostOp, Quantization
from kernlens.libraries.onednn.verbose.dims import masked

_UNCHECKED_OPTIONS = {
    "attr-dropout": "its dropout is random",
    "attr-rounding-mode": "its rounding may be random",
    "attr-precomputed-reductions": "its precomputed reductions are not those of its inputs",
}


def require_reference(given: Given) -> None:
    for name, _ in given.attributes.options:
        if name in _UNCHECKED_OPTIONS:
            raise Unsupported(_UNCHECKED_OPTIONS[name])
    if any(op.kind == "dw" for op in given.attributes.post_ops):
        raise Unsupported("kernlens has no reference for a fused depthwise convolution")
    for op in (op for op in given.attributes.post_ops if op.kind == "sum"):
        if given.primitive.kind == "layer_normalization":
            raise Unsupported("oneDNN ignores a sum post-op here, and its own tests expect that")
        if op.dtype and {op.dtype, given.dtypes["dst"]} not in ({op.dtype}, {"s8", "u8"}):
            raise Unsupported("its sum post-op reads the destination's bits as another type")
    if any(x.startswith("dynamic") for scale in given.attributes.scales for x in scale.extras):
        raise Unsupported("kernlens has no reference for scales that the kernel computes")


def real(given: Given, name: str, arg: str) -> Array:
    """Return the values that an input stands for. `arg` is its name among the attributes."""
    values = given.inputs[name]
    found: Array = values - _spread(given, "zero_points", arg, values.shape, 0.0)
    return found * scale(given, arg, values.shape)


def scale(given: Given, arg: str, dims: tuple[int, ...]) -> Array | float:
    return _spread(given, "scales", arg, dims, 1.0)


def finished(given: Given, result: Estimate) -> Estimate:
    dims = given.dims["dst"]
    result = result.reshaped(dims)
    for index, op in enumerate(given.attributes.post_ops):
        # A kernel may keep what it has so far in the destination's type.
        kept = Estimate(result.value, result.error + given.step("dst") * np.abs(result.value))
        result = _post_op(given, op, f"post_op_{index}", kept)
    result = result.times(1 / scale(given, "dst", dims))
    return result.plus(_spread(given, "zero_points", "dst", dims, 0.0))


def _post_op(given: Given, op: PostOp, name: str, x: Estimate) -> Estimate:
    if op.kind == "sum":
        before = given.inputs["dst"]
        if op.dtype == "u8" and given.dtypes["dst"] == "s8":  # the same bytes, read as another type
            before = before % 256
        return x.plus(op.scale * (before - op.zero_point))
    if op.kind == "eltwise":
        return functions.eltwise(op.name, x, op.alpha, op.beta)
    if op.kind == "binary":
        other, condition = given.inputs[f"{name}_src_1"], given.inputs.get(f"{name}_src_2")
        return functions.binary(op.name, x, other, condition)
    sizes = masked(x.value.shape, op.mask or 0)
    slopes = given.inputs[f"{name}_weights"]
    if given.primitive.kind == "matmul":
        slopes = slopes.reshape(sizes)
    else:  # they are stored with channels last
        slopes = np.moveaxis(slopes.reshape(sizes[0], *sizes[2:], sizes[1]), -1, 1)
    return x.through(lambda values: np.where(values > 0, values, values * slopes))


def _spread(
    given: Given, what: str, arg: str, dims: tuple[int, ...], absent: float
) -> Array | float:
    """Return scales or zero points in a shape that broadcasts to their tensor."""
    items: tuple[Quantization, ...] = getattr(given.attributes, what)
    if (item := next((item for item in items if item.arg == arg), None)) is None:
        return absent
    values = given.inputs[f"{arg}_{what}"]
    if not item.mask:
        return float(values[0])
    groups = (1,) * (len(dims) - len(item.groups)) + item.groups
    sizes = tuple(-(-size // n) for size, n in zip(masked(dims, item.mask), groups, strict=True))
    if arg == "wei" and given.primitive.kind != "matmul":  # any mask means each output channel
        has_groups = len(dims) > len(given.dims["dst"]) and "convolution" in given.primitive.kind
        sizes = masked(dims, 3 if has_groups else 1)
    spread = values[: math.prod(sizes)].reshape(sizes)
    for axis, count in enumerate(groups):
        if count > 1 and sizes[axis] > 1:
            spread = spread.repeat(count, axis).take(range(dims[axis]), axis)
    return spread
