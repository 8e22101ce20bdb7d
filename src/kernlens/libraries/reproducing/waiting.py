"""Whether the library's threads had their cores to themselves.

Every parallel call waits for its slowest thread, so one that lost its core for a time slice turns
microseconds into milliseconds.
"""

from __future__ import annotations

import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

_THREADS_WATCHED = 8
_SHARE = 0.25
_LEAST_NS = 1_000_000


class Waiting:
    """Starts to watch when it is made. It sees nothing where there is no /proc."""

    def __init__(self) -> None:
        self._before, self._start = _waited_ns(), time.perf_counter_ns()

    def was_long(self) -> bool:
        elapsed = time.perf_counter_ns() - self._start
        waits = (now - self._before.get(thread, 0) for thread, now in _waited_ns().items())
        return max(waits, default=0) > max(_SHARE * elapsed, _LEAST_NS)


def _waited_ns() -> dict[str, int]:
    """Return how long each thread has been ready to run, and not running."""
    waited = {}
    with suppress(OSError, ValueError, IndexError):
        for thread in islice(Path("/proc/self/task").iterdir(), _THREADS_WATCHED):
            waited[thread.name] = int((thread / "schedstat").read_bytes().split()[1])
    return waited
