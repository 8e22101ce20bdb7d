"""A probe's file: a line of JSON for each process. docs/recordings.md describes it.

It may come from a stranger, so all of it is checked.
"""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct

from kernlens.errors import KernlensError

VERSION = 1
FORMATS = {"torch": "torch-probe", "ort": "ort-probe"}
FIRST_STEPS = 64
"""All of these are timed. Of a long run's later steps, there is an even sample."""
TIMELINE = "device_timeline"
"""The role of a side file: the profiler's own trace of one step on a GPU."""
LINES = "lines"
"""The tracing of a step that gives source lines and library calls, and distorted times."""

Amount: TypeAlias = Annotated[float, Meta(ge=0, lt=1e15)]
Count: TypeAlias = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Place(NamedTuple):
    model: str | None = None
    layer: str | None = None
    layer_type: str | None = None
    file: str | None = None
    number: Count | None = None
    backward: bool = False
    in_call: bool = False
    caller: tuple[str, Count] | None = None

    @property
    def without_line(self) -> "Place":
        return self._replace(file=None, number=None, caller=None)


class Row(NamedTuple):
    place: Count
    op: Count
    calls: Count
    ms: Amount
    children: Count
    inclusive_ms: Amount


class DeviceKernel(NamedTuple):
    place: Place
    host_op: str | None
    arguments: str
    name: str
    device: int
    calls: Count
    ms: Amount


class LibraryRecord(NamedTuple):
    place: Place
    host_op: str | None
    text: str


class Trace(Struct):
    step: Count
    tracing: str
    inputs: str | None
    partial: bool
    places: list[Place]
    ops: list[tuple[str, str]]
    """Each one's name, and its arguments as JSON."""
    rows: list[Row]
    calls: Count = 0
    """Outermost model calls."""
    whole: bool = True
    """Tracing went on to the end of the step."""
    whole_log: bool = True
    device_kernels: list[DeviceKernel] = []
    library_records: list[LibraryRecord] = []

    def __post_init__(self) -> None:
        if any(row.place >= len(self.places) or row.op >= len(self.ops) for row in self.rows):
            raise ValueError("A row names a place or an op that is not listed")

    @property
    def ms(self) -> float:
        return sum(row.ms for row in self.rows)


class StepTime(NamedTuple):
    number: Count
    ms: Amount
    in_calls_ms: Amount
    cpu_ms: Amount
    tracing: str | None
    partial: bool
    calls: Count = 0


class Phase(Struct):
    """The steps that one model, optimizer or function started."""

    name: str
    rank: int
    framework: str
    count: Count
    warmup: Count
    total_ms: Amount
    window_ms: tuple[Amount, Amount]
    distinct_inputs: Count
    inputs: list[tuple[str, Count]]
    outputs: list[str]
    times: Annotated[list[StepTime], Meta(min_length=1)]
    traces: list[Trace]
    callers: dict[str, tuple[Count, Amount]] = {}
    """For each model: how many steps after the first called it, and the ms of its calls."""
    absorbed: bool = False
    """Its calls turned out to be a part of another phase's steps."""


class Graph(Struct):
    name: str
    path: str | None
    optimization: str
    providers: list[str]


class Recompilation(Struct):
    place: Place
    count: Count
    ms: Amount


class Framework(Struct):
    version: str
    threads: Count | None = None
    isa: str | None = None
    onednn_enabled: bool | None = None
    library_headers: list[str] = []
    loader_workers: bool | None = None
    devices: list[str] = []
    trains: bool = False
    gradient_layers: list[Place] = []
    helpers: list[str] = []
    """Modules without weights that the program calls beside its models, such as a loss."""
    recompilations: list[Recompilation] = []
    graphs: list[Graph] = []


class Process(Struct):
    kernlens_probe: int
    interpreter: str | None
    rank: str | None
    usable_cpus: Amount | None
    run_queue_share: Amount | None
    frameworks: dict[str, Framework]
    notes: dict[str, str]
    phases: list[Phase]
    paused_ms: Amount = 0
    """The time that the probe took between steps, in all."""
    openmp_runtimes: list[str] = []

    def __post_init__(self) -> None:
        if any(phase.framework not in self.frameworks for phase in self.phases):
            raise ValueError("Steps name a framework that is not listed")


class TorchArguments(Struct):
    dims: list[Any] = []
    types: list[Any] = []
    strides: list[Any] = []
    values: list[Any] = []


class NodeArguments(Struct):
    node: str = ""
    provider: str = ""
    input_type_shape: Any = None
    output_type_shape: Any = None


class _Version(Struct):
    kernlens_probe: int


def processes(name: str, lines: Iterable[str | bytes]) -> list[Process]:
    found = []
    for line in lines:
        if not line.strip():
            continue
        if (version := decoded(name, line, _Version).kernlens_probe) > VERSION:
            raise KernlensError(
                f"{name}: it has probe format {version}, but this kernlens reads up to {VERSION}. "
                "Upgrade kernlens to a newer release."
            )
        found.append(decoded(name, line, Process))
    return found


def decoded(name: str, text: str | bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise KernlensError(
            f"{name}: the probe's file is damaged: {error}. Get a fresh copy, or record it again."
        ) from error
