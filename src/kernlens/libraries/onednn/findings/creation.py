"""Time lost to creating primitives. Only cache misses count: a hit builds nothing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import cast

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import RunCosts, Stakes, stake
from kernlens.model.costs import CREATE_TIME, Cost
from kernlens.model.sites import Kernel

# In a descriptor such as mb1_ic80oc192_ih5oh5kh3: the batch, the image, and a sequence's steps.
_INPUT_SIZES = re.compile(r"(?:mb|t|[iop][dhw])-?\d+")


class Misses:
    """A launch's cache misses, sorted in one pass: there can be hundreds of thousands."""

    def __init__(self, costs: RunCosts) -> None:
        self.all: Stakes = []
        self.again: Stakes = []
        """What it cost to build a kernel that its process had built before."""
        created = cast(dict[Kernel, Cost], costs.run.costs.get(CREATE_TIME, {}))
        # By key, since hashing a Kernel runs Python code.
        counts = {kernel.key: count for kernel, count in costs.run.cache_misses.items()}
        once = costs.run.processes
        for kernel, cost in created.items():
            if count := counts.get(kernel.key):
                time = cost.total
                if cost.count > count:  # the others are hits, which are the quickest
                    time -= (cost.count - count) * (cost.best or 0)
                self.all.append((kernel, time))
                if count > once:
                    self.again.append((kernel, time * (1 - once / count)))
        self.total = stake(self.all)
        matters = costs.matters(self.total, thresholds.CHURN_SHARE)
        self.layers = _churning_layers(costs, self.all) if matters else []
        """The layers that are built for many sizes, costliest first."""
        self.churning: Stakes = list(chain.from_iterable(self.layers))


