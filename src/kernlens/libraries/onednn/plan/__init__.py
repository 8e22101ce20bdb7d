"""From a logged primitive to the one description that replay runs and the reproducer prints."""

from dataclasses import replace

from kernlens.libraries.onednn.plan import attributes, kinds, normalization, rnn
from kernlens.libraries.onednn.plan.logged import Logged
from kernlens.libraries.onednn.plan.model import SCRATCHPAD, Plan, Unsupported
from kernlens.libraries.onednn.verbose import Incomplete, Primitive, modernize

__all__ = ["Plan", "Unsupported", "plan_of"]

_BUILDERS = {**kinds.BUILDERS, **normalization.BUILDERS, "rnn": rnn.build}
_WEIGHTED = ("convolution", "deconvolution", "inner_product", "matmul")
_PARAMETERS = (
    "alg", "alpha", "beta", "axis", "group", "flags", "p", "eps", "direction", "activation",
    "runtime_dims_masks", "runtime-dim-mask",
)  # fmt: skip


def plan_of(primitive: Primitive, engine: str | None = None) -> Plan:
    """Return the plan for a line of any dialect, on its own engine unless another is named."""
    if primitive.kind not in (*_BUILDERS, "gemm_api"):
        raise Unsupported(f"the public API cannot create a {primitive.kind} primitive")
    if primitive.extra_fields:
        raise Unsupported(f"the line has an unknown field, {primitive.extra_fields[0]}")
    try:
        complete, assumptions = modernize(primitive)
    except Incomplete as gap:
        raise Unsupported(str(gap)) from gap
    if unknown := [key for key, _ in complete.aux if key not in _PARAMETERS]:
        raise Unsupported(f"kernlens cannot set the parameter {unknown[0]}")
    device, _, index = (engine or primitive.engine).partition(":")
    if device not in ("cpu", "gpu", "cpu2gpu", "gpu2cpu"):
        raise Unsupported(f"the engine {device} is unknown; pass --engine cpu to use the CPU")
    logged = Logged(complete, device, list(assumptions))
    if primitive.tensors[0].chosen is None and complete.kind in _WEIGHTED:
        _free_blocked_weights(logged)
    plan = attributes.add_to(_BUILDERS[complete.kind](logged), logged)
    return replace(
        plan,
        buffers=(*plan.buffers, SCRATCHPAD),
        engine="cpu" if device == "cpu" else "gpu",
        engine_index=int(index[:6] or 0),
        assumptions=tuple(logged.assumptions),
        primitive=logged.primitive,
    )


def _free_blocked_weights(logged: Logged) -> None:
    """Before 3.2 a line doesn't show which layouts the library chose.

    Blocked weights nearly always are, and another version falls to its reference code on them.
    """
    tensors = tuple(
        tensor._replace(chosen=True)
        if tensor.name == "wei" and not (tensor.tag or "").islower()
        else tensor
        for tensor in logged.primitive.tensors
    )
    if tensors != logged.primitive.tensors:
        logged.primitive = logged.primitive._replace(tensors=tensors)
        logged.assume("that the library chose the layout of the weights (the line does not say)")
