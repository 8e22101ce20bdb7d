"""Which sites of two profiles stand for the same work. Each tier takes what the last one left."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar

from kernlens.analysis.compare.names import Renaming
from kernlens.analysis.compare.rows import Change
from kernlens.model.costs import Cost
from kernlens.model.ops import FrameworkOp
from kernlens.model.sites import KERNEL_FIELDS, Function, Kernel, Site

S = TypeVar("S", bound=Site)

_key = attrgetter("key")

ELSEWHERE = "(outside the kernels)"
_PLAIN_FIELDS = tuple(field.name for field in KERNEL_FIELDS if field.change)
# Pairwise work is done only among this many kernels a side, so that time stays linear.
_FEW = 8
_NONE, _SEVERAL = -1, -2
# On the CPU, one function of ggml serves all these ops, which Vulkan times under their own names.
_GGML_DISPATCHERS = {
    "UNARY": "ABS SGN NEG STEP TANH ELU RELU SIGMOID GELU GELU_ERF GELU_QUICK SILU HARDSWISH "
    "HARDSIGMOID EXP",
    "DUP": "CPY CONT",
}


@dataclass(slots=True)
class Match:
    """The costliest sites come first. A side is empty if added or removed."""

    baseline: Sequence[Site]
    candidate: Sequence[Site]
    changes: Sequence[Change] = ()
    title: str | None = None


class _Unmatched(Generic[S]):
    def __init__(self, baseline: Iterable[S], candidate: Iterable[S]) -> None:
        self.baseline, self.candidate = list(baseline), list(candidate)

    def take_singles(
        self, key: Callable[[S], Hashable], changes: Callable[[S, S], Sequence[Change] | None]
    ) -> Iterator[Match]:
        """Pair the sites that are alone with their key on both sides, unless `changes` is None.

        It builds no groups, since this is how nearly all of 200,000 kernels pair.
        """
        if not (self.baseline and self.candidate):
            return
        before: list[S | None] = [*self.baseline]
        after: list[S | None] = [*self.candidate]
        for twin, at in enumerate(_only_partners(self.baseline, self.candidate, key)):
            if at >= 0:
                was, now = self.baseline[twin], self.candidate[at]
                if (found := changes(was, now)) is not None:
                    before[twin] = after[at] = None
                    yield Match((was,), (now,), found)
        self.baseline, self.candidate = list(filter(None, before)), list(filter(None, after))

    def take(
        self, key: Callable[[S], Hashable], split: Callable[[list[S], list[S]], Iterable[Match]]
    ) -> list[Match]:
        """Group by key, and remove the matches that `split` finds in each two-sided group."""
        if not (self.baseline and self.candidate):
            return []
        groups = _grouped(self.baseline, self.candidate, key).values()
        matches = [match for old, new in groups if old and new for match in split(old, new)]
        old = {id(site) for match in matches for site in match.baseline}
        new = {id(site) for match in matches for site in match.candidate}
        self.baseline = [site for site in self.baseline if id(site) not in old]
        self.candidate = [site for site in self.candidate if id(site) not in new]
        return matches

    def rest(self, key: Callable[[S], Hashable]) -> list[Match]:
        removed = _grouped(self.baseline, (), key).values()
        added = _grouped((), self.candidate, key).values()
        return [Match(old, new) for old, new in (*removed, *added)]


def _only_partners(
    old: Sequence[S], new: Sequence[S], key: Callable[[S], Hashable]
) -> Sequence[int]:
    """For each old site, return the place of the new one that alone shares its key, if any."""
    partners = array("i", [_NONE]) * len(old)
    places: dict[Hashable, int] = {}
    for at, value in enumerate(map(key, old)):
        if (first := places.setdefault(value, at)) != at:
            partners[first] = _SEVERAL
    for at, value in enumerate(map(key, new)):
        if (twin := places.get(value)) is not None:
            partners[twin] = at if partners[twin] == _NONE else _SEVERAL
    return partners


def match_kernels(
    baseline: Mapping[Kernel, Cost],
    candidate: Mapping[Kernel, Cost],
    nodes: tuple[Renaming, Renaming] | None,
) -> Iterator[Match]:
    """For two graphs, `nodes` has each side's nodes that quantisation or fusion renamed."""
    # A side that prints no shapes, or no node names, can be matched only without them.
    shaped = all(any(kernel.shape for kernel in side) for side in (baseline, candidate))
    problem = partial(_problem, shaped=shaped)

    def rank() -> None:
        unmatched.baseline.sort(key=lambda kernel: -baseline[kernel].total)
        unmatched.candidate.sort(key=lambda kernel: -candidate[kernel].total)

    unmatched = _Unmatched(baseline, candidate)
    if nodes and any(nodes):
        rank()
        yield from _rewritten(unmatched, nodes)
    yield from unmatched.take_singles(_key, lambda old, new: ())
    if not nodes:
        yield from unmatched.take_singles(_printed_problem, _Twins().changes)
    rank()
    if nodes:
        yield from unmatched.take(lambda kernel: (problem(kernel), kernel.node), _pooled)
        yield from unmatched.take(lambda kernel: kernel.node or kernel.key, _pooled)
    else:
        yield from unmatched.take(problem, _respelled)
    if shaped or not nodes:  # with no shape, only its node says which layer a kernel is
        yield from unmatched.take(problem, _pooled)
    yield from unmatched.rest(_key)


