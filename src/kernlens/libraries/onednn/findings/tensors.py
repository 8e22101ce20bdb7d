"""The general rules on threads and reorders, with what oneDNN's log says of each tensor's size."""

from collections import defaultdict
from math import prod

from kernlens.analysis.findings import denormals, remedies, reorders, threads, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Member, RunCosts, Stakes, costliest, stake
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.sites import Kernel, Role
from kernlens.units import counted

_LOOKED_UP = 500


def thread_count(costs: RunCosts) -> Finding | None:
    return threads.thread_count(costs, costs.shared(_stalled), "OMP_NUM_THREADS")


def denormal_numbers(costs: RunCosts) -> Finding | None:
    return None if costs.shared(_stalled) else denormals.denormals(costs, _operand_bytes)


def reorder_overhead(costs: RunCosts) -> Finding | None:
    if not costs.matters(costs.time_in(reorders.is_reorder), thresholds.REORDER_SHARE):
        return None
    # Twelve equal layers load their weights twelve times, so uses are counted by size.
    uses: dict[int | None, float] = defaultdict(float)
    for kernel, cost in costliest(costs.members(reorders.is_no_reorder), _LOOKED_UP):
        for size in _weights(kernel):
            uses[size] += cost.count
    # A small reorder that waits for its threads is slow for a reason that is not the layout.
    stalled = [kernel for kernel, _ in costs.shared(_stalled)]
    found = reorders.reorder_overhead(costs, lambda reorder: uses.get(_elements(reorder)), stalled)
    return found or (None if stalled else _in_one_pass(costs))


def _in_one_pass(costs: RunCosts) -> Finding | None:
    """Weights that are loaded are reordered all at once, and not each just before its kernel."""
    if len(costs.kernels) > 10 * _LOOKED_UP:
        return None
    pairs: list[tuple[Member, Member]] = []
    before: list[Member] = []
    copies = 0
    for kernel, cost in costs.kernels.items():
        if kernel.role is not Role.DATA_MOVEMENT:
            sizes = _weights(kernel)
            own = [m for m in before if _elements(m[0]) in sizes and m[1].count >= cost.count]
            if own and own[-1][1].total >= thresholds.ONE_PASS_FACTOR * cost.total:
                pairs.append((own[-1], (kernel, cost)))
            before = []
        elif ":" in f"{kernel.layout}{kernel.dtype}":
            before.append((kernel, cost))
        else:
            copies += 1  # it changes nothing: a test fills or checks a tensor
    stakes = costs.steady(reorder for reorder, _ in pairs)
    if len(pairs) < max(thresholds.ONE_PASS_LAYERS, copies + 1):
        return None
    if not costs.matters(stake(stakes), thresholds.REORDER_SHARE):
        return None
    (reorder, spent), (user, used) = max(pairs, key=lambda pair: pair[0][1].total)
    return wording.finding(
        costs,
        "reorder-overhead",
        stakes,
        f"{counted(len(pairs), 'kernel')} each have their weights reordered just before, for "
        f"{wording.share(costs, stakes)}: {wording.named(reorder)} takes "
        f"{wording.ms(spent.total)}, and {wording.named(user)} {wording.ms(used.total)}.",
        "One pass can't show whether that happens in every pass or only in the first.",
        "Check that by logging a second pass. If they recur, reorder the weights once and keep "
        "them: freeze or prepack the model.",
        remedies.PACK_WEIGHTS,
    )


def _stalled(costs: RunCosts) -> Stakes:
    return threads.stalled_kernels(costs, _operand_bytes)


def _operand_bytes(kernel: Kernel) -> float:
    primitive = primitive_of(kernel)
    return 4 * sum(prod(dims) for dims in primitive.dims if dims) if primitive else 0


def _weights(kernel: Kernel) -> list[int]:
    primitive = primitive_of(kernel)
    if primitive is None or "backward" in primitive.prop_kind:
        return []
    tensors = zip(primitive.tensors, primitive.dims, strict=True)
    return [prod(dims) for tensor, dims in tensors if tensor.name.startswith("wei") and dims]


def _elements(reorder: Kernel) -> int | None:
    shapes = primitive.problem.shapes if (primitive := primitive_of(reorder)) else ()
    return prod(shapes[0]) if shapes else None
