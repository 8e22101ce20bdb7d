"""Rejoins the wrapped rows of a printed table, which have no marker to start them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from kernlens.readers.logs.repair import clean, without_progress

FindRow: TypeAlias = Callable[[str], re.Match[str] | None]

_MOST_PIECES = 24
_LONGEST_ROW = 4000


class TableLine(NamedTuple):
    number: int
    text: str
    """Cleaned, and without its prefix."""
    width: int
    """With its prefix."""
    raw_width: int
    """Before cleaning. Markup takes up room if it was there when the text was wrapped."""


def table_line(number: int, raw: str) -> TableLine:
    line = clean(raw)
    return TableLine(number, without_progress(line), len(line), len(raw.rstrip("\r")))


def rejoined(
    lines: Sequence[TableLine], find: FindRow, padding: int = 1
) -> Iterator[tuple[TableLine, re.Match[str] | None]]:
    """Yield each row with its first line, and each other line with None.

    `padding` is the longest run of spaces in a row: wrapping can drop one at a break.
    """
    lines = [line for line in lines if line.text.strip()]
    if _full_lines([line.raw_width for line in lines]) > _full_lines([x.width for x in lines]):
        lines = [line._replace(width=line.raw_width) for line in lines]
    width = max((line.width for line in lines), default=0)
    start = 0
    while start < len(lines):
        row, used = _longest_row(lines[start : start + _MOST_PIECES], find, width - padding, width)
        yield lines[start], row
        start += used


def _full_lines(widths: list[int]) -> int:
    return widths.count(max(widths, default=0))


def _longest_row(
    lines: Sequence[TableLine], find: FindRow, room: int, width: int
) -> tuple[re.Match[str] | None, int]:
    text = lines[0].text
    row, used = find(text[:_LONGEST_ROW]), 1
    for count, (left, right) in enumerate(pairwise(lines), 2):
        word = right.text.partition(" ")[0]
        if left.width + len(word) < room or len(text) > _LONGEST_ROW:
            break  # the word would have fitted, so the line was not wrapped
        # A line cut at a column is full. A shorter one was broken at a space, now lost.
        text += f" {right.text}" if left.width < width else right.text
        longer = find(text[:_LONGEST_ROW])
        if longer is None or (row and longer.end() <= row.end()):
            continue
        if longer.start() >= len(lines[0].text):
            break
        row, used = longer, count
    return row, used
