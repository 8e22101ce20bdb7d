"""The tables of an Nsight Systems export, as a timeline. Their times are in nanoseconds."""

import re
import sqlite3
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from kernlens.model.caveats import Caveat
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.timeline.builder import Label, Memo, Timeline, Trait
from kernlens.readers.timeline.devices import Card, Setup
from kernlens.readers.timeline.kernel_names import call_label, device_label
from kernlens.readers.traces.events import field_value
from kernlens.readers.traces.torch_frames import loading_trait
from kernlens.readers.traces.torch_kernels import op_kernel

_CUDA = "CUPTI_ACTIVITY_KIND_"
_BATCH = 1 << 14
# CUPTI's numbers, with the words that PyTorch's traces use, so that the two pair up.
_DIRECTIONS = "HtoD DtoH HtoA AtoH AtoA AtoD DtoA DtoD HtoH PtoP HtoD DtoH DtoD"
_COPIES = dict(enumerate(_DIRECTIONS.split(), 1))
_MEMORIES = dict(enumerate(["Pageable", "Pinned", "Device", "Array", "Managed", "Device Static"]))
# Pushed and popped, or started and ended; then the same from the NVTXT format.
_RANGES = "eventType in (59, 60, 70, 71)"
# What torch.autograd.profiler.emit_nvtx puts after an op's name.
_OP_NOTES = re.compile(r", (?:seq|stashed seq|op_id|sizes|input_op_ids) = .*", re.DOTALL)
_SIZES = re.compile(r", sizes = (\[[][\d, ]*\])")


