"""Each kernel's calls, cut down to what a chart can show without losing a spike."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernlens.analysis.selection import Selection
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel
from kernlens.render.calls import arrays_of

_MOST_POINTS = 1200
_FEWEST_POINTS = 20
_Floats = NDArray[np.float64]


def series_of(
    profile: Profile, totals: Mapping[Kernel, float], budget: int
) -> dict[Kernel, dict[str, Any]]:
    """Return the calls of the kernels in `totals`, as about `budget` points in all.

    Half of the points are shared evenly, and half by time.
    """
    runs = defaultdict(list)
    for kernel, duration_ms, start_ms in _runs(profile):
        if kernel in totals:
            runs[kernel].append((duration_ms, start_ms))
    whole = sum(totals.values()) or 1
    allowed = {k: int(budget / 2 * (1 / len(totals) + totals[k] / whole)) for k in runs}
    return {k: _series(runs[k], min(max(allowed[k], _FEWEST_POINTS), _MOST_POINTS)) for k in runs}


def thin(values: _Floats, limit: int) -> NDArray[np.intp]:
    """Return at most `limit` positions: both ends, and each stretch's lowest and highest."""
    if len(values) <= limit:
        return np.arange(len(values))
    width = -(-len(values) // (limit // 2 - 1))
    # Padding repeats the last value, and a tie goes to the earlier position.
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(0, len(values), width)
    extremes = (starts + stretches.argmin(1), starts + stretches.argmax(1))
    return np.unique(np.concatenate([[0, len(values) - 1], *extremes]))


def _runs(profile: Profile) -> Iterator[tuple[Kernel, _Floats, _Floats]]:
    """Yield the durations and starts of each kernel's calls in each process."""
    for run in profile.runs:
        processes = arrays_of(run, Selection())
        origin = min((np.nanmin(c.start_ms, initial=np.inf) for c in processes), default=0)
        for calls in processes:
            order = np.argsort(calls.kernel_index, kind="stable")
            ends = np.cumsum(np.bincount(calls.kernel_index, minlength=len(calls.kernels)))
            for kernel, members in zip(calls.kernels, np.split(order, ends), strict=False):
                if len(members):
                    yield kernel, calls.duration_ms[members], calls.start_ms[members] - origin


def _series(runs: list[tuple[_Floats, _Floats]], limit: int) -> dict[str, Any]:
    """Overlay the runs, so that every launch's first call is call 1."""
    duration_ms, start_ms = map(np.concatenate, zip(*runs, strict=True))
    number = np.concatenate([np.arange(1, len(run) + 1) for run, _ in runs])
    order = np.argsort(number, kind="stable")
    kept = order[thin(duration_ms[order], limit)]
    return {
        "count": len(number),
        "runs": len(runs),
        "first": float(duration_ms[number == 1].mean()),
        "median": float(np.median(duration_ms)),
        "number": number[kept].tolist(),
        "ms": [float(f"{value:.6g}") for value in duration_ms[kept]],
        "at": start_ms[kept].round(2).tolist() if np.isfinite(start_ms).all() else None,
    }
