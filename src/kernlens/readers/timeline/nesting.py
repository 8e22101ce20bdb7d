"""Which span lies in which, and each one's self time.

An instant of a thread belongs to the open span that started last. For spans that nest, that is
the usual self time; for spans that overlap, it still counts no instant twice.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernlens.readers.timeline.builder import Label, Timeline, Trait
from kernlens.readers.timeline.intervals import Times, Union

Rows: TypeAlias = NDArray[np.integer[Any]]
"""Places among the spans; -1 for none."""
Mask: TypeAlias = NDArray[np.bool_]

_SLICE = 1 << 16


class Spans:
    """A timeline by thread, then by start; the longer first, as a parent can start with a child."""

    def __init__(self, timeline: Timeline) -> None:
        """It takes over the timeline's columns, one by one, so that none is held twice."""
        self.labels: list[Label] = list(timeline.labels)
        self.threads = list(timeline.threads)
        given = {name: np.asarray(timeline.columns.pop(name)) for name in list(timeline.columns)}
        order = np.lexsort((-given["duration"], given["start"], given["thread"]))
        self.label: Rows = given.pop("label")[order]
        self.thread: Rows = given.pop("thread")[order]
        self.start: Times = given.pop("start")[order]
        self.duration: Times = given.pop("duration")[order]
        self.link: NDArray[np.int64] = given.pop("link")[order]
        del order
        # Timestamps use all of a double, so rounding can move a span's end this far.
        self.slack = 2 * math.ulp(max(self.start.max(initial=0), -self.start.min(initial=0)))
        self.parent: Rows = np.arange(-1, len(self) - 1, dtype=np.intc)
        self.own: Times = self.duration.copy()
        """Self time. Device work can overlap but never nests."""
        self._nest()

    def __len__(self) -> int:
        return len(self.label)

    def where(self, test: Callable[[Label], object]) -> Mask:
        chosen: Mask = np.array([bool(test(label)) for label in self.labels], dtype=bool)
        return chosen[self.label]

    def having(self, trait: Trait) -> Mask:
        bits = np.array([label.traits for label in self.labels], dtype=np.intc)
        chosen: Mask = (bits & int(trait) != 0)[self.label]
        return chosen

    def end(self, rows: Rows | Mask) -> Times:
        return self.start[rows] + self.duration[rows]

    def process(self, rows: Rows) -> Rows:
        """Number the process, or the device, of each span."""
        numbers: dict[object, int] = {}
        owners = [numbers.setdefault(owner, len(numbers)) for owner, _ in self.threads]
        return np.array(owners, dtype=np.intc)[self.thread[rows]]

    def named(self, *names: str) -> Rows:
        """Return the frames with these names, earliest first."""
        rows = np.flatnonzero(self.where(lambda label: not label.kernel and label.name in names))
        return rows[np.argsort(self.start[rows], kind="stable")]

    def own_within(self, thread: int, times: Union) -> tuple[Rows, Times]:
        """Return a thread's spans, and how much of each one's self time lies in `times`."""
        first, last = np.searchsorted(self.thread, (thread, thread + 1))
        rows = np.arange(first, last)
        covered = times.within(self.start[rows], self.end(rows))
        inner = self.parent[rows] >= 0
        covered -= np.bincount(self.parent[rows[inner]] - first, covered[inner], len(rows))
        return rows, np.clip(covered, 0, self.own[rows])

    def _nest(self) -> None:
        alone = self.having(Trait.DEVICE)
        alone[1:] |= alone[:-1] | (self.thread[1:] != self.thread[:-1])
        self.parent[alone] = -1
        calls = self.having(Trait.CALL)
        launched_in = []
        for part in slices(len(self)):
            rows = np.arange(part.start, part.stop)
            before = self.parent[part].copy()
            self._find_parents(rows)
            inside, opened = self._take_time(rows, before)
            launched_in.append((inside[calls[inside]], opened[calls[inside]]))
        # A runtime has a clock of its own, by which a call can outlast the op that made it.
        for inside, opened in reversed(launched_in):
            self.parent[inside] = opened
        np.maximum(self.own, 0, out=self.own)

    def _find_parents(self, rows: Rows) -> None:
        """Jump from the span before to its parent, and on, until one holds the whole span."""
        while len(rows := rows[self.parent[rows] >= 0]):
            outer_end = self.end(self.parent[rows])
            closed = outer_end <= self.start[rows] + self.slack
            rows = rows[closed | (outer_end < self.end(rows) - self.slack)]
            self.parent[rows] = self.parent[self.parent[rows]]

    def _take_time(self, rows: Rows, before: Rows) -> tuple[Rows, Rows]:
        """Take spans' time from those around them. Return the spans that outlast an open one."""
        left, reached = self.duration[rows], self.start[rows]
        parent, opened = self.parent[rows], np.full(len(rows), -1)
        active = np.flatnonzero(before > parent)
        while len(active):
            overlap = self.end(before[active]) - reached[active]
            hit, overlap = active[overlap > self.slack], overlap[overlap > self.slack]
            np.subtract.at(self.own, before[hit], overlap)
            left[hit] -= overlap
            reached[hit] += overlap
            opened[hit] = np.maximum(opened[hit], before[hit])
            before[active] = self.parent[before[active]]
            active = active[before[active] > parent[active]]
        np.subtract.at(self.own, parent[parent >= 0], left[parent >= 0])
        return rows[opened >= 0], opened[opened >= 0]


def slices(count: int) -> Iterator[slice]:
    """Cut work on a column, so that its temporary arrays stay small."""
    return (slice(start, min(start + _SLICE, count)) for start in range(0, count, _SLICE))


def nearest(parent: Rows, wanted: Mask) -> Rows:
    """Return for each span the innermost wanted one among itself and those around it."""
    if not wanted.any():
        return np.broadcast_to(np.intc(-1), len(parent))
    found = parent.copy()
    found[wanted] = np.flatnonzero(wanted)
    for part in slices(len(found)):
        rows: Rows = np.arange(part.start, part.stop)
        while len(rows := rows[(found[rows] >= 0) & ~wanted[found[rows]]]):
            found[rows] = found[found[rows]]
    return found


def take(values: Rows, rows: Rows, missing: int = -1) -> Rows:
    return np.where(rows >= 0, values[rows], missing)


def last_with(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> Rows:
    """Return the last place of each wanted key."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    place = order[np.searchsorted(keys, wanted, side="right", sorter=order) - 1]
    return np.where(keys[place] == wanted, place, -1)
