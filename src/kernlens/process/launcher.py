"""Running a child to its end, while passing on its output."""

import math
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias

from kernlens.process.command import Command
from kernlens.process.echo import Echo
from kernlens.process.group import Group, Stream
from kernlens.process.outcome import Interrupted, Outcome

Sink: TypeAlias = Callable[[bytes], object]

_PIPE_BYTES = 1 << 20
_TICK_SECONDS = 0.1
# Waking for each line would take a core from the program that is being timed.
_BATCH_SECONDS = 0.005
_BATCH_BYTES = 1 << 14
# After Ctrl-C a profiler still has to write out what it holds.
_SAVE_SECONDS = 5.0
_LINGER_SECONDS = 1.0


def run(
    command: Command,
    *,
    show: bool = True,
    output: Sink | None = None,
    stdout: Sink | None = None,
    visible: Callable[[bytes], bytes] | None = None,
    tick: Callable[[], object] | None = None,
    stdin: bytes | None = None,
    timeout: float | None = None,
    cwd: Path | None = None,
    started: Callable[[Group], object] | None = None,
    enough: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Run a command. A child that fails is an Outcome; one that can't start is a KernlensError.

    The child's two streams share a pipe, as with 2>&1, which keeps their order. `output` gets all
    of it, cut anywhere. `visible` picks from whole lines what is for people; that goes to our
    standard error if `show`, and into the last lines. A `stdout` sink takes that stream for
    itself. `tick` is called several times a second. Without `stdin`, the child reads ours.
    Ctrl-C, SIGTERM and SIGHUP end the group, then raise Interrupted. `started` gets the group as
    soon as it exists. Once `enough` is true, the group is ended, and that counts as a success.
    """
    echo = Echo(show, visible)

    def deliver(data: bytes) -> None:
        if output:
            output(data)
        echo.write(data)

    def on_tick() -> None:
        echo.tick()
        if tick:
            tick()

    stderr = subprocess.PIPE if stdout else subprocess.STDOUT
    with (
        _stop_requests() as stops,
        _input(stdin) as source,
        Group(command, stdin=source, stdout=subprocess.PIPE, stderr=stderr, cwd=cwd) as group,
        selectors.DefaultSelector() as selector,
    ):
        for pipe, sink in ((group.child.stdout, stdout or deliver), (group.child.stderr, deliver)):
            if pipe:
                _enlarge(pipe)
                selector.register(pipe, selectors.EVENT_READ, sink)
        pump = _Pump(group, selector, on_tick)
        if started:
            started(group)

        def ended() -> bool:
            return group.exited.is_set() or bool(stops)

        timed_out = not pump.until(lambda: ended() or enough(), timeout)
        if satisfied := enough():
            pump.until(ended, _SAVE_SECONDS)
        left_running = pump.wind_down(stops, timed_out or satisfied)
    outcome = group.outcome(echo.finish())
    outcome = replace(
        outcome,
        exit_code=0 if satisfied else outcome.exit_code,
        timed_out=timed_out,
        interrupted=bool(stops),
        left_running=left_running,
    )
    if outcome.interrupted:
        raise Interrupted(outcome)
    return outcome


class _Pump:
    def __init__(
        self, group: Group, selector: selectors.BaseSelector, tick: Callable[[], None]
    ) -> None:
        self._group = group
        self._selector = selector
        self._tick = tick

    def until(self, done: Callable[[], bool], seconds: float | None) -> bool:
        """Pass output on until `done`, and say whether that came in time."""
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            if self._read(_TICK_SECONDS) < _BATCH_BYTES:
                time.sleep(_BATCH_SECONDS)
            self._tick()
        return True

    def wind_down(self, stops: list[int], at_once: bool) -> bool:
        """End the group, gently first. Say whether the child left writers behind."""
        group = self._group
        left_running = False
        if stops:
            group.send(signal.SIGINT)
            self.until(lambda: group.exited.is_set() or len(stops) > 1, _SAVE_SECONDS)
        elif not at_once and not self.until(self._gone, _LINGER_SECONDS):
            left_running = self._held_open()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if group.send(number):
                self.until(self._closed, _LINGER_SECONDS)
        self._held_open()
        return left_running

    def _closed(self) -> bool:
        return self._group.exited.is_set() and not self._selector.get_map()

    def _gone(self) -> bool:
        return self._closed() and not self._group.send(0)

    def _held_open(self) -> bool:
        # One read empties a pipe, and the next finds its end, however slow the sinks are.
        self._read(0)
        self._read(0)
        return bool(self._selector.get_map())

    def _read(self, seconds: float) -> int:
        if not self._selector.get_map():
            self._group.exited.wait(seconds)
            return 0
        size = 0
        for key, _ in self._selector.select(seconds):
            if data := os.read(key.fd, _PIPE_BYTES):
                key.data(data)
                size += len(data)
            else:
                self._selector.unregister(key.fileobj)
        return size


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collect the signals that ask us to stop, so that none lands in the middle of a write."""
    stops: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, lambda got, _: stops.append(got))
    try:
        yield stops
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _input(data: bytes | None) -> Iterator[Stream]:
    if not data:
        yield None if data is None else subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:  # unlike a pipe, it can't fill up and block us
        file.write(data)
        file.seek(0)
        yield file


def _enlarge(pipe: IO[bytes]) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # a small pipe only makes a talkative child wait
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
