"""What a probe notes about a step."""

from __future__ import annotations

from collections import UserDict
from typing import Any, NamedTuple, Optional

OPS = "ops"
"""A step that is traced for the times of its ops."""
LINES = "lines"
"""A step that is traced for its source lines and library calls too, which distorts its times."""

PYTHON = "(python)"
OUTSIDE = "(outside the model)"

Line = tuple[Optional[str], Optional[int], Optional[tuple[str, int]]]
"""A place's file, number and caller."""


class Place(NamedTuple):
    model: str | None = None
    layer: str | None = None
    layer_type: str | None = None
    file: str | None = None
    number: int | None = None
    backward: bool = False
    in_call: bool = False
    """During an outermost model call."""
    caller: tuple[str, int] | None = None
    """For a line of an installed package: the innermost one of the user's own code."""

    def at(self, line: Line) -> Place:
        return Place(self[0], self[1], self[2], line[0], line[1], self[5], self[6], line[2])


class Row(NamedTuple):
    """The self time of one op in one place, during one step."""

    place: Place
    op: str
    arguments: str
    """A JSON object, whose fields depend on the framework."""
    calls: int
    ms: float
    children: int = 0
    """The events directly inside it. What it costs to record those is part of `ms`."""
    inclusive_ms: float = 0.0
    """For a PyTorch op: its time with the ops inside it."""


class Step:
    def __init__(self, phase: str, number: int) -> None:
        self.phase = phase
        """The name of what starts each step. When it changes, numbers start again from 0."""
        self.number = number
        self.tracing: str | None = None
        self.ms = 0.0
        self.in_calls_ms = 0.0
        self.calls = 0
        """Outermost model calls."""
        self.callers: dict[str, float] = {}
        """The ms of those calls, by name."""
        self.cpu_ms = 0.0
        """Of all the threads of the process."""
        self.partial = False
        """No step came after it, so it ends with its last model call."""
        self.inputs: str | None = None
        """The types and shapes of the arguments of its first model call."""
        self.outputs: str | None = None
        """Likewise, but only for the first steps and the traced ones."""


def tables(rows: list[Row]) -> dict[str, Any]:
    """Return rows for saving, with each place and op given once."""
    places: dict[Place, int] = {}
    ops: dict[tuple[str, str], int] = {}
    numbered = [
        (
            places.setdefault(row.place, len(places)),
            ops.setdefault((row.op, row.arguments), len(ops)),
            row.calls,
            round(row.ms, 6),
            row.children,
            round(row.inclusive_ms, 6),
        )
        for row in rows
    ]
    return {"places": list(places), "ops": list(ops), "rows": numbered}


_SHORT_TYPES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "s"))
_MOST_ITEMS = 12


def shapes_of(value: Any, depth: int = 3) -> tuple[Any, ...]:
    """Return the type and shape of each tensor in some arguments or results, but no value."""
    if isinstance(value, UserDict):  # such as a tokenizer's result
        value = value.data
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        found: tuple[Any, ...] = ()
        for item in value[:_MOST_ITEMS] if depth else ():
            found += shapes_of(item, depth - 1)
        return found[:_MOST_ITEMS]
    if not hasattr(type(value), "shape"):
        return ()
    try:
        if callable(value.shape):  # an OrtValue
            return ((value.data_type()[len("tensor(") : -1], tuple(value.shape())),)
        return ((value.dtype, tuple(value.shape)),)
    except Exception:  # such as a nested tensor, which has no one shape
        return ()


def shapes_text(shapes: tuple[Any, ...]) -> str:
    """Such as `s64[1x128], f32[8]`."""
    words = []
    for dtype, dims in shapes:
        name = str(dtype).rpartition(".")[2]
        for long, short in _SHORT_TYPES:
            name = name.replace(long, short)
        words.append(f"{name}[{'x'.join(map(str, dims))}]")
    return ", ".join(words)
