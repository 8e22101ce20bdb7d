"""Why a device was idle. A gap is judged by the launch of the work that ends it.

If that launch came after the gap began, the host was late: it was loading data, or had waited for
the device, or is just too slow. From the launch on, the device held the work back.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernlens.model.devices import Idle
from kernlens.model.sites import Role
from kernlens.readers.timeline.builder import Trait
from kernlens.readers.timeline.intervals import Times, Union
from kernlens.readers.timeline.nesting import Mask, Rows, Spans

# No host reacts this quickly to a device that has run dry, so even work with no launch was queued.
_QUEUED_US = 3.0
# No device takes longer to start queued work. Another process had it, or the trace lacks work.
_LATENCY_US = 200.0


class Host(NamedTuple):
    """The spans that can hold a device up."""

    loading: Rows
    waits: Rows
    stream_waits: Rows

    @classmethod
    def of(cls, spans: Spans) -> "Host":
        waits = spans.where(lambda label: label.kernel and label.kernel.role is Role.WAITING)
        masks = (
            spans.having(Trait.LOADING),
            waits & spans.having(Trait.CALL) & ~spans.having(Trait.QUEUED),
            spans.having(Trait.STREAM_WAIT),
        )
        return cls(*map(np.flatnonzero, masks))


class Gaps(NamedTuple):
    start: Times
    lengths: dict[Idle, Times]
    """Each gap's share by cause."""
    wait: Rows
    """The host's wait that each gap's synchronisation share is due to."""
    threads: Rows
    """Those that launch the device's work."""

    def stretches(self) -> Iterator[tuple[Idle, Times, Times]]:
        """Yield each cause with its starts and lengths. In one gap, the causes take turns."""
        start = self.start
        for cause, length in self.lengths.items():
            if length.any():
                yield cause, start[length > 0], length[length > 0]
            start = start + length


def gaps_of(spans: Spans, host: Host, work: Rows, launch: Rows, busy: Union) -> Gaps:
    """`work` is one device's, in order of time; `busy` is its union."""
    start, end = busy.end[:-1], busy.start[1:]
    length, opener = end - start, busy.opener[1:]
    call = launch[opener]
    # A call that blocks until its copy is done has queued it long before it returns.
    blocks = spans.end(call) >= spans.end(work[opener])
    blocks &= spans.having(Trait.COPY)[work[opener]] | (length < _QUEUED_US)
    late = (call >= 0) & (np.where(blocks, spans.start[call], spans.end(call)) > start)
    # Work that starts long after its launch has returned was then held back by the device.
    hosts_end = np.where(end - spans.end(call) > _LATENCY_US, spans.end(call), end)
    hosts_end = np.where(late, hosts_end, start)
    hosts, held = hosts_end - start, end - hosts_end
    queued = (call >= 0) | (length < _QUEUED_US)

    threads = np.unique(spans.thread[launch[launch >= 0]])
    host = Host(*(rows[np.isin(spans.thread[rows], threads)] for rows in host))
    loading = Union(spans.start[host.loading], spans.end(host.loading)).within(start, hosts_end)
    loading = np.clip(loading, 0, hosts)
    # While the host waits for a device that shows no work, the trace lacks that work.
    unseen = Union(spans.start[host.waits], spans.end(host.waits)).within(start, hosts_end)
    unseen = np.clip(unseen, 0, hosts - loading) * (unseen > _LATENCY_US)
    slow = hosts - loading - unseen
    synced, wait = _after_waits(spans, host.waits, end, slow)
    crossed = queued & _follows_another_stream(spans, host.stream_waits, work, launch)[opener]
    brief = queued & ~crossed & (held < _LATENCY_US)
    lengths = {
        Idle.INPUT: loading,
        Idle.SYNC: synced,
        Idle.LAUNCH: slow - synced,
        Idle.STREAM: held * crossed,
        Idle.LATENCY: held * brief,
        Idle.UNKNOWN: held * ~(crossed | brief) + unseen,
    }
    return Gaps(start, lengths, wait, threads)


def _after_waits(spans: Spans, waits: Rows, end: Times, slow: Times) -> tuple[Times, Rows]:
    """Blame a wait for the idle time after it, up to its own length.

    Without it, the host would have been that much further ahead. So a wait that returns at once,
    because the host is the limit anyway, is blamed for nothing.
    """
    gaps = np.flatnonzero(slow > 0)
    synced, culprit = np.zeros(len(slow)), np.full(len(slow), -1)
    following = np.searchsorted(end[gaps], spans.end(waits))
    waits, following = waits[following < len(gaps)], following[following < len(gaps)]
    if not len(waits):
        return synced, culprit
    # Waits with no gap between them count as one, under the name of the longest.
    lead = np.bincount(following, spans.duration[waits], len(gaps))
    order = np.lexsort((-spans.duration[waits], following))
    places, firsts = np.unique(following[order], return_index=True)
    latest = np.searchsorted(places, np.arange(len(gaps)), side="right") - 1
    before = np.cumsum(slow[gaps]) - slow[gaps]
    unspent = lead[places[latest]] - (before - before[places[latest]])
    synced[gaps] = np.clip(unspent, 0, slow[gaps]) * (latest >= 0)
    culprit[gaps] = waits[order[firsts]][latest]
    return synced, culprit


def _follows_another_stream(spans: Spans, stream_waits: Rows, work: Rows, launch: Rows) -> Mask:
    """Whether work took over from another stream, or its own was told to wait just before."""
    stream, end = spans.thread[work], spans.end(work)
    ends_last = np.where(end == np.maximum.accumulate(end), np.arange(len(work)), 0)
    follows = np.zeros(len(work), dtype=bool)
    follows[1:] = stream[1:] != stream[np.maximum.accumulate(ends_last)[:-1]]
    told = np.searchsorted(np.sort(spans.start[stream_waits]), spans.start[launch])
    order = np.argsort(stream, kind="stable")
    this, previous = order[1:], order[:-1]
    known = (stream[this] == stream[previous]) & (launch[this] >= 0) & (launch[previous] >= 0)
    follows[this] |= known & (told[this] > told[previous])
    return follows
