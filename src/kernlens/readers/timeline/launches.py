"""From device work to the call that launched it, and to the host's waits for it."""

from dataclasses import replace

import numpy as np

from kernlens.model.devices import COPIES, GRAPH_LAUNCH, NO_LAUNCH, NO_OP
from kernlens.model.origins import Origin
from kernlens.model.sites import Role
from kernlens.readers.timeline.builder import Label, Trait
from kernlens.readers.timeline.nesting import Rows, Spans, last_with, take
from kernlens.readers.timeline.origins import Origins

# A call that takes longer than this did not just put its work in a queue.
_BLOCKED_US = 50.0
# CUDA queues 1,024 commands. Some of them, such as events, are no work in the trace.
_FULL_QUEUE = 768


def launches_of(spans: Spans, work: Rows) -> Rows:
    """Return the call that launched each piece of device work."""
    calls = np.flatnonzero(spans.having(Trait.CALL) & (spans.link != 0))
    if not len(calls):
        return np.full(len(work), -1)
    links, wanted = spans.link[calls], spans.link[work]
    last = take(calls, last_with(links, wanted))
    # A runtime call can hold a driver call of the same link. The outer one comes first.
    first = take(calls[::-1], last_with(links[::-1], wanted))
    # In the traces of several processes joined, a link no longer says whose launch it was.
    return np.where(spans.process(first) == spans.process(last), first, -1)


def mark_blocked_calls(spans: Spans, work: Rows, launch: Rows) -> None:
    """Make a wait of each call that spent most of its time behind earlier device work.

    `work` is in order of time.
    """
    work, calls = work[launch >= 0], launch[launch >= 0]
    queued = spans.start[work] - spans.start[calls]
    copies = spans.having(Trait.COPY)[work] & (spans.end(calls) >= spans.start[work])
    copies &= (queued > _BLOCKED_US) & (2 * queued > spans.duration[calls])
    _mark(spans, calls[copies], "blocking {}", Trait.NONE)
    slow = ~copies & (spans.duration[calls] > _BLOCKED_US)
    if slow.any():
        asked, began = np.sort(spans.start[calls]), spans.start[work]
        at = spans.start[calls[slow]]
        pending = np.searchsorted(asked, at) - np.searchsorted(began, at)
        _mark(spans, calls[slow][pending >= _FULL_QUEUE], "{} on a full queue", Trait.QUEUED)


def _mark(spans: Spans, calls: Rows, naming: str, trait: Trait) -> None:
    calls = calls[~spans.having(Trait.OP | Trait.GRAPH)[calls]]
    for number in np.unique(spans.label[calls]).tolist():
        label = spans.labels[number]
        if label.kernel:
            name = naming.format(label.name)
            kernel = replace(label.kernel, key=name, op=name, role=Role.WAITING)
            spans.label[calls[spans.label[calls] == number]] = len(spans.labels)
            spans.labels.append(Label(name, kernel, label.traits | trait, label.origin))


def host_ops(spans: Spans, origins: Origins, rows: Rows) -> tuple[Rows, list[str]]:
    """Return the place among some names of the op around each span."""
    numbers: dict[str, int] = {}
    named = [numbers.setdefault(label.name, len(numbers)) for label in spans.labels]
    op = take(np.array(named, dtype=np.intc), take(spans.label, take(origins.op, rows)))
    return op, list(numbers)


def device_origins(
    spans: Spans, origins: Origins, work: Rows, launch: Rows
) -> tuple[Rows, list[Origin]]:
    """Number the origins of device work. What names its own needs no launch."""
    op, names = host_ops(spans, origins, launch)
    op[op < 0] = len(names)
    op[spans.having(Trait.GRAPH)[launch]] = len(names) + 1
    op[launch < 0] = len(names) + 2
    names += [NO_OP, GRAPH_LAUNCH, NO_LAUNCH]
    op[spans.having(Trait.COPY)[work]] += len(names)
    names += [f"{name} {COPIES}" for name in names]
    own = spans.where(lambda label: label.origin.host_op)[work]
    op[own] = len(names) + spans.label[work[own]]
    names += [label.origin.host_op or "" for label in spans.labels]
    return origins.of(np.where(own, work, launch), op, names)
