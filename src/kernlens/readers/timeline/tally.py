"""From columns of calls to the model's costs, single calls and stacks."""

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlens.model.calls import Calls
from kernlens.model.costs import EXEC_TIME, Cost, Spread
from kernlens.model.origins import Origin
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel
from kernlens.readers.timeline.intervals import Times
from kernlens.readers.timeline.nesting import Rows, Spans, slices

_DEEPEST_STACK = 500


class Booked(NamedTuple):
    """Some spans, as calls: `kernels[kernel[i]]` took `ms[i]`, for `origins[origin[i]]`."""

    rows: Rows
    ms: Times
    kernel: Rows
    kernels: list[Kernel]
    origin: Rows | None
    origins: list[Origin]

    def part(self, chosen: Any) -> "Booked":
        origin = None if self.origin is None else self.origin[chosen]
        return self._replace(
            rows=self.rows[chosen], ms=self.ms[chosen], kernel=self.kernel[chosen], origin=origin
        )


def kernels_of(spans: Spans) -> tuple[Rows, list[Kernel]]:
    """Number each label's kernel, or give -1. Labels that differ can have the same one."""
    numbers: dict[Kernel, int] = {}
    found = [numbers.setdefault(k, len(numbers)) if (k := l.kernel) else -1 for l in spans.labels]  # noqa: E741
    return np.array(found, dtype=np.intc), list(numbers)


def in_time_order(spans: Spans, rows: Rows) -> Rows:
    start = spans.start[rows]
    ordered = (start[1:] >= start[:-1]).all()
    return (rows if ordered else rows[np.argsort(start, kind="stable")]).astype(np.intc)


def as_run(booked: Booked) -> Run:
    """The calls must be in order of time."""
    kernels = booked.kernels
    costs = costs_of(booked.kernel, booked.ms)
    run = Run(costs={EXEC_TIME: {kernels[number]: cost for number, cost in costs.items()}})
    if booked.origin is not None:
        pair, firsts = distinct(booked.origin, booked.kernel)
        origin, kernel = booked.origin[firsts].tolist(), booked.kernel[firsts].tolist()
        for number, cost in costs_of(pair, booked.ms).items():
            sites = run.origins.setdefault(booked.origins[origin[number]], {})
            if (known := sites.setdefault(kernels[kernel[number]], cost)) is not cost:
                known.merge(cost)
    return run


def as_calls(spans: Spans, booked: Booked) -> Calls:
    number, firsts = distinct(booked.kernel)
    calls = Calls(
        kernels=[booked.kernels[kernel] for kernel in booked.kernel[firsts].tolist()],
        index=column("i", number),
        duration_ms=column("d", booked.ms),
        start_ms=column("d", spans.start[booked.rows] / 1000),
        span_ms=column("d", spans.duration[booked.rows] / 1000),
        thread=column("i", spans.thread[booked.rows]),
    )
    if booked.origin is not None:
        number, firsts = distinct(booked.origin)
        calls.origins = [booked.origins[origin] for origin in booked.origin[firsts].tolist()]
        calls.origin_index = column("i", number)
    return calls


def as_stacks(spans: Spans, booked: Booked) -> dict[tuple[str, ...], float]:
    names = [label.name for label in spans.labels]
    paths: list[tuple[str, ...]] = [()]
    known: dict[tuple[int, str], int] = {}
    path_of = array("i", [0]) * (len(spans) + 1)  # the last is for no parent
    for part in slices(len(spans)):
        nested = zip(spans.parent[part].tolist(), spans.label[part].tolist(), strict=True)
        for row, (parent, label) in enumerate(nested, part.start):
            key = path_of[parent], names[label]
            if (path := known.get(key)) is None:
                path = known[key] = len(paths)
                paths.append((*paths[key[0]][: _DEEPEST_STACK - 1], key[1]))
            path_of[row] = path
    totals: Counter[tuple[str, ...]] = Counter()
    for path, (_, ms) in sums(np.asarray(path_of)[booked.rows], booked.ms).items():
        totals[paths[path]] += ms  # type: ignore[assignment]
    return dict(totals)


def column(code: str, values: Any) -> "array[Any]":
    return array(code, np.asarray(values, dtype=code).tobytes())


def distinct(*columns: Rows) -> tuple[Rows, Rows]:
    """Number the distinct rows of some columns as they first appear; return where each does."""
    code, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for values in columns:
        radix = int(values.max(initial=0)) + 2  # a value can be -1
        if size * radix >= 1 << 62:
            code, size = np.unique(code, return_inverse=True)[1], len(code)
        code, size = code * radix + values + 1, size * radix
    if size > 4 * len(code):  # too sparse to look up by place
        code, size = np.unique(code, return_inverse=True)[1], len(code)
    first = _first_places(code, size)
    seen = np.flatnonzero(first < len(code))
    seen = seen[np.argsort(first[seen])]
    number = np.zeros(size, dtype=np.intc)
    number[seen] = np.arange(len(seen))
    return number[code], first[seen]


def sums(group: Rows, values: Times) -> dict[int, tuple[int, float]]:
    """Return the count and the total of each group that has any."""
    count, total = np.bincount(group), np.bincount(group, values)
    seen = np.flatnonzero(count)
    found = zip(count[seen].tolist(), total[seen].tolist(), strict=True)
    return dict(zip(seen.tolist(), found, strict=True))


def costs_of(group: Rows, ms: Times) -> dict[int, Cost]:
    """Return each group's cost, in order of first appearance."""
    size = int(group.max(initial=-1)) + 1
    first = _first_places(group, size)
    seen = np.argsort(first)[: np.count_nonzero(first < len(group))]
    later = np.ones(len(group), dtype=bool)
    later[first[seen]] = False
    count, total, squares = np.zeros(size, dtype=np.int64), np.zeros(size), np.zeros(size)
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    for part in slices(len(group)):
        who, time = group[part][later[part]], ms[part][later[part]]
        np.add.at(count, who, 1)
        np.add.at(total, who, time)
        np.minimum.at(low, who, time)
        np.maximum.at(high, who, time)
    mean = total / np.maximum(count, 1)
    for part in slices(len(group)):
        who, time = group[part][later[part]], ms[part][later[part]]
        np.add.at(squares, who, (time - mean[who]) ** 2)
    figures: Sequence[Any] = [c[seen].tolist() for c in (count, total, low, high, squares)]
    spreads = map(Spread, *figures)
    return {
        number: Cost(rest.count + 1, one + rest.total, Spread(1, one, one, one), rest)
        for number, one, rest in zip(seen.tolist(), ms[first[seen]].tolist(), spreads, strict=True)
    }


def _first_places(group: Rows, size: int) -> Rows:
    """A group that has no member gets the place after the last."""
    first = np.full(size, len(group))
    for part in slices(len(group)):
        np.minimum.at(first, group[part], np.arange(part.start, part.stop))
    return first
