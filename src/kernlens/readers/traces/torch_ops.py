"""What an event in a PyTorch trace stands for: an op with its shapes, a GPU kernel or a frame."""

import re
from array import array
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Raw, Struct, field

from kernlens.readers.timeline.builder import (
    SEQUENCE_BITS,
    Label,
    Memo,
    Timeline,
    Trait,
    autograd_link,
)
from kernlens.readers.timeline.kernel_names import call_label, device_label
from kernlens.readers.traces import torch_frames
from kernlens.readers.traces.chrome import IGNORED, UNKNOWN
from kernlens.readers.traces.events import Event, field_value
from kernlens.readers.traces.torch_kernels import op_kernel, scalars_matter
from kernlens.readers.traces.torch_work import device_work

STEP = "ProfilerStep"

# The capitalised categories are those of PyTorch 1.12 and older.
_OPERATORS = {"cpu_op", "Operator"}
_COPIES = {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"}
_ON_DEVICE = {"kernel", "Kernel", *_COPIES}
_DEVICE_CALLS = re.compile(r"Runtime|\w+_(runtime|driver)")
_NO_WORK = {"Trace", "overhead", "gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"}
_NO_WORK |= {"cpu_instant_event"}
_ABSENT: Any = b""
_THREAD_BITS = 32


class Arguments(Struct, gc=False):
    dims: Raw = field(default=_ABSENT, name="Input Dims")
    old_dims: Raw = field(default=_ABSENT, name="Input dims")
    types: Raw = field(default=_ABSENT, name="Input type")
    strides: Raw = field(default=_ABSENT, name="Input Strides")
    values: Raw = field(default=_ABSENT, name="Concrete Inputs")
    stack: Raw = field(default=_ABSENT, name="Call stack")
    modules: Raw = field(default=_ABSENT, name="Module Hierarchy")
    grid: Raw = _ABSENT
    block: Raw = _ABSENT
    group: Raw = field(default=_ABSENT, name="Process Group Ranks")
    correlation: float | None = None
    sequence: float | None = field(default=None, name="Sequence number")
    forward_thread: float | None = field(default=None, name="Fwd thread id")


NUMBERS = ("correlation", "sequence", "forward_thread")
_NO_ARGUMENTS = Arguments()
_Key = tuple[Any, ...]


class Labeller:
    def __init__(self, timeline: Timeline, *, name_frames: bool) -> None:
        self._timeline = timeline
        self._name_frames = name_frames
        self._known: Memo[_Key] = Memo(self._label_and_thread)
        self._ops: Memo[_Key] = Memo(self._op)
        self._values = b""

    def columns(self, events: Sequence[Event[Arguments]]) -> tuple[Any, Any, Any]:
        # This runs for every event: it makes one call and one lookup. JSON holds no zero byte.
        known, join = self._known, b"\0".join
        args = [event.args or _NO_ARGUMENTS for event in events]
        codes = [
            known[
                e.cat,
                e.name,
                e.pid,
                e.tid,
                None
                if e.cat == "python_function"
                else join((a.grid, a.block, a.group))
                if e.cat in _ON_DEVICE
                else join((a.dims or a.old_dims, a.types, a.strides, a.values, a.stack, a.modules)),
            ]
            for e, a in zip(events, args, strict=True)
        ]
        label, thread = np.divmod(np.asarray(array("q", codes)), 1 << _THREAD_BITS)
        return label, thread, self.links([_floats([*map(attrgetter(n), args)]) for n in NUMBERS])

    def links(self, numbers: Any) -> Any:
        correlation, sequence, thread = numbers
        sequence = _whole(sequence, -1, (1 << SEQUENCE_BITS) - 1)
        of_op = autograd_link(sequence, _whole(thread, 0, 1 << 20))
        return np.where(sequence >= 0, of_op, _whole(correlation, 0, 1 << 53))

    def _label_and_thread(self, key: _Key) -> int:
        category, name, process, thread, joined = key
        if not category and (process == "CPU functions" or "::" in name):
            category = "cpu_op"  # the autograd profiler's own export has no categories
        number = self._number(category or "", name, (joined or b"").split(b"\0"))
        return number << _THREAD_BITS | self._timeline.threads[process, thread]

    def _number(self, category: str, name: str, raw: list[bytes]) -> int:
        if name.startswith(f"{STEP}#") and category in (*_OPERATORS, "user_annotation"):
            label = Label(STEP)
        elif category in _OPERATORS:
            return self._op_number(name, *raw)
        elif category == "python_function":
            label = torch_frames.python_label(name, keep_name=self._name_frames)
        elif category == "user_annotation":
            label = torch_frames.range_label(name, keep_name=self._name_frames)
        elif category in _ON_DEVICE:
            grid, block, group = _listed(raw[0]), _listed(raw[1]), raw[2].decode(errors="replace")
            label = device_label(name, grid, block, copy=category in _COPIES, group=group)
        elif _DEVICE_CALLS.fullmatch(category):
            label = call_label(name)
        else:
            return IGNORED if category in _NO_WORK else UNKNOWN
        return self._timeline.number(label)

    def _op_number(self, name: str, *raw: bytes) -> int:
        """An optimiser's step size changes at every call, and must not cost a new kernel."""
        dims, types, strides, self._values, stack, modules = raw
        counts = scalars_matter(name) or "attention" in name or "attn" in name
        origin = torch_frames.origin_of(*(str(field_value(t) or "") for t in (stack, modules)))
        return self._ops[name, origin, dims, types, strides, self._values if counts else b""]

    def _op(self, key: _Key) -> int:
        name, origin = key[:2]
        kernel = op_kernel(name, *map(_listed, (*key[2:5], self._values)))
        traits = Trait.OP | torch_frames.traits_of_op(name)
        return self._timeline.number(Label(name, kernel, traits, origin, device_work(kernel)))


def _floats(numbers: list[float | None]) -> Any:
    if numbers.count(None) == len(numbers):
        return np.full(len(numbers), np.nan)
    return np.asarray(array("d", [np.nan if number is None else number for number in numbers]))


def _whole(given: Any, absent: int, limit: int) -> Any:
    return np.where((given >= 0) & (given < limit), given, absent).astype(np.int64)


def _listed(raw: bytes) -> list[Any]:
    value = field_value(raw)
    return value if isinstance(value, list) else []
