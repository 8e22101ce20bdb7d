"""How a child ended."""

import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    """Negative for a signal, as in subprocess."""
    started_ms: float
    """Since the epoch."""
    wall_ms: float
    user_ms: float
    """With `system_ms`: the CPU time of the child and of the descendants that it waited for."""
    system_ms: float
    last_lines: tuple[str, ...] = ()
    descendants_ms: tuple[float, float] | None = None
    """User and system time without the child's own, for when it is a profiler. Linux only."""
    timed_out: bool = False
    interrupted: bool = False
    left_running: bool = False
    """Whether it left behind processes that still held its output, which were then ended."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out and not self.interrupted

    @property
    def cpu_ms(self) -> float:
        return self.user_ms + self.system_ms

    @property
    def status(self) -> str:
        """Words to follow the program's name: "exited with status 3"."""
        if self.interrupted:
            return "was interrupted"
        if self.timed_out:
            return "ran out of time and was ended"
        if self.exit_code >= 0:
            return f"exited with status {self.exit_code}"
        try:
            name = signal.Signals(-self.exit_code).name
        except ValueError:
            return f"was killed by signal {-self.exit_code}"
        hint = ", as happens when memory runs out" if name == "SIGKILL" else ""
        return f"was killed by signal {-self.exit_code} ({name}){hint}"

    def describe(self, name: str) -> str:
        """Return the status and the last lines, for an error message."""
        if not self.last_lines:
            return f"{name} {self.status}."
        quoted = "".join(f"\n  {line}" for line in self.last_lines)
        return f"{name} {self.status}. Its last lines:{quoted}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised once the child's group has ended."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome
