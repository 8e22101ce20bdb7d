"""Documents for a terminal or a plain pipe.

The layout is our own because Rich's tables can't put a line under a row, and take minutes over
the 200,000 rows that `stat` can have.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kernlens.render.document import (
    Bar,
    Block,
    Cell,
    Code,
    Heading,
    Paragraph,
    Span,
    Style,
    Table,
    span_of,
)

_SGR: dict[Style, str] = {"bold": "1", "dim": "2", "good": "32", "bad": "31", "warn": "33"}
# Control and bidirectional characters would let text from a log drive the terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = "  "
_EIGHTHS = " ▏▎▍▌▋▊▉█"
_BAR_WIDTH, _NARROWEST_BAR, _NARROWEST_TEXT = 20, 5, 12


@dataclass(frozen=True)
class Screen:
    width: int = 80
    colour: bool = False
    unicode: bool = True

    def paint(self, text: str, style: Style) -> str:
        if not self.colour or style == "plain" or not text.strip():
            return text
        return f"\x1b[{_SGR[style]}m{text}\x1b[0m"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def lines(blocks: Iterable[Block], screen: Screen) -> Iterator[str]:
    previous: Block | None = None
    for block in blocks:
        if previous is not None and not isinstance(previous, Heading):
            yield ""
        previous = block
        match block:
            case Heading(text):
                yield from _folded(Span(text, "bold"), screen)
            case Paragraph(texts, marker):
                indent = " " * len(marker)
                for index, line in enumerate(texts):
                    yield from _folded(span_of(line), screen, indent if index else marker, indent)
            case Code(texts):
                yield from map(printable, texts)
            case Table():
                yield from _table(block, screen)


def _folded(span: Span, screen: Screen, opening: str = "", indent: str = "") -> Iterator[str]:
    for index, part in enumerate(_fold(printable(span.text), screen.width - len(indent))):
        yield (indent if index else opening) + screen.paint(part, span.style)


def _width(text: str) -> int:
    if text.isascii() or not text.strip(_EIGHTHS):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fold(text: str, width: int) -> list[str]:
    """Break at spaces, else after punctuation, else anywhere. Nothing is cut off."""
    width = max(width, 2)
    parts = []
    start = 0
    while len(text) - start > width or _width(text[start:]) > width:
        end = start + width
        while _width(text[start:end]) > width:
            end -= 1
        if (space := text.rfind(" ", start + 1, end + 1)) > 0:
            parts.append(text[start:space].rstrip())
            start = space + 1
            continue
        end = max(text.rfind(mark, start + width // 2, end) for mark in "_:,/+.") + 1 or end
        parts.append(text[start:end])
        start = end
    return [*parts, text[start:]]


def _table(table: Table, screen: Screen) -> Iterator[str]:
    titles: list[Cell] = [Span(column.title, "bold") for column in table.columns]
    grid = [[_printable_cell(cell) for cell in row.cells] for row in table.rows]
    widths = _column_widths(table, grid, screen.width)
    yield from _row(table, [_printable_cell(title) for title in titles], widths, screen)
    for row, cells in zip(table.rows, grid, strict=True):
        yield from _row(table, cells, widths, screen)
        for detail in row.details:
            span = Span(detail, "dim") if isinstance(detail, str) else detail
            yield from _folded(span, screen, _GAP, _GAP * 2)
        yield from (_GAP + printable(line) for line in row.verbatim)


def _printable_cell(cell: Cell) -> Span | Bar:
    if isinstance(cell, str):
        return Span(printable(cell))
    return cell if isinstance(cell, Bar) else Span(printable(cell.text), cell.style)


def _column_widths(table: Table, grid: list[list[Span | Bar]], room: int) -> list[int]:
    widths = [
        _BAR_WIDTH
        if column.kind == "bar"
        else max(
            _width(column.title),
            max((_width(c.text) for row in grid if isinstance(c := row[i], Span)), default=0),
        )
        for i, column in enumerate(table.columns)
    ]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - room
    for kind, narrowest in (("bar", _NARROWEST_BAR), ("text", _NARROWEST_TEXT)):
        flexible = [i for i, column in enumerate(table.columns) if column.kind == kind]
        while excess > 0 and flexible:
            widest = max(flexible, key=widths.__getitem__)
            if widths[widest] <= narrowest:
                break
            step = max(1, min(excess, widths[widest] - room))
            widths[widest] -= step
            excess -= step
    return widths


def _row(
    table: Table, cells: Sequence[Span | Bar], widths: list[int], screen: Screen
) -> Iterator[str]:
    folded = [
        [_bar(cell.fraction, width, screen)] if isinstance(cell, Bar) else _fold(cell.text, width)
        for cell, width in zip(cells, widths, strict=True)
    ]
    for depth in range(max(map(len, folded))):
        pieces = []
        for column, cell, parts, width in zip(table.columns, cells, folded, widths, strict=True):
            text = parts[depth] if depth < len(parts) else ""
            padding = " " * (width - _width(text))
            text = screen.paint(text, "dim" if isinstance(cell, Bar) else cell.style)
            pieces.append(padding + text if column.kind == "number" else text + padding)
        yield _GAP.join(pieces).rstrip()


def _bar(fraction: float, width: int, screen: Screen) -> str:
    eighths = round(min(max(fraction, 0.0), 1.0) * width * 8)
    if not screen.unicode:
        return "#" * round(eighths / 8)
    return _EIGHTHS[8] * (eighths // 8) + _EIGHTHS[eighths % 8].strip()
