"""From trace events, in any order, to self time.

An instant of a thread belongs to the open event that started last. For events that nest, that is
the usual self time; for events that overlap, it still counts no instant twice.
"""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import EXEC_TIME, Cost, Spread
from kernlens.model.profile import Calls, Detail, Profile, Run
from kernlens.model.sites import Kernel
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.traces.events import EventStream
from kernlens.readers.traces.shapes import shape_text

Owner: TypeAlias = Kernel | str
"""A string names a frame: it has self time and stands in stacks, but is no row."""

DEVICE = "gpu"
IGNORED = -1
"""For an event that repeats the time of others, or is no work."""
UNKNOWN = -2
_SLICE = 1 << 16
_END = -3
_DEEPEST_STACK = 500


@dataclass
class Timeline:
    """Spans as columns, 24 bytes each: none can be judged until all have been seen."""

    name: str
    owners: dict[Owner, int] = field(default_factory=dict)
    owner: "array[int]" = field(default_factory=lambda: array("i"))
    thread: "array[int]" = field(default_factory=lambda: array("i"))
    start: "array[float]" = field(default_factory=lambda: array("d"))
    duration: "array[float]" = field(default_factory=lambda: array("d"))

    def number(self, owner: Owner) -> int:
        if len(self.owners) > limits.DISTINCT_SITES:
            raise KernlensError(
                f"{self.name}: it has more than {limits.DISTINCT_SITES:,} distinct ops and shapes. "
                "Trace fewer steps, or record no shapes."
            )
        return self.owners.setdefault(owner, len(self.owners))

    def fill(self, events: EventStream[Any], owner_of: Callable[[Any], int]) -> None:
        """Take in events. `owner_of` gives its owner's `number`, IGNORED or UNKNOWN."""
        threads: defaultdict[object, int] = defaultdict(lambda: len(threads))
        foreign: Counter[str | None] = Counter()
        names: defaultdict[str, int] = defaultdict(lambda: len(names), {"": 0})
        # Begin and end events wait here, with their name's number in place of a duration.
        edges = Timeline(self.name)
        for batch in events:
            for event in batch:
                if event.ph == "X":
                    if (owner := owner_of(event)) < 0:
                        foreign[event.cat] += owner == UNKNOWN
                        continue
                    into, duration = self, event.dur
                elif event.ph in ("B", "E"):
                    owner = owner_of(event) if event.ph == "B" else _END
                    into, duration = edges, names[event.name]
                else:
                    continue
                into.owner.append(owner)
                into.thread.append(threads[event.pid, event.tid])
                into.start.append(event.ts or 0.0)
                into.duration.append(duration)
        if foreign := +foreign:
            kinds = ", ".join(f"{cat!r:.40} ({count:,})" for cat, count in foreign.most_common(5))
            events.caveats.append(
                Caveat.of(
                    "unknown-events",
                    self.name,
                    "left out events of unknown categories: {kinds}.",
                    kinds=kinds,
                )
            )
        if unpaired := self._pair(edges):
            events.caveats.append(
                Caveat.of(
                    "unpaired-events",
                    self.name,
                    "left out {unpaired:,} of its begin and end events, which lack their other "
                    "half.",
                    unpaired=unpaired,
                )
            )

    def _pair(self, edges: "Timeline") -> int:
        """Join begin and end events into spans; return how many are left over."""
        unpaired = 0
        opened: defaultdict[int, list[tuple[int, float, float]]] = defaultdict(list)
        for _, owner, thread, time, name in edges.rows(
            np.argsort(np.asarray(edges.start), kind="stable")
        ):
            stack = opened[thread]
            if owner != _END:
                stack.append((owner, time, name))
                continue
            if not stack:
                unpaired += 1
                continue
            # At one timestamp, the next op's begin can stand before this op's end.
            early = len(stack) > 1 and stack[-1][1] == time and stack[-1][2] != name == stack[-2][2]
            owner, start, _ = stack.pop(-2 if early else -1)
            if owner >= 0:
                self.owner.append(owner)
                self.thread.append(thread)
                self.start.append(start)
                self.duration.append(time - start)
        return unpaired + sum(map(len, opened.values()))

    def rows(self, order: NDArray[np.intp]) -> Iterator[tuple[int, int, int, float, float]]:
        """Yield (index, owner, thread, start, duration) for the spans in `order`."""
        columns = [np.asarray(c) for c in (self.owner, self.thread, self.start, self.duration)]
        for part in _slices(order):
            yield from zip(part.tolist(), *(c[part].tolist() for c in columns), strict=True)

    def spans_of(self, *owners: Owner) -> list[tuple[float, float]]:
        """Return the start and duration of each of some owners' spans, in order of time."""
        chosen = np.isin(self.owner, [self.owners[o] for o in owners if o in self.owners])
        starts, durations = (np.asarray(c)[chosen].tolist() for c in (self.start, self.duration))
        return sorted(zip(starts, durations, strict=True))

    def host(self, detail: Detail, since: float = -math.inf) -> tuple[Run, dict[str, float]]:
        """Return the costs on the CPU's threads, and each frame's self time in ms."""
        order = self._in_order([not _on_device(owner) for owner in self.owners], since)
        return self._tally(order, self._self_times(order), detail)

    def device(self, detail: Detail, since: float = -math.inf) -> Run:
        """Return the costs on accelerators, where kernels can overlap but never nest."""
        order = self._in_order(list(map(_on_device, self.owners)), since)
        if not len(order):
            return Run()
        run, _ = self._tally(order, np.asarray(self.duration) / 1000, detail & ~Detail.STACKS)
        if Detail.STACKS in detail:
            for site, cost in run.costs[EXEC_TIME].items():
                run.stacks[site.op or "",] += cost.total  # type: ignore[assignment]
        return run

    def _in_order(self, wanted: list[bool], since: float) -> NDArray[np.intp]:
        """Order some owners' spans by start, the longer first: a parent can start with a child."""
        if not any(wanted):
            return np.empty(0, dtype=np.intp)
        start, duration = np.asarray(self.start), np.asarray(self.duration)
        np.negative(duration, out=duration)  # in place, to spare a copy of the column
        order = np.lexsort((duration, start))
        np.negative(duration, out=duration)
        taken = np.array(wanted)[np.asarray(self.owner)] & (start >= since)
        return order if taken.all() else order[taken[order]]

    def _slack(self) -> float:
        """Return how far rounding can move a span's end: timestamps use all of a double."""
        return 2 * math.ulp(max(np.max(self.start, initial=0), -np.min(self.start, initial=0)))

    def _self_times(self, order: NDArray[np.intp]) -> NDArray[np.float64]:
        own = self.duration[:]
        slack = self._slack()
        stacks: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for index, _, thread, start, duration in self.rows(order):
            stack, end = stacks[thread], start + duration
            while stack:
                outer_end, outer = stack[-1]
                if outer_end > start + slack:
                    if outer_end >= end - slack:
                        own[outer] -= duration
                        break
                    own[outer] -= outer_end - start
                    start, duration = outer_end, end - outer_end
                stack.pop()
            stack.append((end, index))
        result = np.asarray(own)
        np.maximum(result, 0, out=result)
        result /= 1000
        return result

    def _tally(
        self, order: NDArray[np.intp], own: NDArray[np.float64], detail: Detail
    ) -> tuple[Run, dict[str, float]]:
        owners = list(self.owners)
        costs = _costs(np.asarray(self.owner), own, order, len(owners))
        spans = np.zeros(len(owners))
        for part in _slices(order):
            np.add.at(spans, np.asarray(self.owner)[part], np.asarray(self.duration)[part] / 1000)
        run, frames = Run(costs={EXEC_TIME: {}}), {}
        kernels: dict[int, Kernel] = {}
        for number, cost in costs.items():
            if isinstance(owner := owners[number], str):
                frames[owner] = cost.total
                continue
            if owner.flops and cost.total < spans[number] / 2:
                owner = without_work(owner)  # an inner op did the arithmetic
            kernels[number] = owner
            run.costs[EXEC_TIME][owner] = cost
        if Detail.CALLS in detail:
            run.calls.append(self._calls(kernels, order, own))
        if Detail.STACKS in detail:
            for stack, total in self._stacks(owners, order, own).items():
                run.stacks[stack] += total  # type: ignore[assignment]
        return run, frames

    def _calls(
        self, kernels: dict[int, Kernel], order: NDArray[np.intp], own: NDArray[np.float64]
    ) -> Calls:
        place = np.full(len(self.owners), -1, dtype=np.intc)
        place[list(kernels)] = range(len(kernels))
        order = order[place[self.owner][order] >= 0]
        return Calls(
            kernels=list(kernels.values()),
            index=array("i", place[self.owner][order].tobytes()),
            duration_ms=array("d", own[order].tobytes()),
            start_ms=array("d", (np.asarray(self.start)[order] / 1000).tobytes()),
            span_ms=array("d", (np.asarray(self.duration)[order] / 1000).tobytes()),
            thread=array("i", np.asarray(self.thread)[order].tobytes()),
        )

    def _stacks(
        self, owners: list[Owner], order: NDArray[np.intp], own: NDArray[np.float64]
    ) -> dict[tuple[str, ...], float]:
        names = [owner if isinstance(owner, str) else owner.op for owner in owners]
        totals: defaultdict[tuple[str, ...], float] = defaultdict(float)
        stacks: defaultdict[int, list[tuple[float, tuple[str, ...]]]] = defaultdict(list)
        slack = self._slack()
        for index, owner, thread, start, duration in self.rows(order):
            stack, end = stacks[thread], start + duration
            while stack and (stack[-1][0] <= start + slack or stack[-1][0] < end - slack):
                stack.pop()
            path = (*(stack[-1][1][: _DEEPEST_STACK - 1] if stack else ()), names[owner])
            stack.append((end, path))
            if not isinstance(owners[owner], str):
                totals[path] += own.item(index)
        return totals


