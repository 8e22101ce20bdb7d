"""Stacks as a tree small enough for a page: the flame graph, and the breakdown by op."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from kernlens.analysis.layers import LayerTree
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.costs import Basis
from kernlens.model.sites import Function, Kernel, Role, Site
from kernlens.render.html import layers
from kernlens.render.stacks import OTHER_CODE, Stack, recorded_stacks
from kernlens.render.views.describe import prop_kind

_LONGEST_NAME = 300
_BY_LAYER = "By layer"

LEVELS = {
    Basis.TIMED: ("op", "implementation", "shape", "kernel"),
    Basis.SAMPLED: ("op", "function"),
    Basis.SIMULATED: ("file", "function"),
}


def breakdown(summary: ProfileSummary, limit: int) -> dict[str, Any]:
    profile = summary.profile
    totals: dict[Stack, float] = defaultdict(int)
    for site, cost in summary.options.selection.costs(profile, summary.metric).items():
        if not (isinstance(site, Kernel) and site.role is Role.WAITING):
            totals[levels_of(site, profile.metric.basis)] += profile.per_run(cost.total)
    return tree(totals, limit)


def flames(summary: ProfileSummary, model: LayerTree | None, limit: int) -> list[dict[str, Any]]:
    """Return a flame graph by layer, and one by recorded stack, where the input has them."""
    kinds: dict[str, Mapping[Stack, float]] = {_BY_LAYER: layers.stacks(model)} if model else {}
    stacks = recorded_stacks(summary.profile, summary.options.selection)
    nests = any(len(stack) > 1 and total for stack, total in stacks.items())
    if nests and summary.metric == summary.profile.metric:
        kinds["By caller"] = stacks
    drawn = {title: tree(stacks, limit // len(kinds)) for title, stacks in kinds.items()}
    return [
        graph
        | {
            "title": title,
            "nests_layers": title == _BY_LAYER,
            "names": [name[:_LONGEST_NAME] for name in graph["names"]],
        }
        for title, graph in drawn.items()
    ]


def tree(stacks: Mapping[Stack, float], limit: int) -> dict[str, Any]:
    """Keep the `limit` costliest nodes. What is cut still counts in its parent's total.

    Nodes come parents first, then costliest first, as [depth, index into names, total].
    """
    pending: list[tuple[float, int, float, Stack, list[Stack]]] = []
    serial = itertools.count()

    def branch(path: Stack, members: Iterable[Stack]) -> None:
        groups = defaultdict(list)
        for stack in members:
            if len(stack) > len(path):
                groups[stack[len(path)]].append(stack)
        for name, group in groups.items():
            total = sum(map(stacks.__getitem__, group))
            # By size, since the counts in a cg_diff file can be negative.
            heapq.heappush(pending, (-abs(total), next(serial), total, (*path, name), group))

    branch((), stacks)
    children = defaultdict(list)
    for _ in range(limit):
        if pending:
            _, _, total, path, members = heapq.heappop(pending)
            children[path[:-1]].append((path, total))
            branch(path, members)
    names: dict[str, int] = {}
    nodes = []
    unvisited = children[()][::-1]
    while unvisited:
        path, total = unvisited.pop()
        short = total if isinstance(total, int) else float(f"{total:.12g}")
        nodes.append([len(path), names.setdefault(path[-1], len(names)), short])
        unvisited += children[path][::-1]
    return {"names": list(names), "nodes": nodes, "total": sum(stacks.values())}


def levels_of(site: Site, basis: Basis) -> Stack:
    """The last level ends with a space and the site's id."""
    groups: tuple[str, ...]
    if not isinstance(site, Function):
        groups = (site.op, site.impl or "(no implementation)", site.shape or "(no shape)")
        facts = (site.node, prop_kind(site.prop_kind), site.dtype, site.layout, site.fusion)
        name = " ".join(filter(None, facts))
    elif basis is Basis.SIMULATED:
        groups = ((site.file or site.library or "(no file)").rpartition("/")[2],)
        name = site.name
    else:
        # Code that is not known to be overhead may well be the user's own kernel.
        overhead = f"overhead: {site.op}" if site.op else OTHER_CODE
        groups = (site.op or "other kernels" if site.kind == "kernel" else overhead,)
        name = site.name
    return (*groups, f"{name[:_LONGEST_NAME]} {site.id}")
