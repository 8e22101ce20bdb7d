"""The repeats of a program's loop. Where a run has steps, its costs are those of one step."""

from dataclasses import dataclass, field

PYTHON = "(python)"
"""The op for time inside a layer but in no op."""
OUTSIDE = "(outside the model)"
"""The op for time between model calls that is in no op."""
UNTRACED = "(not traced)"
"""The op for all the time inside model calls, where no step could be traced."""


@dataclass(slots=True)
class Steps:
    count: int
    """Measured steps, without the warm-up."""
    warmup: int
    median_ms: float
    """From steps that were not traced. The run's rows add up to it."""
    in_ops: float | None = None
    """The fraction of a step that is spent in ops."""
    tracing_overhead: float | None = None
    """The fraction by which a traced step took longer."""
    p95_ms: float | None = None
    mean_ms: float | None = None
    cold: bool = False
    """There was no step but the first."""
    name: str | None = None
    """The model, optimizer or function whose call starts each step."""
    pair: str | None = None
    """Launches that took turns with each other share it."""
    times: list[tuple[int, float]] = field(default_factory=list)
    """A bounded sample of the steps, the warm-up included: each one's number from 0, and its ms."""
    traced: list[int] = field(default_factory=list)
    """The numbers of the steps in `times` that tracing slowed."""
    inputs: list[str] = field(default_factory=list)
    """The distinct shapes and types of the model's arguments, commonest first; a bounded list."""
    outputs: list[str] = field(default_factory=list)
