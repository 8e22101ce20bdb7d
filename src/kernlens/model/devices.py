"""How an accelerator spent its time. Each is reduced alone, so a job's ranks only add a list."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from kernlens.model.calls import Calls
from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel

# The host ops of kernels that have none.
GRAPH_LAUNCH = "(graph launch)"
NO_LAUNCH = "(no launch in the trace)"
NO_OP = "(launched outside any op)"
COPIES = "(copies)"
"""After a host op: its copies and fills, which are kept apart from its kernels."""


class Idle(StrEnum):
    """Why a device had nothing to run."""

    LAUNCH = "host launch"
    """The host had not launched the next kernel yet."""
    SYNC = "synchronisation"
    """Likewise, but it would have if it had not waited for the device."""
    INPUT = "data loading"
    STREAM = "another stream"
    LATENCY = "between kernels"
    """The next kernel was in the queue, and the device took this long to start it."""
    UNKNOWN = "unknown"
    """The input has no launch for the next kernel, or does not show what held it back."""


class Stake(NamedTuple):
    """Some calls of one origin, and the device time that they cost."""

    origin: Origin
    kernel: Kernel
    calls: int
    ms: float


class Work(NamedTuple):
    """A host op whose arithmetic follows from its shapes. The sums are over all its calls."""

    id: str
    op: str
    shape: str | None
    dtype: str | None
    calls: int
    ms: float
    """Of the kernels that it launched."""
    flops: float
    bytes_moved: float | None


@dataclass(slots=True)
class Device:
    name: str
    rank: int | None
    kernels: int
    kernel_ms: float
    """Kernels alone, without copies and fills."""
    span_ms: float
    """From the start of its first kernel, copy or fill to the end of its last."""
    busy_ms: float
    """The union of those three, over all its streams."""
    exposed_communication_ms: float = 0.0
    """A communication kernel runs, and no compute kernel does."""
    idle: dict[str, float] = field(default_factory=dict)
    """The rest of the span, in ms by cause."""
    index: str = "0"
    """Its number on its machine."""
    source: str = ""
    """The name of the file that it was read from."""
    capability: int | None = None
    """The major compute capability of an NVIDIA device."""
    world_size: int | None = None
    communication_ms: float = 0.0
    """A communication kernel runs, whether or not another does."""
    copy_ms: float = 0.0
    """A copy or fill runs, whether or not a kernel does."""
    exposed_copy_ms: float = 0.0
    python_traced: bool = False
    """The profiler followed Python's calls, which slows the host."""
    loads_in_process: bool = False
    """The host makes its batches itself, with no workers."""
    beside_host: bool = False
    """The host's profile has this device too, and reports on it."""
    by_op: dict[str, float] = field(default_factory=dict)
    """The ms of all but communication, by host op; by kernel where there is none."""
    syncs: list[Stake] = field(default_factory=list)
    """The host's waits, with the idle time that each caused; the costliest few."""
    delays: list[Stake] = field(default_factory=list)
    """The host's ops that ran while it was late to launch; the longest few."""
    pageable: list[Stake] = field(default_factory=list)
    """Copies to or from pageable memory; the costliest few."""
    pageable_ms: float = 0.0
    plain_fp32: list[Stake] = field(default_factory=list)
    """fp32 matrix kernels that use no tensor cores; the costliest few."""
    plain_fp32_ms: float = 0.0
    work: list[Work] = field(default_factory=list)
    collectives: dict[str, array[float]] = field(default_factory=dict)
    """The ms of each communication kernel in order, by its kind and process group."""
    streams: dict[str, Calls] = field(default_factory=dict)
    """With Detail.CALLS: each stream's kernels, copies and fills."""
    gaps: dict[str, tuple[array[float], array[float]]] = field(default_factory=dict)
    """With Detail.CALLS: the starts and lengths of the idle times in ms, by cause."""

    @property
    def compute_ms(self) -> float:
        """With exposed communication, exposed copies and idle time, it adds up to the span."""
        return self.busy_ms - self.exposed_communication_ms - self.exposed_copy_ms
