"""Time lost to the library's choice of kernel and layout."""

import heapq
import re
from collections import Counter
from math import prod

from kernlens.analysis.findings import thresholds, words
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Family, Member, Stakes, Survey, stake
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.sites import Kernel
from kernlens.units import counted

# ref:any, ocl:ref, gemm:ref, bnorm_ref:any, conv:any+ref:any, OpenVINO's ref_any_FP32.
# ref_fused_convolution only chains other kernels, which it names after a +.
_REFERENCE = re.compile(r"(?<![a-z0-9])ref(?![a-z]|_fused)")
# The tuned RNN is named ref too, and zero_pad has no other implementation.
_ORDINARILY_REFERENCE = re.compile(r"rnn|lstm|gru|zero_pad", re.IGNORECASE)
_REORDER = re.compile(r"reorder(input|output)?|aten::to_mkldnn", re.IGNORECASE)
# These say that an implementation is for another processor or another kind of problem.
_BESIDE_THE_POINT = re.compile(r"\bisa\b|skipping|depthwise|heuristic", re.IGNORECASE)
# These list the nodes of a graph, and each node runs in every step.
_GRAPH_FORMATS = ("openvino", "ort-profile")
_WEIGHTS_LOOKED_UP = 500
_REASONS = 2


def is_reference(family: Family) -> bool:
    return bool(_REFERENCE.search(family.impl or "")) and not _ORDINARILY_REFERENCE.search(
        family.op
    )


def reference_fallback(survey: Survey) -> Finding | None:
    """Reference kernels accept anything, and can be a hundred times slower than tuned ones."""
    if not survey.holding(is_reference, thresholds.REFERENCE_SHARE):
        return None
    stakes = survey.steady(
        (kernel, cost)
        for kernel, cost in survey.members(is_reference)
        if kernel.op != "reorder" or cost.count > survey.run.processes  # not loading
    )
    if not survey.matters(stake(stakes), thresholds.REFERENCE_SHARE):
        return None
    kernel = words.worst(stakes)
    reasons = _reasons(survey, kernel)
    advice = (
        "Remove what stands in the way: a fixed layout, a data type, a post-op or its mask, or "
        "inputs whose layouts differ."
    )
    if survey.format == "onednn" and not reasons:
        advice += " From oneDNN 3.2, ONEDNN_VERBOSE=1,dispatch prints the reason."
    return words.finding(
        "reference-fallback",
        stakes,
        f"A reference implementation runs {counted(len(stakes), 'kernel')}, for "
        f"{words.share(survey, stakes)}. The costliest is {words.named(kernel)}, in {kernel.impl}.",
        reasons or "No tuned kernel accepts this problem as it is posed.",
        advice,
    )


def _reasons(survey: Survey, kernel: Kernel) -> str | None:
    of_op = [found for found in survey.run.dispatches if found.op == kernel.op]
    exact = [found for found in of_op if found.shape == kernel.shape]
    # Many dispatch lines name no problem, so they may be about another kernel of this op.
    vague = [found for found in of_op if not found.shape]
    telling = [found for found in exact + vague if not _BESIDE_THE_POINT.search(found.reason)]
    chosen = [found for found in telling if found.shape] or telling or exact or vague
    if not chosen:
        return None
    quotes = []
    for reason, _ in Counter(found.reason for found in chosen).most_common(_REASONS):
        impl = next(found.impl for found in chosen if found.reason == reason)
        quotes.append(f'"{reason}" ({impl.rstrip(":")})' if impl else f'"{reason}"')
    whose = "" if chosen[0].shape else f" (for this or another {kernel.op})"
    return f"The library says why it passed over tuned kernels{whose}: {'; '.join(quotes)}."


def _is_reorder(family: Family) -> bool:
    return bool(_REORDER.fullmatch(family.op))


def reorder_overhead(survey: Survey, explained: Stakes) -> Finding | None:
    """Reorders compute nothing. Those that run once, to load weights or fill a test, are fine."""
    if not survey.holding(_is_reorder, thresholds.REORDER_SHARE):
        return None
    users = list(survey.members(lambda family: not _is_reorder(family)))
    uses = _uses_of_weights(users)
    # A small reorder that waits for its threads is slow for a reason that is not the layout.
    skipped = {kernel.key for kernel, _ in explained}
    recurring = [found for found in _recurring(survey, users, uses) if found[0].key not in skipped]
    stakes = survey.steady(recurring)
    # Loading is left out of both sides, so that a short run is judged like a long one.
    work = stake(survey.steady(users)) + stake(stakes)
    if stake(stakes) < max(thresholds.REORDER_SHARE * work, thresholds.STAKE_MS):
        return None
    kernel = words.worst(stakes)
    calls = sum(cost.count for _, cost in recurring)
    if _elements(kernel) in uses:
        cause = "It has the size of a layer's weights, so they are converted again for each call."
        advice = "Reorder the weights once and keep them: freeze or prepack the model."
    else:
        cause = "Tensors are converted to a kernel's layout, or back, in every step."
        advice = (
            "Pass the chosen layout from layer to layer (channels-last, or format `any`), and "
            "reorder weights only once."
        )
    layouts = f", {kernel.layout.replace(':', ' to ', 1)}," if kernel.layout else ""
    return words.finding(
        "reorder-overhead",
        stakes,
        f"Recurring reorders take {words.share(survey, stakes)} in {counted(calls, 'call')}. "
        f"The costliest, {words.named(kernel)}{layouts or ','} runs "
        f"{counted(survey.costs[kernel].count, 'time')}.",
        cause,
        advice,
    )


def _recurring(survey: Survey, users: list[Member], uses: Counter[int]) -> list[Member]:
    if not users:  # reorders are what is being measured
        return []
    if survey.format in _GRAPH_FORMATS:
        return list(survey.members(_is_reorder))
    once = survey.run.processes
    large = thresholds.STEP_KERNEL_SHARE * sum([cost.total for _, cost in users])
    counts = [cost.count for _, cost in users if cost.total >= large]
    if counts and max(counts) <= once:  # a single pass, or a test that fills and checks tensors
        return []
    steps = min((count for count in counts if count > once), default=0)
    return [
        (kernel, cost)
        for kernel, cost in survey.members(_is_reorder)
        if cost.count > max(once, thresholds.REORDERS_PER_USE * uses.get(_elements(kernel), steps))
    ]


def _uses_of_weights(users: list[Member]) -> Counter[int]:
    """Count calls by the size of their weights. Twelve equal layers load theirs twelve times."""
    uses: Counter[int] = Counter()
    for kernel, cost in heapq.nlargest(_WEIGHTS_LOOKED_UP, users, key=lambda user: user[1].total):
        if (primitive := primitive_of(kernel)) and "backward" not in primitive.prop_kind:
            for tensor, dims in zip(primitive.tensors, primitive.dims, strict=True):
                if tensor.name.startswith("wei") and dims:
                    uses[prod(dims)] += round(cost.count)
    return uses


def _elements(reorder: Kernel) -> int:
    shapes = primitive.problem.shapes if (primitive := primitive_of(reorder)) else ()
    return prod(shapes[0]) if shapes else -1
