"""Finds a format's records among other text: parts those glued together, rejoins those wrapped.

Nothing here guesses at content. A repair stands only if the format's own parser accepts it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from kernlens.readers.logs.repair import Prefix, clean

T = TypeVar("T")

NUMBER_TAIL = re.compile(r"[.,]?\d+(?:[.,]\d*)?(?:e[+-]?\d*)?|[.,]|e(?:[+-]\d*)?|[+-]\d+")
# A progress bar or a logger's date ends a record, though the date's digits touch its time.
_OTHER_OUTPUT = re.compile(r"\r|20\d\d[-/][01]\d[-/][0-3]\d[T ]\d\d:")
_NUMBERS = re.compile(r"[\d.,e+\s-]+")
_MOST_PIECES = 64
_LONGEST_RECORD = 1 << 14
_LONGEST_MARKER = 32


class Fit(IntEnum):
    """Whether a line ends where the text was wrapped."""

    SHORT = 0
    LONGEST = 1
    """No line with a record is longer, but none shows that there was wrapping."""
    FULL = 2


@dataclass(frozen=True)
class Grammar(Generic[T]):
    marker: re.Pattern[str]
    """Matches where a record starts."""
    parse: Callable[[str], T]
    """Raises ValueError, with the reason, unless the text starts with a whole record."""
    space_between: Callable[[str, str], bool] = lambda left, right: False
    """Whether a space must have stood at a line break: copying from a terminal drops it."""
    goes_on: Callable[[T, str, Fit], bool] = lambda record, line, fit: False
    """Whether the next line is more of a record that looks whole, such as more of its time."""
    ends_in_a_number: bool = False
    """Then any number that the program prints could pass for the end of a damaged record."""


class DamagedRecord(NamedTuple):
    """A record that begins but can't be recovered."""

    text: str
    reason: str
    following: str = ""
    """The next line, which may be more of it."""


class _Piece(NamedTuple):
    text: str
    width: int
    """Of the line that it stands on."""
    raw_width: int
    """Before cleaning. Markup takes up room if it was there when the text was wrapped."""


@dataclass(slots=True)
class _Candidate:
    """Text that starts at a marker, with the lines that may be more of it."""

    number: int
    prefix: str
    first: _Piece
    followers: list[_Piece] = field(default_factory=list)

    def pieces(self) -> list[_Piece]:
        strip = Prefix(self.prefix).strip
        rest = (_Piece(strip(text), *widths) for text, *widths in self.followers)
        return [self.first, *(piece for piece in rest if piece.text.strip())]


