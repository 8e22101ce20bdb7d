"""What a result says, apart from how it is drawn. Text here is plain: each writer escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Style: TypeAlias = Literal["plain", "bold", "dim", "good", "bad", "warn"]


class Span(NamedTuple):
    text: str
    style: Style = "plain"


class Bar(NamedTuple):
    fraction: float


Cell: TypeAlias = str | Span | Bar


class Column(NamedTuple):
    title: str
    kind: Literal["label", "number", "text", "bar"] = "label"
    """In a narrow terminal a bar shrinks first, then text folds. The others stay whole."""


class Row(NamedTuple):
    cells: Sequence[Cell]
    details: Sequence[str | Span] = ()
    """Lines under the row, for what is too long for a column: a shape, what changed."""
    verbatim: Sequence[str] = ()
    """Lines under those, never folded, so that they can be copied."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Lines that stand together. Each is folded to the width, after its marker if it has one."""

    lines: Sequence[str | Span]
    marker: str = ""
    """Such as "- " or "1. ": it opens the first line, and the others are indented under it."""


@dataclass(frozen=True)
class Code:
    """Lines to copy as they are."""

    lines: Sequence[str]


Block: TypeAlias = Table | Heading | Paragraph | Code


def span_of(cell: str | Span) -> Span:
    return Span(cell) if isinstance(cell, str) else cell
