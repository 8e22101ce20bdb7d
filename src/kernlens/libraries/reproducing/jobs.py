"""What is asked of a child process that runs kernels, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

Status = Literal["ok", "unsupported", "crashed", "out-of-bounds"]
GPU = "GPU"
"""The `runtime` of a framework whose ops ran on one."""


class Unsupported(Exception):
    """This kernel cannot be run as logged. The message is a clause that says why."""


@dataclass(frozen=True)
class Job:
    plans: dict[int, Any]
    """By number. A plan is its library's own description of how to run one kernel."""
    timeout_s: int
    """For any one call into the library."""
    repeat: int | None = None
    check: Literal["bounds", "accuracy"] | None = None
    """Check each plan, and don't time it."""
    outputs: Path | None = None
    """With a check, a folder for what each plan gave or should give, as NUMBER.npz."""
    sequence: tuple[int, ...] | None = None
    """The numbers of the plans to run, in order. An outcome follows for each, in that order."""
    cold_under_ms: dict[int, float] = field(default_factory=dict)
    """A plan that is faster than this is also timed with cold caches."""


@dataclass(frozen=True)
class Loaded:
    version: str
    isa: str | None = None
    threads: int | None = None
    runtime: str | None = None


@dataclass(frozen=True)
class Accuracy:
    """Of the element that comes closest to its tolerance, or is furthest beyond it."""

    max_error: float | None
    """Its distance from the reference; None if one of the two is NaN or infinite."""
    tolerance: float
    passed: bool
    worst: str
    """Such as `dst[0, 5] is 1.5, the reference 1.25`."""
    wrong: int
    """How many elements are beyond their tolerance."""

    def __str__(self) -> str:
        error = "" if self.max_error is None else f"error {self.max_error:.2g}, "
        wrong = f"; {self.wrong:,} wrong in all" if self.wrong else ""
        return f"{self.worst} ({error}tolerance {self.tolerance:.2g}{wrong})"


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
    cold_ms: float | None = None
    accuracy: Accuracy | None = None
    shapes: list[list[int]] | None = None
    """Of the outputs, where the library prints no line of its own."""
    disturbed: bool = False
    """Whether its threads waited for cores while it was timed."""
    violations: list[Violation] = field(default_factory=list)


class Attempt(NamedTuple):
    """What one child process got done."""

    loaded: Loaded
    outcomes: list[Outcome]
    death: Outcome | None = None
    """The plan that it died on."""
    hung: bool = False


Advance = Callable[[int], None]
"""Is told how many plans are done."""
Child = Callable[[Job, Advance], Attempt]


def carry_out(child: Child, job: Job, advance: Advance) -> tuple[Loaded, list[Outcome]]:
    """Return an outcome for each plan or call, in order, with a new child after each death."""
    if job.sequence is not None:
        return _carry_out_sequence(child, job, job.sequence)
    done: list[Outcome] = []

    def report(count: int) -> None:
        advance(len(done) + count)

    while True:
        left = dict(list(job.plans.items())[len(done) :])
        attempt = child(replace(job, plans=left), report)
        done.extend(attempt.outcomes)
        # An earlier kernel may have broken the heap, so only a fresh child's death is blamed.
        if attempt.death and (attempt.hung or not attempt.outcomes):
            done.append(attempt.death)
        if len(done) == len(job.plans):
            return attempt.loaded, done


def _carry_out_sequence(
    child: Child, job: Job, order: tuple[int, ...]
) -> tuple[Loaded, list[Outcome]]:
    dead: dict[int, Outcome] = {}
    while True:
        plans = {number: plan for number, plan in job.plans.items() if number not in dead}
        left = tuple(number for number in order if number in plans)
        attempt = child(replace(job, plans=plans, sequence=left), lambda count: None)
        if attempt.death is None:
            outcomes = iter(attempt.outcomes)
            return attempt.loaded, [dead.get(number) or next(outcomes) for number in order]
        dead[attempt.death.number] = attempt.death