def creation_overhead(costs: RunCosts) -> Finding | None:
    """Creating a primitive generates its code, which pays off only if it then runs for long."""
    built = costs.shared(Misses)
    time, misses = built.total, costs.run.cache_misses
    floor_ms = max(
        thresholds.REPEATED_CREATION_SHARE * costs.whole, thresholds.REPEATED_CREATION_MS
    )
    if time < floor_ms:
        return None
    kernel, kernel_ms = max(built.all, key=itemgetter(1))
    remedy = None
    if stake(built.again) >= floor_ms:
        remedy = remedies.PRIMITIVE_CACHE
        kernel = wording.worst(built.again)
        kernel_ms = next(ms for other, ms in built.all if other is kernel)
        cause = "The same primitives are built again and again, so the cache is off or too small."
        advice = "Keep primitives and reuse them, or raise ONEDNN_PRIMITIVE_CACHE_CAPACITY."
        if given := wording.setting(costs, "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            advice = f"The run had {given}: raise it, or keep primitives and reuse them."
    elif stake(built.churning) >= floor_ms:
        cause = "New sizes keep coming, and each needs its own primitive."
        advice = "Pad the inputs to a few fixed sizes."
    elif any(time >= max(ms, share * costs.whole) for ms, share in thresholds.ONE_OFF_CREATION):
        cause = "Each is built once, so this delays the first result and not the later ones."
        advice = (
            "Create primitives at start-up and reuse them. If one is very slow to build, try a "
            "newer library."
        )
    else:
        return None
    often = "once" if misses[kernel] == 1 else f"{misses[kernel]:,} times"
    return wording.finding(
        costs,
        "creation-overhead",
        built.all,
        f"Creating primitives takes {wording.ms(time)}, against {wording.ms(costs.total)} of "
        f"execution: {wording.named(kernel)} is built {often}, in "
        f"{wording.ms(kernel_ms)}.",
        cause,
        advice,
        remedy,
    )


def shape_churn(costs: RunCosts) -> Finding | None:
    """A primitive is built for exact sizes, so an input of a new size misses the cache."""
    built = costs.shared(Misses)
    stakes = built.churning
    if not costs.matters(stake(stakes), thresholds.CHURN_SHARE):
        return None
    layer = built.layers[0]
    first, second = layer[0][0], next(k for k, _ in layer if k.shape != layer[0][0].shape)
    runtime = ", or give matmul run-time dimensions" if first.op == "matmul" else ""
    return wording.finding(
        costs,
        "shape-churn",
        stakes,
        f"One {first.op} is built {len(layer):,} times over for new sizes, such as {first.id} "
        f"({first.shape}) and {second.id} ({second.shape}). Cache misses on new sizes take "
        f"{wording.ms(stake(stakes))}, against {wording.ms(costs.total)} of execution.",
        "The inputs keep changing size, and each size needs its own primitive.",
        f"Pad or bucket the inputs to a few sizes{runtime}. If the sizes do recur, raise "
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY.",
    )


def _churning_layers(costs: RunCosts, misses: Stakes) -> list[Stakes]:
    many: list[Stakes] = []
    # Weights come in many sizes in any network, and so do their reorders.
    left = [miss for miss in misses if miss[0].shape and miss[0].op != "reorder"]
    for fixed_part in (_fixed_part, _other_fixed_part):
        layers, left = _layers(left, fixed_part), []
        for layer in layers:
            if _has_many_sizes(layer):
                many.append(layer)
            else:
                left += layer
    if not costs.matters(sum(map(stake, many)), thresholds.RECURRING_CHURN_SHARE):
        many = [layer for layer in many if _seldom_reused(costs, layer)]
    return sorted(many, key=stake, reverse=True)


def _layers(misses: Stakes, fixed_part: Callable[[str, str], Hashable]) -> list[Stakes]:
    layers: dict[Hashable, Stakes] = defaultdict(list)
    for miss in misses:
        kernel = miss[0]
        if (fixed := fixed_part(kernel.op, kernel.shape or "")) is not None:
            layers[kernel.op, kernel.prop_kind, kernel.dtype, kernel.fusion, fixed].append(miss)
    return list(layers.values())


def _has_many_sizes(layer: Stakes) -> bool:
    work: dict[str | None, float] = {}
    for kernel, _ in layer:
        work[kernel.shape] = kernel.flops or kernel.bytes_moved or 0
        if len(work) >= thresholds.CHURN_SIZES:
            return True
    if len(work) < thresholds.CHURN_CLOSE_SIZES:
        return False
    return max(work.values()) < min(work.values()) * thresholds.CHURN_CLOSE_STEP ** (len(work) - 1)


def _seldom_reused(costs: RunCosts, layer: Stakes) -> bool:
    calls = sum(cost.count for kernel, _ in layer if (cost := costs.kernels.get(kernel)))
    return calls <= thresholds.CHURN_CALLS_PER_SIZE * costs.run.processes * len(layer)


def _fixed_part(op: str, shape: str) -> Hashable:
    """Return what the model decides of a shape. In a first pass, it differs layer by layer."""
    if op == "matmul":
        return _weights(shape.rpartition(":")[2])[0]
    if not shape[0].isdigit():
        return _INPUT_SIZES.sub("", shape)
    # Channels come second in an image, and features last in text.
    operands = (operand.split("x") for operand in shape.split(":"))
    return tuple((len(dims), dims[1] if len(dims) > 3 else dims[-1]) for dims in operands)


def _other_fixed_part(op: str, shape: str) -> Hashable:
    """Return the second guess, for the shapes that don't say which size is the input's."""
    if op == "matmul":
        return _weights(shape.rpartition(":")[2])[1]
    dims = shape.split("x")
    return dims[1] if len(dims) == 3 else None  # channels come second in sound


@lru_cache(maxsize=1024)
def _weights(operand: str) -> tuple[Hashable, Hashable]:
    dims = operand.split("x")
    if all(size == "1" for size in dims[:-2]):
        return tuple(dims[-2:]), None
    # In attention the second operand is an activation, and either side can be the head size.
    return dims[-2], dims[-1]
