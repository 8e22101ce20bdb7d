"""Time lost to the types and copies of a framework's tensors. Its library words the advice."""

import math
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from kernlens.analysis.findings import reorders, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import KernelGroup, RunCosts, Stakes, fastest_ms, stake
from kernlens.model.costs import Cost
from kernlens.model.ops import Argument, FrameworkOp
from kernlens.model.sites import Kernel, Role


class Advice(NamedTuple):
    text: str
    remedy: str | None = None


class Copy(Enum):
    CAST = auto()
    LAYOUT = auto()
    JOIN = auto()
    PLAIN = auto()


_COPY_CAUSES = {
    Copy.CAST: "Tensors are cast from one type to another in every step.",
    Copy.LAYOUT: "Tensors are copied into another layout in every step.",
    Copy.JOIN: "Joining tensors copies all of them, each time.",
    Copy.PLAIN: "Tensors are copied as they are.",
}
_JOINS = ("cat", "stack")
_LAYOUT_OPS = ("transpose", "contiguous")


def tensors_of(kernel: Kernel) -> list[Argument]:
    """Return an op's inputs and results, without its scalars."""
    op = kernel.problem
    every = (*op.inputs, *op.outputs) if isinstance(op, FrameworkOp) else ()
    return [argument for argument in every if argument.dims]


def is_tiny(kernel: Kernel, cost: Cost) -> bool:
    """Whether an op costs only its call. Sizes tell where a slow or busy machine blurs times."""
    call_ms = fastest_ms(cost)
    if call_ms < thresholds.TINY_OP_MS:
        return True
    if call_ms >= thresholds.SLOWEST_TINY_OP_MS or not isinstance(
        op := kernel.problem, FrameworkOp
    ):
        return False
    parts = (part for given in (*op.inputs, *op.outputs) for part in given.items or (given,))
    sizes = [math.prod(part.dims) for part in parts if part.dims is not None]
    return bool(sizes) and max(sizes) <= thresholds.TINY_OP_ELEMENTS


def float64(costs: RunCosts, advice: Advice) -> Finding | None:
    if costs.drives_device:
        return None
    if not (stakes := costs.shared(_in_float64)):
        return None
    return wording.finding(
        costs,
        "float64",
        stakes,
        f"Ops on float64 take {wording.share_and_worst(costs, stakes)}.",
        "float64 moves twice the bytes of float32, and has fewer tuned kernels.",
        *advice,
    )


def _in_float64(costs: RunCosts) -> Stakes:
    # A Python number is a float64 scalar, which leaves a float32 tensor as it is.
    return costs.holding(
        lambda group: "f64" in (group.dtype or ""),
        thresholds.FLOAT64_SHARE,
        lambda kernel, _: any(tensor.type == "f64" for tensor in tensors_of(kernel)),
    )


def weight_conversion(costs: RunCosts, advice: Advice) -> Finding | None:
    if not (stakes := costs.shared(_converted_weights)):
        return None
    kernel = wording.worst(stakes)
    return wording.finding(
        costs,
        "weight-conversion",
        stakes,
        f"Converting tensors that have the size of a layer's weights takes "
        f"{wording.share_and_worst(costs, stakes)}, as often as the layer runs.",
        f"The weights are probably kept as {_stored_type(kernel)}, and converted for each call.",
        *advice,
    )


def _converted_weights(costs: RunCosts) -> Stakes:
    """Training changes the weights, so there they have to be converted again."""
    share = thresholds.WEIGHT_CONVERSION_SHARE
    if costs.run.conditions.trains or costs.drives_device:
        return []
    if not costs.matters(costs.time_in(_converts), share):
        return []
    as_weights, as_data = _uses(costs)
    by_size: dict[tuple[int, ...], list[tuple[Kernel, Cost]]] = defaultdict(list)
    for kernel, cost in costs.members(_converts):
        if (tensors := tensors_of(kernel)) and _stored_type(kernel):
            by_size[_size(tensors[0])].append((kernel, cost))
    stakes: Stakes = []
    for size, members in by_size.items():
        calls = sum(cost.count for _, cost in members)
        # Data of the same size may account for some of them, and loading for one each.
        needed = as_data.get(size, 0) + thresholds.REORDERS_PER_USE * as_weights.get(size, 0)
        if size in as_weights and calls > needed and (costs.all_recur or calls > len(members)):
            stakes += costs.steady(members)
    return stakes if costs.matters(stake(stakes), share) else []


