"""A PyTorch op as a Kernel, from what the profiler records about it."""

import re
from functools import lru_cache
from itertools import zip_longest
from math import prod
from typing import Any

from kernlens.model.ops import Argument, FrameworkOp
from kernlens.model.sites import Kernel, Role
from kernlens.readers.timeline.kernel_names import WAITING_CALLS
from kernlens.readers.traces.events import field_value
from kernlens.readers.traces.shapes import element_bytes, is_shape, shape_text, whole_numbers

_NOT_TENSORS = {"", "Scalar", "ScalarList", "GenericList", "TensorList", "Int", "Bool", "Double"}
_TYPES = {
    "float": "f32",
    "double": "f64",
    "c10::Half": "f16",
    "c10::BFloat16": "bf16",
    "long": "s64",
    "long int": "s64",
    "long long": "s64",
    "__int64": "s64",
    "int": "s32",
    "short": "s16",
    "short int": "s16",
    "signed char": "s8",
    "unsigned char": "u8",
}
# The place of the left matrix among the inputs; the right one follows it.
_PRODUCTS = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::baddbmm": 1}
_ROLES = {
    Role.WAITING: re.compile(
        r"aten::wait|prim::wait|_c10d_functional::wait_tensor|c10d::(monitored_)?barrier_?"
        rf"|{WAITING_CALLS}"
    ),
    Role.COMMUNICATION: re.compile(
        r"(c10d|_c10d_functional\w*|c10d_functional)::\w+|record_param_comms"
        r"|(nccl|gloo|rccl|xccl|mpi|ucc):\w+"
    ),
    Role.DATA_MOVEMENT: re.compile(
        r"aten::(copy_|_to_copy|to|type_as|clone|contiguous|cat|_cat|stack|_foreach_copy_"
        r"|to_mkldnn|to_dense|_to_dense|mkldnn_reorder_\w+|_?pin_memory|_copy_from\w*)"
        r"|(cuda|cu|hip)Mem(cpy|set)\w*"
    ),
}


def op_kernel(
    name: str, dims: list[Any], types: list[Any], strides: list[Any], values: list[Any]
) -> Kernel:
    """Take a trace's `Input Dims`, `Input type`, `Input Strides` and `Concrete Inputs`.

    Any of them can be empty. Calls that differ only in their scalars are equal kernels, unless
    `scalars_matter`.
    """
    shape = ", ".join(filter(None, map(shape_text, dims)))
    tensors = [_TYPES.get(t, t) for t in map(str, types) if t not in _NOT_TENSORS]
    layouts = [_layout(*pair) for pair in zip(dims, strides, strict=False) if is_shape(pair[0], 1)]
    flops = None if _has_sparse_factor(name, strides) else _flops(name, dims, values)
    size = element_bytes(tensors[0]) if len(set(tensors)) == 1 else None
    inputs = tuple(_argument(*given) for given in zip_longest(types, dims, strides, values))
    return Kernel(
        key=f"{name} {dims} {types} {layouts} {values if scalars_matter(name) else []}",
        op=name,
        shape=shape or None,
        device="cpu",
        dtype=_collapsed(tensors),
        layout=_collapsed(layouts) if "" not in layouts else None,
        flops=flops,
        bytes_moved=size * _elements(name, dims, values, flops) if flops and size else None,
        role=role_of(name),
        problem=FrameworkOp("torch", name, inputs),
    )


def scalars_matter(name: str) -> bool:
    """Scalars set the work of these two kinds.

    In others, such as an optimiser's step size, they would make every call a kernel of its own.
    """
    return "conv" in name or "pool" in name


@lru_cache(maxsize=1 << 12)
def role_of(name: str) -> Role:
    """Return the role of an op, or of a call into a GPU's runtime."""
    return next((role for role, names in _ROLES.items() if names.fullmatch(name)), Role.COMPUTE)


def scalar(value: Any) -> Any:
    """Read one of `Concrete Inputs`, such as `[1, 1]` or `False`."""
    return field_value(str(value).lower().encode(errors="replace"))


def _has_sparse_factor(name: str, strides: list[Any]) -> bool:
    """A sparse tensor has no strides, and its shape says nothing of the work."""
    first = _PRODUCTS.get(name)
    return first is not None and any(strides) and [] in strides[first : first + 2]