class Assembler(Generic[T]):
    """Takes numbered lines in batches. A gap in the numbers means that a record lies between."""

    def __init__(self, grammar: Grammar[T]) -> None:
        self.widths: set[int] = set()
        """The widths at which records were found wrapped."""
        self.widest = 0
        """The longest line seen with a record on it."""
        self.doubts: list[int] = []
        """Lines joined to the next with no other sign of wrapping."""
        self._grammar = grammar
        self._open: _Candidate | None = None
        self._last = (0, "")

    @property
    def waiting(self) -> bool:
        return self._open is not None

    def feed(
        self, lines: Iterable[tuple[int, str]], *, final: bool = False
    ) -> Iterator[tuple[int, T | DamagedRecord]]:
        """Yield records with their line numbers. The last waits for the next batch, or `final`."""
        candidates = list(self._candidates(lines))
        if final and self._open:
            candidates.append(self._open)
            self._open = None
        # All breaks inside records are found first: they give the width to judge the others by.
        for candidate, (record, text, used) in [
            (candidate, self._whole(candidate)) for candidate in candidates
        ]:
            if candidate.followers and not isinstance(record, DamagedRecord):
                record = self._extended(candidate, record, text, used)
            yield candidate.number, record

    def _candidates(self, lines: Iterable[tuple[int, str]]) -> Iterator[_Candidate]:
        for number, raw in lines:
            line = clean(raw)
            raw_width = len(raw.rstrip("\r"))
            adjacent = number == self._last[0] + 1
            starts = [found.start() for found in self._grammar.marker.finditer(line)]
            before = line[: starts[0]] if starts else line
            cut = self._cut_marker(self._last[1], before) if adjacent and before else None
            self._last = (number, line)
            if self._open and (cut or not adjacent or len(self._open.followers) >= _MOST_PIECES):
                yield self._open
                self._open = None
            if cut:
                self._open = _Candidate(number - 1, line[: len(line) - len(line.lstrip("> "))], cut)
            if self._open and before:
                self._open.followers.append(_Piece(before, len(line), raw_width))
            if starts:
                self.widest = max(self.widest, len(line))
            for start, end in zip(starts, [*starts[1:], len(line)], strict=False):
                if self._open:
                    yield self._open
                text = _OTHER_OUTPUT.split(line[start:end], 1)[0]
                self._open = _Candidate(number, before, _Piece(text, len(line), raw_width))

    def _cut_marker(self, previous: str, line: str) -> _Piece | None:
        """Return the start of a record whose very marker is broken over two lines."""
        end = previous[-_LONGEST_MARKER:]
        for found in self._grammar.marker.finditer(end + line.lstrip("> ")[:_LONGEST_MARKER]):
            if found.start() < len(end) < found.end():
                text = end[found.start() :]
                if self._open:
                    _drop_end(self._open, text)
                return _Piece(text, len(previous), len(previous))
        return None

    def _whole(self, candidate: _Candidate) -> tuple[T | DamagedRecord, str, int]:
        """Return the record, its text, and how many pieces it takes."""
        try:
            return self._grammar.parse(candidate.first.text), candidate.first.text, 1
        except ValueError as error:
            reason = str(error)
        pieces = candidate.pieces()
        damaged = DamagedRecord(candidate.first.text, reason, pieces[1].text if pieces[1:] else "")
        for used in range(2, len(pieces) + 1):
            if sum(len(piece.text) for piece in pieces[:used]) > _LONGEST_RECORD:
                break
            for text in self._joins(pieces[:used]):
                try:
                    record = self._grammar.parse(text)
                except ValueError:
                    continue
                if self._borrows_a_number(pieces[used - 2], pieces[used - 1]):
                    return damaged, damaged.text, 1
                self.widths.update(piece.width for piece in pieces[: used - 1])
                return record, text, used
        return damaged, damaged.text, 1

    def _borrows_a_number(self, left: _Piece, right: _Piece) -> bool:
        """Whether a record that lost its time would take a number that the program printed."""
        if not self._grammar.ends_in_a_number:
            return False
        wrapped = self._fit(left) > Fit.SHORT
        if left.text.endswith(",") and "," not in right.text:
            return not (wrapped and NUMBER_TAIL.fullmatch(right.text.strip()))
        return not wrapped and bool(_NUMBERS.fullmatch(right.text))

    def _joins(self, pieces: list[_Piece]) -> Iterable[str]:
        """Return the likely ways to join: cut at a column, less trailing spaces, or at words."""
        texts = [piece.text for piece in pieces]
        by_sense = by_width = texts[0]
        for index, text in enumerate(texts[1:], 1):
            space = self._grammar.space_between(by_sense, "".join(texts[index:]))
            by_sense += f" {text}" if space else text
            by_width += f" {text}" if space or pieces[index - 1].width == self.widest - 1 else text
        return dict.fromkeys([by_width, by_sense, " ".join(text.strip() for text in texts)])

    def _extended(self, candidate: _Candidate, record: T, text: str, used: int) -> T:
        pieces = candidate.pieces()
        for left, right in zip(pieces[used - 1 :], pieces[used:], strict=False):
            digits = NUMBER_TAIL.fullmatch(right.text.strip())
            # A line is one short of full if the space at its end was trimmed.
            fit = Fit.FULL if not digits and left.width + 1 in self.widths else self._fit(left)
            if not self._grammar.goes_on(record, right.text, fit):
                break
            text += f" {right.text}" if left.width < self.widest and not digits else right.text
            try:
                record = self._grammar.parse(text)
            except ValueError:
                continue
            if fit is Fit.LONGEST and digits:
                self.doubts.append(candidate.number)
        return record

    def _fit(self, piece: _Piece) -> Fit:
        if piece.width in self.widths or piece.raw_width in self.widths:
            return Fit.FULL
        longest = piece.width >= self.widest or piece.raw_width == self.widest
        return Fit.LONGEST if longest else Fit.SHORT


def _drop_end(candidate: _Candidate, text: str) -> None:
    if candidate.followers:
        last = candidate.followers[-1]
        candidate.followers[-1] = last._replace(text=last.text.removesuffix(text))
    else:
        candidate.first = candidate.first._replace(text=candidate.first.text.removesuffix(text))