class Export:
    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self.caveats: list[Caveat] = []
        self._db, self._name = db, name
        db.text_factory = lambda raw: raw.decode(errors="replace")
        listed = db.execute("select name from sqlite_master where type = 'table'")
        self._tables = {table for (table,) in listed}
        self._timeline = Timeline(name)
        self._untimed = 0

    def read(self) -> tuple[Timeline, Setup]:
        if "StringIds" not in self._tables:
            rocm = any(table.startswith("rocpd_") for table in self._tables)
            raise NoRecords(
                self._name,
                "it is a ROCm database. Run `rocpd convert -i FILE --output-format csv`, then "
                "name the kernel_trace.csv that it writes."
                if rocm
                else "it is an SQLite database, but no export of Nsight Systems.",
            )
        sizes = [f"{what}{axis}" for what in ("grid", "block") for axis in "XYZ"]
        self._device_work("KERNEL", ["demangledName", "shortName", *sizes], self._kernel)
        self._device_work("MEMCPY", ["copyKind", "srcKind", "dstKind"], _copy)
        self._device_work("MEMSET", ["memKind"], _fill)
        if self._device_work("GRAPH_TRACE", ["graphId"], _graph):
            text = (
                "each CUDA graph counts as one kernel, with its idle time inside. To see its "
                "kernels, record with --cuda-graph-trace=node."
            )
            self.caveats.append(Caveat.of("whole-graphs", self._name, text))
        self._take(f"{_CUDA}RUNTIME", "globalTid", ["nameId"], self._call)
        self._take("NVTX_EVENTS", "globalTid", ["text", "textId"], self._range, _RANGES)
        if self._untimed:
            text = "left out {untimed:,} of its ranges and calls, which have no valid end."
            self.caveats.append(
                Caveat.of("unpaired-events", self._name, text, untimed=self._untimed)
            )
        return self._timeline, Setup(self._name, self._cards())

    def _device_work(self, kind: str, what: list[str], label: Callable[..., Label]) -> int:
        return self._take(f"{_CUDA}{kind}", "globalPid", what, label)

    def _take(
        self, table: str, owner: str, what: list[str], label: Callable[..., Label], only: str = "1"
    ) -> int:
        """Add a table's rows. `label` takes the columns of `what`. Return how many there were."""
        if table not in self._tables:
            return 0
        wanted = ["start", "end", "correlationId", owner, "deviceId", "streamId", *what]
        rows = self._db.execute(f"select {self._columns(table, wanted)} from {table} where {only}")
        timeline, count = self._timeline, 0
        labels: Memo[Any] = Memo(lambda key: timeline.number(label(*key)))
        place = _stream if owner == "globalPid" else _thread
        threads: Memo[Any] = Memo(lambda key: timeline.threads[place(*key)])
        while found := rows.fetchmany(_BATCH):
            batch = [row for row in found if row[1] is not None and row[1] >= row[0]]
            self._untimed += len(found) - len(batch)
            count += len(batch)
            timeline.extend(
                [labels[row[6:]] for row in batch],
                [threads[row[3:6]] for row in batch],
                np.array([row[0] for row in batch]) / 1000,
                np.array([row[1] - row[0] for row in batch]) / 1000,
                # Each process counts its launches by itself.
                [_process(row[3]) << 32 | row[2] if row[2] else 0 for row in batch],
            )
        return count

    def _columns(self, table: str, wanted: list[str]) -> str:
        """Columns come and go between versions."""
        present = {row[1] for row in self._db.execute(f"pragma table_info({table})")}
        return ", ".join(f'"{name}"' if name in present else "null" for name in wanted)

    def _string(self, number: int | None) -> str:
        found = self._db.execute("select value from StringIds where id = ?", (number,)).fetchone()
        return str(found[0]) if found else ""

    def _kernel(self, name: int | None, short_name: int | None, *sizes: int | None) -> Label:
        text = self._string(name) or self._string(short_name) or "(unnamed kernel)"
        return device_label(text, list(sizes[:3]) if sizes[0] else [], list(sizes[3:]))

    def _call(self, name: int | None) -> Label:
        return call_label(re.sub(r"(_ptsz|_ptds)?(_v\d{4,})?$", "", self._string(name), count=1))

    def _range(self, text: str | None, registered: int | None) -> Label:
        text = str(text or self._string(registered) or "(unnamed range)")
        sizes = _SIZES.search(text)
        return _op(_OP_NOTES.sub("", text), sizes[1] if sizes else "")

    def _cards(self) -> dict[str, Card]:
        known, numbers = {}, {}
        if "TARGET_INFO_GPU" in self._tables:
            columns = self._columns("TARGET_INFO_GPU", ["id", "name", "computeMajor"])
            known = {
                row[0]: row[1:]
                for row in self._db.execute(f"select {columns} from TARGET_INFO_GPU")
            }
        if "TARGET_INFO_CUDA_DEVICE" in self._tables:  # CUDA_VISIBLE_DEVICES renumbers them
            columns = self._columns("TARGET_INFO_CUDA_DEVICE", ["pid", "cudaId", "gpuId"])
            found = self._db.execute(f"select {columns} from TARGET_INFO_CUDA_DEVICE")
            numbers = {row[:2]: row[2] for row in found}
        cards = {}
        for owner, _ in self._timeline.threads:
            if isinstance(owner, tuple):
                number = numbers.get(owner, owner[1])
                name, capability = known.get(number, (None, None))
                cards[str(owner)] = Card(name, str(number), capability)
        return cards


def _process(global_id: int | None) -> int:
    """A global id packs the machine, the process and the thread, the last two in 24 bits each."""
    return (global_id or 0) >> 24 & 0xFFFFFF


def _thread(global_id: int | None, *_: None) -> tuple[Any, Any]:
    return _process(global_id), (global_id or 0) & 0xFFFFFF


def _stream(global_id: int | None, device: int | None, stream: int | None) -> tuple[Any, Any]:
    return (_process(global_id), device or 0), stream or 0


@lru_cache(maxsize=1 << 14)  # each range's text is new, since it holds a running number
def _op(name: str, sizes: str) -> Label:
    dims = field_value(sizes.encode())
    kernel = op_kernel(name, dims if isinstance(dims, list) else [], [], [], [])
    work = (kernel.flops, None) if kernel.flops else None
    return Label(name, kernel, Trait.OP | loading_trait(name), work=work)


def _copy(kind: int, source: int, target: int) -> Label:
    sides = " -> ".join(_MEMORIES.get(side, "Unknown") for side in (source, target))
    return device_label(f"Memcpy {_COPIES.get(kind, 'Unknown')} ({sides})", [], [], copy=True)


def _fill(memory: int) -> Label:
    return device_label(f"Memset ({_MEMORIES.get(memory, 'Unknown')})", [], [], copy=True)


def _graph(number: int | None) -> Label:
    return device_label(f"CUDA graph {number}", [], [])
