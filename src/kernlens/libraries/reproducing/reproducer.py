"""What a library provides so that `replay` and `repro` can run its kernels.

Its row in the registry names a module whose `REPRODUCER` is an instance of this class.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from kernlens.libraries.reproducing.jobs import Advance, Attempt, Job, Loaded, Outcome
from kernlens.libraries.reproducing.setups import Installation, Notices, Options, Setup
from kernlens.libraries.versions import Version
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel


class Plan(Protocol):
    """How to run one kernel. Equal plans do the same work."""

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the input does not say, and what stands in for it."""


P = TypeVar("P", bound=Plan)


class Difference(NamedTuple):
    field: str
    logged: str
    replayed: str


class Logged(NamedTuple):
    """A kernel in one input."""

    profile: Profile
    kernel: Kernel

    @property
    def run(self) -> Run:
        return self.profile.runs[0]


class Contents(NamedTuple, Generic[P]):
    """What goes into a reproducer's folder."""

    new: Logged
    old: Logged | None
    """The same kernel in the baseline."""
    calls: list[Kernel]
    """The kernel alone, or the sequence that holds it."""
    plans: dict[Kernel, P]
    """For those of the calls that can be run."""
    old_plan: P | None
    """Only if the baseline asked for other work."""
    references: dict[Kernel, Path]
    """What --check-accuracy found that the outputs should be."""


class Instruction(NamedTuple):
    """A paragraph of the report, and the commands that follow it."""

    text: str
    commands: Sequence[str] = ()


class ShellCommand(NamedTuple):
    title: str
    text: str | None
    """None if there can be none; a note then says why."""
    notes: tuple[str, ...] = ()


class Disagreement(NamedTuple):
    wrong_output: str | None = None
    note: str | None = None


class Reproducer(ABC, Generic[P]):
    title: str
    flags: frozenset[str]
    """Which of `Options.particular` it takes."""
    chosen_by: str
    """The flag that names an installation."""
    runs_whole_ops: bool = False
    """Whether it runs a framework's ops, which hold other kernels and leave no verbose line."""

    @abstractmethod
    def named(self, options: Options, logged: Run, notices: Notices) -> list[Installation]:
        """Return the installations that the user named."""

    @abstractmethod
    def default(self, logged: Run, notices: Notices) -> Installation:
        """Return the installation that is most like the one that ran the model."""

    @abstractmethod
    def plan(self, kernel: Kernel, logged: Run, options: Options) -> P:
        """Raise Unsupported, with what is missing, if the kernel can't be rebuilt."""

    @abstractmethod
    def attempt(self, setup: Setup, job: Job, advance: Advance) -> Attempt:
        """Carry out as much of the job as one child process survives."""

    @abstractmethod
    def differences(self, kernel: Kernel, outcome: Outcome) -> Sequence[Difference] | None:
        """Return how what ran differs from what was logged; None if nothing tells."""

    @abstractmethod
    def write(self, contents: Contents[P], target: Path) -> list[Instruction]:
        """Write a reproducer's files, but for its report, and say how to run them."""

    @abstractmethod
    def commands(self, kernel: Kernel, profile: Profile) -> list[ShellCommand]:
        """Return commands to copy, which carry the logged version, limits and threads."""

    def chosen(self, kernel: Kernel, outcome: Outcome) -> str | None:
        """Return the implementation that ran, if the input left that open."""
        return None

    def variants(self, kernel: Kernel, plan: P, loaded: Loaded) -> dict[str, P]:
        """Return the same work in other layouts and types, by name."""
        return {}

    def compare_outputs(self, ran: Sequence[tuple[str, P, Path]]) -> list[Disagreement]:
        """Judge what several installations, each with its name, gave in the bounds check."""
        return [Disagreement()] * len(ran)

    def isa_limit(self, logged: Run | Loaded) -> str | None:
        """Return the value of `--isa` that stands for the instructions that were in use."""
        return None

    def is_older_isa(self, name: str, other: str) -> bool:
        """Compare two such values."""
        return False

    @abstractmethod
    def between(self, older: Version, newer: Version) -> str:
        """Say how to try the releases between two versions."""

    def raise_peak(self, setup: Setup) -> None:
        """Add what this library can reach to the machine's cached peak."""
