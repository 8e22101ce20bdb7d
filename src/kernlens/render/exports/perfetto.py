"""A Perfetto trace of track events.

Field numbers are those of protos/perfetto/trace/perfetto_trace.proto in
https://github.com/google/perfetto.
"""

import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from kernlens.analysis.selection import Selection
from kernlens.model.origins import ORIGIN_FIELDS, Origin
from kernlens.model.profile import Profile
from kernlens.model.sites import KERNEL_FIELDS, Kernel
from kernlens.render import stacks
from kernlens.render.calls import arrays_of, has_single_calls
from kernlens.render.exports.timeline import Track, track_of_stacks, tracks_of_calls
from kernlens.render.exports.wire import nested, nested_rows, number, number_rows, text
from kernlens.render.views import describe

_SEQUENCE = number(10, 1)  # trusted_packet_sequence_id
_CLEARS_STATE, _NEEDS_STATE = number(13, 1), number(13, 2)  # sequence_flags
_BEGIN, _END = number(9, 1), number(9, 2)  # TrackEvent.type
_EVENTS_AT_ONCE = 1 << 16
_ARGUMENTS = ("kernel", *ORIGIN_FIELDS)
_ELSEWHERE = ("op", "shape", "impl")  # in a slice's name and category


class _Item(NamedTuple):
    """What a slice shows: its name, and under it the category and the arguments."""

    name: str
    category: str
    arguments: tuple[str | None, ...] = (None,) * len(_ARGUMENTS)


def write(profile: Profile, selection: Selection, out: BinaryIO) -> list[str]:
    trace = _Trace(out)
    if has_single_calls(profile):
        return _write_calls(trace, profile, selection)
    unit, factor = stacks.integer_unit(profile.metric)
    weights = stacks.stacks_of(profile, selection)
    stacks.require_no_negatives(weights, "a timeline")
    whole = dict(zip(weights, stacks.rounded(weights.values(), factor), strict=True))
    scale = f"; 1 ns stands for 1 {profile.metric.name}" if unit == "count" else ""
    track, frames = track_of_stacks(f"Totals, laid end to end (not a timeline{scale})", whole)
    first = trace.intern([_Item(frame, profile.format) for frame in frames])
    trace.add_slices(track, first, trace.add_track(profile.label))
    note = f"The input has no single calls, so its totals are laid end to end{scale}."
    return [note, *stacks.notes_on(profile, selection)]


def _write_calls(trace: "_Trace", profile: Profile, selection: Selection) -> list[str]:
    notes = []
    several = len(profile.runs) > 1
    for count, run in enumerate(profile.runs, 1):
        processes = arrays_of(run, selection, by_origin=True)
        # Each launch starts at zero, so that they line up; its ranks share one clock.
        origin = min(np.nanmin(calls.start_ms, initial=np.inf) for calls in processes)
        for rank, calls in enumerate(processes, 1):
            name = f"{profile.label}, launch {count}" if several else profile.label
            group = trace.add_track(f"{name}, process {rank}" if len(processes) > 1 else name)
            first = trace.intern(list(map(_item_of, calls.kernels, calls.origins)))
            for track in tracks_of_calls(calls, origin):
                trace.add_slices(track, first, group)
            if np.isnan(calls.start_ms).any():
                notes = [
                    "The log has calls with no timestamps, so they are laid end to end: "
                    "gaps and overlaps are not shown."
                ]
    if several:
        notes.append(f"Each of the {len(profile.runs)} launches has its own tracks.")
    return notes


def _item_of(kernel: Kernel, origin: Origin) -> _Item:
    fields = {f.name: getattr(kernel, f.name) for f in KERNEL_FIELDS if f.name not in _ELSEWHERE}
    fields["prop_kind"] = describe.prop_kind(kernel.prop_kind)
    about = " ".join(filter(None, (kernel.id, *fields.values())))
    if origin.layer == "":
        origin = origin._replace(layer=stacks.MODEL)
    name = f"{kernel.op} {kernel.shape}" if kernel.shape else kernel.op
    asked_by = (getattr(origin, field) for field in ORIGIN_FIELDS)
    return _Item(name, kernel.impl or kernel.op, (about, *asked_by))


class _Trace:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._uuids = itertools.count(1)
        self._interned = 0
        self._in_use: list[int] = []
        names = (nested(3, number(1, at), text(2, name)) for at, name in enumerate(_ARGUMENTS, 1))
        self._packet(_CLEARS_STATE, nested(12, *names))

    def add_track(self, name: str, parent: int | None = None) -> int:
        uuid = next(self._uuids)
        under = b"" if parent is None else number(5, parent)
        self._packet(nested(60, number(1, uuid), text(2, name), under))  # track_descriptor
        return uuid

    def intern(self, items: list[_Item]) -> int:
        """Write each item's texts once, and return the number by which slices name the first."""
        first = self._interned + 1
        self._in_use = [at for at in range(len(_ARGUMENTS)) if any(i.arguments[at] for i in items)]
        for iid, item in enumerate(items, first):
            texts = [(2, iid, item.name), (1, iid, item.category)]  # fields of InternedData
            texts += [
                (29, iid * len(_ARGUMENTS) + at, item.arguments[at] or "(none)")
                for at in self._in_use
            ]
            entries = (nested(field, number(1, key), text(2, value)) for field, key, value in texts)
            self._packet(_NEEDS_STATE, nested(12, *entries))
        self._interned += len(items)
        return first

    def add_slices(self, track: Track, first_iid: int, group: int) -> None:
        on_track = number(11, self.add_track(track.name, group))
        for times, iids in _events(track, first_iid):
            begins = iids > 0
            named = [number_rows(10, iids), number_rows(3, iids)]  # name_iid, category_iids
            named += [
                nested_rows(4, number(1, at + 1), number_rows(17, iids * len(_ARGUMENTS) + at))
                for at in self._in_use
            ]
            stamp = number_rows(8, times)
            event = nested_rows(11, _BEGIN, on_track, *named)
            packets = nested_rows(1, stamp, _SEQUENCE, _NEEDS_STATE, event)
            ends = nested_rows(1, stamp[~begins], _SEQUENCE, nested(11, _END, on_track))
            # An end is shorter than a beginning: it takes the front of its row.
            packets[~begins, : ends.shape[1]] = ends
            used = np.ones(packets.shape, bool)
            used[~begins, ends.shape[1] :] = False
            self._out.write(packets[used].data)

    def _packet(self, *fields: bytes) -> None:
        self._out.write(nested(1, _SEQUENCE, *fields))


def _events(track: Track, first_iid: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of times and interned ids, in the order of happening. An end's id is 0."""
    count = len(track.start)
    times, iids = np.empty(2 * count, np.int64), np.zeros(2 * count, np.int64)
    # Before a slice begins, all earlier ones have begun, and all but its ancestors have ended.
    slots = 2 * np.arange(count) - track.depth
    times[slots], iids[slots] = track.start, track.item + first_iid
    times[iids == 0] = np.sort(track.end)
    for start in range(0, 2 * count, _EVENTS_AT_ONCE):
        yield times[start : start + _EVENTS_AT_ONCE], iids[start : start + _EVENTS_AT_ONCE]
