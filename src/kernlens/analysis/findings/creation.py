"""Time lost to creating primitives. Only cache misses count: a hit builds nothing."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import cast

from kernlens.analysis.findings import thresholds, words
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Stakes, Survey, stake
from kernlens.profile import CREATE_TIME, Cost, Kernel

# In a descriptor such as mb1_ic80oc192_ih5oh5kh3: the batch, the image, and a sequence's steps.
_INPUT_SIZES = re.compile(r"(?:mb|t|[iop][dhw])-?\d+")


class Misses:
    """A launch's cache misses, sorted in one pass: there can be hundreds of thousands."""

    def __init__(self, survey: Survey) -> None:
        self.all: Stakes = []
        self.again: Stakes = []
        """What it cost to build a kernel that its process had built before."""
        created = cast(dict[Kernel, Cost], survey.launch.costs.get(CREATE_TIME, {}))
        # By key, since hashing a Kernel runs Python code.
        counts = {kernel.key: count for kernel, count in survey.launch.cache_misses.items()}
        once = survey.launch.processes
        for kernel, cost in created.items():
            if count := counts.get(kernel.key):
                time = cost.total
                if cost.count > count:  # the others are hits, which are the quickest
                    time -= (cost.count - count) * (cost.best or 0)
                self.all.append((kernel, time))
                if count > once:
                    self.again.append((kernel, time * (1 - once / count)))
        self.total = stake(self.all)
        matters = survey.matters(self.total, thresholds.CHURN_SHARE)
        self.layers = _churning_layers(survey, self.all) if matters else []
        """The layers that are built for many sizes, costliest first."""
        self.churning: Stakes = list(chain.from_iterable(self.layers))


def creation_overhead(survey: Survey, built: Misses) -> Finding | None:
    """Creating a primitive generates its code, which pays off only if it then runs for long."""
    time, misses = built.total, survey.launch.cache_misses
    floor_ms = max(
        thresholds.REPEATED_CREATION_SHARE * survey.total, thresholds.REPEATED_CREATION_MS
    )
    if time < floor_ms:
        return None
    kernel, kernel_ms = max(built.all, key=itemgetter(1))
    if stake(built.again) >= floor_ms:
        kernel = words.worst(built.again)
        kernel_ms = next(ms for other, ms in built.all if other is kernel)
        cause = "The same primitives are built again and again, so the cache is off or too small."
        advice = "Keep primitives and reuse them, or raise ONEDNN_PRIMITIVE_CACHE_CAPACITY."
        if given := words.setting(survey, "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            advice = f"The run had {given}: raise it, or keep primitives and reuse them."
    elif stake(built.churning) >= floor_ms:
        cause = "New sizes keep coming, and each needs its own primitive."
        advice = "Pad the inputs to a few fixed sizes."
    elif time >= max(
        thresholds.ONE_OFF_CREATION_SHARE * survey.total, thresholds.ONE_OFF_CREATION_MS
    ):
        cause = "Each is built once, so this delays the first result and not the later ones."
        advice = (
            "Create primitives at start-up and reuse them. If one is very slow to build, try a "
            "newer library."
        )
    else:
        return None
    often = "once" if misses[kernel] == 1 else f"{misses[kernel]:,} times"
    return words.finding(
        "creation-overhead",
        built.all,
        f"Creating primitives takes {words.ms(time)}, against {words.ms(survey.total)} of "
        f"execution: {words.named(kernel)} is built {often}, in "
        f"{words.ms(kernel_ms)}.",
        cause,
        advice,
    )


def shape_churn(survey: Survey, built: Misses) -> Finding | None:
    """A primitive is built for exact sizes, so an input of a new size misses the cache."""
    stakes = built.churning
    if not survey.matters(stake(stakes), thresholds.CHURN_SHARE):
        return None
    layer = built.layers[0]
    first, second = layer[0][0], next(k for k, _ in layer if k.shape != layer[0][0].shape)
    runtime = ", or give matmul run-time dimensions" if first.op == "matmul" else ""
    return words.finding(
        "shape-churn",
        stakes,
        f"One {first.op} is built {len(layer):,} times over for new sizes, such as {first.id} "
        f"({first.shape}) and {second.id} ({second.shape}). Cache misses on new sizes take "
        f"{words.ms(stake(stakes))}, against {words.ms(survey.total)} of execution.",
        "The inputs keep changing size, and each size needs its own primitive.",
        f"Pad or bucket the inputs to a few sizes{runtime}. If the sizes do recur, raise "
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY.",
    )


def _churning_layers(survey: Survey, misses: Stakes) -> list[Stakes]:
    layers: dict[Hashable, Stakes] = defaultdict(list)
    of_weights = cache(_weights_part)
    for miss in misses:
        kernel = miss[0]
        op, shape = kernel.op, kernel.shape
        if shape and op != "reorder":  # weights come in many sizes in any network
            fixed = of_weights(shape.rpartition(":")[2]) if op == "matmul" else _fixed_part(shape)
            layers[op, kernel.prop_kind, kernel.dtype, kernel.fusion, fixed].append(miss)
    many = [layer for layer in layers.values() if _has_many_sizes(layer)]
    if not survey.matters(sum(map(stake, many)), thresholds.RECURRING_CHURN_SHARE):
        many = [layer for layer in many if _seldom_reused(survey, layer)]
    return sorted(many, key=stake, reverse=True)


def _has_many_sizes(layer: Stakes) -> bool:
    sizes = set()
    for kernel, _ in layer:
        sizes.add(kernel.shape)
        if len(sizes) >= thresholds.CHURN_SIZES:
            return True
    return False


def _seldom_reused(survey: Survey, layer: Stakes) -> bool:
    calls = sum(cost.count for kernel, _ in layer if (cost := survey.costs.get(kernel)))
    return calls <= thresholds.CHURN_CALLS_PER_SIZE * survey.launch.processes * len(layer)


def _fixed_part(shape: str) -> Hashable:
    """Return what the model decides of a shape. In a first pass, it differs layer by layer."""
    if not shape[0].isdigit():
        return _INPUT_SIZES.sub("", shape)
    dims = shape.partition(":")[0].split("x")
    # Channels come second in an image, and features last in text.
    return len(dims), dims[1] if len(dims) > 3 else dims[-1]


def _weights_part(weights: str) -> Hashable:
    dims = weights.split("x")
    if all(size == "1" for size in dims[:-2]):
        return tuple(dims[-2:])
    # In attention the second operand is an activation, with the head size as its short side.
    return min(dims[-2:], key=lambda size: (len(size), size))
