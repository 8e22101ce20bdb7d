"""Recurrent cells. Each has its own function, whose tensors are a part of one list."""

from dataclasses import replace

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.kinds import after, plan
from kernlens.libraries.onednn.plan.logged import POSITIVE, Logged, described, outputs, plain
from kernlens.libraries.onednn.plan.model import (
    WORKSPACE,
    Buffer,
    COnly,
    Enum,
    Plan,
    Tensor,
    Unsupported,
    Value,
    Values,
)

_FUNCTIONS = {
    "vanilla_rnn": "vanilla_rnn",
    "vanilla_lstm": "lstm",
    "vanilla_gru": "gru",
    "lbr_gru": "lbr_gru",
    "vanilla_augru": "augru",
    "lbr_augru": "lbr_augru",
}
# Name in the plan, name in the line if it is printed, and the cells that have it.
_TENSORS = (
    ("src_layer", "src_layer", ""),
    ("src_iter", "src_iter", ""),
    ("src_iter_c", None, "lstm"),
    ("augru_attention", None, "augru"),
    ("weights_layer", "wei_layer", ""),
    ("weights_iter", "wei_iter", ""),
    ("weights_peephole", "wei_peephole", "lstm"),
    ("weights_projection", "wei_proj", "lstm"),
    ("bias", "bias", ""),
    ("dst_layer", "dst_layer", ""),
    ("dst_iter", "dst_iter", ""),
    ("dst_iter_c", None, "lstm"),
)


def build(line: Logged) -> Plan:
    cell, flags = _FUNCTIONS.get(line.text("alg")), line.primitive.parameter("flags") or ""
    if cell is None or flags not in ("", "O"):
        raise Unsupported(f"the cell {line.text('alg')} with the flags '{flags}' is unknown")
    tensors = _tensors(line, cell, "")
    if line.backward:  # the two passes want their weights in different layouts
        hinted = [_any(t) if t and t.name.startswith("weights") else t for t in tensors]
    else:
        hinted = tensors
    sources = [t for t in tensors if t and not t.name.startswith("dst")]
    results = [t for t in tensors if t and t.name.startswith("dst")]
    inputs = [_input(line, tensor) for tensor in sources]
    buffers = *inputs, *outputs(*results), WORKSPACE
    forward = _plan(line, f"{cell}_forward", line.forward_kind, hinted, buffers)
    if not line.backward:
        return forward
    gradients = _tensors(line, cell, "diff_")
    given = [t for t in gradients if t and t.name.startswith("diff_dst")]
    computed = [t for t in gradients if t and t not in given]
    buffers = *inputs, *line.inputs(*results, *given), *outputs(*computed), WORKSPACE
    backward = _plan(line, f"{cell}_backward", line.prop_kind, tensors + gradients, buffers)
    return after(forward, backward)


def _plan(
    line: Logged,
    name: str,
    prop_kind: Enum,
    tensors: list[Tensor | None],
    buffers: tuple[Buffer, ...],
) -> Plan:
    overwrite = bool(line.primitive.parameter("flags")) and (
        name.endswith("backward") or not line.backward
    )
    flags = Enum(constants.RNN_FLAGS, ("diff_weights_overwrite",) * overwrite)
    direction = Enum.of(constants.DIRECTION, line.text("direction"))
    arguments: tuple[Value, ...] = direction, *tensors, COnly(flags)
    if name.startswith("vanilla_rnn"):
        activation = Enum.of(constants.ALGORITHM, line.text("activation"))
        arguments = activation, *arguments, 0.0, COnly(0.0)
    made = plan(name, (prop_kind, *arguments), *buffers)
    return replace(made, create=replace(made.create, needs_c=overwrite))


def _tensors(line: Logged, cell: str, prefix: str) -> list[Tensor | None]:
    return [
        line.optional(prefix + logged, prefix + name) if logged else _unprinted(line, prefix, name)
        for name, logged, cells in _TENSORS
        if cell.endswith(cells)
    ]


def _unprinted(line: Logged, prefix: str, name: str) -> Tensor | None:
    if name == "augru_attention":
        data = line.tensor(f"{prefix}src_layer")
        return plain(prefix + name, (*data.dims[:2], 1), data.dtype)
    state = line.optional(prefix + name.removesuffix("_c"))
    if state is None:
        return None
    line.assume("plain f32 cell states (the line does not show them)")
    return plain(prefix + name, (*state.dims[:3], line.tensor("wei_layer").dims[-1]), "f32")


def _any(tensor: Tensor) -> Tensor:
    return described(tensor.name, tensor.dims, tensor.dtype)


def _input(line: Logged, tensor: Tensor) -> Buffer:
    buffer = line.input(tensor)
    if tensor.name == "augru_attention":
        return replace(buffer, values=POSITIVE._replace(kinds=5))
    if not (tensor.name.startswith("weights") and buffer.values) or tensor.dtype == "s8":
        return buffer
    # Small weights keep the state from growing with each step.
    scale = 1 / (1 << min(tensor.dims[2].bit_length(), 10))
    low, step, kinds = buffer.values
    return replace(buffer, values=Values(low * scale, step * scale, kinds))