def as_profile(
    format: str, asked: str | None, events: EventStream[Any], host: Run, device: Run
) -> Profile:
    """An accelerator runs beside the CPU, so its kernels are a profile of their own.

    `asked` is the format that the user named, which can be that profile's.
    """
    launches = {format: host, f"{format}-{DEVICE}": device}
    if asked == f"{format}-{DEVICE}":
        format, launches = asked, {asked: device}
    parts = [
        Profile("", name, [EXEC_TIME], [run])
        for name, run in launches.items()
        if run.costs.get(EXEC_TIME)
    ]
    if not parts:
        damage = f" ({events.losses.count:,} more are damaged)" if events.losses.count else ""
        raise NoRecords(
            events.name,
            f"none of its {events.count:,} events{damage} is an op in {format} format"
            f"{', and it is cut short' * events.cut_short}. Did any op run while it was recorded?",
        )
    main, *main.companions = parts
    main.losses, main.caveats = events.losses, events.caveats
    return main


def device_kernel(name: str, grid: list[Any], block: list[Any]) -> Kernel:
    """Name a GPU kernel by its function, without the return type, templates and arguments."""
    bare = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    op = re.split(r"<|(?<! )\(", bare, maxsplit=1)[0] or name
    shape = f"grid {shape_text(grid)} block {shape_text(block)}" if grid else None
    impl = name if name != op else None
    return Kernel(f"{DEVICE} {name} {shape}", op, shape=shape, impl=impl, device=DEVICE)


