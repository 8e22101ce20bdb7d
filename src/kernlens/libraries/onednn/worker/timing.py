"""Warm times, on the library's own clock wherever that is fine enough."""

import math
import statistics
import time
from collections.abc import Sequence

from kernlens.libraries.onednn.worker.instance import Instance
from kernlens.libraries.onednn.worker.log import logged_ms
from kernlens.libraries.onednn.worker.session import Session
from kernlens.libraries.reproducing.jobs import Outcome
from kernlens.libraries.reproducing.waiting import Waiting

_WARM_UP_MS = 10
_BUDGET_MS = 40
_FEWEST_CALLS, _MOST_CALLS = 3, 2000
_LONG_MS = 500
"""A call this long warms itself up, and its noise is small."""
_SHORTEST_LOGGED_MS = 0.05
"""The library's clock ticks in microseconds."""


def measure(
    session: Session, calls: Sequence[tuple[int, Instance]], repeat: int | None
) -> list[Outcome]:
    """Time each of the calls, running all of them in turn on every pass."""
    estimate = _warm_up(session, calls, _WARM_UP_MS if repeat is None else 0)
    if repeat is None:
        fewest = _FEWEST_CALLS if estimate < _LONG_MS * len(calls) else 1
        repeat = min(max(math.ceil(_BUDGET_MS / estimate), fewest), _MOST_CALLS)
    logged = estimate >= _SHORTEST_LOGGED_MS * len(calls)
    waiting = Waiting()
    passes = [_logged_pass(session, calls) if logged else None for _ in range(repeat)]
    if all(passes):
        lines = list(zip(*filter(None, passes), strict=True))
        times = [[logged_ms(line) for line in column] for column in lines]
        echoes = [_typical(column) for column in lines]
    else:
        times = list(map(list, zip(*(_pass(session, calls) for _ in range(repeat)), strict=True)))
        echoes = _logged_pass(session, calls) or []
    disturbed = waiting.was_long()
    return [
        Outcome(
            number,
            verbose=echoes[place] if echoes else None,
            time_ms=statistics.median_low(column),
            best_ms=min(column),
            disturbed=disturbed,
        )
        for place, ((number, _), column) in enumerate(zip(calls, times, strict=True))
    ]


def _warm_up(session: Session, calls: Sequence[tuple[int, Instance]], budget_ms: float) -> float:
    """Return how long the fastest pass took."""
    totals = [sum(_pass(session, calls))]
    while sum(totals[1:]) < budget_ms and totals[0] < _LONG_MS and len(totals) < _MOST_CALLS:
        totals.append(sum(_pass(session, calls)))
    return max(min(totals), 1e-4)


def _pass(session: Session, calls: Sequence[tuple[int, Instance]]) -> list[float]:
    times = []
    for number, instance in calls:
        session.busy_with(number)
        start = time.perf_counter_ns()
        instance.run()
        times.append((time.perf_counter_ns() - start) / 1e6)
    return times


def _logged_pass(session: Session, calls: Sequence[tuple[int, Instance]]) -> list[str] | None:
    """Return a line for each call, or None if the library was built without its log."""
    with session.log.calls(session.dnnl) as lines:
        _pass(session, calls)
    return lines if len(lines) == len(calls) else None


def _typical(lines: Sequence[str]) -> str:
    return sorted(lines, key=logged_ms)[(len(lines) - 1) // 2]
