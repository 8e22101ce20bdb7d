"""A model's layers as an indented table."""

import heapq
from collections.abc import Iterator

from kernlens.analysis.layers import Layer, LayerTree
from kernlens.model.steps import OUTSIDE
from kernlens.render.document import Bar, Block, Cell, Column, Paragraph, Row, Span, Table
from kernlens.units import amount, counted, percent

DEFAULT_ROWS = 14
_INDENT = "  "


def blocks(tree: LayerTree, whole_ms: float, most: int | None = DEFAULT_ROWS) -> Iterator[Block]:
    """Show the `most` costliest layers, which form a tree since a layer holds its children."""
    every = list(tree.model.walk())
    costliest = heapq.nlargest(most or len(every), every, key=lambda item: item[1].total)
    kept = {id(layer) for _, layer in costliest}
    shown = [(depth, layer) for depth, layer in every if id(layer) in kept]

    def row(name: str | Span, kind: str, ms: float) -> Row:
        share = ms / whole_ms if whole_ms else 0
        cells: list[Cell] = [name, kind, amount(ms), percent(share), Bar(share)]
        return Row(cells)

    rows = [
        row(_INDENT * depth + _name(layer), _type(layer), layer.total) for depth, layer in shown
    ]
    if in_ops := sum(ms for op, ms in tree.outside.items() if op != OUTSIDE):
        rows.append(row(Span("(ops in no layer)", "dim"), "", in_ops))
    if idle := tree.outside.get(OUTSIDE):
        rows.append(row(Span(OUTSIDE, "dim"), "", idle))
    titles = Column("layer", "text"), Column("type", "text")
    yield Table(
        [*titles, Column("ms", "number"), Column("share", "number"), Column("", "bar")], rows
    )
    notes = ["A layer's time includes the layers under it."]
    if any(layer.repeats > 1 for _, layer in shown):
        notes.append("xN sums N repeats of a block.")
    if hidden := len(every) - len(shown):
        notes.append(f"{counted(hidden, 'smaller layer')} not shown; --by layer lists all.")
    yield Paragraph([Span(" ".join(notes), "dim")])


def _type(layer: Layer) -> str:
    """A trace names a module after its type, which then needs no column."""
    return "" if not layer.type or f"{layer.type}_" in layer.name else layer.type


def _name(layer: Layer) -> str:
    repeats = f" x{layer.repeats}" if layer.repeats > 1 else ""
    return (layer.name or "(model)") + repeats