def _rewritten(unmatched: _Unmatched[Kernel], nodes: tuple[Renaming, Renaming]) -> list[Match]:
    rows = {*nodes[0].values(), *nodes[1].values()}
    row_of = {
        id(kernel): row
        for side, renaming in zip((unmatched.baseline, unmatched.candidate), nodes, strict=True)
        for kernel in side
        if kernel.node and (row := renaming.get(kernel.node, kernel.node)) in rows
    }
    return unmatched.take(lambda kernel: row_of.get(id(kernel), id(kernel)), _pooled)


def match_functions(baseline: Sequence[Function], candidate: Sequence[Function]) -> list[Match]:
    """Match by name. Paths differ between builds, so only their last parts tell namesakes apart."""
    unmatched = _Unmatched(baseline, candidate)
    matches = unmatched.take(_place, _as_they_are)
    matches += unmatched.take(_name, _as_they_are)
    matches += unmatched.take(_plain_name, _renamed)
    return matches + unmatched.rest(_place)


def match_ops(baseline: Sequence[Site], candidate: Sequence[Site]) -> list[Match]:
    """Match timed kernels with sampled functions, which have only their op in common."""
    sampled = {op_of(site) for site in (*baseline, *candidate) if isinstance(site, Function)}
    pooled = {op: name for name in sampled for op in _GGML_DISPATCHERS.get(name, "").split()}
    groups = _grouped(baseline, candidate, lambda site: pooled.get(op := op_of(site), op))
    return [Match(old, new, title=str(op)) for op, (old, new) in groups.items()]


def op_of(site: Site) -> str:
    if isinstance(site, Kernel):
        # Vulkan names a fusion before the op that it is built round, and marks products with
        # few columns. The CPU back end does neither.
        return (site.impl or site.op).removesuffix("_VEC")
    return (site.op or site.name) if site.kind == "kernel" else ELSEWHERE


def _grouped(
    baseline: Iterable[S], candidate: Iterable[S], key: Callable[[S], Hashable]
) -> dict[Hashable, tuple[list[S], list[S]]]:
    groups: dict[Hashable, tuple[list[S], list[S]]] = {}
    for side, sites in enumerate((baseline, candidate)):
        for site in sites:
            groups.setdefault(key(site), ([], []))[side].append(site)
    return groups


def _name(function: Function) -> str:
    return function.name


def _place(function: Function) -> Hashable:
    paths = function.file or "", function.library or ""
    return function.name, *(path.rpartition("/")[2] for path in paths)


def _plain_name(function: Function) -> str:
    from kernlens.model.symbols import plain_name

    return plain_name(function.name)


def _problem(kernel: Kernel, shaped: bool) -> Hashable:
    # A framework's op says no more than its shape does, and its tables have only that.
    if not shaped or kernel.problem is None or isinstance(kernel.problem, FrameworkOp):
        return kernel.op, _direction(kernel.prop_kind), kernel.shape if shaped else None
    return kernel.problem.identity, _direction(kernel.prop_kind)


