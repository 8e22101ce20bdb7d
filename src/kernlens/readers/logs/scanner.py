"""Adds up calls by slot: a small number that stands for one kernel's records of one kind.

A long log repeats a few keys, in lines of the form `prefix OPENING [timestamp,] key , time`, so
only the distinct keys need parsing. `_scanner.c` does the same faster, where it could be compiled.
"""

import importlib
import math
import re
import struct
from array import array
from collections.abc import Callable
from typing import TypeAlias

from kernlens.model.costs import Spread

Classify: TypeAlias = Callable[[int, str, bytes, str], int | None]
"""From a line's number, timestamp with its comma, key and time to its slot.

None leaves the line to the caller. A negative slot drops it.
"""
Columns: TypeAlias = tuple[bytes, ...]
"""Single calls, as arrays of COLUMN_TYPES: their lines, slots, times and starts."""

COLUMN_TYPES = "qidd"
TOTALS = struct.Struct("qdqdddd16x")
"""A slot's first line (0 if it has no call), its first time, and the Spread of its later ones."""

_TIME = re.compile(rb"(?:0|[1-9]\d{0,11})(?:\.\d{1,20})?(?:e[+-]\d\d)?")
_STAMP = re.compile(rb"\d{1,20}(?:\.\d{1,12})?,")
_PRINTABLE = re.compile(rb"[ -~]*")


class PythonScanner:
    def __init__(self, keep_calls: bool, /) -> None:
        self._keep_calls = keep_calls
        self._slots: dict[bytes, dict[bytes, int]] = {}
        self._firsts: list[tuple[int, float]] = []
        self._later: list[Spread] = []
        self._last_line = 0

    def scan(
        self, block: bytes, first_line: int, opening: bytes, hint: bytes, classify: Classify, /
    ) -> tuple[list[tuple[int, bytes]], int, int, Columns]:
        """Add the records that need no repair. `hint` is a part of every record's opening.

        Return the other lines with their numbers, how many lines there are in all, the longest
        record's width, and the calls that were added, if they are kept.
        """
        lines = block.removesuffix(b"\n").split(b"\n") if block else []
        if b"\r" in block:
            lines = [line.removesuffix(b"\r") for line in lines]
        others: list[tuple[int, bytes]] = []
        calls: list[tuple[int, int, float, float]] = []
        held = None  # a record's time may go on, unless another record follows it
        after_damage, widest = True, 0
        for number, line in enumerate(lines, first_line):
            call = self._read(number, line, opening, hint, classify)
            # What stands before it may be the rest of a wrapped record.
            usable = call is not None and (not after_damage or line.startswith(opening))
            if held and usable:
                calls.append(held)
            elif held:
                others.append((number - 1, lines[number - 1 - first_line]))
            after_damage = call is None and (after_damage or hint in line)
            held = call if usable else None
            if not usable:
                others.append((number, line))
            elif len(line) > widest:
                widest = len(line)
        if held:
            others.append((held[0], lines[-1]))
        return others, len(lines), widest, self._book([call for call in calls if call[1] >= 0])

    def add(self, line: int, slot: int, time: float, /) -> None:
        """Add a call. Lines may come in any order."""
        while slot >= len(self._firsts):
            self._firsts.append((0, 0.0))
            self._later.append(Spread())
        if line > self._last_line:
            self._last_line = line
        first_line, first = self._firsts[slot]
        if first_line and line >= first_line:
            self._later[slot].add(time)
            return
        self._firsts[slot] = line, time
        if first_line:
            self._later[slot].add(first)

    def last_line(self) -> int:
        return self._last_line

    def take_totals(self) -> bytes:
        """Return each slot's TOTALS, and let go of the keys."""
        totals = b"".join(
            TOTALS.pack(*first, later.count, later.total, later.low, later.high, later.squares)
            for first, later in zip(self._firsts, self._later, strict=True)
        )
        self._slots, self._firsts, self._later = {}, [], []
        return totals

    def _read(
        self, number: int, line: bytes, opening: bytes, hint: bytes, classify: Classify
    ) -> tuple[int, int, float, float] | None:
        prefix, _, rest = line.partition(opening)
        if prefix and (prefix[-1:].isdigit() or hint in prefix):
            return None
        stamp = b""
        if rest[:1].isdigit():
            if not (found := _STAMP.match(rest)):
                return None
            stamp, rest = found[0], rest[found.end() :]
        key, comma, time = rest.rpartition(b",")
        if not (comma and _TIME.fullmatch(time)):
            return None
        known = self._slots.get(opening) or self._slots.setdefault(opening, {})
        if (slot := known.get(key)) is None:
            if _PRINTABLE.fullmatch(key):
                slot = classify(number, stamp.decode(), key, time.decode())
            if slot is None:
                return None
            known[key] = slot
        return number, slot, float(time), float(stamp[:-1]) if stamp else math.nan

    def _book(self, calls: list[tuple[int, int, float, float]]) -> Columns:
        for number, slot, time, _ in calls:
            self.add(number, slot, time)
        kept = calls if self._keep_calls else []
        return tuple(
            array(code, [call[column] for call in kept]).tobytes()
            for column, code in enumerate(COLUMN_TYPES)
        )


try:
    Scanner: type[PythonScanner] = importlib.import_module(f"{__package__}._scanner").Scanner
except ImportError:
    Scanner = PythonScanner

IS_COMPILED = Scanner is not PythonScanner
