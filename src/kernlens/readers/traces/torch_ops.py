"""What an event in a PyTorch trace stands for: an op with its shapes, a GPU kernel or a frame."""

import re
from math import prod
from typing import Any

from msgspec import Raw, Struct, field

from kernlens.model.sites import Kernel
from kernlens.readers.traces.events import Event, element_bytes, field_value, is_shape, shape_text
from kernlens.readers.traces.timeline import IGNORED, UNKNOWN, Timeline, device_kernel

# The capitalised categories are those of PyTorch 1.12 and older.
_OPERATORS = {"cpu_op", "Operator"}
_FRAMES = {"user_annotation", "python_function"}
_DEVICE_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
_DEVICE_CALLS = re.compile(r"Runtime|\w+_(runtime|driver)")
_NO_WORK = {"Trace", "overhead", "gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"}
_STEP = "ProfilerStep#"
_REMEMBERED = 100_000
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


class Arguments(Struct, gc=False):
    dims: Raw = field(default=Raw(), name="Input Dims")
    old_dims: Raw = field(default=Raw(), name="Input dims")
    types: Raw = field(default=Raw(), name="Input type")
    strides: Raw = field(default=Raw(), name="Input Strides")
    values: Raw = field(default=Raw(), name="Concrete Inputs")
    grid: Raw = Raw()
    block: Raw = Raw()


_NO_ARGUMENTS = Arguments()


class Owners:
    """Numbers the events' owners, working each distinct one out once."""

    def __init__(self, timeline: Timeline, *, name_frames: bool) -> None:
        self.saw_device = False
        self._timeline = timeline
        self._name_frames = name_frames
        self._known: dict[tuple[Any, ...], int] = {}

    def number(self, event: Event[Arguments]) -> int:
        name, args = event.name, event.args or _NO_ARGUMENTS
        key: tuple[Any, ...]
        if event.cat in _FRAMES:
            key = ("user_annotation", name if self._name_frames else "")
        elif event.cat in _DEVICE_WORK:
            key = (event.cat, name, bytes(args.grid), bytes(args.block))
        else:
            # Scalars set the work of these two kinds; in others, such as an optimiser's step
            # size, they would make every call a kernel of its own.
            values = bytes(args.values) if "conv" in name or "pool" in name else b""
            dims = bytes(args.dims) or bytes(args.old_dims)
            category = event.cat or _implied_category(event)
            key = (category, name, dims, bytes(args.types), bytes(args.strides), values)
        if (number := self._known.get(key)) is None:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            number = self._known[key] = self._new(*key)
        return number

    def _new(self, category: str, name: str, *raw: bytes) -> int:
        if name.startswith(_STEP) and category in _OPERATORS | _FRAMES:
            return self._timeline.number("ProfilerStep")
        if category in _FRAMES:
            return self._timeline.number(re.sub(r" at 0x[0-9a-fA-F]+>$", ">", name))
        if category in _OPERATORS:
            return self._timeline.number(_operator(name, *map(_listed, raw)))
        if category in _DEVICE_WORK:
            self.saw_device = True
            return self._timeline.number(device_kernel(name, *map(_listed, raw)))
        if _DEVICE_CALLS.fullmatch(category):
            self.saw_device = True
            return self._timeline.number(Kernel(name, name, device="cpu"))
        return IGNORED if category in _NO_WORK else UNKNOWN


def _implied_category(event: Event[Arguments]) -> str:
    """The autograd profiler's own export has no categories."""
    return "cpu_op" if event.pid == "CPU functions" or "::" in event.name else ""


def _listed(raw: bytes) -> list[Any]:
    value = field_value(raw)
    return value if isinstance(value, list) else []


def _operator(
    name: str, dims: list[Any], types: list[Any], strides: list[Any], values: list[Any]
) -> Kernel:
    shape = ", ".join(filter(None, map(shape_text, dims)))
    tensors = [_TYPES.get(t, t) for t in map(str, types) if t not in _NOT_TENSORS]
    layouts = [_layout(*pair) for pair in zip(dims, strides, strict=False) if is_shape(pair[0], 1)]
    flops = _flops(name, dims, values)
    size = element_bytes(tensors[0]) if len(set(tensors)) == 1 else None
    return Kernel(
        key=f"{name} {dims} {types} {layouts} {values}",
        op=name,
        shape=shape or None,
        device="cpu",
        dtype=_collapsed(tensors),
        layout=_collapsed(layouts) if "" not in layouts else None,
        flops=flops,
        bytes_moved=size * _elements(name, dims, values, flops) if flops and size else None,
    )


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
    first = _PRODUCTS.get(name, 0)
    if len(dims) < first + 2 or not all(is_shape(d, 2) for d in dims[first : first + 2]):
        return None
    left: list[int] = dims[first]
    right: list[int] = dims[first + 1]
    if name in _PRODUCTS:
        return 2.0 * prod(left) * right[-1]
    scalars = [field_value(str(value).lower().encode()) for value in values] + [None] * 11
    if name == "aten::mkldnn_convolution":
        return _convolution(left, right, *scalars[3:6])
    if name == "aten::_slow_conv2d_forward":
        return _convolution(left, right, scalars[5], scalars[4], [1])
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
        passes = field_value(str(values[10]).lower().encode())[:2].count(True)
        return float(prod(left) + passes * (prod(right) + prod(dims[2])))
    summed = left[-1] if name in _PRODUCTS else prod(right[1:])
    return float(prod(left) + prod(right) + flops / 2 / summed)


def _convolution(image: list[int], weights: list[int], *steps: Any) -> float | None:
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
