"""Source lines: the innermost one that is outside the framework.

Where that is in an installed package, the line of the user's own code that led to it goes with it.
"""

from __future__ import annotations

import os
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from time import perf_counter_ns
from types import FrameType
from typing import Any, Callable

from .records import Line

NO_LINE: Line = (None, None, None)

_FRAMEWORKS = ("torch", "onnxruntime", "numpy")
_MOST_EVENTS = 400_000
_PROBES = __file__.rsplit(os.sep, 2)[0] + os.sep  # and the script with which `onnx` runs a model
_STANDARD_LIBRARY = os.__file__.rpartition(os.sep)[0] + os.sep


@cache
def users_file(name: str) -> str | None:
    """Return the full path of a code object's file, unless it is the framework's or Python's."""
    if name.startswith("<"):
        return name if name in ("<string>", "<stdin>") and sys.argv[0] in ("-c", "-") else None
    for package in _FRAMEWORKS:
        folders = getattr(sys.modules.get(package), "__path__", ())
        if any(name.startswith(folder + os.sep) for folder in folders):
            return None
    if name.startswith(_PROBES) or (
        name.startswith(_STANDARD_LIBRARY) and "-packages" not in name[len(_STANDARD_LIBRARY) :]
    ):
        return None
    return os.path.abspath(name)  # noqa: PTH100


@cache
def _is_installed(file: str) -> bool:
    """A console script has no suffix, and only starts its package."""
    return f"-packages{os.sep}" in file or not file.endswith((".py", ">"))


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def position_of(innermost: FrameType | None) -> Line:
    line = NO_LINE
    for frame in frames(innermost):
        file = users_file(frame.f_code.co_filename)
        if file and not _is_installed(file):
            own = (file, frame.f_lineno)
            return (*line[:2], own) if line[0] else (*own, None)
        if file and not line[0]:
            line = (file, frame.f_lineno, None)
    return line


def line_of(innermost: FrameType | None) -> tuple[str | None, int | None]:
    """Return the innermost line that the user can edit, if there is one."""
    file, number, caller = position_of(innermost)
    return caller or (file, number)


class LineLog:
    """When one thread came to each line. It slows Python severalfold, so few steps have one."""

    def __init__(self, when_full: Callable[[], None]) -> None:
        self._when_full = when_full
        self._times = array("q")
        self._lines: list[Line] = []
        self._known: dict[Line, Line] = {}
        self._running = False

    def start(self) -> None:
        if sys.gettrace() is not None or len(self._lines) > _MOST_EVENTS:  # such as a debugger
            return
        self._running = True
        self._add(position_of(sys._getframe()))
        for frame in frames(sys._getframe()):
            frame.f_trace = self._called(frame, "call", None)
        sys.settrace(self._called)

    def stop(self) -> None:
        if self._running:
            self._running = False
            if sys.gettrace() == self._called:
                sys.settrace(None)
            for frame in frames(sys._getframe()):
                if frame.f_trace == self._moved:
                    frame.f_trace = None

    def _called(self, frame: FrameType, event: str, argument: Any) -> Any:
        return self._moved if users_file(frame.f_code.co_filename) else None

    def _moved(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self._running:
            return None
        if event == "line":
            file, caller = users_file(frame.f_code.co_filename), None
            if file and _is_installed(file):
                last_file, last_number, caller = self._lines[-1]
                if last_file and last_number and not _is_installed(last_file):
                    caller = (last_file, last_number)
            self._add((file, frame.f_lineno, caller))
            if len(self._lines) > _MOST_EVENTS:
                self._add(NO_LINE)
                self.stop()
                self._when_full()
        elif event == "return":
            self._add(position_of(frame.f_back))
        return self._moved

    def _add(self, line: Line) -> None:
        self._lines.append(self._known.setdefault(line, line))
        self._times.append(perf_counter_ns())

    def at(self, ns: int) -> Line:
        index = bisect_right(self._times, ns) - 1
        return self._lines[index] if index >= 0 else NO_LINE

    def between(self, start: int, end: int) -> Iterator[tuple[Line, int]]:
        """Yield the lines that ran in a span of `perf_counter_ns`, each with its nanoseconds."""
        line = self.at(start)
        for index in range(bisect_right(self._times, start), bisect_right(self._times, end)):
            yield line, self._times[index] - start
            line, start = self._lines[index], self._times[index]
        yield line, end - start
