"""A child and all that it starts, as one process group."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Self, TypeAlias

from kernlens.errors import KernlensError
from kernlens.process.command import Command
from kernlens.process.outcome import Outcome

Stream: TypeAlias = IO[bytes] | int | None

# Its input closes when we die, however we die.
_GUARD = 'all="-$1"; while read -r one; do all="$all -$one"; done; kill -s KILL -- $all'


class Group:
    def __init__(
        self, command: Command, *, stdin: Stream, stdout: Stream, stderr: Stream, cwd: Path | None
    ) -> None:
        if not hasattr(os, "wait4"):
            raise KernlensError(
                "Running programs needs Linux or macOS. Save the program's log to a file "
                "yourself, and give that file to kernlens."
            )
        self.exited = threading.Event()
        self._outcome: Outcome
        self._adopted: set[int] = set()
        self._started_ms = time.time() * 1000
        self._start = time.perf_counter()
        self.child = _start(command, stdin, stdout, stderr, cwd)
        threading.Thread(target=self._wait, daemon=True).start()
        self._guard: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            self._guard = subprocess.Popen(
                ("/bin/sh", "-c", _GUARD, "kernlens-guard", str(self.child.pid)),
                stdin=subprocess.PIPE,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for pipe in filter(None, (self.child.stdout, self.child.stderr)):
                stack.callback(pipe.close)
            if self._guard:
                stack.enter_context(self._guard)
                stack.callback(self._guard.kill)
            self.send(signal.SIGKILL)
            self.exited.wait()

    def send(self, number: int) -> bool:
        """Signal every process of the group, and say whether there was one."""
        found = False
        for group in (self.child.pid, *self._adopted):
            try:
                os.killpg(group, number)
                found = True
            except (ProcessLookupError, PermissionError):
                self._adopted.discard(group)
        return found

    def adopt(self, group: int) -> None:
        """Take in a process group that a descendant has started, as torchrun does for a rank."""
        if group != self.child.pid and group not in self._adopted:
            self._adopted.add(group)
            if self._guard and self._guard.stdin:
                with suppress(OSError, ValueError):
                    os.write(self._guard.stdin.fileno(), b"%d\n" % group)

    def outcome(self, last_lines: tuple[str, ...]) -> Outcome:
        self.exited.wait()
        return replace(self._outcome, last_lines=last_lines)

    def _wait(self) -> None:
        # A thread sees the exit at once; polling would add its interval to the wall time.
        status, user_ms, system_ms, descendants_ms = 0, 0.0, 0.0, None
        with suppress(ChildProcessError):  # with SIGCHLD ignored, the system keeps no status
            descendants_ms = _descendants_ms(self.child.pid)
            _, status, usage = os.wait4(self.child.pid, 0)
            user_ms, system_ms = usage.ru_utime * 1000, usage.ru_stime * 1000
        wall_ms = (time.perf_counter() - self._start) * 1000
        self.child.returncode = code = os.waitstatus_to_exitcode(status)
        self._outcome = Outcome(
            code, self._started_ms, wall_ms, user_ms, system_ms, descendants_ms=descendants_ms
        )
        self.exited.set()


def _descendants_ms(pid: int) -> tuple[float, float] | None:
    """Wait for the exit, and read cutime and cstime while the process is still listed."""
    if sys.platform != "linux":
        return None
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    try:
        user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[13:15]
    except (OSError, ValueError):
        return None
    tick_ms = 1000 / os.sysconf("SC_CLK_TCK")
    return int(user) * tick_ms, int(system) * tick_ms


def _start(
    command: Command, stdin: Stream, stdout: Stream, stderr: Stream, cwd: Path | None
) -> "subprocess.Popen[bytes]":
    try:
        # A session, not just a group: a background group is stopped when it reads the terminal.
        return subprocess.Popen(
            command.argv,
            bufsize=0,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=command.environment(),
            cwd=cwd,
            start_new_session=True,
        )
    except ValueError as error:
        raise KernlensError(f"Cannot run {command.argv[0]}: {error}.") from error
    except OSError as error:
        if cwd is None:
            command.program()  # it knows the usual causes
        hints = {
            errno.ENOEXEC: " If it is a script, give it a #! line or put its interpreter first.",
            errno.ENOENT: " If it is a script, check the interpreter on its #! line.",
        }
        hint = hints.get(error.errno or 0, "")
        raise KernlensError(f"Cannot run {command.argv[0]}: {error.strerror}.{hint}") from error
