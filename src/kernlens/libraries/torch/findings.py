"""The causes of slowness that PyTorch's ops show."""

import re
from collections import defaultdict
from functools import partial

from kernlens.analysis.findings import remedies, steps, tensors, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import KernelGroup, Rule, RunCosts, fastest_ms, stake
from kernlens.analysis.findings.tensors import Advice, Copy
from kernlens.model.conditions import LOADER
from kernlens.model.costs import Cost
from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel
from kernlens.model.steps import OUTSIDE, PYTHON
from kernlens.units import counted

_FLOAT64 = Advice(
    "Use float32: look for .double(), and for NumPy arrays, which are float64 unless told.",
    remedies.FLOAT32,
)
_WEIGHTS = Advice(
    "Convert them once, with model.to(dtype). Autocast keeps its copies only within one `with` "
    "block, so put that round the loop."
)
_COPIES = {
    Copy.CAST: Advice("Keep one type from the input to the result."),
    Copy.LAYOUT: Advice(
        "Keep one memory format for the model and its inputs, and drop each .contiguous(), or "
        "reshape of a transposed tensor, that isn't needed."
    ),
    Copy.JOIN: Advice("Join once, after the loop, or write into a tensor of the final size."),
    Copy.PLAIN: Advice("Drop each .clone() that isn't needed, or work in place."),
}
_COMPILED = re.compile(r"\(compiled|CompiledFunction|Torch-Compiled|triton_|cpp_fused")
# What .item(), .tolist() and .numpy() leave in a trace. Any product has a resolve_conj too.
_TO_PYTHON = ("aten::item", "aten::_local_scalar_dense", "aten::resolve_neg")
# The loop of a recurrent layer is PyTorch's own, and loading data has a finding of its own.
_NOT_THE_USERS_LOOP = ("RNN", "GRU", "LSTM", LOADER)
_SLOW_CONVOLUTION = re.compile(r"aten::(_?slow_conv|thnn_conv|_nnpack_spatial_conv)")


def python_overhead(costs: RunCosts) -> Finding | None:
    """A device hides its host's time until it runs out of work, which is a finding of its own."""
    if costs.drives_device or costs.is_cold or costs.run.conditions.recompilations:
        return None
    by_layer: dict[str | None, list[tuple[Origin, Kernel, Cost]]] = defaultdict(list)
    for origin, kernel, cost in costs.by_origin():
        if _is_overhead(kernel, cost) and origin.layer_type not in _NOT_THE_USERS_LOOP:
            by_layer[origin.layer].append((origin, kernel, cost))
    totals = {layer: sum(cost.total for *_, cost in found) for layer, found in by_layer.items()}
    layer = max((name for name in totals if name is not None), key=totals.__getitem__, default=None)
    everywhere = sum(totals.values())
    share = thresholds.PYTHON_SHARE if costs.run.steps else thresholds.TRACED_PYTHON_SHARE
    if (
        layer is not None
        and costs.matters(totals[layer], thresholds.PYTHON_LAYER_SHARE)
        and 2 * totals[layer] > everywhere
    ):
        members, where = by_layer[layer], f" in {layer or 'the model itself'}"
    elif costs.matters(everywhere, share):
        members, where = [member for found in by_layer.values() for member in found], ""
    else:
        return None
    stakes, places = wording.by_kernel((origin, k, cost.total) for origin, k, cost in members)
    calls = sum(cost.count for _, kernel, cost in members if kernel.op != PYTHON)
    what = "Python and ops" if any(kernel.op == PYTHON for kernel, _ in stakes) else "Ops"
    evidence = (
        f"{what} too small to be worth a call take {wording.share(costs, stakes)}{where}, with "
        f"{wording.calls(costs, calls)}."
    )
    in_python = sum(cost.total for _, kernel, cost in members if kernel.op == PYTHON)
    few_ops = in_python > thresholds.PYTHON_MS_PER_OP * calls
    if few_ops:
        evidence = f"Python takes {wording.share(costs, stakes)}{where}, outside any op."
    cause, advice = _why_python(costs, members, few_ops, in_one_layer=bool(where))
    return wording.finding(costs, "python-overhead", stakes, evidence, cause, *advice, places)


def _is_overhead(kernel: Kernel, cost: Cost) -> bool:
    tiny = kernel.op != OUTSIDE and fastest_ms(cost) > 0 and tensors.is_tiny(kernel, cost)
    return tiny or kernel.op == PYTHON


