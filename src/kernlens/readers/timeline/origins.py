"""Who asked for each span: its layer, line and op, with backward ops traced to forward ones."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from kernlens.model.origins import Origin
from kernlens.readers.timeline.builder import SEQUENCE_BITS, Trait
from kernlens.readers.timeline.nesting import Rows, Spans, last_with, nearest, take
from kernlens.readers.timeline.tally import distinct

_LONGEST_PATH = 2000


class Origins:
    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        own = [label.origin for label in spans.labels]
        layers = [None if o.layer is None else (o.layer, o.layer_type) for o in own]
        for number, path in _module_paths(spans).items():
            layers[number] = (path, own[number].layer_type)
        lines = [(origin.file, origin.number) if origin.file else None for origin in own]
        self.known = any(layers) or any(lines)
        """Whether the input names any layer or line."""
        asker = _askers(spans) if self.known else spans.parent
        self._layers, self._lines = (_Inherited(spans, asker, v) for v in (layers, lines))
        self.op = nearest(spans.parent, spans.having(Trait.OP))
        """For each span, the innermost op among itself and those around it."""

    def of(self, rows: Rows, op: Rows, op_names: Sequence[str]) -> tuple[Rows, list[Origin]]:
        """Number the origins of some spans, given the place of each one's host op, or -1."""
        columns = (self._layers.of(rows), self._lines.of(rows), op)
        number, firsts = distinct(*columns)
        found = zip(*(column[firsts].tolist() for column in columns), strict=True)
        names = [*op_names, None]
        return number, [
            Origin(*self._layers.values[layer], *self._lines.values[line], names[name])  # type: ignore[call-arg]
            for layer, line, name in found
        ]


class _Inherited:
    """A pair that some labels give, and that holds for all the spans inside theirs."""

    def __init__(self, spans: Spans, parent: Rows, by_label: Sequence[Hashable]) -> None:
        numbers: dict[Any, int] = {}
        given = [numbers.setdefault(value, len(numbers)) if value else -1 for value in by_label]
        self.values: list[tuple[Any, Any]] = [*numbers, (None, None)]
        self._label, self._number = spans.label, np.array(given, dtype=np.intc)
        self._giver = nearest(parent, (self._number >= 0)[spans.label])

    def of(self, rows: Rows) -> Rows:
        return take(self._number, take(self._label, take(self._giver, rows)))


def _module_paths(spans: Spans) -> dict[int, str]:
    """A module keeps the path under which it first ran, as in `named_modules()`.

    So one that runs again from a checkpoint, outside its parents, is still the same layer.
    """
    modules = spans.having(Trait.MODULE)
    around, rows = nearest(spans.parent, modules), np.flatnonzero(modules)
    rows = rows[np.argsort(spans.start[rows], kind="stable")]
    rows = rows[np.sort(np.unique(spans.label[rows], return_index=True)[1])]
    outer = take(spans.label, take(around, spans.parent[rows]))
    holders = dict(zip(spans.label[rows].tolist(), outer.tolist(), strict=True))
    model = _model(holders)
    paths: dict[int, str] = {}
    for number, holder in holders.items():
        name, path = spans.labels[number].origin.layer or "", paths.get(holder)
        paths[number] = (
            f"{path[:_LONGEST_PATH]}.{name}" if path else "" if number == model else name
        )
    return paths


def _model(holders: dict[int, int]) -> int | None:
    """Return the module that holds most of the others. A loss, say, stands beside it."""
    roots: dict[int, int] = {}
    for number, holder in holders.items():
        roots[number] = roots.get(holder, number)
    for root, count in Counter(roots.values()).most_common(1):
        if count > max(len(roots) / 2, 1):
            return root
    return None


def _askers(spans: Spans) -> Rows:
    """Return the parents, but for a backward op the forward op whose gradient it computes."""
    ops = spans.having(Trait.OP) & ~spans.having(Trait.CALL)
    backward = np.flatnonzero(ops & (spans.link < 0))
    forward = np.flatnonzero(ops & (spans.link > 0))
    if not len(backward) or not len(forward):
        return spans.parent
    asker = spans.parent.copy()
    thread, sequence = np.divmod(-spans.link[backward], 1 << SEQUENCE_BITS)
    by_thread = np.split(forward, np.flatnonzero(np.diff(spans.thread[forward])) + 1)
    process = spans.process(backward)
    group, firsts = distinct(process, thread)
    for number, first in enumerate(firsts):
        rows, wanted = backward[group == number], sequence[group == number]
        # Each thread counts by itself. Autograd's is the one that has most of the numbers.
        found = [
            _forward_ops(spans, candidates, rows, wanted)
            for candidates in by_thread
            if spans.process(candidates[:1])[0] == process[first]
        ]
        if found:
            best = max(found, key=lambda ops: np.count_nonzero(ops >= 0))
            asker[rows[best >= 0]] = best[best >= 0]
    return asker


def _forward_ops(spans: Spans, candidates: Rows, backward: Rows, wanted: Any) -> Rows:
    """Ops show the number that the next graph node will get, so the last to show it made it."""
    found = take(candidates, last_with(spans.link[candidates], wanted))
    return np.where(spans.start[found] < spans.start[backward], found, -1)
