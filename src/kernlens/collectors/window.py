"""The measured part of a sampled run. Start-up swamps a short one."""

import time
from collections.abc import Callable
from typing import Protocol, TypeAlias

from kernlens.collectors.job import Collector, Job

Window: TypeAlias = Callable[[], tuple[float, float] | None]
"""Called once the program has ended: the start and the end, in ms since the epoch."""


class Sampling(Collector, Protocol):
    def collect(self, job: Job, window: Window | None = None) -> None: ...


def epoch_offset_ms(clock: int) -> float:
    """Return what to add to a clock's reading to count from the epoch."""
    # Being descheduled between two readings would skew them, so take the closest of some pairs.
    readings = [
        (time.clock_gettime_ns(clock), time.time_ns(), time.clock_gettime_ns(clock))
        for _ in range(5)
    ]
    before, now, _ = min(readings, key=lambda reading: reading[2] - reading[0])
    return (now - before) / 1e6


def apply_window(job: Job, window: Window | None) -> tuple[float | None, float | None]:
    """Note the window in the recording, and return it, cut to the delimiter if there is one."""
    entry = job.entry
    if (span := window() if window else None) is None:
        return entry.delimiter_ms, None
    start, end = span
    entry.details |= {"window_start_ms": start, "window_end_ms": end}
    start = max(start, entry.delimiter_ms or start)
    entry.wall_ms = round(max(end - start, 0), 3)
    return start, end
