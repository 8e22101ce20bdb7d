"""A launch's single calls as arrays, for what draws or exports them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.analysis.selection import Selection
from kernlens.model.calls import Calls
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel, Site


class CallArrays(NamedTuple):
    """The fields of `Calls`, after a selection."""

    kernels: list[Kernel]
    origins: list[Origin]
    """If asked for, one for each of `kernels`, where a kernel then stands once for each origin."""
    kernel_index: NDArray[np.int32]
    duration_ms: NDArray[np.float64]
    start_ms: NDArray[np.float64]
    span_ms: NDArray[np.float64] | None
    thread: NDArray[np.int64] | None


def has_single_calls(profile: Profile) -> bool:
    """Tell whether the single calls are all of the cost. Tables and samples have none."""
    return profile.calls is not None and all(
        sum(len(calls.index) for calls in run.calls)
        == sum(cost.count for cost in run.costs.get(profile.metric, {}).values())
        > 0
        for run in profile.runs
    )


def arrays_of(run: Run, selection: Selection, *, by_origin: bool = False) -> list[CallArrays]:
    """Return the selected calls of each process."""
    shared = _shared_origins(run) if by_origin else None
    return [_selected(calls, selection, shared) for calls in run.calls]


def _shared_origins(run: Run) -> dict[Site, Origin]:
    """Return what all calls of a site have in common, for calls without an origin of their own."""
    shared: dict[Site, Origin] = {}
    for origin, costs in run.origins.items():
        for site in costs:
            pairs = zip(shared.get(site, origin), origin, strict=True)
            shared[site] = Origin._make(old if old == new else None for old, new in pairs)
    return shared


def _selected(calls: Calls, selection: Selection, shared: dict[Site, Origin] | None) -> CallArrays:
    kernels, index = calls.kernels, np.asarray(calls.index, np.int32)
    origins = [] if shared is None else [shared.get(kernel, NO_ORIGIN) for kernel in kernels]
    if shared is not None and calls.origin_index is not None:
        width = len(calls.origins)
        keys = index.astype(np.int64) * width + np.asarray(calls.origin_index)
        pairs, inverse = np.unique(keys, return_inverse=True)
        kernels = [calls.kernels[pair // width] for pair in pairs.tolist()]
        origins = [calls.origins[pair % width] for pair in pairs.tolist()]
        index = inverse.astype(np.int32)
    keep: slice | NDArray[np.bool_] = slice(None)
    if selection:
        keep = np.array([selection.accepts(kernel) for kernel in kernels], bool)[index]
    return CallArrays(
        kernels,
        origins,
        index[keep],
        np.asarray(calls.duration_ms)[keep],
        np.asarray(calls.start_ms)[keep],
        # A span would include the children that the selection leaves out.
        None if calls.span_ms is None or selection else np.asarray(calls.span_ms),
        None if calls.thread is None else np.asarray(calls.thread, np.int64)[keep],
    )
