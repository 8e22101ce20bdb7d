"""Adds up calls by slot: a small number that stands for one distinct record text."""

import math
from collections.abc import Sequence
from typing import Protocol

from kernlens.model.costs import Cost
from kernlens.model.profile import Calls


class Tally(Protocol):
    def add(self, line: int, slot: int, time: float, start: float | None) -> None: ...

    def clear(self) -> None: ...

    def costs(self) -> dict[int, Cost]:
        """Return each slot's cost, in order of first appearance."""

    def calls(self, index: Sequence[int]) -> Calls:
        """Return the calls with `index[slot]` for their kernel, less those where that is -1."""


class PlainTally:
    """Call by call, in Python: for a short log, that is quicker than importing NumPy."""

    def __init__(self, keep_calls: bool) -> None:
        self._keep_calls = keep_calls
        self.clear()

    def clear(self) -> None:
        self._costs: dict[int, Cost] = {}
        self._calls = Calls()

    def add(self, line: int, slot: int, time: float, start: float | None) -> None:
        if (cost := self._costs.get(slot)) is None:
            cost = self._costs[slot] = Cost()
        cost.add_call(time)
        if self._keep_calls:
            self._calls.index.append(slot)
            self._calls.duration_ms.append(time)
            self._calls.start_ms.append(math.nan if start is None else start)

    def costs(self) -> dict[int, Cost]:
        return self._costs

    def calls(self, index: Sequence[int]) -> Calls:
        every, calls = self._calls, Calls()
        for slot, time, start in zip(every.index, every.duration_ms, every.start_ms, strict=True):
            if index[slot] >= 0:
                calls.index.append(index[slot])
                calls.duration_ms.append(time)
                calls.start_ms.append(start)
        return calls
