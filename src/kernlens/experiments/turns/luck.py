"""Two kinds of luck with memory that make one of two equal launches a few percent slower."""

import functools
import itertools
import mmap
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from kernlens.experiments.turns.timings import Timing

_SMALL_ORDERS = 5
"""Blocks of up to 16 pages."""
_MOST_BYTES = 1 << 30
_PIECE_BYTES = 1 << 24
_STEPS_TO_JUDGE = range(8, 100)
_FAULTS_A_MS = 2
"""So many page faults cost up to 1% of the time."""
_OFTEN = 0.2


def faults_are_luck(old: dict[int, Timing], new: dict[int, Timing]) -> bool:
    """Whether one side has far more page faults, though both often take a step without any.

    glibc gives the top of its heap back whenever it is free, which depends on the heap's layout.
    """
    sides = [list(itertools.islice(reversed(s.values()), _STEPS_TO_JUDGE.stop)) for s in (old, new)]
    if min(map(len, sides)) < _STEPS_TO_JUDGE.start:
        return False
    rates = [[step.faults / (step.own_ms or step.wall_ms) for step in side] for side in sides]
    needless = all(fmean(rate < _FAULTS_A_MS / 10 for rate in side) >= _OFTEN for side in rates)
    return needless and abs(fmean(rates[0]) - fmean(rates[1])) > _FAULTS_A_MS


def scrap_bytes(buddyinfo: str) -> int:
    """Each line has a zone's name, and how many free blocks it has of 1, 2, 4... pages."""
    zones = (line.split()[4 : 4 + _SMALL_ORDERS] for line in buddyinfo.splitlines())
    return mmap.PAGESIZE * sum(int(n) << order for zone in zones for order, n in enumerate(zone))


@functools.cache
def hold_scraps() -> list[mmap.mmap]:
    """Take the smallest free blocks, which Linux would give to the program that starts first.

    They spread unevenly over the processor's caches. They are held until kernlens ends, but Linux
    takes them back if memory runs short.
    """
    pieces = []
    with suppress(OSError):  # no Linux
        size = scrap_bytes(Path("/proc/buddyinfo").read_text())
        # If there are more, both programs get scraps, which is fair too.
        for _ in range(size // _PIECE_BYTES if size < _MOST_BYTES else 0):
            piece = mmap.mmap(-1, _PIECE_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
            piece.madvise(mmap.MADV_FREE)
            pieces.append(piece)
    return pieces
