"""Costs as slices on tracks. On one track, two slices either nest or don't touch."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.render.calls import CallArrays
from kernlens.render.stacks import Stack, require_integer_range

Integers = NDArray[np.int64]
_NS_PER_MS = 1e6


class Track(NamedTuple):
    """Slices in order of start, each parent before its children. Times are nanoseconds."""

    name: str
    item: Integers
    """What each slice is, as an index into the caller's list."""
    start: Integers
    end: Integers
    depth: Integers


def tracks_of_calls(calls: CallArrays, origin_ms: float) -> Iterator[Track]:
    item = calls.kernel_index.astype(np.int64)
    stamped = np.isfinite(calls.start_ms)
    if not stamped.all():
        edges = _nanoseconds(np.concatenate([[0], np.cumsum(calls.duration_ms[~stamped])]))
        name = "Calls, laid end to end (the log has no timestamps)"
        yield Track(name, item[~stamped], edges[:-1], edges[1:], np.zeros_like(edges[1:]))
    if not stamped.any():
        return
    length_ms = calls.duration_ms if calls.span_ms is None else calls.span_ms
    require_integer_range((np.nanmax(calls.start_ms + length_ms) - origin_ms) * _NS_PER_MS)
    start = _nanoseconds(calls.start_ms[stamped] - origin_ms)
    end = start + _nanoseconds(length_ms[stamped])
    thread = np.zeros_like(start) if calls.thread is None else calls.thread[stamped]
    item = item[stamped]
    order = np.lexsort((-end, start, thread))
    for members in _runs(order, thread):
        name = "Calls" if calls.thread is None else f"Thread {thread[members[0]]}"
        place = _side_by_side if calls.span_ms is None else _nested
        lane, depth = place(start[members], end[members])
        for number, slices in enumerate(_runs(np.argsort(lane, kind="stable"), lane), 1):
            chosen = members[slices]
            title = name if number == 1 else f"{name} (overlapping, {number})"
            yield Track(title, item[chosen], start[chosen], end[chosen], depth[slices])


def track_of_stacks(name: str, stacks: dict[Stack, int]) -> tuple[Track, list[str]]:
    """Lay stacks end to end as a flame graph. Return the track and the frames it refers to."""
    frames: dict[str, int] = {}
    slices: list[list[int]] = []
    still_open: list[list[int]] = []
    clock = 0
    for stack, weight in sorted(stacks.items()):
        for depth, frame in enumerate(stack):
            item = frames.setdefault(frame, len(frames))
            if depth == len(still_open) or still_open[depth][0] != item:
                still_open[depth:] = [[item, clock, clock, depth]]
                slices.append(still_open[depth])
            still_open[depth][2] = clock + weight
        del still_open[len(stack) :]
        clock += weight
    return Track(name, *np.array(slices, np.int64).reshape(-1, 4).T), list(frames)


def _nanoseconds(ms: NDArray[np.float64]) -> Integers:
    require_integer_range(ms.max() * _NS_PER_MS)
    return np.rint(ms * _NS_PER_MS).astype(np.int64)


def _runs(order: Integers, keys: Integers) -> list[Integers]:
    """Split an order that sorts `keys` wherever the key changes."""
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _side_by_side(start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Give each call the first free lane. Calls overlap when several threads share one log."""
    lanes = np.zeros_like(start)
    if (start[1:] < end[:-1]).any():
        busy: list[tuple[int, int]] = []
        free: list[int] = []
        for position, (begins, ends) in enumerate(zip(start.data, end.data, strict=True)):
            while busy and busy[0][0] <= begins:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lanes[position] = lane = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (ends, lane))
    return lanes, np.zeros_like(start)


def _nested(start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Give each event the first lane in which it fits inside whatever is still running."""
    lanes, depths = np.zeros_like(start), np.zeros_like(start)
    running: list[list[int]] = [[]]
    for position, (begins, ends) in enumerate(zip(start.data, end.data, strict=True)):
        for lane, stack in enumerate(running):
            while stack and stack[-1] <= begins:
                stack.pop()
            if not stack or ends <= stack[-1]:
                lanes[position], depths[position] = lane, len(stack)
                stack.append(ends)
                break
        else:
            lanes[position] = len(running)
            running.append([ends])
    return lanes, depths
