"""What the user asked of a replay, and on what it runs."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from kernlens import process
from kernlens.model.profile import Run

Progress: TypeAlias = Callable[[float, float | None], None]

# Of a recording's variables, which may be a stranger's, only these reach a child or a command.
_CARRIED = re.compile(
    r"((ONE)?DNNL?_(MAX_CPU_ISA|DEFAULT_FPMATH_MODE|CPU_ISA_HINTS)|ATEN_CPU_CAPABILITY"
    r"|MKL_(ENABLE_INSTRUCTIONS|CBWR))=[A-Za-z0-9_,]+"
)


@dataclass(frozen=True)
class Options:
    """Each is the flag of the same name."""

    lib: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    model: Path | None = None
    real_weights: bool = False
    threads: int | None = None
    isa: str | None = None
    engine: str | None = None
    repeat: int | None = None
    launches: int | None = None
    timeout: int | None = None
    check_bounds: bool = False
    check_accuracy: bool = False
    variants: bool = False
    sequence: bool = False

    @property
    def particular(self) -> set[str]:
        """The flags in use that only some libraries take."""
        names = "lib", "python", "model", "real_weights", "isa", "check_bounds", "sequence"
        return {f"--{name.replace('_', '-')}" for name in names if getattr(self, name)}

    @property
    def words(self) -> list[str]:
        """The flags that make a later command run and check its kernels in the same way."""
        values = [("--lib", name) for name in self.lib] + [("--python", x) for x in self.python]
        for name in ("model", "threads", "isa", "engine"):
            values += [(f"--{name}", str(value))] if (value := getattr(self, name)) else []
        checks = {"--check-bounds": self.check_bounds, "--check-accuracy": self.check_accuracy}
        return [*(word for pair in values for word in pair), *filter(checks.get, checks)]


@dataclass(frozen=True)
class Installation:
    """One copy of a library: a libdnnl, or the Python that has a framework."""

    name: str
    """As the user gave it."""
    path: Path
    origin: Literal["given", "installed", "cached"]
    version: str | None = None
    """As far as its files tell; an installed library's may lack the patch number."""


@dataclass(frozen=True)
class Notices:
    """Where a slow step tells the user what it does."""

    note: Callable[[str], None] = lambda message: None
    progress: Progress = lambda done, total: None


@dataclass(frozen=True)
class Setup:
    """An installation, and how it is to run."""

    installation: Installation
    threads: int | None = None
    isa: str | None = None
    recorded: tuple[tuple[str, str], ...] = ()
    """The variables with which the recording chose its library's code."""
    logged_version: str | None = field(default=None, compare=False)

    @classmethod
    def like(
        cls, logged: Run, where: Installation, threads: int | None = None, isa: str | None = None
    ) -> "Setup":
        """Use as many threads as the log did, unless the user says otherwise or cores are short."""
        if not (threads or os.environ.get("OMP_NUM_THREADS")) and (logged.threads or 0) <= cores():
            threads = logged.threads
        return cls(where, threads, isa, tuple(carried_variables(logged).items()), logged.version)

    def environment(self) -> dict[str, str]:
        variables = {name: value for name, value in self.recorded if name not in os.environ}
        if self.threads:
            variables["OMP_NUM_THREADS"] = str(self.threads)
        if self.isa:
            variables["ONEDNN_MAX_CPU_ISA"] = self.isa.upper()
        return variables


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def carried_variables(logged: Run) -> dict[str, str]:
    pairs = logged.environment.items()
    return {name: value for name, value in pairs if _CARRIED.fullmatch(f"{name}={value}")}


def with_variables(variables: dict[str, str], command: str) -> str:
    return "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items()) + command


def hung(ended: process.Outcome) -> bool:
    """A child sets an alarm before each kernel, whose default action ends it."""
    return ended.exit_code == -signal.SIGALRM


def cause_of_death(ended: process.Outcome, timeout_s: int) -> str:
    if hung(ended):
        return f"it hung: a call took over {timeout_s} s (see --timeout)"
    said = f": {ended.last_lines[-1]}" if ended.last_lines else ""
    return f"its process {ended.status}{said}"
