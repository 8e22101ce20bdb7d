"""Documents as plain HTML, which takes its look from the notebook around it."""

from collections.abc import Iterable, Iterator
from html import escape

from kernlens.render.document import Bar, Block, Cell, Code, Heading, Paragraph, Table, span_of

_STYLES = {
    "bold": "font-weight:bold",
    "dim": "opacity:.7",
    "good": "color:#1a7f37",
    "bad": "color:#cf222e;font-weight:bold",
    "warn": "color:#9a6700",
}


def html(blocks: Iterable[Block]) -> str:
    # The classes keep MathJax from reading a "$" in a log as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_block, blocks))}</div>'


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h4>{escape(text)}</h4>"
        case Paragraph(lines, marker):
            return f"<p>{escape(marker)}{'<br>'.join(map(_cell, lines))}</p>"
        case Code(lines):
            return f"<pre>{'<br>'.join(map(escape, lines))}</pre>"
        case Table():
            return f"<table>{''.join(_rows(block))}</table>"


def _rows(table: Table) -> Iterator[str]:
    sides = ["right" if column.kind == "number" else "left" for column in table.columns]

    def row(tag: str, cells: Iterable[Cell]) -> str:
        pairs = zip(cells, sides, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{_cell(cell)}</{tag}>' for cell, side in pairs)
        return f"<tr>{''.join(inner)}</tr>"

    yield row("th", (column.title for column in table.columns))
    for cells, details, verbatim in table.rows:
        yield row("td", cells)
        if details or verbatim:
            text = "<br>".join(map(_cell, [*details, *verbatim]))
            yield f'<tr><td colspan="{len(sides)}" style="text-align:left">{text}</td></tr>'


def _cell(cell: Cell) -> str:
    if isinstance(cell, Bar):
        return f'<div style="background:#8888;height:.8em;width:{8 * cell.fraction:.2f}em"></div>'
    text, style = span_of(cell)
    return (
        f'<span style="{_STYLES[style]}">{escape(text)}</span>'
        if style in _STYLES
        else escape(text)
    )
