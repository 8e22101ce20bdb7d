"""Attributes and post-ops as calls, with the buffers that they bring.

An attribute that can't be set makes the whole kernel unsupported: without it, it is another kernel.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.logged import Logged, described, plain, small
from kernlens.libraries.onednn.plan.model import (
    Arg,
    Buffer,
    Call,
    COnly,
    Dims,
    Enum,
    Floats,
    Plan,
    Tensor,
    Unsupported,
    Value,
    Values,
)
from kernlens.libraries.onednn.verbose import Dims as Sizes
from kernlens.libraries.onednn.verbose import MalformedLine, PostOp, Quantization
from kernlens.libraries.onednn.verbose.attributes import parse_attributes
from kernlens.libraries.onednn.verbose.dims import masked
from kernlens.libraries.onednn.verbose.grammar import is_number

_SCALES = Values(0.5, 0.5, 2)
_ZERO_POINTS = Values(1, 1, 2)
_DROPOUT = Values(0.5)
_RNN_WEIGHT_SCALE = 64.0
# The argument that a name in the line stands for, and the names that its tensor has there.
_TARGETS = {
    "src0": (Arg.of("SRC"), ("src", "data")),
    "src1": (Arg.of("SRC_1"), ("src",)),
    "wei": (Arg.of("WEIGHTS"), ("wei",)),
    "dst": (Arg.of("DST"), ("src_fused", "dst", "data")),
    "attr_post_op_dw_wei": (Arg.of("ATTR_POST_OP_DW", "WEIGHTS"), ("wei_fused",)),
    "attr_post_op_dw_dst": (Arg.of("ATTR_POST_OP_DW", "DST"), ("dst",)),
}


@dataclass
class _Additions:
    line: Logged
    settings: list[Call] = field(default_factory=list)
    post_ops: list[Call] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)

    def set(self, name: str, *arguments: Value, c_suffix: str = "") -> None:
        self.settings.append(Call(f"set_{name}", arguments, c_suffix))

    def vector(self, name: str, arg: Arg, dtype: str, size: int, values: Values | None) -> Buffer:
        return Buffer(name, arg, "input", values, plain(name, (size,), dtype))


def add_to(plan: Plan, line: Logged) -> Plan:
    more, attributes = _Additions(line), line.attributes
    for name, value in attributes.options:
        if name not in _OPTIONS:
            raise _cannot_set(name, value)
        _OPTIONS[name](more, value)
    for scale in attributes.scales:
        _quantization(more, "scales", scale)
    for point in attributes.zero_points:
        _quantization(more, "zero_points", point)
    result = _target(line, "dst")[1] if attributes.post_ops else ()
    for index, op in enumerate(attributes.post_ops):
        if op.extras or op.kind not in _POST_OPS:
            raise _cannot_set("attr-post-ops", str(op))
        more.post_ops.append(_POST_OPS[op.kind](more, op, index, result))
        if op.window:
            result = line.tensor("dst").dims
    buffers = plan.buffers
    if any(op.kind == "sum" for op in attributes.post_ops):  # it reads the destination
        values = line.values(_logged_type(line, "dst", "data") or "f32")
        buffers = tuple(replace(b, values=values) if b.name == "dst" else b for b in buffers)
    return replace(
        plan,
        settings=tuple(more.settings),
        post_ops=tuple(more.post_ops),
        buffers=(*buffers, *more.buffers),
    )


def _cannot_set(name: str, value: str) -> Unsupported:
    return Unsupported(f"kernlens cannot set the attribute {name}:{value}".removesuffix(":"))


def _logged_type(line: Logged, *names: str) -> str | None:
    tensor = line.primitive.tensor(*names)
    return tensor.dtype if tensor else None


def _type(name: str | None) -> Enum:
    return Enum.of(constants.DATA_TYPE, name or "undef")


def _target(line: Logged, name: str) -> tuple[Arg, Sizes]:
    """Return the argument that an attribute applies to, and its sizes."""
    place = int(name == "src1")
    if numbered := re.fullmatch("msrc([0-9]{1,4})", name):
        place = int(numbered[1])
        arg, logged_names = Arg((), source=place), _TARGETS["src1"][1]
    elif name in _TARGETS:
        arg, logged_names = _TARGETS[name]
    else:
        raise Unsupported(f"an attribute applies to the unknown argument {name}")
    for logged_name in logged_names:
        if place < len(found := line.each(logged_name)):
            return arg, found[place].dims
    raise Unsupported(f"an attribute applies to {name}, which the line does not show")


def _quantization(more: _Additions, what: str, item: Quantization) -> None:
    arg, dims = _target(more.line, item.arg)
    dtype, usual = item.dtype or "f32", "f32" if what == "scales" else "s32"
    on_host = "host_scalar" in item.extras
    modes = [Enum.of(constants.QUANTIZATION, x) for x in item.extras if x != "host_scalar"]
    if len(modes) > (what == "scales") or len(item.groups) > len(dims) or 0 in item.groups:
        raise _cannot_set(f"attr-{what}", str(item))
    groups = COnly(len(item.groups)), Dims("", tuple(map(small, item.groups)))
    full = arg, small(item.mask), *groups, _type(dtype)
    if modes or on_host:
        more.set(what, *full, on_host, *modes, c_suffix="_v3" if modes else "_v2")
    elif item.groups or dtype != usual or what == "precomputed_reductions":
        more.set(what, *full)
    else:
        more.set(f"{what}_mask", *full[:2])
    values = _SCALES if what == "scales" else _ZERO_POINTS
    buffer = more.vector(
        f"{item.arg}_{what}",
        arg._replace(names=(f"ATTR_{what.upper()}", *arg.names)),
        dtype,
        _count(more.line, item, dims),
        values if item.value is None or not math.isfinite(item.value) else Values(item.value),
    )
    computed = any(mode.names[0].startswith("dynamic") for mode in modes)
    more.buffers.append(
        replace(buffer, host_scalar=on_host, role="output" if computed else "input")
    )
    if item.value is None:
        more.line.assume("values for the scales and zero points (the line does not show them)")


def _count(line: Logged, item: Quantization, dims: Sizes) -> int:
    groups = (1,) * (len(dims) - len(item.groups)) + item.groups
    sizes = masked(dims, item.mask)
    count = math.prod(-(-size // group) for size, group in zip(sizes, groups, strict=True))
    if item.mask and not item.groups and item.arg.endswith("wei"):
        # Kernels take any mask on weights to mean one value for each output channel.
        channels = line.tensor("dst").dims[-1 if line.primitive.kind == "matmul" else 1]
        return max(count, channels)
    return count


def _reductions(more: _Additions, value: str) -> None:
    try:
        items = parse_attributes(f"attr-zero-points:{value}").zero_points
    except MalformedLine as error:
        raise _cannot_set("attr-precomputed-reductions", value) from error
    for item in items:
        _quantization(more, "precomputed_reductions", item._replace(dtype=item.dtype or "s32"))


def _fpmath(more: _Additions, value: str) -> None:
    mode = Enum.of(constants.FPMATH, value.removesuffix(":true"))
    if value.endswith(":true"):
        more.set("fpmath_mode", mode, True, c_suffix="_v2")
    else:
        more.set("fpmath_mode", mode)


def _deterministic(more: _Additions, value: str) -> None:
    if value not in ("0", "1"):
        raise _cannot_set("attr-deterministic", value)
    more.set("deterministic", value == "1")


def _rounding(more: _Additions, value: str) -> None:
    for item in value.split("+"):
        name, _, mode = item.partition(":")
        arguments = _target(more.line, name)[0], Enum.of(constants.ROUNDING, mode)
        more.settings.append(Call("set_rounding_mode", arguments, c_name="set_rounding"))
    more.buffers.append(more.vector("rounding_seed", Arg.of("ATTR_ROUNDING_SEED"), "s32", 1, None))


def _dropout(more: _Additions, value: str) -> None:
    found = re.fullmatch("(?:([A-Za-z0-9]+)(?::|$))??(?:(s32|s64):([01]):([01]))?", value)
    if not found:
        raise _cannot_set("attr-dropout", value)
    tag, seed_type, offset, on_host = found[1], found[2] or "s32", found[3] == "1", found[4] == "1"
    mask = None
    if tag != "undef":
        mask = _operand("dropout_mask", _target(more.line, "dst")[1], "u8", tag)
        more.buffers.append(Buffer(mask.name, Arg.of("ATTR_DROPOUT_MASK"), "output"))
    if mask and (seed_type, offset, on_host) == ("s32", False, False):
        more.set("dropout", mask)
    else:
        more.set("dropout", mask, _type(seed_type), offset, on_host, c_suffix="_v2")
    scalars = [("probability", "f32", _DROPOUT), ("seed", seed_type, None), ("offset", "s64", None)]
    for name, dtype, values in scalars[: 2 + offset]:
        arg = Arg.of(f"ATTR_DROPOUT_{name.upper()}")
        scalar = more.vector(f"dropout_{name}", arg, dtype, 1, values)
        more.buffers.append(replace(scalar, host_scalar=on_host))
    more.line.assume(f"a dropout probability of {_DROPOUT.low} (the line does not show it)")


def _rnn_quantization(more: _Additions, value: str) -> None:
    numbers = value.split(":")
    if len(numbers) != 2 or not all(map(is_number, numbers)):
        raise _cannot_set("rnn_data_qparams", value)
    more.set("rnn_data_qparams", *map(float, numbers))
    one_scale = COnly(1), 0, Floats((_RNN_WEIGHT_SCALE,))
    more.set("rnn_weights_qparams", *one_scale)
    if more.line.primitive.tensor("wei_proj"):
        more.set("rnn_weights_projection_qparams", *one_scale)
    more.line.assume("one scale for all the weights (the line does not show theirs)")


def _operand(name: str, dims: Sizes, dtype: str | None, tag: str | None, *strides: int) -> Tensor:
    if tag is None:
        return plain(name, dims, dtype)
    return described(name, dims, dtype, None if tag == "any" else tag, strides)


def _sum(more: _Additions, op: PostOp, index: int, result: Sizes) -> Call:
    return Call("append_sum", (float(op.scale), small(op.zero_point), _type(op.dtype)))


def _eltwise(more: _Additions, op: PostOp, index: int, result: Sizes) -> Call:
    algorithm = Enum.of(constants.ALGORITHM, op.name)
    return Call("append_eltwise", (algorithm, float(op.alpha), float(op.beta)))


def _binary(more: _Additions, op: PostOp, index: int, result: Sizes) -> Call:
    dims = masked(result, op.mask or 0)
    operands = [_operand(f"post_op_{index}_src_1", dims, op.dtype, op.tag, *op.strides)]
    if op.name == "binary_select":
        more.line.assume("a full s8 condition for binary_select (the line does not show it)")
        operands.append(described(f"post_op_{index}_src_2", result, "s8"))
    for number, operand in enumerate(operands, 1):
        more.buffers.append(more.line.input(operand, Arg((f"SRC_{number}",), post_op=index)))
    arguments: tuple[Value, ...] = Enum.of(constants.ALGORITHM, op.name), *operands
    return Call("append_binary", arguments, "_v2" if operands[1:] else "")


def _prelu(more: _Additions, op: PostOp, index: int, result: Sizes) -> Call:
    arg, size = Arg(("WEIGHTS",), post_op=index), math.prod(masked(result, op.mask or 0))
    more.buffers.append(more.vector(f"post_op_{index}_weights", arg, "f32", size, _SCALES))
    return Call("append_prelu", (small(op.mask or 0),))


def _depthwise(more: _Additions, op: PostOp, index: int, result: Sizes) -> Call:
    line = more.line
    weights, bias = _logged_type(line, "wei_fused"), _logged_type(line, "bia_fused")
    if weights is None or op.window is None:
        raise Unsupported("the line does not show the tensors of its depthwise post-op")
    for name, dtype in (("weights", weights), ("bias", bias)):
        if dtype:
            arg = Arg.of("ATTR_POST_OP_DW", name.upper())
            more.buffers.append(Buffer(f"dw_{name}", arg, "input", line.values(dtype)))
    types = map(_type, (weights, bias, op.dtype or "f32"))
    return Call("append_dw", (*types, op.window.kernel, op.window.stride, op.window.padding))


def _mode(name: str, type: constants.EnumType) -> Callable[[_Additions, str], None]:
    return lambda more, value: more.set(name, Enum.of(type, value))


_OPTIONS: dict[str, Callable[[_Additions, str], None]] = {
    "attr-acc-mode": _mode("accumulation_mode", constants.ACCUMULATION),
    "attr-deterministic": _deterministic,
    "attr-dropout": _dropout,
    "attr-fpmath": _fpmath,
    "attr-precomputed-reductions": _reductions,
    "attr-rounding-mode": _rounding,
    "attr-scratchpad": _mode("scratchpad_mode", constants.SCRATCHPAD),
    "rnn_data_qparams": _rnn_quantization,
}
_POST_OPS = {
    "binary": _binary,
    "dw": _depthwise,
    "eltwise": _eltwise,
    "prelu": _prelu,
    "sum": _sum,
}
