"""What the parent asks of a worker, and what comes back.

A worker appends each event to a file as it happens, so a crash loses nothing that came before.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kernlens.libraries.onednn.plan.model import Plan

JOB_FILE = "job"
EVENTS_FILE = "events"
BUSY_FILE = "busy"
"""Eight bytes that both processes map: the number of the plan in hand."""

Status = Literal["ok", "unsupported", "crashed", "out-of-bounds"]


@dataclass(frozen=True)
class Job:
    library: Path
    plans: dict[int, Plan]
    timeout_s: int
    """For any one call into the library."""
    repeat: int | None = None
    check_bounds: bool = False
    """Run each plan between guards, and don't time it."""
    outputs: Path | None = None
    """With `check_bounds`, a folder for each plan's outputs, as NUMBER.npz."""
    sequence: tuple[int, ...] | None = None
    """The numbers of the plans to run, in order. An outcome follows for each, in that order."""


@dataclass(frozen=True)
class Loaded:
    version: str
    isa: str | None = None
    threads: int | None = None
    runtime: str | None = None


@dataclass(frozen=True)
class NotLoaded:
    reason: str


@dataclass(frozen=True)
class Violation:
    tensor: str
    access: Literal["read", "write"]
    offset: int
    """In bytes from the start of the buffer: negative before it, at least `size` after it."""
    size: int
    length: int | None
    """For a write, the distance from its first byte to its last."""

    def __str__(self) -> str:
        gap = self.offset - self.size
        place = f"{-self.offset:,} bytes before the start" if self.offset < 0 else "past the end"
        if gap > 0:
            place = f"{gap:,} bytes {place}"
        length = f" over {self.length:,} bytes" if self.length else ""
        return (
            f"{self.access} {place} of {self.tensor} ({self.size:,} bytes), "
            f"from offset {self.offset:,}{length}"
        )


@dataclass
class Outcome:
    """What came of one plan, or of one call of a sequence."""

    number: int
    status: Status = "ok"
    message: str | None = None
    verbose: str | None = None
    time_ms: float | None = None
    """The median of the timed calls."""
    best_ms: float | None = None
    disturbed: bool = False
    """Whether its threads waited for cores while it was timed."""
    violations: list[Violation] = field(default_factory=list)


@dataclass(frozen=True)
class Partial:
    """What is known of a plan, should the worker die before it is done."""

    so_far: Outcome


Event = Loaded | NotLoaded | Partial | Outcome
