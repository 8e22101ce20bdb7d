"""Spans as a reader finds them, in any order. None can be judged until all have been seen."""

from array import array
from collections.abc import Callable, Hashable
from enum import IntFlag, auto
from inspect import ismethod
from typing import Any, NamedTuple, TypeVar
from weakref import WeakMethod

import numpy as np
from numpy.typing import ArrayLike

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Kernel

K = TypeVar("K", bound=Hashable)
_REMEMBERED = 100_000


class Trait(IntFlag):
    NONE = 0
    OP = auto()
    """A framework op or NVTX range: the host op of what is launched inside it."""
    CALL = auto()
    """A call into a device's runtime. Its link is that of the device work that it launched."""
    GRAPH = auto()
    """A call that launches a whole graph."""
    STREAM_WAIT = auto()
    """A call that makes one stream wait for another."""
    QUEUED = auto()
    """A call that waited for room in the queue. Unlike other waits, it leaves the device work."""
    MODULE = auto()
    """A layer, known by a name of its own. Its path is that of the modules around it."""
    LOADING = auto()
    """The program fetches its next batch."""
    IN_PROCESS = auto()
    """It makes that batch itself, with no workers."""
    FORKED = auto()
    """A task that a script function on another thread waits for."""
    SCRIPT = auto()
    PYTHON = auto()
    KERNEL = auto()
    COPY = auto()
    """A copy or a fill on a device."""
    PAGEABLE = auto()
    PLAIN_FP32 = auto()
    DEVICE = KERNEL | COPY


class Label(NamedTuple):
    """What a span stands for."""

    name: str
    kernel: Kernel | None = None
    """Without one it is a frame: it has self time and stands in stacks, but is no row."""
    traits: Trait = Trait.NONE
    origin: Origin = NO_ORIGIN
    """What it says of itself and of the spans inside it."""
    work: tuple[float, float | None] | None = None
    """For an op: the FLOPs and bytes of the kernels that one call launches."""
    group: str = ""
    """For a communication kernel: the ranks that take part."""


class Memo(dict[K, int]):
    """Works out the number of each distinct key once. A hit runs no Python code."""

    def __init__(self, work_out: Callable[[K], int]) -> None:
        # An object that keeps a Memo of its own method would else wait for the cycle collector.
        self._work_out: Any = WeakMethod(work_out) if ismethod(work_out) else lambda: work_out

    def __missing__(self, key: K) -> int:
        if len(self) > _REMEMBERED:
            self.clear()
        number: int = self._work_out()(key)
        self[key] = number
        return number


class Numbering(dict[K, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: K) -> int:
        number = self[key] = len(self)
        return number


class Timeline:
    """Columns of 32 bytes a span. Times are in microseconds.

    A link of 0 is none. A call shares its link with the device work that it launched. An op's is
    made by `autograd_link`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.labels: dict[Label, int] = {}
        self.threads: Numbering[tuple[Any, Any]] = Numbering()
        """Numbers each process and thread, or device and stream."""
        self.columns: dict[str, array[Any]] = {
            "label": array("i"),
            "thread": array("i"),
            "start": array("d"),
            "duration": array("d"),
            "link": array("q"),
        }

    def number(self, label: Label) -> int:
        if len(self.labels) > limits.DISTINCT_SITES:
            raise KernlensError(
                f"{self.name}: it has more than {limits.DISTINCT_SITES:,} distinct ops and shapes. "
                "Trace fewer steps, or record no shapes."
            )
        return self.labels.setdefault(label, len(self.labels))

    def add(
        self, label: int, thread: tuple[Any, Any], start: float, duration: float, link: int = 0
    ) -> None:
        values = (label, self.threads[thread], start, duration, link)
        for column, value in zip(self.columns.values(), values, strict=True):
            column.append(value)

    def extend(self, *columns: ArrayLike) -> None:
        """Add many spans, as one list for each of `columns`."""
        for column, values in zip(self.columns.values(), columns, strict=True):
            column.frombytes(np.asarray(values, dtype=column.typecode).tobytes())


SEQUENCE_BITS = 40


def autograd_link(sequence: Any, forward_thread: Any) -> Any:
    """Link ops by their sequence numbers: above 0 for a forward op, below it for a backward one.

    A backward op names its forward thread as autograd numbers it, which is not how the trace does.
    """
    return np.where(forward_thread, -(forward_thread << SEQUENCE_BITS | sequence + 1), sequence + 1)
