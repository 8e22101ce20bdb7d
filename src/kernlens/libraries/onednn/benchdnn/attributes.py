"""The flags for post-ops and for the attributes that set a mode."""

from kernlens.libraries.onednn.benchdnn.algorithms import short_name
from kernlens.libraries.onednn.benchdnn.flags import Flags, Since, decimal
from kernlens.libraries.onednn.benchdnn.masks import operand_mask, quantization_mask
from kernlens.libraries.onednn.benchdnn.quantization import add_quantization
from kernlens.libraries.onednn.verbose import TYPE_BITS, Attributes, MalformedLine, PostOp
from kernlens.libraries.onednn.verbose.attributes import parse_quantizations
from kernlens.libraries.onednn.verbose.grammar import format_dims
from kernlens.libraries.onednn.verbose.tags import rank

# Before 3.5 each driver reads only the attributes that its primitive uses.
_POST_OPS_SINCE: dict[str, Since] = {
    **dict.fromkeys(("conv", "deconv", "ip", "matmul", "reorder"), (2, 0)),
    **dict.fromkeys(("binary", "bnorm", "eltwise", "pool"), (2, 0)),
    "reduction": (2, 1),
    "resampling": (2, 2),
    "softmax": (3, 2),
    "gnorm": (3, 3),
}
_MODES_SINCE: dict[str, tuple[Since, dict[str, Since]]] = {
    "attr-scratchpad": ((2, 0), {"reduction": (3, 4)}),
    "attr-fpmath": ((3, 5), dict.fromkeys(("conv", "deconv", "ip", "matmul", "rnn"), (2, 7))),
    "attr-acc-mode": ((3, 5), dict.fromkeys(("conv", "matmul"), (3, 4))),
    "attr-deterministic": ((3, 4), {}),
    "attr-rounding-mode": ((3, 6), {}),
    "attr-dropout": ((3, 6), {}),
    "attr-precomputed-reductions": ((3, 10), {}),
}


def add_attributes(flags: Flags) -> None:
    attributes = flags.primitive.attributes or Attributes()
    for name, value in attributes.options:
        _add_mode(flags, name, value)
    add_quantization(flags, attributes)
    since = _POST_OPS_SINCE.get(flags.driver, (3, 5))
    if attributes.post_ops and flags.supports(since, "post-ops"):
        entries = [entry for op in attributes.post_ops if (entry := _post_op(flags, op))]
        if entries:
            chain = "+".join(entries) if flags.target >= (2, 3) else f"'{';'.join(entries)}'"
            flags.add("attr-post-ops", chain)


def _add_mode(flags: Flags, name: str, value: str) -> None:
    if name == "rnn_data_qparams" and flags.driver == "rnn":
        flags.inexact.append("benchdnn takes the scale and shift of the data from --cfg")
        return
    if name not in _MODES_SINCE:
        _unknown(flags, f"{name}:{value}".removesuffix(":"))
        return
    since, by_driver = _MODES_SINCE[name]
    if flags.supports(by_driver.get(flags.driver, since), name):
        flags.add(name, _mode_value(flags, name, value))


def _unknown(flags: Flags, what: str) -> None:
    flags.inexact.append(f"{what} left out (kernlens knows no flag for it)")


def _mode_value(flags: Flags, name: str, value: str) -> str:
    if name == "attr-deterministic":
        return "false" if value == "0" else "true"
    if name == "attr-fpmath" and ":" in value and not flags.supports((3, 4), "fpmath on integers"):
        return value.partition(":")[0]
    if name == "attr-dropout":
        return _dropout(flags, value.split(":") if value else [])
    if name == "attr-precomputed-reductions":
        return _reductions(flags, value)
    return value


