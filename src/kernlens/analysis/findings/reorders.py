"""Time lost to converting tensors between layouts."""

import re
from collections.abc import Callable, Iterable

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import KernelGroup, Member, Rule, RunCosts, stake
from kernlens.model.sites import Kernel
from kernlens.units import counted

_REORDER = re.compile(r"reorder(input|output)?|aten::to_mkldnn", re.IGNORECASE)
CHANNELS_LAST = re.compile(r"\b(acb|acdb|acdeb|nwc|nhwc|ndhwc)\b")
_BLOCKED = re.compile(r"\d[a-z]\b")


def is_reorder(group: KernelGroup) -> bool:
    return bool(_REORDER.fullmatch(group.op))


def is_no_reorder(group: KernelGroup) -> bool:
    return not is_reorder(group)


def reorder_overhead(
    costs: RunCosts,
    uses_as_weights: Callable[[Kernel], float | None] = lambda reorder: None,
    explained: Iterable[Kernel] = (),
) -> Finding | None:
    """Reorders compute nothing. Those that run once, to load weights or fill a test, are fine.

    `uses_as_weights` counts the calls of the kernels whose weights have a reorder's size.
    """
    if costs.pool_is_starved or not costs.holding(is_reorder, thresholds.REORDER_SHARE):
        return None
    users = list(costs.members(is_no_reorder))
    skipped = set(explained)
    recurring = [m for m in _recurring(costs, users, uses_as_weights) if m[0] not in skipped]
    stakes = costs.steady(recurring)
    # Loading is left out of both sides, so that a short run is judged like a long one.
    work = costs.whole if costs.run.steps else stake(costs.steady(users)) + stake(stakes)
    if stake(stakes) < max(thresholds.REORDER_SHARE * work, thresholds.STAKE_MS):
        return None
    kernel = wording.worst(stakes)
    calls = sum(cost.count for _, cost in recurring)
    remedy = None
    if uses_as_weights(kernel):
        remedy = remedies.PACK_WEIGHTS
        cause = "It has the size of a layer's weights, so they are converted again for each call."
        advice = "Reorder the weights once and keep them: freeze or prepack the model."
    else:
        cause = "Tensors are converted to a kernel's layout, or back, in every step."
        advice = (
            "Pass the chosen layout from layer to layer (channels-last, or format `any`), and "
            "reorder weights only once."
        )
        if CHANNELS_LAST.search(kernel.layout or "") and _BLOCKED.search(kernel.layout or ""):
            advice = "Keep the blocked layout between layers (format `any`), or freeze the model."
        elif costs.format.lists_nodes:
            advice = (
                "The runtime converts around each node that lacks its layout: replace or move "
                "the nodes beside the costliest reorders."
            )
        else:
            remedy = remedies.CHANNELS_LAST
    changes = [f.replace(":", " to ", 1) for f in (kernel.dtype, kernel.layout) if f and ":" in f]
    return wording.finding(
        costs,
        "reorder-overhead",
        stakes,
        f"Recurring reorders take {wording.share(costs, stakes)} in {wording.calls(costs, calls)}. "
        f"The costliest, {', '.join([wording.named(kernel), *changes])}, runs "
        f"{counted(round(costs.kernels[kernel].count), 'time')}.",
        cause,
        advice,
        remedy,
    )


def _recurring(
    costs: RunCosts, users: list[Member], uses_as_weights: Callable[[Kernel], float | None]
) -> list[Member]:
    if not users:  # reorders are what is being measured
        return []
    if costs.all_recur:
        return list(costs.members(is_reorder))
    once = costs.run.processes
    large = thresholds.STEP_KERNEL_SHARE * sum([cost.total for _, cost in users])
    counts = [cost.count for _, cost in users if cost.total >= large]
    if counts and max(counts) <= once:  # a single pass, or a test that fills and checks tensors
        return []
    steps = min((count for count in counts if count > once), default=0)
    return [
        (kernel, cost)
        for kernel, cost in costs.members(is_reorder)
        if cost.count > once
        and cost.count > thresholds.REORDERS_PER_USE * (uses_as_weights(kernel) or steps)
    ]


RULES: dict[str, Rule] = {"reorder-overhead": reorder_overhead}
