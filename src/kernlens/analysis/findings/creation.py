"""Time lost to creating primitives. Only cache misses count: a hit builds nothing."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import cast

from kernlens.analysis.findings import thresholds, words
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Stakes, Survey, stake
from kernlens.profile import CREATE_TIME, Cost, Kernel

# In a descriptor such as mb1_ic80oc192_ih5oh5kh3: the batch, the image, and a sequence's steps.
_INPUT_SIZES = re.compile(r"(?:mb|t|[iop][dhw])-?\d+")


def _misses(survey: Survey) -> Stakes:
    created = cast(dict[Kernel, Cost], survey.launch.costs.get(CREATE_TIME, {}))
    return [
        (kernel, cost.total - max(cost.count - misses, 0) * (cost.best or 0))
        for kernel, misses in survey.launch.cache_misses.items()
        if misses and (cost := created.get(kernel))
    ]


def creation_overhead(survey: Survey) -> Finding | None:
    """Creating a primitive generates its code, which pays off only if it then runs for long."""
    stakes = _misses(survey)
    time, misses, once = stake(stakes), survey.launch.cache_misses, survey.launch.processes
    if time < thresholds.REPEATED_CREATION_SHARE * survey.total:
        return None
    again = [(kernel, ms * (1 - once / n)) for kernel, ms in stakes if (n := misses[kernel]) > once]
    floor_ms = max(
        thresholds.REPEATED_CREATION_SHARE * survey.total, thresholds.REPEATED_CREATION_MS
    )
    kernel = words.worst(stakes)
    if stake(again) >= floor_ms:
        kernel = words.worst(again)
        cause = "The same primitives are built again and again, so the cache is off or too small."
        advice = "Keep primitives and reuse them, or raise ONEDNN_PRIMITIVE_CACHE_CAPACITY."
        if given := words.setting(survey, "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            advice = f"The run had {given}: raise it, or keep primitives and reuse them."
    elif stake(_churning(survey, stakes)[0]) >= floor_ms:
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
        stakes,
        f"Creating primitives takes {words.ms(time)}, against {words.ms(survey.total)} of "
        f"execution: {words.named(kernel)} is built {often}, in "
        f"{words.ms(dict(stakes)[kernel])}.",
        cause,
        advice,
    )


def shape_churn(survey: Survey) -> Finding | None:
    """A primitive is built for exact sizes, so an input of a new size misses the cache."""
    stakes, layer = _churning(survey, _misses(survey))
    if not survey.matters(stake(stakes), thresholds.CHURN_SHARE):
        return None
    first, second = layer[0][0], layer[1][0]
    runtime = ", or give matmul run-time dimensions" if first.op == "matmul" else ""
    return words.finding(
        "shape-churn",
        stakes,
        f"One {first.op} is built for {len(layer):,} different sizes, such as {first.id} "
        f"({first.shape}) and {second.id} ({second.shape}). Cache misses on new sizes take "
        f"{words.ms(stake(stakes))}, against {words.ms(survey.total)} of execution.",
        "The inputs keep changing size, and each size needs its own primitive.",
        f"Pad or bucket the inputs to a few sizes{runtime}. If the sizes do recur, raise "
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY.",
    )


def _churning(survey: Survey, misses: Stakes) -> tuple[Stakes, Stakes]:
    """Return the misses of all layers that are built for many sizes, and of the costliest one."""
    if not survey.matters(stake(misses), thresholds.CHURN_SHARE):
        return [], []
    layers: dict[Hashable, Stakes] = defaultdict(list)
    for miss in misses:
        kernel = miss[0]
        if kernel.shape and kernel.op != "reorder":  # weights come in many sizes in any network
            key = kernel.op, kernel.prop_kind, kernel.dtype, kernel.fusion, _fixed_part(kernel)
            layers[key].append(miss)
    many = [
        layer
        for layer in layers.values()
        if len({kernel.shape for kernel, _ in layer}) >= thresholds.CHURN_SIZES
    ]
    if not survey.matters(sum(map(stake, many)), thresholds.RECURRING_CHURN_SHARE):
        many = [layer for layer in many if _seldom_reused(survey, layer)]
    return [miss for layer in many for miss in layer], max(many, key=stake, default=[])


def _seldom_reused(survey: Survey, layer: Stakes) -> bool:
    calls = sum(cost.count for kernel, _ in layer if (cost := survey.costs.get(kernel)))
    return calls <= thresholds.CHURN_CALLS_PER_SIZE * survey.launch.processes * len(layer)


def _fixed_part(kernel: Kernel) -> Hashable:
    """Return what the model decides of a shape. In a first pass, it differs layer by layer."""
    shape = kernel.shape or ""
    if not shape[0].isdigit():
        return _INPUT_SIZES.sub("", shape)
    if kernel.op == "matmul":
        *batch, depth, width = ["1", *shape.rpartition(":")[2].split("x")]
        # In attention the second operand is an activation, with the head size as its short side.
        attention = any(size != "1" for size in batch)
        return min(depth, width, key=lambda n: (len(n), n)) if attention else (depth, width)
    dims = shape.partition(":")[0].split("x")
    # Three dimensions are channels and time in audio, and tokens and features in text.
    return len(dims), dims[1] if len(dims) > 3 else dims[-1]
