"""Ends the profiler's ranges that a step leaves open.

A range that began in one trace and ends during a later one makes PyTorch write into the first
trace's freed memory, which can crash the program.
"""

from __future__ import annotations

import gc
from typing import Any


class Ranges:
    """Our own ranges in one trace. Some are open at its end if a step starts inside a model."""

    def __init__(self, make: Any) -> None:
        self._make = make
        self._open: list[Any] = []
        self._name = ""

    def named(self, name: str) -> Ranges:
        self._name = name
        return self

    def __enter__(self) -> None:
        opened = self._make(self._name)
        self._open.append(opened)
        opened.__enter__()

    def __exit__(self, *_: object) -> None:
        if self._open:
            self._open.pop().__exit__(None, None, None)

    def end_all(self) -> bool:
        """Return whether any was open."""
        any_open = bool(self._open)
        while self._open:
            self.__exit__()
        return any_open


def end_scripts_ranges(torch: Any) -> None:
    """Call it between traces. When the script ends such a range itself, nothing more happens.

    They are searched for, since TorchScript could not compile a class that we had wrapped.
    """
    kind = torch.autograd.profiler.record_function
    for found in gc.get_referrers(kind, *kind.__subclasses__()):
        if issubclass(type(found), kind) and getattr(found, "record", None) is not None:
            kind.__exit__(found, None, None, None)