def _dropout(flags: Flags, parts: list[str]) -> str:
    flags.assumed.append("dropout with probability 0.5 and seed 12345 (the line shows neither)")
    tag = parts.pop(0) if parts and parts[0] not in TYPE_BITS else "abx"
    words = ["0.5", "12345", flags.use_tag(tag) if rank(tag) else tag]
    offset, on_host = (part == "1" for part in [*parts, "0", "0", "0"][1:3])
    if (offset or on_host) and flags.supports((3, 11), "dropout's offset and host scalars"):
        words += ["1" if offset else "0", "true" if on_host else "false"]
    return ":".join(words)


def _reductions(flags: Flags, value: str) -> str:
    try:
        items = parse_quantizations(value.split("+"))
    except MalformedLine:
        return value
    return "+".join(
        f"{item.arg.removesuffix('0')}:{_whole(flags, quantization_mask(flags, item))}"
        f":{item.dtype}:{format_dims(item.groups)}"
        for item in items
    )


def _whole(flags: Flags, policy: str) -> str:
    """Of the names for all the dimensions of a matrix, reductions take only one."""
    two = all(len(shape) == 2 for shape in flags.primitive.problem.shapes)
    return "per_tensor" if policy == "per_ocic" and two else policy


def _post_op(flags: Flags, op: PostOp) -> str | None:
    writer = _POST_OPS.get(op.kind)
    if writer is None or (op.name == "prelu" and op.mask is None):
        _unknown(flags, f"the post-op {op}")
        return None
    if op.extras:
        _unknown(flags, f"{':'.join(op.extras)} of the post-op {op.name}")
    return writer(flags, op)


def _trimmed(parts: list[str], defaults: tuple[str, ...]) -> list[str]:
    while parts and parts[-1] == defaults[len(parts) - 1]:
        parts.pop()
    return parts


def _sum(flags: Flags, op: PostOp) -> str:
    parts = [decimal(op.scale), str(op.zero_point), flags.type_name(op.dtype) if op.dtype else ""]
    if flags.target >= (2, 4):
        return ":".join(["sum", *_trimmed(parts, ("1", "0", ""))])
    if op.zero_point:
        flags.supports((2, 4), "the zero point of the sum")
    return ":".join(["sum", *_trimmed(parts[::2], ("1", ""))])


def _eltwise(flags: Flags, op: PostOp) -> str:
    name = short_name(flags, op.name, op.alpha)
    return ":".join([name, *_trimmed([decimal(op.alpha), decimal(op.beta)], ("0", "0"))])


def _binary(flags: Flags, op: PostOp) -> str:
    parts = [flags.type_name(op.dtype), operand_mask(flags, op.mask or 0, (3, 3))]
    if op.tag is None:
        # No tag in the line means a plain operand, but in the flag it means `any`.
        parts += ["abx"] * (flags.target >= (2, 4))
    elif op.tag != "any":
        if not rank(op.tag):
            _unknown(flags, f"the layout {op.tag} of the post-op {op.name}")
        elif flags.supports((2, 4), f"the layout of the post-op {op.name}"):
            parts.append(flags.use_tag(op.tag))
            if op.strides and flags.supports((3, 12), f"the strides of the post-op {op.name}"):
                parts[2:] = "any", format_dims(op.strides)
    # In select, a colon would start the condition's part.
    separator = "." if op.name == "binary_select" else ":"
    return f"{short_name(flags, op.name)}:{separator.join(parts)}"


def _prelu(flags: Flags, op: PostOp) -> str:
    flags.require((2, 4), "the post-op prelu")
    return f"prelu:{operand_mask(flags, op.mask or 0, (3, 12))}"


def _depthwise(flags: Flags, op: PostOp) -> str:
    _, window, *_ = str(op).split(":")
    if window not in ("k3s1p1", "k3s2p1"):
        flags.require((2, 7), f"the post-op dw:{window}")
    name = f"dw:{window}" if flags.target >= (2, 7) else f"dw_{window}"
    return f"{name}:{flags.type_name(op.dtype)}" if op.dtype else name


_POST_OPS = {
    "sum": _sum,
    "eltwise": _eltwise,
    "binary": _binary,
    "prelu": _prelu,
    "dw": _depthwise,
}
