"""Sums the samples in a block of `perf script` text that differ only in when and where they fell.

A long file repeats a few stacks, so only the distinct ones need parsing. `_folding.c` does the same
faster, where it could be compiled.
"""

import importlib
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

Group: TypeAlias = tuple[bytes, bytes, bytes, int, int]
"""An event, the first frame's symbol, all after its offset, the samples, and their periods."""

_SAMPLE = re.compile(
    rb"\n(?!\t)(?>(?:[^:\n]*+:)+?(?:(?<=\.\d{6}:)|(?<=\.\d{9}:))) +([1-9]\d{0,11}) +([^ \n]+): "
    # An inlined frame keeps its address, which ties it to its host.
    rb"(?:(?:\n\t)? *[0-9a-f]+ ([^+\n]+)\+0x[0-9a-f]+(?= \([/[]))?"
)
_TIME = re.compile(rb"(?<!\S)(\d{1,12}\.\d{6,9}):")
_EVENT = re.compile(rb"[A-Za-z_][!-')-~]{0,200}")
_FRAMES = re.compile(rb"[ -~]*+(?:\n\t[ -~]*+)*+\n?")
_LIBRARY = re.compile(rb" \([^()\n]*+(?:\(deleted\))?\)(?:\n|$)")
_NEEDS_REPAIR = re.compile(rb"PERF_RECORD_|\.\d{6,9}:|&[lg]t;|\[0?m")
_SEARCHED = 1 << 16


class Folded(NamedTuple):
    start: int
    end: int
    """The part of the block that is summed. What stands around it is left to the caller."""
    lines: int
    time: str
    """Of the first sample."""
    samples: list[tuple[str, str, str, int]]
    """Periods, an event, frames, and how many samples had them."""


def fold_in_python(block: bytes, start: int, end: int, /) -> tuple[list[Group], int] | None:
    """Return the groups and the number of lines; None unless the part starts with a sample.

    A line that is no sample either gives None too, or ends up in the group before it.
    """
    before, *parts = _SAMPLE.split(b"\n" + block[start:end].removesuffix(b"\n"))
    if before or not block.endswith(b"\n", start, end):
        return None
    periods, keys = parts[::4], zip(parts[1::4], parts[2::4], parts[3::4], strict=True)
    if periods.count(periods[0]) == len(periods):  # as a clock's are
        sums = {key: [count, count * int(periods[0])] for key, count in Counter(keys).items()}
    else:
        sums = {}
        for key, period in zip(keys, map(int, periods), strict=True):
            found = sums.get(key) or sums.setdefault(key, [0, 0])
            found[0] += 1
            found[1] += period
    groups = [
        (event, symbol or b"", rest, n, total) for (event, symbol, rest), (n, total) in sums.items()
    ]
    return groups, block.count(b"\n", start, end)


try:
    fold = importlib.import_module("kernlens.readers.samples._folding").fold
except ImportError:
    fold = fold_in_python


def folded(block: bytes, are_alike: Callable[[float, float], bool]) -> Folded | None:
    """Sum the samples that lie wholly within a block, if none needs repair.

    `are_alike` takes the first time and the last, and says whether the times can be dropped.
    """
    first = _SAMPLE.search(block, 0, _SEARCHED)
    last = _last_sample(block)
    if not first or not last or first.start() >= last.start():
        return None
    times = [_TIME.search(found[0]) for found in (first, last)]
    if not (times[0] and times[1] and are_alike(float(times[0][1]), float(times[1][1]))):
        return None
    start, end = first.start() + 1, last.start() + 1
    if (found := fold(block, start, end)) is None:
        return None
    samples = []
    for event, symbol, rest, count, periods in found[0]:
        frames = b"0 %b+0x0%b" % (symbol, rest) if symbol else rest
        if not (_EVENT.fullmatch(event) and _FRAMES.fullmatch(frames)):
            return None
        opening, _, stack = frames.partition(b"\n")
        if _NEEDS_REPAIR.search(opening) or (not symbol and opening and stack.strip()):
            return None
        if symbol and not _LIBRARY.match(rest):  # the dropped offset may be part of a name
            return None
        text = frames.decode().strip("\n")
        samples.append((str(periods), event.decode(), text, count))
    return Folded(start, end, found[1], times[0][1].decode(), samples)


def _last_sample(block: bytes) -> re.Match[bytes] | None:
    end = len(block)
    while (end := block.rfind(b"\n", max(len(block) - _SEARCHED, 0), end)) >= 0:
        if found := _SAMPLE.match(block, end):
            return found
    return None
