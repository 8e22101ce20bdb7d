"""Time in a library's plain fallback code, which can be a hundred times slower than tuned code."""

from collections.abc import Sequence

from kernlens.analysis.findings import thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts, Stakes, fastest_ms
from kernlens.model.costs import Cost
from kernlens.model.sites import KERNEL_FIELDS, Kernel, Role
from kernlens.units import counted


def reference_kernels(costs: RunCosts) -> Stakes:
    def is_not_loading(kernel: Kernel, cost: Cost) -> bool:
        moves = kernel.role is Role.DATA_MOVEMENT
        return not moves or costs.all_recur or cost.count > costs.run.processes

    return costs.holding(lambda g: g.is_reference, thresholds.REFERENCE_SHARE, is_not_loading)


def reference_fallback(costs: RunCosts) -> Finding | None:
    if not (stakes := costs.shared(reference_kernels)):
        return None
    kernel = wording.worst(stakes)
    return wording.finding(
        costs,
        "reference-fallback",
        stakes,
        f"A reference implementation runs {counted(len(stakes), 'kernel')}, for "
        f"{wording.share(costs, stakes)}. The costliest is {wording.named(kernel)}, in "
        f"{kernel.impl}.{tuned_twin(costs, kernel)}",
        "No tuned kernel accepts this problem as it is posed.",
        "Remove what stands in the way: a fixed layout, a data type, a post-op or its mask, or "
        "inputs whose layouts differ.",
    )


def tuned_twin(costs: RunCosts, kernel: Kernel) -> str:
    """Say how the most similar kernel of the same sizes differs, if a tuned one ran."""
    tuned = costs.members(
        lambda group: (
            (group.op, group.device) == (kernel.op, kernel.device)
            and group.impl != kernel.impl
            and not group.is_reference
        )
    )
    twins = [
        (changes, twin, cost)
        for twin, cost in tuned
        if kernel.shape
        and twin.shape == kernel.shape
        and _direction(twin) == _direction(kernel)
        and (changes := _changes(kernel, twin))
    ]
    if not twins:
        return ""
    changes, twin, cost = min(twins, key=lambda found: len(found[0]))
    listed = "; ".join(
        f"{name} {there or 'none'} in place of {here or 'none'}" for name, here, there in changes
    )
    return (
        f" The same sizes run in {twin.impl} as {twin.id}, in {wording.ms(fastest_ms(cost))} "
        f"against {wording.ms(fastest_ms(costs.kernels[kernel]))}, with {listed}."
    )


def _direction(kernel: Kernel) -> str | None:
    return "forward" if (kernel.prop_kind or "").startswith("forward") else kernel.prop_kind


def _changes(kernel: Kernel, twin: Kernel) -> Sequence[tuple[str, str, str]]:
    changes = kernel.problem.changes_to(twin.problem) if kernel.problem and twin.problem else ()
    if not changes:
        names = (field.name for field in KERNEL_FIELDS if field.change)
        changes = [(name, getattr(kernel, name), getattr(twin, name)) for name in names]
    return [c for c in changes if c[0] not in ("impl", "node") and c[1] != c[2]]


RULES: dict[str, Rule] = {"reference-fallback": reference_fallback}
