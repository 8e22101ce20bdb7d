"""How an accelerator spent its time."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Device:
    name: str
    rank: int | None
    kernels: int
    kernel_ms: float
    """Kernels alone, without copies and fills."""
    span_ms: float
    """From the start of its first kernel, copy or fill to the end of its last."""
    busy_ms: float
    """The union of those three, over all its streams."""
    exposed_communication_ms: float = 0.0
    """A communication kernel runs, and no compute kernel does."""
    idle: dict[str, float] = field(default_factory=dict)
    """The rest of the span, in ms by cause."""