def _converts(group: KernelGroup) -> bool:
    changes_type = group.role is Role.DATA_MOVEMENT and ":" in (group.dtype or "")
    return changes_type or "dequantize" in group.op.lower()


def _stored_type(kernel: Kernel) -> str | None:
    """Return the type that a conversion reads, if it does change a tensor's type."""
    tensors = tensors_of(kernel)
    if not tensors or (_copy_kind(kernel) is not Copy.CAST and kernel.role is Role.DATA_MOVEMENT):
        return None
    # An op that works in place names its destination first.
    return tensors[-1 if kernel.op.endswith("_") else 0].type


def _uses(costs: RunCosts) -> tuple[dict[tuple[int, ...], float], dict[tuple[int, ...], float]]:
    """Count by size how often products and convolutions take a tensor as weights, and as data."""
    as_weights: dict[tuple[int, ...], float] = defaultdict(float)
    as_data: dict[tuple[int, ...], float] = defaultdict(float)
    for kernel, cost in costs.members(lambda group: group.multiplies):
        if kernel.flops and len(factors := list(_factors(kernel))) > 1:
            as_data[_size(factors[-2])] += cost.count
            # In attention both factors are activations, with a batch.
            if len(factors[-1].dims or ()) == 2 or "conv" in kernel.op.lower():
                as_weights[_size(factors[-1])] += cost.count
    return as_weights, as_data


def _factors(kernel: Kernel) -> Iterator[Argument]:
    inputs = kernel.problem.inputs if isinstance(kernel.problem, FrameworkOp) else ()
    return (argument for argument in inputs if len(argument.dims or ()) > 1)


def _size(tensor: Argument) -> tuple[int, ...]:
    """Equal for a tensor and its transpose."""
    return tuple(sorted(size for size in tensor.dims or () if size != 1))


def copy_overhead(costs: RunCosts, advice: dict[Copy, Advice]) -> Finding | None:
    if costs.drives_device or not costs.time_in(lambda group: group.role is Role.COMPUTE):
        return None
    explained = {
        kernel for found in (_converted_weights, _in_float64) for kernel, _ in costs.shared(found)
    }
    stakes = costs.holding(
        lambda group: group.role is Role.DATA_MOVEMENT and not reorders.is_reorder(group),
        thresholds.STARVED_COPY_SHARE if costs.pool_is_starved else thresholds.COPY_SHARE,
        lambda kernel, cost: kernel not in explained and _copies_much(costs, kernel, cost),
    )
    if not stakes:
        return None
    kernel = wording.worst(stakes)
    kind = _copy_kind(kernel)
    return wording.finding(
        costs,
        "copy-overhead",
        stakes,
        f"Copies and casts take {wording.share_and_worst(costs, stakes)}, with "
        f"{wording.calls(costs, costs.kernels[kernel].count)}.",
        _COPY_CAUSES[kind],
        *advice[kind],
    )


def _copies_much(costs: RunCosts, kernel: Kernel, cost: Cost) -> bool:
    """A single copy may be loading, and a tiny one costs only its call."""
    return (costs.all_recur or cost.count > 1) and not is_tiny(kernel, cost)


def _copy_kind(kernel: Kernel) -> Copy:
    op, tensors = kernel.op.lower(), tensors_of(kernel)
    if op.endswith(_JOINS):
        return Copy.JOIN
    if len({tensor.type for tensor in tensors}) > 1:
        return Copy.CAST
    if op.endswith(_LAYOUT_OPS) or ":" in (kernel.layout or ""):
        return Copy.LAYOUT
    return Copy.PLAIN