def without_work(kernel: Kernel) -> Kernel:
    return replace(kernel, flops=None, bytes_moved=None)


def _on_device(owner: Owner) -> bool:
    return isinstance(owner, Kernel) and owner.device == DEVICE


def _slices(order: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    return (order[start : start + _SLICE] for start in range(0, len(order), _SLICE))


def _costs(
    owner: NDArray[np.intc], own: NDArray[np.float64], order: NDArray[np.intp], size: int
) -> dict[int, Cost]:
    """Return each owner's cost, in order of first appearance."""
    first = np.full(size, len(order))
    for at, part in enumerate(_slices(order)):
        np.minimum.at(first, owner[part], at * _SLICE + np.arange(len(part)))
    seen = np.argsort(first)[: np.count_nonzero(first < len(order))]

    def later_calls() -> Iterator[tuple[NDArray[np.intc], NDArray[np.float64]]]:
        for at, part in enumerate(_slices(order)):
            later = part[first[owner[part]] != at * _SLICE + np.arange(len(part))]
            yield owner[later], own[later]

    count, total, squares = np.zeros(size, dtype=np.int64), np.zeros(size), np.zeros(size)
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    for who, time in later_calls():
        np.add.at(count, who, 1)
        np.add.at(total, who, time)
        np.minimum.at(low, who, time)
        np.maximum.at(high, who, time)
    mean = total / np.maximum(count, 1)
    for who, time in later_calls():
        np.add.at(squares, who, (time - mean[who]) ** 2)
    costs = {}
    for number in seen.tolist():
        cost = costs[number] = Cost()
        cost.add_call(own.item(order[first[number]]))
        later = Spread(count.item(number), *(c.item(number) for c in (total, low, high, squares)))
        cost.merge(Cost(later.count, later.total, later=later))
    return costs
