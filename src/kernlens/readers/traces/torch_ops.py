"""What an event in a PyTorch trace stands for: an op with its shapes, a GPU kernel or a frame."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct, field

from kernlens.readers.timeline.builder import (
    SEQUENCE_BITS,
    Label,
    Memo,
    Timeline,
    Trait,
    backward_link,
    forward_link,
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
_KERNELS = {"kernel", "Kernel"}
_COPIES = {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"}
_DEVICE_CALLS = re.compile(r"Runtime|\w+_(runtime|driver)")
_NO_WORK = {"Trace", "overhead", "gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"}
_NO_WORK |= {"cpu_instant_event"}
_ABSENT: Any = b""


class Arguments(Struct, gc=False):
    dims: Raw = field(default=_ABSENT, name="Input Dims")
    old_dims: Raw = field(default=_ABSENT, name="Input dims")
    types: Raw = field(default=_ABSENT, name="Input type")
    strides: Raw = field(default=_ABSENT, name="Input Strides")
    values: Raw = field(default=_ABSENT, name="Concrete Inputs")
    stack: Any = field(default=None, name="Call stack")
    modules: Any = field(default=None, name="Module Hierarchy")
    sequence: Any = field(default=None, name="Sequence number")
    forward_thread: Any = field(default=None, name="Fwd thread id")
    correlation: Any = None
    grid: Raw = _ABSENT
    block: Raw = _ABSENT
    group: Raw = field(default=_ABSENT, name="Process Group Ranks")


_Key = tuple[Any, ...]


class Labeller:
    def __init__(self, timeline: Timeline, *, name_frames: bool) -> None:
        self._timeline = timeline
        self._name_frames = name_frames
        self._known: Memo[_Key] = Memo(self._number)
        self._ops: Memo[_Key] = Memo(self._op)
        self._last: _Key = ()

    def labels(self, events: Sequence[Event[Arguments]]) -> list[int]:
        # This runs for every event, so it builds no more of a key than the event has.
        known = self._known
        return [
            known[
                (e.cat or _implied_category(e), e.name)
                if (a := e.args) is None
                else (
                    e.cat or _implied_category(e),
                    e.name,
                    bytes(a.dims or a.old_dims),
                    bytes(a.types),
                    bytes(a.strides),
                    bytes(a.values),
                    str(a.stack) if a.stack else "",
                    str(a.modules) if a.modules else "",
                )
                if a.dims or a.old_dims or a.types or a.values or a.stack or a.modules
                else (e.cat, e.name, bytes(a.grid), bytes(a.block), bytes(a.group))
                if a.grid or a.group
                else (e.cat or _implied_category(e), e.name)
            ]
            for e in events
        ]

    def links(self, events: Sequence[Event[Arguments]]) -> list[int]:
        return [
            0 if (a := e.args) is None or a.correlation is a.sequence is None else _link(a)
            for e in events
        ]

    def _number(self, key: _Key) -> int:
        category, name, *rest = key
        if name.startswith(f"{STEP}#") and category in (*_OPERATORS, "user_annotation"):
            label = Label(STEP)
        elif category in _OPERATORS:
            return self._op_number(name, *(rest if len(rest) == 6 else [b""] * 6))
        elif category == "python_function":
            label = torch_frames.python_label(name, keep_name=self._name_frames)
        elif category == "user_annotation":
            label = torch_frames.range_label(name, keep_name=self._name_frames)
        elif category in _KERNELS or category in _COPIES:
            grid, block, group = rest if len(rest) == 3 else [b""] * 3
            sizes, ranks = (_listed(grid), _listed(block)), group.decode(errors="replace")
            label = device_label(name, *sizes, copy=category in _COPIES, group=ranks)
        elif _DEVICE_CALLS.fullmatch(category or ""):
            label = call_label(name)
        else:
            return IGNORED if category in _NO_WORK else UNKNOWN
        return self._timeline.number(label)

    def _op_number(self, name: str, *given: Any) -> int:
        """An optimiser's step size changes at every call, and must not cost a new kernel."""
        dims, types, strides, values, stack, modules = given
        counts = scalars_matter(name) or "attention" in name
        self._last = (dims, types, strides, values)
        origin = torch_frames.origin_of(stack or "", modules or "")
        return self._ops[name, origin, dims, types, strides, values if counts else b""]

    def _op(self, key: _Key) -> int:
        name, origin = key[:2]
        dims, types, strides, values = map(_listed, self._last)
        kernel = op_kernel(name, dims, types, strides, values)
        traits = Trait.OP | torch_frames.traits_of_op(name)
        return self._timeline.number(Label(name, kernel, traits, origin, device_work(kernel)))


def _link(args: Arguments) -> int:
    if type(args.correlation) is int:
        return args.correlation & (1 << 62) - 1
    sequence, thread = args.sequence, args.forward_thread
    if type(sequence) is not int or not 0 <= sequence < (1 << SEQUENCE_BITS) - 1:
        return 0
    if thread and type(thread) is int and 0 < thread < 1 << 20:
        return backward_link(sequence, thread)
    return forward_link(sequence)


def _implied_category(event: Event[Arguments]) -> str:
    """The autograd profiler's own export has no categories."""
    return "cpu_op" if event.pid == "CPU functions" or "::" in event.name else ""


def _listed(raw: bytes) -> list[Any]:
    value = field_value(raw)
    return value if isinstance(value, list) else []
