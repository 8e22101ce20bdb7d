"""From the INPUT arguments to profiles."""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernlens import files
from kernlens.cli import output
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail, Profile
from kernlens.readers.load import STDIN, call_log_among, files_of, label_of, load
from kernlens.readers.request import Request
from kernlens.render.views.warnings import warnings_of

_BASELINE_LABELS = ("old", "base", "baseline")
_QUIET_SECONDS = 0.5
_STDIN_DESCRIPTOR = 0


class Pair(NamedTuple):
    baseline: Profile
    candidate: Profile


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()
    format: str | None = None
    delimiter: str | None = None
    kernel_patterns: tuple[re.Pattern[str], ...] = ()
    jobs: int | None = None
    cluster: str | None = None

    @property
    def flags(self) -> list[str]:
        """What a later command needs besides the paths, to read the inputs in the same way."""
        given = [("--from", self.format), ("-d", self.delimiter), ("--cluster", self.cluster)]
        given += [("--kernel-pattern", pattern.pattern) for pattern in self.kernel_patterns]
        return [word for flag, value in given if value for word in (flag, value)]

    def load(self, detail: Detail = Detail.NONE) -> list[Profile]:
        """Return a profile for each label, and print its warnings."""
        self.protect()
        inputs = self.by_label()
        log = call_log_among([Path(path) for paths in inputs.values() for path in paths])
        return [self._read(label, paths, detail, log) for label, paths in inputs.items()]

    def load_one(self, detail: Detail = Detail.NONE) -> Profile:
        if len(labels := self.by_label()) > 1:
            raise KernlensError(
                f"This command takes one input, but got {len(labels)}: {', '.join(labels)}. "
                "To read several files as one job, pass their folder or a quoted glob."
            )
        return self.load(detail)[0]

    def load_pair(
        self, baseline: str | None, detail: Detail = Detail.NONE, *, may_guess: bool = True
    ) -> Pair:
        """Read two inputs. Without `may_guess`, the order of `-f` doesn't pick the baseline."""
        inputs = self.by_label()
        if len(inputs) != 2:
            raise KernlensError(
                f"Comparing takes two inputs, OLD and NEW, but got {len(inputs)}: "
                f"{', '.join(inputs)}. For several launches a side, repeat a label: "
                "-f old:a.log -f old:b.log -f new:c.log -f new:d.log."
            )
        self.protect()
        old = self.baseline_label(baseline, may_guess=may_guess)
        (new,) = set(inputs) - {old}
        return Pair(self._read(old, inputs[old], detail), self._read(new, inputs[new], detail))

    def by_label(self) -> dict[str, list[str]]:
        """Return each label with its launches' paths, positional inputs first."""
        given: list[tuple[str | None, str]] = [(None, path) for path in self.paths]
        given += map(_split_label, self.labelled)
        if not given:
            if sys.stdin is None or sys.stdin.isatty():
                raise KernlensError("No input. Name a log or a recording, or pipe one in.")
            given = [(None, STDIN)]
        if [path for _, path in given].count(STDIN) > 1:
            raise KernlensError("Standard input (-) can be read only once. Save it to a file.")
        names = [label_of(path) if label is None else label for label, path in given]
        inputs: dict[str, list[str]] = {}
        for (label, path), name in zip(given, names, strict=True):
            if label is None:
                label = _unused(path if names.count(name) > 1 else name, {*inputs}, given)
            inputs.setdefault(label, []).append(path)
        return inputs

    def protect(self) -> None:
        """Keep this command from writing over any file that it reads."""
        for path in (path for paths in self.by_label().values() for path in paths):
            files.protect([_STDIN_DESCRIPTOR] if path == STDIN else files_of(path))

    def baseline_label(self, named: str | None, *, may_guess: bool = True) -> str:
        labels = list(self.by_label())
        if named is not None:
            if named not in labels:
                raise KernlensError(f"--baseline {named}: the labels are {' and '.join(labels)}.")
            return named
        for label in _BASELINE_LABELS:
            if label in labels:
                return label
        if self.paths or not self.labelled:
            return labels[0]
        if not may_guess:
            raise KernlensError(
                "--fail-on won't guess the baseline from the order of -f. "
                f"Label one input `old`, or pass --baseline {' or --baseline '.join(labels)}."
            )
        return _split_label(self.labelled[-1])[0] or labels[-1]

    def _read(
        self, label: str, paths: list[str], detail: Detail, call_log: Path | None = None
    ) -> Profile:
        started = time.monotonic()
        with output.progress(f"Reading {label}") as advance, _stoppable(STDIN in paths) as stop:

            def report(done: int, total: int | None) -> None:
                if time.monotonic() - started > _QUIET_SECONDS:
                    advance(done, total)

            request = Request(
                format=self.format,
                delimiter=self.delimiter,
                detail=detail,
                kernel_patterns=self.kernel_patterns,
                progress=report,
                stop=stop,
                call_log=call_log,
                jobs=self.jobs or 0,
                cluster=self.cluster,
            )
            with _no_blas_threads():
                profile = load(paths, label, request)
        if len(paths) == 1 and paths != [STDIN] and not _is_stream(paths[0]):
            profile.path = f"./{paths[0]}" if paths[0].startswith("-") else paths[0]
        warn_about([profile])
        return profile


def warn_about(profiles: Iterable[Profile]) -> None:
    for profile in profiles:
        for warning in warnings_of(profile):
            output.warn(warning)


def _is_stream(path: str) -> bool:
    return Path(path).is_fifo() or path.startswith("/dev/")


def _split_label(argument: str) -> tuple[str | None, str]:
    """Split LABEL:PATH. A file whose own name has a colon needs no label."""
    label, colon, path = argument.partition(":")
    if not colon or (os.path.lexists(argument) and not Path(path).exists()):
        return None, argument
    if not label or not path:
        raise KernlensError(f"-f {argument}: write it as LABEL:PATH, such as -f old:run.log.")
    return label, path


def _unused(name: str, taken: set[str], given: list[tuple[str | None, str]]) -> str:
    """Keep an unlabelled input from becoming a launch of another."""
    taken |= {label for label, _ in given if label}
    label, copy = name, 1
    while label in taken:
        copy += 1
        label = f"{name} ({copy})"
    return label


@contextmanager
def _no_blas_threads() -> Iterator[None]:
    """Importing NumPy starts a thread a core, which spins while we need the cores for reading."""
    if "OPENBLAS_NUM_THREADS" in os.environ:
        yield
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        yield
    finally:
        del os.environ["OPENBLAS_NUM_THREADS"]  # programs that we launch must not inherit it


@contextmanager
def _stoppable(reads_stdin: bool) -> Iterator[threading.Event]:
    """While standard input is read, make Ctrl-C end the input and not the command."""
    stop = threading.Event()
    if not reads_stdin:
        yield stop
        return

    def end_input(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)
        # The interrupted read is tried again on the same descriptor, and now finds its end.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    previous = signal.signal(signal.SIGINT, end_input)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)
