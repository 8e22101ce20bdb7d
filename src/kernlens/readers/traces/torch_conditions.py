"""What a PyTorch trace shows besides its costs: steps, gradients, compilations and forks."""

import re
from statistics import median

import numpy as np

from kernlens.model.conditions import LOADER, Conditions, Recompilation
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.readers.timeline.builder import Trait
from kernlens.readers.timeline.intervals import Union
from kernlens.readers.timeline.nesting import Spans, nearest
from kernlens.readers.timeline.origins import Origins
from kernlens.readers.traces.torch_frames import COMPILING, OPTIMIZING
from kernlens.readers.traces.torch_ops import STEP

_RECOMPILED = re.compile(r"Torch-Compiled Region: \d+/[1-9]\d*")
_LEAST_GRAPH_NODES = 3


def conditions(spans: Spans, origins: Origins) -> Conditions:
    names = [label.name for label in spans.labels]
    trains = any(name.startswith(("autograd::engine::", OPTIMIZING)) for name in names)
    # Beside a device, the host's time is no measure of what recording gradients costs.
    on_cpu = not spans.having(Trait.CALL).any()
    return Conditions(
        recorded_gradients=_recorded_gradients(spans, origins) if on_cpu else [],
        trains=trains or bool((spans.link < 0).any()),
        recompilations=_recompilations(spans, len(set(filter(_RECOMPILED.fullmatch, names)))),
        between_ops=_between_ops(spans, origins),
        loader_workers=False if spans.having(Trait.IN_PROCESS).any() else None,
    )


def _between_ops(spans: Spans, origins: Origins) -> dict[Origin, float]:
    """Frames elsewhere may be the profiler's own, or those of a thread that sleeps."""
    framed = spans.having(Trait.MODULE | Trait.LOADING)
    framed[spans.named(STEP)] = True
    compiles = any(label.name.startswith(COMPILING) for label in spans.labels)
    if not framed.any() or compiles or spans.having(Trait.DEVICE).any():
        return {}
    is_frame = spans.where(lambda label: not label.kernel)
    working = np.isin(spans.thread, np.unique(spans.thread[spans.having(Trait.OP)]))
    inside = (nearest(spans.parent, framed) >= 0) & (origins.op < 0)
    rows = np.flatnonzero(is_frame & working & inside)
    loading = nearest(spans.parent, spans.having(Trait.LOADING))[rows] >= 0
    number, found = origins.of(rows, np.where(loading, 0, -1), [LOADER])
    totals = np.bincount(number, spans.own[rows], len(found)) / 1000
    between: dict[Origin, float] = {}
    for origin, ms in zip(found, totals.tolist(), strict=True):
        if origin.host_op:
            origin = Origin(None, LOADER, origin.file, origin.number)
        between[origin] = between.get(origin, 0) + ms
    return between


def steps_fact(spans: Spans) -> dict[str, str]:
    """A trace's costs are those of all its steps, so these are only described."""
    times = (spans.duration[spans.named(STEP)] / 1000).tolist()
    if not times:
        return {}
    return {"profiler steps": f"{len(times):,}, median {median(times):,.3f} ms, summed here"}


def take_out_fork_waits(spans: Spans) -> float:
    """Return the ms that script functions spent while a forked task ran on another thread.

    `torch.jit.wait` leaves no event, so that time would pass for the function's own work.
    """
    forked = np.flatnonzero(spans.having(Trait.FORKED))
    if not len(forked):
        return 0.0
    scripts, total = spans.having(Trait.SCRIPT), 0.0
    for thread in np.unique(spans.thread[scripts]):
        others = forked[spans.thread[forked] != thread]
        rows, waited = spans.own_within(thread, Union(spans.start[others], spans.end(others)))
        waited *= scripts[rows]
        spans.own[rows] -= waited
        total += float(waited.sum()) / 1000
    return total


def _recorded_gradients(spans: Spans, origins: Origins) -> list[Origin]:
    """An op's sequence number rises only after an op that added a node to autograd's graph."""
    rows = np.flatnonzero((spans.link > 0) & spans.having(Trait.OP))
    rises = (np.diff(spans.link[rows]) > 0) & (np.diff(spans.thread[rows]) == 0)
    if len(rows := rows[:-1][rises]) < _LEAST_GRAPH_NODES:
        return []
    _, found = origins.of(rows, np.full(len(rows), -1), [])
    return [origin for origin in found if origin.layer is not None] or [NO_ORIGIN]


def _recompilations(spans: Spans, versions: int) -> list[Recompilation]:
    """A region's name counts its versions; the last compilations are those that made them."""
    for name in COMPILING if versions else ():
        rows = np.flatnonzero(spans.where(lambda label, name=name: label.name.startswith(name)))  # type: ignore[misc]
        if len(rows := rows[np.argsort(spans.start[rows])][-versions:]):
            return [Recompilation(NO_ORIGIN, len(rows), float(spans.duration[rows].sum()) / 1000)]
    return []
