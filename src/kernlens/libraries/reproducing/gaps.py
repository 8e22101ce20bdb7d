"""Why an op takes another time alone than it did in its model."""

from collections.abc import Iterator, Sequence

from kernlens import machine
from kernlens.libraries.reproducing.jobs import GPU, Loaded
from kernlens.libraries.reproducing.result import Result, Row
from kernlens.libraries.reproducing.workload import Call
from kernlens.model.profile import Run
from kernlens.units import amount, counted, ratio

CLOSE = 1.3
_SHORT_MS = 0.05
"""Below this, the profiler's cost for each op, and that of a call from Python, are a large part."""
_TIMED_COLD = 20
_STARVED = 1 - 1 / CLOSE


def cold_under_ms(calls: Sequence[Call]) -> dict[int, float]:
    """For the costliest ops, return the time under which warm caches may be the reason."""
    long = (call for call in calls[:_TIMED_COLD] if (call.logged_ms or 0) >= _SHORT_MS)
    return {call.number: (call.logged_ms or 0) / CLOSE for call in long}


def explain(row: Row, logged: Run, loaded: Loaded) -> str | None:
    """Return None if the two times are close."""
    result = row.results[0]
    if not (row.logged_ms and result.time_ms):
        return None
    factor = result.time_ms / row.logged_ms
    if 1 / CLOSE <= factor <= CLOSE:
        return None
    gap = f"{ratio(factor)} slower" if factor > 1 else f"{ratio(1 / factor)} faster"
    reasons = [*_measured(row.logged_ms, result, logged), *_conditions(logged, loaded)]
    if not reasons:
        unknown = [
            "the inputs are random",
            "memory is allocated differently",
            "the machine's load may differ",
        ]
        if logged.machine is None:
            unknown.insert(0, "the input may come from another machine")
        reasons = [f"no cause was measured, but {', '.join(unknown[:-1])} and {unknown[-1]}"]
    return f"{gap} than in the model: {'; '.join(reasons)}"


def _measured(logged_ms: float, result: Result, logged: Run) -> Iterator[str]:
    """Waiting for a core only ever lengthens a time, so it explains one direction."""
    warm, queued = result.time_ms or 0, logged.conditions.run_queue_share or 0
    if warm > logged_ms and result.disturbed:
        yield "the machine was busy, and its threads waited for a core"
        return
    if warm < logged_ms and queued >= _STARVED:
        yield f"the model waited for a core for {queued:.0%} of its time"
    if warm < logged_ms and logged.steps and logged.steps.cold:
        yield "the model ran only one step, which was cold"
    if min(logged_ms, warm) < _SHORT_MS and abs(logged_ms - warm) < _SHORT_MS:
        yield "it is so short that the cost of calling and of tracing it decides"
    if result.disturbed:  # then a cold call tells nothing
        return
    if result.cold_ms and result.cold_ms * CLOSE >= logged_ms:
        yield f"its caches are warm (with cold ones it takes {amount(result.cold_ms)} ms)"
    elif result.cold_ms and result.cold_ms > warm * CLOSE:
        yield f"warm caches explain a part (with cold ones it takes {amount(result.cold_ms)} ms)"


def _conditions(logged: Run, loaded: Loaded) -> Iterator[str]:
    if logged.launched:
        here = "this time includes the launch" if loaded.runtime == GPU else "this is the CPU"
        yield f"the model's time is that of its GPU kernels, and {here}"
        return
    if logged.machine not in (None, machine.identity()):
        yield "the model ran on another machine"
    if logged.threads and loaded.threads and logged.threads != loaded.threads:
        yield f"the model had {counted(logged.threads, 'thread')}"
    if logged.version and logged.version != loaded.version:
        yield f"the model ran on version {logged.version}"