def _printed_problem(kernel: Kernel) -> Hashable:
    return kernel.op, _direction(kernel.prop_kind), kernel.shape


def _direction(kind: str | None) -> str:
    return "forward" if not kind or kind == "undef" or kind.startswith("forward") else kind


class _Twins:
    """Works out how two kernels of one shape differ, once for all their shapes.

    Dynamic shapes give a log 200,000 kernels, and to parse each one's problem would take a minute.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Sequence[Change] | None] = {}

    def changes(self, old: Kernel, new: Kernel) -> Sequence[Change] | None:
        # Whether two layouts differ depends on the sizes.
        if not (shape := old.shape) or old.layout != new.layout:
            return None
        rest = old.key.removesuffix(shape), new.key.removesuffix(shape)
        if rest not in self._known:
            is_same = _problem(old, shaped=True) == _problem(new, shaped=True)
            self._known[rest] = _differences(old, new) if is_same else None
        return self._known[rest]


def _as_they_are(baseline: Sequence[Site], candidate: Sequence[Site]) -> Iterator[Match]:
    yield Match(baseline, candidate)


def _renamed(baseline: list[Function], candidate: list[Function]) -> Iterator[Match]:
    """The compiler cloned it differently, or its arguments changed."""
    yield Match(baseline, candidate, [Change("function", baseline[0].name, candidate[0].name)])


def _respelled(baseline: list[Kernel], candidate: list[Kernel]) -> Iterator[Match]:
    """Find the kernels that differ only in spelling, or in what one side doesn't print."""
    if len(baseline) == len(candidate) == 1:  # a pair in any case, so the next tier needn't look
        yield from _pooled(baseline, candidate)
        return
    groups = [(baseline, candidate)]
    if max(len(baseline), len(candidate)) > _FEW:
        groups = list(_grouped(baseline, candidate, _outline).values())
    for old, new in groups:
        if max(len(old), len(new)) <= _FEW:
            yield from _connected(old, new)


def _outline(kernel: Kernel) -> Hashable:
    return kernel.impl, kernel.dtype, kernel.layout, kernel.fusion


def _connected(baseline: list[Kernel], candidate: list[Kernel]) -> Iterator[Match]:
    """Pool kernels that are linked by being alike: one with unknown types can be like several."""
    pools: list[tuple[set[Kernel], set[Kernel]]] = []
    for kernel in baseline:
        if not (new := {other for other in candidate if not _differences(kernel, other)}):
            continue
        old = {kernel}
        for pool in [pool for pool in pools if pool[1] & new]:
            pools.remove(pool)
            old, new = old | pool[0], new | pool[1]
        pools.append((old, new))
    for old, new in pools:
        yield Match([k for k in baseline if k in old], [k for k in candidate if k in new])


def _pooled(baseline: list[Kernel], candidate: list[Kernel]) -> Iterator[Match]:
    """Report how each kernel differs from the most similar ones on the other side."""
    grid = [[_differences(old, new) for new in candidate[:_FEW]] for old in baseline[:_FEW]]
    values: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for line in (*grid, *zip(*grid, strict=True)):
        fewest = min(map(len, line))
        for change in (change for found in line if len(found) == fewest for change in found):
            old, new = values.setdefault(change.field, ({}, {}))
            old[str(change.baseline)] = new[str(change.candidate)] = None
    changes = [
        Change(field, " | ".join(sorted(old)), " | ".join(sorted(new)))
        for field, (old, new) in values.items()
    ]
    yield Match(baseline, candidate, changes)


def _differences(baseline: Kernel, candidate: Kernel) -> list[Change]:
    old, new = baseline.problem, candidate.problem
    if old and new and old.library == new.library and not isinstance(old, FrameworkOp):
        return [Change(*found) for found in old.changes_to(new)]
    # Only nodes pair with another op or shape.
    fields = _PLAIN_FIELDS
    if baseline.node and candidate.node:
        fields = ("shape" if baseline.op == candidate.op else "op", *fields)
    pairs = ((name, getattr(baseline, name), getattr(candidate, name)) for name in fields)
    return [Change(name, old, new) for name, old, new in pairs if old and new and old != new]
