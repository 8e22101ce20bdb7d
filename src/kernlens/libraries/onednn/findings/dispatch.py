"""Time lost because oneDNN passed over its best kernels, with the reasons that it logs."""

import re
from collections import Counter

from kernlens.analysis.findings import reference, remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.instructions import stops_before_avx2
from kernlens.analysis.findings.reorders import CHANNELS_LAST
from kernlens.analysis.findings.run_costs import KernelGroup, RunCosts
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.costs import Cost
from kernlens.model.sites import Kernel
from kernlens.units import counted

# These say that an implementation is for another processor or another kind of problem.
_BESIDE_THE_POINT = re.compile(r"\bisa\b|skipping|depthwise|heuristic", re.IGNORECASE)
# gemm:jit, x64:gemm:jit, gemm_s8u8s32:jit, gemm:blas. On Arm, gemm:acl is the tuned kernel.
_GEMM = re.compile(r"(x64:)?i?gemm(_\w+)?:(jit|blas|mkl)|x64:gemm")
_REASONS = 2


def reference_fallback(costs: RunCosts) -> Finding | None:
    finding = reference.reference_fallback(costs)
    if finding is None:
        return None
    return _with_reasons(costs, finding, wording.worst(costs.shared(reference.reference_kernels)))


def gemm_convolution(costs: RunCosts) -> Finding | None:
    """The last resort before the reference copies each window out, then multiplies matrices."""
    if stops_before_avx2(costs):  # few direct kernels exist there
        return None
    stakes = costs.holding(_is_on_gemm, thresholds.GEMM_CONVOLUTION_SHARE, _copies_windows)
    if not stakes:
        return None
    kernel = wording.worst(stakes)
    remedy = None
    if CHANNELS_LAST.match(kernel.layout or ""):
        advice = (
            "Let the library choose the layout of the weights (format `any`), or change what no "
            "direct kernel takes: groups, dilation, padding or the data type."
        )
    else:
        advice = "Let the library choose the layouts (format `any`), or use channels-last."
        remedy = remedies.CHANNELS_LAST
    finding = wording.finding(
        costs,
        "gemm-convolution",
        stakes,
        f"The gemm path runs {counted(len(stakes), 'convolution')}, for "
        f"{wording.share(costs, stakes)}. The costliest is {wording.named(kernel)}, in "
        f"{kernel.impl}.{reference.tuned_twin(costs, kernel)}",
        "No direct kernel accepts it, so each window is copied out before it is multiplied.",
        advice,
        remedy,
    )
    return _with_reasons(costs, finding, kernel)


def _is_on_gemm(group: KernelGroup) -> bool:
    return group.op == "convolution" and group.tuned_on_cpu and bool(_GEMM.match(group.impl or ""))


def _copies_windows(kernel: Kernel, _: Cost) -> bool:
    """A 1x1 convolution without a stride is a matrix product as it stands."""
    primitive = primitive_of(kernel)
    return not primitive or any(w.kernel * w.stride > 1 for w in primitive.problem.windows)


def _with_reasons(costs: RunCosts, finding: Finding, kernel: Kernel) -> Finding:
    if reasons := _reasons(costs, kernel):
        return finding._replace(cause=reasons)
    asked = re.search("dispatch|all", wording.setting(costs, "ONEDNN_VERBOSE") or "")
    if costs.format.library != "onednn" or costs.run.dispatches or asked:
        return finding
    how = "From oneDNN 3.2, ONEDNN_VERBOSE=1,dispatch prints the reason."
    return finding._replace(advice=f"{finding.advice} {how}")


def _reasons(costs: RunCosts, kernel: Kernel) -> str | None:
    of_op = [found for found in costs.run.dispatches if found.op == kernel.op]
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
