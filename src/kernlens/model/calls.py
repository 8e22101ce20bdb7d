"""Single calls, for the commands that need more than their sums."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field

from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel


@dataclass(slots=True)
class Calls:
    """Single calls in logged order, as columns: `kernels[index[i]]` took `duration_ms[i]`."""

    kernels: list[Kernel] = field(default_factory=list)
    index: array[int] = field(default_factory=lambda: array("i"))
    duration_ms: array[float] = field(default_factory=lambda: array("d"))
    """Exclusive, like every cost."""
    start_ms: array[float] = field(default_factory=lambda: array("d"))
    """NaN where the log has no timestamp."""
    span_ms: array[float] | None = None
    """For events that nest: the duration with the children included."""
    thread: array[int] | None = None
    origins: list[Origin] = field(default_factory=list)
    origin_index: array[int] | None = None
    """Where the input says: `origins[origin_index[i]]` asked for call `i`."""