def _argument(kind: Any, dims: Any, strides: Any, value: Any) -> Argument:
    kind = None if kind in (None, "") else str(kind)
    value = None if value in (None, "") else str(value)
    if isinstance(dims, list) and list in map(type, dims):
        # The profiler gives no element type for the tensors of a list.
        each = zip_longest(dims, strides[: len(dims)] if isinstance(strides, list) else [])
        items = tuple(Argument(None, whole_numbers(d), whole_numbers(s) or None) for d, s in each)
        return Argument(kind, items=items)
    if kind in _NOT_TENSORS or (kind is None and not dims):
        return Argument(kind, value=value)
    element = kind and _TYPES.get(kind, kind)
    return Argument(element, whole_numbers(dims), whole_numbers(strides) or None, value)


def _collapsed(words: list[str]) -> str | None:
    return ":".join(words if len(set(words)) > 1 else words[:1]) or None


def _layout(dims: list[int], strides: Any) -> str:
    if not isinstance(strides, list) or len(strides) != len(dims):
        return ""
    axes = list(range(len(dims)))
    orders = {"contiguous": axes}
    if len(dims) in (4, 5):
        orders["channels_last"] = [0, *axes[2:], 1]
    if len(dims) > 1:
        orders["transposed"] = [*axes[:-2], axes[-1], axes[-2]]
    for name, order in orders.items():
        dense = {axis: prod(dims[a] for a in order[at + 1 :]) for at, axis in enumerate(order)}
        if all(dims[axis] == 1 or strides[axis] == dense[axis] for axis in axes):
            return name
    return "strided"


def _flops(name: str, dims: list[Any], values: list[Any]) -> float | None:
    """Count only for the ops that do the arithmetic themselves, not for those that call them."""
    if name not in _PRODUCTS and "conv" not in name:
        return None
    first = _PRODUCTS.get(name, 0)
    if len(dims) < first + 2 or not all(is_shape(d, 2) for d in dims[first : first + 2]):
        return None
    left: list[int] = dims[first]
    right: list[int] = dims[first + 1]
    if name in _PRODUCTS:
        return 2.0 * prod(left) * right[-1]
    scalars = [*map(scalar, values), *[None] * 11]
    if name == "aten::mkldnn_convolution":
        return convolution_flops(left, right, *scalars[3:6])
    if name == "aten::_slow_conv2d_forward":
        return convolution_flops(left, right, scalars[5], scalars[4], [1])
    if name == "aten::convolution_backward" and len(dims) > 2 and is_shape(dims[2], 3):
        transposed, wanted = scalars[7], scalars[10]
        if isinstance(transposed, bool) and isinstance(wanted, list):
            passes = wanted[:2].count(True)
            return 2.0 * passes * prod(right if transposed else left) * prod(dims[2][1:]) or None
    return None


def _elements(name: str, dims: list[Any], values: list[Any], flops: float) -> float:
    """Count what an op with `flops` reads and writes: its two factors and its result, once each."""
    first = _PRODUCTS.get(name, 0)
    left, right = dims[first : first + 2]
    if name == "aten::convolution_backward":
        # Each pass reads two of the three tensors and writes the third; all read the gradient.
        passes = scalar(values[10])[:2].count(True)
        return float(prod(left) + passes * (prod(right) + prod(dims[2])))
    summed = left[-1] if name in _PRODUCTS else prod(right[1:])
    return float(prod(left) + prod(right) + flops / 2 / summed)


def convolution_flops(image: list[int], weights: list[int], *steps: Any) -> float | None:
    """`steps` are the padding, stride and dilation: one number each, or one for each axis."""
    axes = len(image) - 2
    if len(weights) != len(image) or not all(isinstance(step, list) for step in steps):
        return None
    spread = [step * axes if len(step) == 1 else step for step in steps]
    if any(len(s) != axes or not all(n == 0 or is_shape([n]) for n in s) for s in spread):
        return None
    points = 1
    for size, kernel, padding, stride, dilation in zip(
        image[2:], weights[2:], *spread, strict=True
    ):
        reach = size + 2 * padding - dilation * (kernel - 1) - 1
        points *= reach // stride + 1 if stride and reach >= 0 else 0
    return 2.0 * image[0] * points * prod(weights) or None
