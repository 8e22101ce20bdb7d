"""Devices' streams as slices to draw, bounded in number by merging short neighbours."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.model.calls import Calls
from kernlens.model.devices import Device
from kernlens.model.sites import Role
from kernlens.render.stacks import MODEL

_KINDS = {Role.DATA_MOVEMENT: "copies", Role.COMMUNICATION: "communication"}
_STREAMS = 10
_LONGEST_NAME = 160
_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]
_Label = tuple[str, str, str | None]
"""A slice's kind, name and kernel id."""


class Slices(NamedTuple):
    """Columns, in order of start. A slice of several calls is named after the longest."""

    start: _Floats
    length: _Floats
    busy: _Floats
    calls: _Integers
    kind: _Integers
    label: _Integers
    asker: _Integers

    def where(self, which: NDArray[Any]) -> "Slices":
        return Slices._make(column[which] for column in self)


class _Numbered(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        number = self[key] = len(self)
        return number


def data_of(devices: Sequence[tuple[str, Device]], budget: int) -> dict[str, Any] | None:
    """Take devices with their titles. Times are whole nanoseconds, each start after the last."""
    kinds, labels, askers = _Numbered(), _Numbered(), _Numbered()
    lanes = [
        (at, name, _slices(parts, kinds, labels, askers))
        for at, (_, device) in enumerate(devices)
        for name, parts in _lanes(device)
    ]
    lanes = [lane for lane in lanes if len(lane[2].start)]
    if not lanes:
        return None
    starts: dict[int, float] = {}
    ends: dict[int, float] = {}
    for at, _, found in lanes:
        starts[at] = min(starts.get(at, np.inf), found.start[0])
        ends[at] = max(ends.get(at, -np.inf), (found.start + found.length).max())
    one_clock = max(starts.values()) < min(ends.values())
    if one_clock:
        starts = dict.fromkeys(starts, min(starts.values()))
    span = max(ends[at] - starts[at] for at in starts)
    every = [found._replace(start=found.start - starts[at]) for at, _, found in lanes]
    width = resolution(every, span, budget)
    used_labels, used_askers = _Numbered(), _Numbered()
    drawn = [
        {"device": devices[at][0], "name": name}
        | _encoded(merged(found, width), used_labels, used_askers)
        for (at, name, _), found in zip(lanes, every, strict=True)
    ]
    all_labels, all_askers = list(labels), list(askers)
    return {
        "span": float(span),
        "one_clock": bool(one_clock),
        "resolution": float(width),
        "lanes": drawn,
        "labels": [all_labels[number] for number in used_labels],
        "askers": [all_askers[number] for number in used_askers],
    }


def resolution(lanes: Sequence[Slices], span: float, budget: int) -> float:
    """Return the width under which slices must merge to fit the budget; 0 if none need to."""

    def count(width: float) -> int:
        return sum(len(np.unique(_groups(lane, width))) for lane in lanes)

    if sum(len(lane.start) for lane in lanes) <= budget or not span > 0:
        return 0
    width = span / budget / 4
    while (found := count(width)) > budget and width < span:
        width *= max(found / budget, 1.4)
    return width


def merged(lane: Slices, width: float) -> Slices:
    """Merge the slices of one kind that are shorter than `width` and start in one such stretch."""
    if not width:
        return lane
    groups = _groups(lane, width)
    order = np.lexsort((-lane.length, groups))
    lane, firsts = lane.where(order), np.unique(groups[order], return_index=True)[1]
    start = np.minimum.reduceat(lane.start, firsts)
    blocks = lane.where(firsts)._replace(
        start=start,
        length=np.maximum.reduceat(lane.start + lane.length, firsts) - start,
        busy=np.add.reduceat(lane.busy, firsts),
        calls=np.add.reduceat(lane.calls, firsts),
    )
    return blocks.where(np.argsort(start, kind="stable"))


def _groups(lane: Slices, width: float) -> _Integers:
    stretch = (lane.start // width).astype(np.int64) * (lane.kind.max() + 1) + lane.kind
    return np.where(lane.length < width, stretch, -1 - np.arange(len(stretch)))


class _Part(NamedTuple):
    start: Sequence[float]
    length: Sequence[float]
    labels: list[_Label]
    label_index: Sequence[int] | None = None
    askers: Sequence[str] = ("",)
    asker_index: Sequence[int] | None = None


def _lanes(device: Device) -> Iterator[tuple[str, list[_Part]]]:
    streams = sorted(device.streams.items(), key=lambda item: -sum(item[1].duration_ms))
    own = streams if len(streams) <= _STREAMS else streams[: _STREAMS - 1]
    for name, calls in sorted(own, key=lambda item: (len(item[0]), item[0])):
        yield name, [_part(calls)]
    if rest := streams[len(own) :]:
        yield f"{len(rest)} other streams", [_part(calls) for _, calls in rest]
    if device.gaps:
        gaps = device.gaps.items()
        yield "idle", [_Part(*times, [(idle(cause), idle(cause), None)]) for cause, times in gaps]


def idle(cause: str) -> str:
    return f"idle: {cause}"


def _part(calls: Calls) -> _Part:
    labels: list[_Label] = [
        (_KINDS.get(kernel.role, "compute"), kernel.op[:_LONGEST_NAME], kernel.id)
        for kernel in calls.kernels
    ]
    askers = [
        " · ".join(filter(None, (o.host_op, MODEL if o.layer == "" else o.layer, o.line)))
        for o in calls.origins
    ]
    askers = [asker[: 2 * _LONGEST_NAME] for asker in askers] or [""]
    return _Part(calls.start_ms, calls.duration_ms, labels, calls.index, askers, calls.origin_index)


def _slices(parts: list[_Part], kinds: _Numbered, labels: _Numbered, askers: _Numbered) -> Slices:
    def columns(part: _Part) -> Slices:
        start, length = np.asarray(part.start, float), np.asarray(part.length, float)

        def spread(numbers: list[int], index: Sequence[int] | None) -> _Integers:
            places = np.zeros(len(start), np.int64) if index is None else np.asarray(index, int)
            return np.array(numbers, np.int64)[places]

        kind = spread([kinds[label[0]] for label in part.labels], part.label_index)
        label = spread([labels[label] for label in part.labels], part.label_index)
        asker = spread([askers[name] for name in part.askers], part.asker_index)
        return Slices(start, length, length, np.ones(len(start), np.int64), kind, label, asker)

    lane = Slices._make(map(np.concatenate, zip(*map(columns, parts), strict=True)))
    lane = lane.where(np.isfinite(lane.start + lane.length))
    return lane.where(np.argsort(lane.start, kind="stable"))


def _encoded(lane: Slices, labels: _Numbered, askers: _Numbered) -> dict[str, Any]:
    def nanoseconds(ms: _Floats) -> list[int]:
        return list(map(int, (ms * 1e6).round().tolist()))

    blocks = bool(lane.calls.max() > 1)
    return {
        "after": nanoseconds(np.diff(lane.start.round(6), prepend=0)),
        "length": nanoseconds(lane.length),
        "busy": nanoseconds(lane.busy) if blocks else None,
        "calls": lane.calls.tolist() if blocks else None,
        "label": [labels[number] for number in lane.label.tolist()],
        "asker": [askers[number] for number in lane.asker.tolist()],
    }
