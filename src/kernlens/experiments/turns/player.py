"""One launch of a program that runs only when it is given a turn.

Between turns all its processes are stopped, so that no thread pool spins and no data loader
works ahead. collectors/probes/turns.py is the side that runs inside the program.
"""

import json
import math
import selectors
import signal
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kernlens.collectors.recorder import LaunchFailed
from kernlens.errors import KernlensError
from kernlens.experiments.arms import Arm
from kernlens.experiments.turns.timings import Timing
from kernlens.process.group import Group

_TICK_SECONDS = 0.05
_LONGEST_FOLDER = 70  # a socket's whole path holds about 100 bytes


class Limit(NamedTuple):
    seconds: float = math.inf
    advice: str = ""


class _Report(msgspec.Struct):
    following: int | None
    """The step that comes next; None if the program is ending."""
    ms: float
    """Of the last step."""
    new_phase: bool
    timings: list[tuple[int, float, float | None, bool, bool, int]]
    group: int
    on_device: bool
    threads: int | None = None
    cpu: int | None = None


class Player:
    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.following = 0
        self.last_ms = 0.0
        self.cpu: int | None = None
        """Where its last turn ended, if it works on one thread."""
        self.threads: int | None = None
        self.on_device = False
        self.keeps_heap = False
        self.coldness: list[float] = []
        """For each turn with one settling step: its time over that of the next."""
        self.opening_seconds = 0.0
        self.playing = False
        """Whether it is waiting for a turn."""
        self.ran_out = False
        """Whether it came to its own end."""
        self.stepless: KernlensError | None = None
        """If it ended well but recorded no step: why."""
        self.failed = False
        self._phases: list[dict[int, Timing]] = [{}]
        self._others = 0
        self._speaker: socket.socket | None = None
        self._group: Group | None = None
        self._error: BaseException | None = None
        self._thread: threading.Thread | None = None
        self._stack = ExitStack()

    @property
    def timings(self) -> dict[int, Timing]:
        """Of a program with several loops, those of the longest."""
        return max(self._phases, key=lambda steps: sum(step.wall_ms for step in steps.values()))

    @property
    def has_one_loop(self) -> bool:
        return len(self._phases) == 1

    def open(self, steps: int, traced: range, limit: Limit) -> None:
        """Start the program, and let it run its first steps."""
        started = time.monotonic()
        settings = {
            "address": self._listen(),
            "opening": steps,
            "traced": (traced.start, traced.stop),
        }
        self._thread = threading.Thread(target=self._launch, args=(settings,), daemon=True)
        self._thread.start()
        self._await_report(limit, turn=0, first=0)
        self.opening_seconds = time.monotonic() - started

    def play(self, first: int | None, until: int, turn: int, cpu: int | None, limit: Limit) -> None:
        """Run the steps before `until`, and keep the times of those from `first`."""
        self._resume({"first": first, "until": until, "cpu": cpu, "keep_heap": self.keeps_heap})
        self._await_report(limit, turn, first or 0)

    def end(self, limit: Limit) -> None:
        """Have it save its profile and exit."""
        if self.playing:
            self._resume({"end": True})
            self._await_exit(limit)

    def close(self) -> None:
        """Leave nothing running."""
        self.playing = False
        with self._stack:
            while self._thread and self._thread.is_alive():
                self._signal(signal.SIGKILL)
                self._thread.join(_TICK_SECONDS)

    def _listen(self) -> str:
        short = None if len(tempfile.gettempdir().encode()) < _LONGEST_FOLDER else "/tmp"
        folder = self._stack.enter_context(tempfile.TemporaryDirectory("", "kernlens-", short))
        address = str(Path(folder, "turns"))
        self._server = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        self._server.bind(address)
        self._server.listen(socket.SOMAXCONN)
        self._selector = self._stack.enter_context(selectors.DefaultSelector())
        self._selector.register(self._server, selectors.EVENT_READ)
        return address

    def _launch(self, settings: dict[str, Any]) -> None:
        def started(group: Group) -> None:
            self._group = group

        extensions = {**(self.arm.options.extensions or {}), "turns": settings}
        options = replace(
            self.arm.options, steps=None, trace=settings["traced"][1] > 0, extensions=extensions
        )
        try:
            self.arm.recorder.launch(started=started, options=options)
        except BaseException as error:  # raised again by the thread that waits for this one
            self._error = error

    def _signal(self, number: int) -> None:
        if self._group and self._thread and self._thread.is_alive():
            self._group.send(number)

    def _resume(self, order: dict[str, Any]) -> None:
        assert self._speaker is not None
        self.playing = False
        _send(self._speaker, order)
        self._signal(signal.SIGCONT)

    def _await_report(self, limit: Limit, turn: int, first: int) -> None:
        report = self._wait(limit)
        if report:
            self._keep(report, turn, first)
        if report is None or report.following is None:
            self._await_exit(limit)
            self.ran_out = True
            return
        self._signal(signal.SIGSTOP)
        self.following, self.last_ms, self.playing = report.following, report.ms, True
        self.threads, self.on_device = report.threads, report.on_device

    def _keep(self, report: _Report, turn: int, first: int) -> None:
        steps = [
            Timing(number, wall_ms, own_ms, alone and not self._others, compiled, turn, faults)
            for number, wall_ms, own_ms, alone, compiled, faults in report.timings
        ]
        if len(steps) > 1 and steps[1].number == first:
            cold, warm = (step.own_ms or step.wall_ms for step in steps[:2])
            self.coldness.append(cold / warm)
        for step in steps:
            if step.number >= first:
                self._phases[-1][step.number] = step
                self.cpu = report.cpu if step.alone else None
        if report.new_phase:
            self._phases.append({})

    def _await_exit(self, limit: Limit) -> None:
        while self._wait(limit):
            pass
        error = self._error
        if not isinstance(error, KernlensError):
            if error:
                raise error
        elif self._group and not self._speaker and not isinstance(error, LaunchFailed):
            self.stepless = error
        else:
            self.failed = True
            raise self.arm.failure(error) from error

    def _wait(self, limit: Limit) -> _Report | None:
        """Return the next report, or None once the program has exited."""
        assert self._thread is not None
        waited = 0.0
        while True:
            alive, before = self._thread.is_alive(), time.monotonic()
            ready = self._selector.select(_TICK_SECONDS if alive else 0)
            reports = [self._read(key) for key, _ in ready]
            if report := next(filter(None, reports), None):
                return report
            if not (alive or ready):
                return None
            waited += min(time.monotonic() - before, 1)  # a longer gap was our own Ctrl-Z
            if waited > limit.seconds:
                raise self._hung(limit)

    def _read(self, key: selectors.SelectorKey) -> _Report | None:
        if key.fileobj is self._server:
            accepted = self._stack.enter_context(self._server.accept()[0])
            self._selector.register(accepted, selectors.EVENT_READ, bytearray())
            return None
        connection, buffer, data = key.fileobj, key.data, b""
        assert isinstance(connection, socket.socket)
        with suppress(ConnectionError):
            data = connection.recv(1 << 20)
        buffer += data
        if not data:
            self._selector.unregister(connection)
        if not buffer.endswith(b"\n"):
            return None
        report = msgspec.json.decode(buffer, type=_Report)
        buffer.clear()
        if connection is not self._speaker and self._group:
            self._group.adopt(report.group)
        # Of a program's processes, the first to report sets the pace.
        self._speaker = self._speaker or connection
        if connection is self._speaker:
            return report
        self._others += 1
        _send(connection, {"free": True})
        return None

    def _hung(self, limit: Limit) -> KernlensError:
        where = f"at step {self.following}" if self._speaker else "before its first steps"
        self.close()
        self.failed = True
        text = f"It was held up {where} for {limit.seconds:,.0f} s, and was ended. {limit.advice}"
        cause = KernlensError(text.strip())
        error = self.arm.failure(cause)
        error.__cause__ = cause
        return error


def _send(connection: socket.socket, order: dict[str, Any]) -> None:
    with suppress(ConnectionError):  # it has died, which waiting for it will show
        connection.sendall(json.dumps(order).encode() + b"\n")