def _why_python(
    costs: RunCosts, members: list[tuple[Origin, Kernel, Cost]], few_ops: bool, in_one_layer: bool
) -> tuple[str, Advice]:
    compiled = costs.groups(lambda group: _COMPILED.match(group.op))
    remedy = None if compiled else remedies.COMPILE
    if (in_one_layer or few_ops) and any(kernel.op in _TO_PYTHON for _, kernel, _ in members):
        return (
            "Values are taken out of tensors, by .tolist(), .item() or .numpy(), and worked on "
            "outside PyTorch.",
            Advice("Keep them in tensors, and use ops on whole tensors."),
        )
    if few_ops:
        return (
            "The Python code between the ops is slow, or it waits for something.",
            Advice("Move that work out of the loop, or do it with ops on whole tensors."),
        )
    if in_one_layer:
        return (
            "A Python loop works on small parts of a tensor, one at a time.",
            Advice("Replace the loop with ops on the whole tensor.", remedy),
        )
    how = "find the graph breaks with TORCH_LOGS=graph_breaks" if compiled else "use torch.compile"
    return (
        "The tensors are so small that calling an op costs more than its work.",
        Advice(f"Give each call more work, in a larger batch, or {how}.", remedy),
    )


def autograd_in_inference(costs: RunCosts) -> Finding | None:
    conditions = costs.run.conditions
    if conditions.trains or not conditions.recorded_gradients:
        return None
    layers = {origin.layer for origin in conditions.recorded_gradients}
    # Recording leaves the arithmetic as it is.
    stakes, places = wording.by_kernel(
        (origin, kernel, cost.total)
        for origin, kernel, cost in costs.by_origin()
        if (origin.layer in layers or None in layers)
        and kernel.op != OUTSIDE
        and not KernelGroup.of(kernel).multiplies
    )
    if not stakes:
        return None
    named = layers - {None}
    what = f"The results of {counted(len(named), 'layer')}" if named else "The ops' results"
    finding = wording.finding(
        costs,
        "autograd-in-inference",
        stakes,
        f"{what} require gradients, but no backward pass runs. Besides products and "
        f"convolutions, they take {wording.share(costs, stakes)}.",
        "Autograd records each op, keeps its inputs alive, and rules out some fused kernels. "
        "That usually costs more memory than time.",
        "Call the model under torch.inference_mode() or torch.no_grad().",
        remedies.INFERENCE_MODE,
        places,
    )
    # Layers are listed as they return, so the first one is where the recording starts.
    first = conditions.recorded_gradients[0]
    if first.layer is None:
        return finding
    starts = [origin for origin, _ in places if origin.layer == first.layer and origin.line]
    line = first.line or next((origin.line for origin in starts), None)
    return finding._replace(layers=(first.layer,), lines=(line,) if line else finding.lines)


def recompilation(costs: RunCosts) -> Finding | None:
    found = [
        again
        for again in costs.run.conditions.recompilations
        if again.times >= thresholds.RECOMPILATIONS
    ]
    if not found:
        return None
    total_ms, looped = sum(again.ms for again in found), costs.run.steps
    count = max(looped.count + looped.warmup, 1) if looped else 1
    evidence = (
        f"torch.compile compiles the same code again {sum(again.times for again in found):,} "
        f"times, in {wording.ms(total_ms)}"
        + (f" over {counted(count, 'step')}." if looped else ".")
    )
    cause = "Something that it took for a constant keeps changing, such as a size or a number."
    advice = "TORCH_LOGS=recompiles says what. Pass a number that changes as a tensor."
    if looped and len(looped.inputs) > 1:
        cause = f"The inputs keep changing, such as from {looped.inputs[0]} to {looped.inputs[1]}."
        advice = (
            "Pad them to a few sizes, or compile with dynamic=True. TORCH_LOGS=recompiles names "
            "each reason."
        )
    places = [(again.origin, again.ms) for again in found]
    finding = wording.finding(costs, "recompilation", [], evidence, cause, advice, places=places)
    return finding._replace(cost_ms=total_ms / count)


def gemm_convolution(costs: RunCosts) -> Finding | None:
    """PyTorch also takes this path by choice, for small inputs."""
    if costs.run.conditions.onednn_enabled is not False:
        return None
    stakes = costs.steady(costs.members(lambda group: _SLOW_CONVOLUTION.match(group.op)))
    if not costs.matters(stake(stakes), thresholds.GEMM_CONVOLUTION_SHARE):
        return None
    return wording.finding(
        costs,
        "gemm-convolution",
        stakes,
        f"PyTorch's fallback convolutions take {wording.share_and_worst(costs, stakes)}.",
        "torch.backends.mkldnn.enabled is False, so oneDNN's direct kernels are not used.",
        "Leave it True.",
        remedies.ONEDNN,
    )


RULES: dict[str, Rule] = steps.RULES | {
    "python-overhead": python_overhead,
    "autograd-in-inference": autograd_in_inference,
    "recompilation": recompilation,
    "gemm-convolution": gemm_convolution,
    "float64": partial(tensors.float64, advice=_FLOAT64),
    "weight-conversion": partial(tensors.weight_conversion, advice=_WEIGHTS),
    "copy-overhead": partial(tensors.copy_overhead, advice=_COPIES),
}
