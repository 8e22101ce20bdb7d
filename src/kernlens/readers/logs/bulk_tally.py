"""The tally for a long log, on arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.model.costs import Cost, Spread
from kernlens.model.profile import Calls


class Batch(NamedTuple):
    slots: NDArray[np.int64]
    times: NDArray[np.float64]
    starts: NDArray[np.float64] | None
    """Needed only where calls are kept."""


# Later calls are summed as distances from one of them, which keeps the variance accurate.
_ORDER, _FIRST, _ORIGIN, _COUNT, _SUM, _SQUARES, _LOW, _HIGH = range(8)
_EMPTY = np.array([math.nan, math.nan, math.nan, 0, 0, 0, math.inf, -math.inf])[:, None]
_NO_CALLS = Batch(np.empty(0, np.int64), np.empty(0), np.empty(0))
_NO_LINES = np.empty(0, np.int64)


class BulkTally:
    def __init__(self, keep_calls: bool) -> None:
        self._keep_calls = keep_calls
        self.clear()

    def clear(self) -> None:
        self._table = np.repeat(_EMPTY, 1024, axis=1)
        self._count = 0
        self._singles: list[tuple[int, int, float, float]] = []
        self._kept: list[tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.float64]]] = []

    def add(self, line: int, slot: int, time: float, start: float | None) -> None:
        self._singles.append((line, slot, time, math.nan if start is None else start))

    def add_batch(self, batch: Batch = _NO_CALLS, lines: NDArray[np.int64] = _NO_LINES) -> None:
        """Take in a block's calls, in line order with those added singly since the last."""
        if self._singles:
            batch, self._singles = self._with_singles(batch, lines), []
        if not len(batch.slots):
            return
        if self._keep_calls and batch.starts is not None:
            self._kept.append((batch.slots.astype(np.int32), batch.times, batch.starts))
        while batch.slots.max() >= (size := self._table.shape[1]):
            self._table = np.hstack([self._table, np.repeat(_EMPTY, size, axis=1)])
        self._add_later(*self._take_firsts(batch))
        self._count += len(batch.slots)

    def _with_singles(self, batch: Batch, lines: NDArray[np.int64]) -> Batch:
        own_lines, slots, times, starts = zip(*self._singles, strict=True)
        places = lines.searchsorted(own_lines)

        def joined(column: NDArray[Any], singles: Sequence[float]) -> NDArray[Any]:
            if places[-1]:
                return np.insert(column, places, singles)
            return np.concatenate([singles, column])

        return Batch(
            joined(batch.slots, slots),
            joined(batch.times, times),
            None if batch.starts is None else joined(batch.starts, starts),
        )

    def _take_firsts(self, batch: Batch) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        unseen = np.flatnonzero(np.isnan(self._table[_FIRST][batch.slots]))
        if not len(unseen):
            return batch.slots, batch.times
        slots, where = np.unique(batch.slots[unseen], return_index=True)
        firsts = unseen[where]
        self._table[_ORDER][slots] = self._count + firsts
        self._table[_FIRST][slots] = batch.times[firsts]
        return np.delete(batch.slots, firsts), np.delete(batch.times, firsts)

    def _add_later(self, slots: NDArray[np.int64], times: NDArray[np.float64]) -> None:
        table = self._table
        origins = table[_ORIGIN][slots]
        if (unset := np.isnan(origins)).any():
            table[_ORIGIN][slots[unset]] = times[unset]
            origins = table[_ORIGIN][slots]
        distances = times - origins
        np.add.at(table[_COUNT], slots, 1.0)
        np.add.at(table[_SUM], slots, distances)
        np.add.at(table[_SQUARES], slots, distances * distances)
        np.minimum.at(table[_LOW], slots, times)
        np.maximum.at(table[_HIGH], slots, times)

    def costs(self) -> dict[int, Cost]:
        self.add_batch()
        seen = np.flatnonzero(~np.isnan(self._table[_FIRST]))
        slots = seen[np.argsort(self._table[_ORDER][seen], kind="stable")]
        columns = self._table[_FIRST:, slots].tolist()
        return {slot: _cost(*sums) for slot, *sums in zip(slots.tolist(), *columns, strict=True)}

    def calls(self, index: Sequence[int]) -> Calls:
        self.add_batch()
        calls, lookup = Calls(), np.array(index, np.int32)
        self._kept.reverse()
        while self._kept:  # each batch is freed as it is copied
            slots, times, starts = self._kept.pop()
            wanted = lookup[slots] >= 0
            calls.index.frombytes(lookup[slots][wanted].tobytes())
            calls.duration_ms.frombytes(times[wanted].tobytes())
            calls.start_ms.frombytes(starts[wanted].tobytes())
        return calls


def _cost(
    first: float, origin: float, count: float, sum_: float, squares: float, low: float, high: float
) -> Cost:
    later = Spread()
    if count:
        spread = max(squares - sum_ * sum_ / count, 0.0)
        later = Spread(int(count), origin * count + sum_, low, high, spread)
    return Cost(later.count + 1, first + later.total, Spread(1, first, first, first), later)
