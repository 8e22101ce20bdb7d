"""Steps that start at each call of the function that `--step` names.

A profile hook finds the function, whatever module it is in. The hook slows all of Python, so it
then puts a wrapper in the function's place, and leaves once the program calls that.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType, FunctionType
from typing import Any

from .lines import frames, users_file
from .loop import Loop
from .phases import NAMED


def watch(loop: Loop) -> None:
    hook = _Hook(loop, loop.step_name or "")
    sys.setprofile(hook)
    threading.setprofile(hook)


def stop_watching() -> None:
    if isinstance(sys.getprofile(), _Hook):
        sys.setprofile(None)
        threading.setprofile(None)


class _Hook:
    def __init__(self, loop: Loop, name: str) -> None:
        self._loop, self._name = loop, name
        self._owner, _, self._function = name.rpartition(".")
        self._wrapped = False
        self._inside = threading.local()

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name != self._function or event not in ("call", "return"):
            return
        is_function = code.co_flags & 1  # a class's body has its name too
        if not (is_function and self._loop.tracers and users_file(code.co_filename)):
            return
        holder = self._holder(frame)
        if self._owner and self._owner.rpartition(".")[2] not in self._owner_names(frame):
            return
        if any(outer.f_code.co_name == self._function for outer in frames(frame.f_back)):
            return
        if event == "return":
            self._loop.work_ends()
            return
        self._start_step()
        if holder is not None and not self._wrapped:
            self._wrapped = True
            setattr(holder, self._function, self._wrapper(vars(holder)[self._function]))

    def _start_step(self) -> None:
        self._loop.reached(self._loop.latest_tracer(), self._name, NAMED)

    def _classes(self, frame: FrameType) -> tuple[type, ...]:
        return type(frame.f_locals["self"]).__mro__ if "self" in frame.f_locals else ()

    def _owner_names(self, frame: FrameType) -> list[str]:
        module = frame.f_globals.get("__name__", "").rpartition(".")[2]
        file = frame.f_code.co_filename.rpartition("/")[2].removesuffix(".py")
        return [module, file, *(kind.__name__ for kind in self._classes(frame))]

    def _holder(self, frame: FrameType) -> Any:
        """Return the class or module that has the function as an attribute, if one does."""
        module = sys.modules.get(frame.f_globals.get("__name__", ""))
        for holder in (*self._classes(frame), *([module] if module else [])):
            if isinstance(vars(holder).get(self._function), FunctionType):
                resumes = frame.f_code.co_flags & 0x2A0  # a generator or a coroutine
                return None if resumes else holder
        return None

    def _wrapper(self, function: Any) -> Any:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if getattr(self._inside, "now", False):
                return function(*args, **kwargs)
            stop_watching()
            self._start_step()
            self._inside.now = True
            try:
                result = function(*args, **kwargs)
            finally:
                self._inside.now = False
            self._loop.work_ends()
            return result

        return wrapper
