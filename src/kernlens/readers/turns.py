"""Gives a launch that took turns the step times that were measured in them."""

from typing import Annotated, Any

import msgspec

from kernlens.errors import KernlensError
from kernlens.model.origins import NO_ORIGIN
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Role

DETAIL = "turns"
SLOW_STEPS = "(slow steps)"
"""The op for the time by which occasional slow steps raise the mean above the median."""

_MUCH_WAITING = 0.9

_Ms = Annotated[float, msgspec.Meta(gt=0, lt=1e15)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


class Measured(msgspec.Struct):
    """In run.json, under a launch's `details`."""

    pair: str
    """The same for the launches that took turns with each other."""
    count: _Count
    warmup: _Count
    mean_ms: _Ms
    median_ms: _Ms
    p95_ms: _Ms
    less_waiting: bool


def apply(profile: Profile, details: dict[str, Any]) -> None:
    """Make the rows add up to the mean step, without blaming every layer for a rare stall."""
    run = profile.runs[0]
    if DETAIL not in details or run.steps is None:
        return
    try:
        measured = msgspec.convert(details[DETAIL], Measured)
    except msgspec.ValidationError as error:
        raise KernlensError(f"The times of its turns are damaged: {error}.") from error
    steps, usual = run.steps, min(measured.median_ms, measured.mean_ms)
    scale = usual / (run.total(profile.metric) or usual)
    for table in (run.costs.get(profile.metric, {}), run.inclusive, *run.origins.values()):
        for cost in table.values():
            cost.total *= scale
    if rest := measured.mean_ms - usual:
        slow = Kernel(SLOW_STEPS, SLOW_STEPS, role=Role.OVERHEAD)
        run.cost(profile.metric, slow).add_bulk(rest)
        if run.origins:
            run.cost_from(NO_ORIGIN, slow).add_bulk(rest)
    steps.pair, steps.count, steps.warmup = measured.pair, measured.count, measured.warmup
    steps.median_ms, steps.p95_ms = measured.median_ms, measured.p95_ms
    steps.mean_ms, steps.tracing_overhead = measured.mean_ms, None
    run.wall_ms = run.cpu_ms = None  # the first holds the other side's turns
    if measured.less_waiting:
        run.facts["step time"] = "without the time spent waiting for a core"
        for companion in profile.companions if scale < _MUCH_WAITING else ():
            companion.runs[0].facts["times"] = "with the waiting for a core, unlike the step's"
    # The row for slow steps says it instead.
    profile.caveats = [caveat for caveat in profile.caveats if caveat.kind != "uneven-steps"]
