"""A perf map, `/tmp/perf-PID.map`: the names that a JIT compiler gave to its code."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernlens.readers.request import Request
from kernlens.readers.source import Source

_SYMBOL = re.compile(r"(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S.*)")


class Symbol(NamedTuple):
    start: int
    size: int
    name: str


class PerfMap:
    """Where entries overlap, code was freed and its memory used again: the last written wins."""

    def __init__(self, entries: Iterable[Symbol] = ()) -> None:
        latest = {entry.start: (order, entry) for order, entry in enumerate(entries)}
        self._starts = sorted(latest)
        self._entries = [latest[start] for start in self._starts]
        self._longest = max((entry.size for _, entry in self._entries), default=0)

    def __len__(self) -> int:
        return len(self._starts)

    def name_at(self, address: int) -> str | None:
        first = bisect_right(self._starts, address - self._longest)
        nearby = self._entries[first : bisect_right(self._starts, address)]
        holders = [(order, e.name) for order, e in nearby if address < e.start + e.size]
        return max(holders)[1] if holders else None


def parse(lines: Iterable[str]) -> PerfMap:
    """Lines that are no entry are passed over, as perf does: a killed process cuts its last."""
    matches = filter(None, (_SYMBOL.match(line.strip()) for line in lines))
    return PerfMap(Symbol(int(found[1], 16), int(found[2], 16), found[3]) for found in matches)


def read(path: Path) -> PerfMap:
    """Read a map, plain or compressed."""
    with Source(path, Request()) as source:
        return parse(line for _, line in source.lines())
