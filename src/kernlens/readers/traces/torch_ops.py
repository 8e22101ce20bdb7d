"""What an event in a PyTorch trace stands for: an op with its shapes, a GPU kernel or a frame."""

import re
from typing import Any

from msgspec import Raw, Struct, field

from kernlens.model.sites import Kernel
from kernlens.readers.traces.events import Event, field_value
from kernlens.readers.traces.timeline import IGNORED, UNKNOWN, Timeline, device_kernel
from kernlens.readers.traces.torch_kernels import op_kernel

# The capitalised categories are those of PyTorch 1.12 and older.
_OPERATORS = {"cpu_op", "Operator"}
_FRAMES = {"user_annotation", "python_function"}
_DEVICE_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
_DEVICE_CALLS = re.compile(r"Runtime|\w+_(runtime|driver)")
_NO_WORK = {"Trace", "overhead", "gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"}
_STEP = "ProfilerStep#"
_REMEMBERED = 100_000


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
            whole = (*key[:5], bytes(args.values)) if len(key) > 5 else key
            number = self._known[key] = self._new(*whole)
        return number

    def _new(self, category: str, name: str, *raw: bytes) -> int:
        if name.startswith(_STEP) and category in _OPERATORS | _FRAMES:
            return self._timeline.number("ProfilerStep")
        if category in _FRAMES:
            return self._timeline.number(re.sub(r" at 0x[0-9a-fA-F]+>$", ">", name))
        if category in _OPERATORS:
            return self._timeline.number(op_kernel(name, *map(_listed, raw)))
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
