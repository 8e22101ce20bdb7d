"""Documents as GitHub Markdown, for a bug report or a pull-request comment."""

import re
from collections.abc import Iterable, Iterator, Sequence

from kernlens.render.document import Bar, Block, Code, Heading, Paragraph, Span, Table, span_of
from kernlens.render.writers.terminal import printable

# An underscore inside a word is no markup. ":" and "@" would become emoji, links and mentions.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:|//)|^[-+=]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def lines(blocks: Iterable[Block]) -> Iterator[str]:
    for index, block in enumerate(blocks):
        if index:
            yield ""
        match block:
            case Heading(text):
                yield f"### {escape(text)}"
            case Paragraph(texts, marker):
                yield marker + f"  \n{' ' * len(marker)}".join(map(_inline, texts))
            case Code(texts):
                yield from _fenced(texts)
            case Table():
                yield from _table(block)


def _inline(cell: str | Span) -> str:
    text, style = span_of(cell)
    text = escape(text.strip())
    return f"**{text}**" if text and style in ("bold", "bad") else text


def _fenced(texts: Sequence[str]) -> list[str]:
    longest = max((len(run) for text in texts for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence, *map(printable, texts), fence]


def _table(table: Table) -> Iterator[str]:
    shown = [i for i, column in enumerate(table.columns) if column.kind != "bar"]
    titles = [escape(table.columns[i].title) for i in shown]
    rules = ["---:" if table.columns[i].kind == "number" else "---" for i in shown]
    if detailed := any(row.details or row.verbatim for row in table.rows):
        titles.append("details")
        rules.append("---")
    yield _line(titles)
    yield _line(rules)
    for row in table.rows:
        cells = ["" if isinstance(cell := row.cells[i], Bar) else _inline(cell) for i in shown]
        if detailed:
            cells.append("<br>".join(map(_inline, [*row.details, *row.verbatim])))
        yield _line(cells)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
