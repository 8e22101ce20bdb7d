"""A model's layers as the page's tree and flame graph, and the steps of its loop."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from kernlens.analysis.grouping import has_origins
from kernlens.analysis.layers import Layer, LayerTree, layer_tree
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.profile import Profile
from kernlens.model.steps import OUTSIDE
from kernlens.render.html.assets import short
from kernlens.render.html.thinning import thin
from kernlens.render.stacks import MODEL, Stack
from kernlens.units import amount, counted

NO_LAYER = "(ops in no layer)"
_OPS_OF_A_LAYER = 12
_STEP_POINTS = 2_000


def tree_of(summary: ProfileSummary) -> LayerTree | None:
    profile = summary.profile
    if summary.metric != profile.metric or not has_origins(profile, "layer"):
        return None
    tree = layer_tree(profile, summary.options.selection)
    return tree if tree.model.total else None


def table(tree: LayerTree, limit: int) -> dict[str, Any]:
    """Rows come parents first, as [depth, name, ms, type, line, repeats, whether it is an op]."""
    every = [layer for root in _roots(tree) for _, layer in root.walk()]
    # A layer holds its children, so the costliest ones form a tree.
    kept = set(map(id, heapq.nlargest(limit, every, key=lambda layer: layer.total)))

    def rows(layer: Layer, depth: int) -> Iterator[list[Any]]:
        name = layer.name or MODEL
        yield [depth, name, short(layer.total), layer.type, layer.main_line, layer.repeats, False]
        for child in layer.children:
            if id(child) in kept:
                yield from rows(child, depth + 1)
        rest = [child.total for child in layer.children if id(child) not in kept]
        smaller = [(f"({counted(len(rest), 'smaller layer')})", sum(rest))] if rest else []
        for op, ms in (*_costliest(layer.ops), *smaller):
            yield [depth + 1, op, short(ms), None, None, 1, True]

    note = "A layer's time includes the layers and ops under it."
    if any(layer.repeats > 1 for layer in every):
        note += " \N{MULTIPLICATION SIGN}N sums N repeats of a block."
    return {"rows": [row for root in _roots(tree) for row in rows(root, 0)], "note": note}


def stacks(tree: LayerTree) -> dict[Stack, float]:
    found: dict[Stack, float] = defaultdict(float)

    def add(layer: Layer, above: Stack) -> None:
        repeats = f" \N{MULTIPLICATION SIGN}{layer.repeats}" if layer.repeats > 1 else ""
        kind = f" · {layer.type}" if layer.type else ""
        path = (*above, f"{layer.name or MODEL}{repeats}{kind}")
        if not layer.ops and not layer.children:
            found[path] += layer.total
        for op, ms in layer.ops.items():
            found[*path, op] += ms
        for child in layer.children:
            add(child, path)

    for root in _roots(tree):
        add(root, ())
    return found


def steps(profile: Profile) -> dict[str, Any] | None:
    """Points are [the step's number from 1, its ms, whether it was warm-up]."""
    launches = [run.steps for run in profile.runs if run.steps]
    points = sorted((n + 1, ms, n < one.warmup) for one in launches for n, ms in one.times)
    if len(points) < 2:
        return None
    kept = [points[at] for at in thin(np.array([ms for _, ms, _ in points]), _STEP_POINTS)]
    median = fmean(one.median_ms for one in launches)
    total = sum(one.count + one.warmup for one in launches)
    words = [f"median {amount(median)} ms (dashed)."]
    if first := [ms for number, ms, warmup in points if number == 1 and warmup]:
        words.append(f"The first step took {amount(fmean(first))} ms. Hollow points are warm-up.")
    if len(kept) < total:
        words.append(f"{len(kept):,} of {total:,} steps are drawn.")
    if len(launches) > 1:
        words.append(f"The {len(launches)} launches are overlaid.")
    return {
        "points": [[number, float(f"{ms:.6g}"), warmup] for number, ms, warmup in kept],
        "median": median,
        "launches": len(launches),
        "words": " ".join(words),
    }


def _roots(tree: LayerTree) -> list[Layer]:
    """What no layer asked for stands beside the model, so that the roots add up to the whole."""
    ops = {op: ms for op, ms in tree.outside.items() if op != OUTSIDE}
    beside = (
        Layer(NO_LAYER, total=sum(ops.values()), ops=ops),
        Layer(OUTSIDE, total=tree.outside.get(OUTSIDE, 0)),
    )
    return [tree.model, *(layer for layer in beside if layer.total)]


def _costliest(ops: Mapping[str, float]) -> list[tuple[str, float]]:
    ranked = sorted(ops.items(), key=lambda item: -item[1])
    if len(ranked) <= _OPS_OF_A_LAYER + 1:
        return ranked
    rest = [ms for _, ms in ranked[_OPS_OF_A_LAYER:]]
    return [*ranked[:_OPS_OF_A_LAYER], (f"({len(rest):,} smaller ops)", sum(rest))]
