"""Running a helper tool for what it prints."""

import io
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, cast

from kernlens.process.command import Command, Word
from kernlens.process.echo import KEPT_BYTES, last_lines
from kernlens.process.group import Group
from kernlens.process.launcher import run
from kernlens.process.outcome import Outcome

_EXIT_SECONDS = 30


class Captured(NamedTuple):
    outcome: Outcome
    stdout: str
    stderr: str


@dataclass
class Streamed:
    stdout: IO[bytes]
    outcome: Outcome | None = None
    """Set when the block ends."""


def capture(
    command: Command | Sequence[Word],
    *,
    stdin: bytes = b"",
    timeout: float | None = None,
    cwd: Path | None = None,
) -> Captured:
    """Run a tool quietly and return all that it printed. Its last lines are those of stderr."""
    out, err = io.BytesIO(), io.BytesIO()
    outcome = run(
        _command(command),
        show=False,
        stdout=out.write,
        output=err.write,
        stdin=stdin,
        timeout=timeout,
        cwd=cwd,
    )
    return Captured(outcome, *(text.getvalue().decode(errors="replace") for text in (out, err)))


@contextmanager
def stream(command: Command | Sequence[Word], *, cwd: Path | None = None) -> Iterator[Streamed]:
    """Run a tool whose standard output is too long to hold. Leaving the block ends it."""
    with tempfile.TemporaryFile() as errors:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        with Group(_command(command), stdin=quiet, stdout=pipe, stderr=errors, cwd=cwd) as group:
            raw = cast(io.FileIO, group.child.stdout)
            tool = Streamed(io.BufferedReader(raw, 1 << 16))
            yield tool
            if raw.closed or _is_at_end(raw):
                group.exited.wait(_EXIT_SECONDS)
        errors.seek(max(errors.seek(0, os.SEEK_END) - KEPT_BYTES, 0))
        tool.outcome = group.outcome(last_lines(errors.read()))


def _is_at_end(pipe: io.FileIO) -> bool:
    os.set_blocking(pipe.fileno(), False)
    return pipe.read(1) == b""


def _command(command: Command | Sequence[Word]) -> Command:
    if isinstance(command, Command):
        return command
    return Command(tuple(os.fspath(word) for word in command))
