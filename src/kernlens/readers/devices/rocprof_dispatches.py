"""rocprof's kernel dispatches as a timeline, from the rows of a table or from rocprofv3's JSON."""

from typing import Any

import msgspec
from msgspec import Struct

from kernlens.errors import KernlensError
from kernlens.model.profile import Detail, Run
from kernlens.readers.timeline.builder import Memo, Timeline
from kernlens.readers.timeline.devices import Card, Setup
from kernlens.readers.timeline.kernel_names import device_label
from kernlens.readers.timeline.nesting import Spans
from kernlens.readers.timeline.reduce import reduce


class _Handle(Struct, gc=False):
    handle: int


class _Size(Struct, gc=False):
    x: int
    y: int
    z: int


class _Info(Struct, gc=False):
    agent_id: _Handle
    queue_id: _Handle
    kernel_id: int
    grid_size: _Size
    workgroup_size: _Size


class _Dispatch(Struct, gc=False):
    start_timestamp: int
    end_timestamp: int
    dispatch_info: _Info


class _Records(Struct):
    kernel_dispatch: list[_Dispatch] = []


class _Symbol(Struct, gc=False):
    kernel_id: int
    kernel_name: str = ""
    formatted_kernel_name: str = ""


class _Agent(Struct):
    id: _Handle
    product_name: str = ""
    logical_node_id: int = 0


class _Process(Struct):
    buffer_records: _Records
    kernel_symbols: list[_Symbol] = []
    agents: list[_Agent] = []


class _Results(Struct):
    processes: list[_Process] = msgspec.field(name="rocprofiler-sdk-tool")


class Dispatches:
    def __init__(self, name: str) -> None:
        timeline = self._timeline = Timeline(name)
        self._labels: Memo[Any] = Memo(
            lambda key: timeline.number(device_label(key[0], list(key[1]), list(key[2])))
        )
        self._cards: dict[str, Card] = {}
        self._epoch: int | None = None

    def add(self, what: tuple[Any, ...], place: tuple[str, str], start: int, end: int) -> None:
        """`what` is the name, grid and workgroup; `place` is the device and queue."""
        if self._epoch is None:  # nanoseconds since 1970 have more digits than a double
            self._epoch = start
        stream = (place[0].removeprefix("Agent "), place[1])
        times = (start - self._epoch) / 1000, (end - start) / 1000
        self._timeline.add(self._labels[what], stream, *times)

    def add_json(self, text: bytes) -> None:
        try:
            processes = msgspec.json.decode(text, type=_Results).processes
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise KernlensError(
                f"{self._timeline.name}: it is not whole rocprofv3 JSON ({error}). Record again "
                "with `--kernel-trace --output-format csv`."
            ) from error
        for process in processes:
            names = {
                symbol.kernel_id: symbol.formatted_kernel_name or symbol.kernel_name
                for symbol in process.kernel_symbols
            }
            for agent in process.agents:
                card = Card(agent.product_name or None, str(agent.logical_node_id))
                self._cards[str(agent.id.handle)] = card
            for one in process.buffer_records.kernel_dispatch:
                info = one.dispatch_info
                name = names.get(info.kernel_id) or f"kernel {info.kernel_id}"
                sizes = map(msgspec.structs.astuple, (info.grid_size, info.workgroup_size))
                place = str(info.agent_id.handle), str(info.queue_id.handle)
                end = max(one.start_timestamp, one.end_timestamp)
                self.add((name, *sizes), place, one.start_timestamp, end)

    def as_run(self, detail: Detail) -> Run:
        setup = Setup(self._timeline.name, self._cards)
        return reduce(Spans(self._timeline), setup, detail).device
