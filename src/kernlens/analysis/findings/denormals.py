"""Time lost to numbers so near zero that many processors take a slow path for each one.

A profile holds no values, so it can only suspect them: the same work is far slower in one place.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from operator import itemgetter
from typing import NamedTuple

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.instructions import stops_before_avx2
from kernlens.analysis.findings.run_costs import (
    KernelGroup,
    OperandBytes,
    Rule,
    RunCosts,
    fastest_ms,
)
from kernlens.model.costs import Cost
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Kernel, Role
from kernlens.units import amount


class _Suspect(NamedTuple):
    origin: Origin
    kernel: Kernel
    excess_ms: float
    evidence: str


class _Use(NamedTuple):
    """One layer's calls of a kernel."""

    call_ms: float
    calls: float
    origin: Origin
    kernel: Kernel


def denormals(costs: RunCosts, operand_bytes: OperandBytes = lambda kernel: 0) -> Finding | None:
    # A library's log of one step has too few calls, and the step's own rows show the same.
    in_one_step = costs.format.is_log and costs.run.steps
    if costs.drives_device or costs.is_cold or costs.is_starved or in_one_step:
        return None
    for search in (_slow_in_one_layer(costs), _slow_among_its_kind(costs, operand_bytes)):
        suspects = list(search)
        if costs.matters(sum(found.excess_ms for found in suspects), thresholds.DENORMAL_SHARE):
            break
    else:
        return None
    stakes, places = wording.by_kernel(suspect[:3] for suspect in suspects)
    worst = max(suspects, key=lambda suspect: suspect.excess_ms)
    return wording.finding(
        costs,
        "denormals",
        stakes,
        f"{worst.evidence} That adds {wording.share(costs, stakes)}.",
        "Its data may hold denormal numbers, which are slow on many processors. Only a trial "
        "can tell.",
        "Flush them to zero: torch.set_flush_denormal(True), session.set_denormal_as_zero in "
        "ONNX Runtime, or the FTZ and DAZ flags in each thread.",
        remedies.DENORMALS,
        None if worst.origin is NO_ORIGIN else places,
    )


def _computes_on_floats(group: KernelGroup) -> bool:
    floats = (group.dtype or "").startswith(("f32", "f64"))
    return floats and group.tuned_on_cpu and group.role is Role.COMPUTE


def _is_timed_often(costs: RunCosts, cost: Cost) -> bool:
    """Any one call can be interrupted."""
    calls = cost.first.count + cost.later.count
    if not calls and costs.run.steps:
        calls = costs.run.steps.count
    return calls >= thresholds.DENORMAL_CALLS


def _slow_in_one_layer(costs: RunCosts) -> Iterator[_Suspect]:
    if not costs.run.origins:
        return
    twins: dict[Hashable, list[_Use]] = defaultdict(list)
    for origin, kernel, cost in costs.by_origin():
        comparable = origin.layer is not None and kernel.shape and cost.count
        if (
            comparable
            and _is_timed_often(costs, cost)
            and _computes_on_floats(KernelGroup.of(kernel))
        ):
            # Each node of a graph is a kernel of its own. Elsewhere the key says more.
            work = (kernel.op, kernel.shape, kernel.dtype, kernel.impl)
            same = work if kernel.node else kernel.key
            twins[same].append(_Use(fastest_ms(cost), cost.count, origin, kernel))
    for uses in twins.values():
        fast = min(uses, key=lambda use: use.call_ms)
        # An op that returns its input, or hands its work to another, is no measure.
        if fast.call_ms < thresholds.TINY_OP_MS:
            continue
        slow_ms = max(
            thresholds.DENORMAL_FACTOR * fast.call_ms, fast.call_ms + thresholds.DENORMAL_EXCESS_MS
        )
        for use in uses:
            if use.call_ms >= slow_ms and use.origin.layer != fast.origin.layer:
                yield _Suspect(
                    use.origin,
                    use.kernel,
                    (use.call_ms - fast.call_ms) * use.calls,
                    f"{wording.named(use.kernel)} takes {wording.ms(use.call_ms)} a call in "
                    f"{wording.layer(use.origin)}, and the same work {wording.ms(fast.call_ms)} "
                    f"in {wording.layer(fast.origin)}.",
                )


def _slow_among_its_kind(costs: RunCosts, operand_bytes: OperandBytes) -> Iterator[_Suspect]:
    """Compare the rates of large products and convolutions that one implementation runs."""
    for group in costs.groups(lambda group: group.multiplies and _computes_on_floats(group)):
        if not costs.matters(costs.time_in(group.__eq__), thresholds.DENORMAL_SHARE):
            continue
        rates = [
            (kernel.flops / call_ms, kernel, cost)
            for kernel, cost in costs.costliest(group)
            if kernel.flops
            and kernel.flops >= thresholds.ARITHMETIC_FLOPS
            and _is_timed_often(costs, cost)
            and (call_ms := fastest_ms(cost))
        ]
        if not rates:
            continue
        best, peer, _ = max(rates, key=itemgetter(0))
        against = f"the same implementation gives {peer.id} {amount(best / 1e6)}"
        if (peak := _core_peak(costs, group)) > 2 * best:
            best, against = peak / 2, f"one core of this machine can do {amount(peak / 1e6)}"
        # Many threads leave a small kernel far below a large one, but not below one core.
        slow = min(best / thresholds.DENORMAL_RATE_FACTOR, thresholds.CORE_FLOPS_PER_MS / 2)
        for rate, kernel, cost in rates:
            if rate <= slow and _is_bound_by_arithmetic(kernel, operand_bytes):
                yield _Suspect(
                    NO_ORIGIN,
                    kernel,
                    fastest_ms(cost) * cost.count * (1 - rate / best),
                    f"{wording.named(kernel)} reaches {amount(rate / 1e6)} GFLOP/s at best, where "
                    f"{against}.",
                )


def _core_peak(costs: RunCosts, group: KernelGroup) -> float:
    """Return one core's operations in a millisecond; 0 unless the run could have reached them."""
    run = costs.run
    if run.machine is None or run.conditions.run_queue_share is None or stops_before_avx2(costs):
        return 0
    from kernlens import machine

    peak = machine.peak(run.machine)
    return 1e6 * ((peak and peak.arithmetic(group.dtype, 1)) or 0)


def _is_bound_by_arithmetic(kernel: Kernel, operand_bytes: OperandBytes) -> bool:
    size = kernel.bytes_moved or operand_bytes(kernel)
    return 0 < thresholds.ARITHMETIC_FLOPS_PER_BYTE * size <= (kernel.flops or 0)


RULES: dict[str, Rule] = {"denormals": denormals}
