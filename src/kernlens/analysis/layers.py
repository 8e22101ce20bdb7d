"""A model's layers as a tree, with repeated blocks folded into one."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from kernlens.analysis.grouping import members
from kernlens.analysis.selection import Selection
from kernlens.model.origins import layer_parts
from kernlens.model.profile import Profile

_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
# A trace calls a module `Linear_17`, counting through the whole model, so twins' parts differ.
_COUNTED = re.compile(r"([A-Z]\w*_)\d+")
# A block stays on its own if it takes this many times as long as its kind, and this much more.
_OUTLIER_FACTOR, _OUTLIER_SHARE = 1.5, 0.02
_DEEPEST = 64


@dataclass
class Layer:
    """Costs are those of a mean launch, or step. A folded block's are the sums over its repeats."""

    name: str
    """Its path below its parent, such as `encoder.layer.0-5`."""
    type: str | None = None
    repeats: int = 1
    total: float = 0.0
    """With its children."""
    ops: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Without its children."""
    lines: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """With its children."""
    children: list[Layer] = field(default_factory=list)
    """In the order in which they first ran."""

    @property
    def main_line(self) -> str | None:
        """The line that asked for most of its cost, if one did."""
        return next((line for line, ms in self.lines.items() if 2 * ms > self.total), None)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Layer]]:
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


@dataclass
class LayerTree:
    model: Layer
    outside: dict[str, float]
    """What no layer asked for, by op. With the model, it adds up to the selected cost."""


def layer_tree(
    profile: Profile, selection: Selection | None = None, depth: int | None = None
) -> LayerTree:
    """Below `depth`, a layer's cost counts as that of the layer that holds it."""
    tree = LayerTree(Layer(""), defaultdict(float))
    known: dict[tuple[int, str], Layer] = {}
    for origin, site, cost in members(profile, selection or Selection()):
        ms, op = cost.total / len(profile.runs), site.op or ""
        if origin.layer is None:
            tree.outside[op] += ms
            continue
        parts = layer_parts(origin.layer)
        path = [tree.model]
        for name in parts[: _DEEPEST if depth is None else min(depth, _DEEPEST)]:
            if (layer := known.get((id(path[-1]), name))) is None:
                layer = known[id(path[-1]), name] = Layer(name)
                path[-1].children.append(layer)
            path.append(layer)
        if len(path) > len(parts):
            path[-1].type = path[-1].type or origin.layer_type
        path[-1].ops[op] += ms
        line = origin.line
        for layer in path:
            layer.total += ms
            if line:
                layer.lines[line] += ms
    _fold(tree.model, _OUTLIER_SHARE * tree.model.total)
    return tree


def _fold(layer: Layer, notable_ms: float) -> None:
    kinds: dict[Hashable, list[Layer]] = {}
    for child in layer.children:
        # Two numbered convolutions in a Sequential are not a repeated block.
        numbered = _NUMBERED.fullmatch(child.name) if child.children else None
        kinds.setdefault((numbered[1], child.type) if numbered else id(child), []).append(child)
    first_seen = {id(child): at for at, child in enumerate(layer.children)}
    groups = [group for kind in kinds.values() for group in _without_outliers(kind, notable_ms)]
    groups.sort(key=lambda group: first_seen[id(group[0])])
    layer.children = [_repeated(group) for group in groups]
    for child in layer.children:
        _fold(child, notable_ms)
        # A container, such as a ModuleList, runs nothing itself.
        if len(child.children) == 1 and not child.ops:
            (inner,) = child.children
            child.name, child.repeats = f"{child.name}.{inner.name}", child.repeats * inner.repeats
            child.type, child.ops, child.children = inner.type, inner.ops, inner.children


def _without_outliers(kind: list[Layer], notable_ms: float) -> list[list[Layer]]:
    """Folding must not hide the one block that is slow."""
    if len(kind) == 1:
        return [kind]
    totals = sorted(block.total for block in kind)
    usual = median(totals[:-1])
    most = max(_OUTLIER_FACTOR * usual, usual + notable_ms)
    ordinary = [block for block in kind if block.total <= most]
    return [ordinary, *([block] for block in kind if block.total > most)]


def _repeated(blocks: list[Layer]) -> Layer:
    if len(blocks) == 1:
        return blocks[0]
    found = [match for block in blocks if (match := _NUMBERED.fullmatch(block.name))]
    layer = _summed(blocks)
    layer.name = found[0][1] + _ranges(sorted(int(match[2]) for match in found))
    layer.repeats = len(blocks)
    return layer


def _summed(twins: Sequence[Layer]) -> Layer:
    name = twins[0].name
    if any(twin.name != name for twin in twins):
        name = name.rstrip("0123456789") + "*"
    layer = Layer(name, twins[0].type, total=sum(twin.total for twin in twins))
    children: dict[Hashable, list[Layer]] = {}
    for twin in twins:
        for mine, theirs in ((layer.ops, twin.ops), (layer.lines, twin.lines)):
            for key, ms in theirs.items():
                mine[key] += ms
        seen = Counter[str]()
        for child in twin.children:
            kind = counted[1] if (counted := _COUNTED.fullmatch(child.name)) else child.name
            seen[kind] += 1
            children.setdefault((kind, seen[kind]), []).append(child)
    layer.children = [_summed(same) for same in children.values()]
    return layer


def _ranges(numbers: list[int]) -> str:
    """Return `0-2,4`."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and number == spans[-1][1] + 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)
