"""A launch's single calls as arrays, for what draws or exports them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.analysis.selection import Selection
from kernlens.model.profile import Calls, Profile, Run
from kernlens.model.sites import Kernel


class CallArrays(NamedTuple):
    """The fields of `Calls`, after a selection."""

    kernels: list[Kernel]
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


def arrays_of(run: Run, selection: Selection) -> list[CallArrays]:
    """Return the selected calls of each process."""
    return [_selected(calls, selection) for calls in run.calls]


def _selected(calls: Calls, selection: Selection) -> CallArrays:
    index = np.asarray(calls.index, np.int32)
    keep: slice | NDArray[np.bool_] = slice(None)
    if selection:
        keep = np.array([selection.accepts(kernel) for kernel in calls.kernels], bool)[index]
    return CallArrays(
        calls.kernels,
        index[keep],
        np.asarray(calls.duration_ms)[keep],
        np.asarray(calls.start_ms)[keep],
        # A span would include the children that the selection leaves out.
        None if calls.span_ms is None or selection else np.asarray(calls.span_ms),
        None if calls.thread is None else np.asarray(calls.thread, np.int64)[keep],
    )
