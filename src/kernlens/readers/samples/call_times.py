"""Which logged oneDNN call was running at a given time. It gives samples their shapes."""

import math
from array import array
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

from kernlens.model import symbols
from kernlens.model.profile import Detail
from kernlens.model.sites import Function, Kernel
from kernlens.model.symbol_rules import WAITING
from kernlens.readers.logs.read import NoRecords, read_log
from kernlens.readers.request import Request
from kernlens.readers.source import Source


class CallTimes:
    def __init__(self, log: Path) -> None:
        """A log's timestamp is the start of its call, in ms since the epoch."""
        self._kernels: list[Kernel] = []
        self._starts, self._ends, self._index = array("d"), array("d"), array("i")
        self._earlier_end = array("d")
        self.logged = 0
        request = Request(format="onednn", detail=Detail.CALLS)
        try:
            with Source(log, request) as source:
                profile = read_log(source, request)
        except NoRecords:
            return
        for calls in profile.runs[0].calls[:1]:
            self.logged, self._kernels = len(calls.index), calls.kernels
            timed = (i for i, start in enumerate(calls.start_ms) if not math.isnan(start))
            latest = -math.inf
            for i in sorted(timed, key=calls.start_ms.__getitem__):
                self._starts.append(calls.start_ms[i])
                self._ends.append(calls.start_ms[i] + calls.duration_ms[i])
                self._index.append(calls.index[i])
                self._earlier_end.append(latest)
                latest = max(latest, self._ends[-1])

    def __len__(self) -> int:
        return len(self._starts)

    def at(self, time_ms: float) -> Kernel | None:
        """The log names no thread, so where calls overlap there is no telling."""
        last = bisect_right(self._starts, time_ms) - 1
        if last < 0 or not self._earlier_end[last] < time_ms <= self._ends[last]:
            return None
        return self._kernels[self._index[last]]


def joined(function: Function, frames: str, kernel: Kernel) -> Function:
    """Tie a sample to the call that was running, unless it is another thread's own business."""
    generated = function.library in (symbols.JIT_LIBRARY, None, "anon")
    in_onednn = generated or "dnnl" in frames or function.kind == "kernel"
    if not in_onednn or function.op == WAITING:
        return function
    return replace(function, kind="kernel", op=kernel.op, kernel=kernel)
