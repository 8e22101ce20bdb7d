"""From the events of a Chrome trace to a timeline, and from its runs to a profile."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.timeline.builder import Numbering, Timeline
from kernlens.readers.timeline.reduce import Reduced
from kernlens.readers.traces.events import Begin, Complete, End, Event, EventStream, Scanned

IGNORED = -1
"""In place of a label, for an event that repeats the time of others, or is no work."""
UNKNOWN = -2
_END = -3


class Labeller(Protocol):
    def columns(self, events: Sequence[Event[Any]]) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """Return each event's label (or IGNORED, or UNKNOWN), its thread and its link."""

    def links(self, numbers: Any) -> ArrayLike:
        """Return the links of scanned events, from the columns of their `numbers`."""


def fill(timeline: Timeline, events: EventStream[Any], labeller: Labeller) -> None:
    foreign: Counter[str | None] = Counter()
    names: Numbering[str] = Numbering()
    # Begin and end events wait here, with their name's number in place of a duration.
    edges = Timeline(timeline.name)
    kind: Any
    start: Any
    duration: Any
    for batch in events:
        if isinstance(batch, Scanned):
            whole = batch.kinds
            kind, start, duration, *numbers = np.frombuffer(batch.table).reshape(-1, batch.width).T
            kind = kind.astype(np.intp)
            label, thread = (np.asarray(column)[kind] for column in labeller.columns(whole)[:2])
            link = labeller.links(numbers)
        else:
            whole = [event for event in batch if type(event) is Complete]
            if len(whole) < len(batch) and not {Begin, End}.isdisjoint(map(type, batch)):
                _add_edges(edges, batch, labeller, names)
            kind = np.arange(len(whole))
            label, thread, link = map(np.asarray, labeller.columns(whole))
            start, duration = array("d", [e.ts for e in whole]), array("d", [e.dur for e in whole])
        columns: list[Any] = [label, thread, start, duration, link]
        if not (kept := label >= 0).all():
            foreign.update(whole[place].cat for place in kind[label == UNKNOWN])
            columns = [np.asarray(column)[kept] for column in columns]
        timeline.extend(*columns)
    if foreign:
        kinds = ", ".join(f"{cat!r:.40} ({count:,})" for cat, count in foreign.most_common(5))
        text = "left out events of unknown categories: {kinds}."
        events.caveats.append(Caveat.of("unknown-events", timeline.name, text, kinds=kinds))
    if unpaired := _pair(edges, timeline):
        text = "left out {unpaired:,} of its begin and end events, which lack their other half."
        events.caveats.append(Caveat.of("unpaired-events", timeline.name, text, unpaired=unpaired))


def _add_edges(
    edges: Timeline, batch: list[Any], labeller: Labeller, names: Numbering[str]
) -> None:
    halves = [event for event in batch if type(event) in (Begin, End)]
    label, thread, link = labeller.columns(halves)
    label = np.where([type(event) is End for event in halves], _END, label)
    edges.extend(label, thread, [e.ts for e in halves], [names[e.name] for e in halves], link)


def _pair(edges: Timeline, timeline: Timeline) -> int:
    """Join begin and end events into spans; return how many are left over."""
    unpaired, threads = 0, list(timeline.threads)
    opened: defaultdict[int, list[tuple[int, float, float, int]]] = defaultdict(list)
    columns = list(edges.columns.values())
    for row in np.argsort(np.asarray(edges.columns["start"]), kind="stable"):
        label, thread, time, name, link = (column[row] for column in columns)
        stack = opened[thread]
        if label != _END:
            stack.append((label, time, name, link))
        elif not stack:
            unpaired += 1
        else:
            # At one timestamp, the next op's begin can stand before this op's end.
            early = len(stack) > 1 and stack[-1][1] == time and stack[-1][2] != name == stack[-2][2]
            label, start, _, link = stack.pop(-2 if early else -1)
            if label >= 0:
                timeline.add(label, threads[thread], start, time - start, link)
    return unpaired + sum(map(len, opened.values()))


def as_profile(
    format: str, asked: str | None, events: EventStream[Any], reduced: Reduced
) -> Profile:
    if (profile := reduced.as_profile(format, asked)) is None:
        damage = f" ({events.losses.count:,} more are damaged)" if events.losses.count else ""
        cut = ", and it is cut short" if events.cut_short else ""
        raise NoRecords(
            events.name,
            f"none of its {events.count:,} events{damage} is an op in {asked or format} "
            f"format{cut}. Did any op run while it was recorded?",
        )
    profile.losses, profile.caveats = events.losses, events.caveats
    if events.is_excerpt:
        profile.runs[0].facts["excerpt"] = "these events have no list around them"
    return profile
