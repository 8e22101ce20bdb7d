"""The flags for post-ops and for the attributes that set a mode."""

from kernlens.libraries.onednn.benchdnn.algorithms import short_name
from kernlens.libraries.onednn.benchdnn.draft import Draft, Since, decimal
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


def add_attributes(draft: Draft) -> None:
    attributes = draft.primitive.attributes or Attributes()
    for name, value in attributes.options:
        _add_mode(draft, name, value)
    add_quantization(draft, attributes)
    since = _POST_OPS_SINCE.get(draft.driver, (3, 5))
    if attributes.post_ops and draft.supports(since, "post-ops"):
        entries = [entry for op in attributes.post_ops if (entry := _post_op(draft, op))]
        if entries:
            chain = "+".join(entries) if draft.target >= (2, 3) else f"'{';'.join(entries)}'"
            draft.add("attr-post-ops", chain)


def _add_mode(draft: Draft, name: str, value: str) -> None:
    if name == "rnn_data_qparams" and draft.driver == "rnn":
        draft.inexact.append("benchdnn takes the scale and shift of the data from --cfg")
        return
    if name not in _MODES_SINCE:
        _unknown(draft, f"{name}:{value}".removesuffix(":"))
        return
    since, by_driver = _MODES_SINCE[name]
    if draft.supports(by_driver.get(draft.driver, since), name):
        draft.add(name, _mode_value(draft, name, value))


def _unknown(draft: Draft, what: str) -> None:
    draft.inexact.append(f"{what} left out (kernlens knows no flag for it)")


def _mode_value(draft: Draft, name: str, value: str) -> str:
    if name == "attr-deterministic":
        return "false" if value == "0" else "true"
    if name == "attr-fpmath" and ":" in value and not draft.supports((3, 4), "fpmath on integers"):
        return value.partition(":")[0]
    if name == "attr-dropout":
        return _dropout(draft, value.split(":") if value else [])
    if name == "attr-precomputed-reductions":
        return _reductions(draft, value)
    return value


def _dropout(draft: Draft, parts: list[str]) -> str:
    draft.assumed.append("dropout with probability 0.5 and seed 12345 (the line shows neither)")
    tag = parts.pop(0) if parts and parts[0] not in TYPE_BITS else "abx"
    words = ["0.5", "12345", draft.use_tag(tag) if rank(tag) else tag]
    offset, on_host = (part == "1" for part in [*parts, "0", "0", "0"][1:3])
    if (offset or on_host) and draft.supports((3, 11), "dropout's offset and host scalars"):
        words += ["1" if offset else "0", "true" if on_host else "false"]
    return ":".join(words)


def _reductions(draft: Draft, value: str) -> str:
    try:
        items = parse_quantizations(value.split("+"))
    except MalformedLine:
        return value
    return "+".join(
        f"{item.arg.removesuffix('0')}:{_whole(draft, quantization_mask(draft, item))}"
        f":{item.dtype}:{format_dims(item.groups)}"
        for item in items
    )


def _whole(draft: Draft, policy: str) -> str:
    """Of the names for all the dimensions of a matrix, reductions take only one."""
    two = all(len(shape) == 2 for shape in draft.primitive.problem.shapes)
    return "per_tensor" if policy == "per_ocic" and two else policy


def _post_op(draft: Draft, op: PostOp) -> str | None:
    writer = _POST_OPS.get(op.kind)
    if writer is None or (op.name == "prelu" and op.mask is None):
        _unknown(draft, f"the post-op {op}")
        return None
    if op.extras:
        _unknown(draft, f"{':'.join(op.extras)} of the post-op {op.name}")
    return writer(draft, op)


def _trimmed(parts: list[str], defaults: tuple[str, ...]) -> list[str]:
    while parts and parts[-1] == defaults[len(parts) - 1]:
        parts.pop()
    return parts


def _sum(draft: Draft, op: PostOp) -> str:
    parts = [decimal(op.scale), str(op.zero_point), draft.type_name(op.dtype) if op.dtype else ""]
    if draft.target >= (2, 4):
        return ":".join(["sum", *_trimmed(parts, ("1", "0", ""))])
    if op.zero_point:
        draft.supports((2, 4), "the zero point of the sum")
    return ":".join(["sum", *_trimmed(parts[::2], ("1", ""))])


def _eltwise(draft: Draft, op: PostOp) -> str:
    name = short_name(draft, op.name, op.alpha)
    return ":".join([name, *_trimmed([decimal(op.alpha), decimal(op.beta)], ("0", "0"))])


def _binary(draft: Draft, op: PostOp) -> str:
    parts = [draft.type_name(op.dtype), operand_mask(draft, op.mask or 0, (3, 3))]
    if op.tag is None:
        # No tag in the line means a plain operand, but in the flag it means `any`.
        parts += ["abx"] * (draft.target >= (2, 4))
    elif op.tag != "any":
        if not rank(op.tag):
            _unknown(draft, f"the layout {op.tag} of the post-op {op.name}")
        elif draft.supports((2, 4), f"the layout of the post-op {op.name}"):
            parts.append(draft.use_tag(op.tag))
            if op.strides and draft.supports((3, 12), f"the strides of the post-op {op.name}"):
                parts[2:] = "any", format_dims(op.strides)
    # In select, a colon would start the condition's part.
    separator = "." if op.name == "binary_select" else ":"
    return f"{short_name(draft, op.name)}:{separator.join(parts)}"


def _prelu(draft: Draft, op: PostOp) -> str:
    draft.require((2, 4), "the post-op prelu")
    return f"prelu:{operand_mask(draft, op.mask or 0, (3, 12))}"


def _depthwise(draft: Draft, op: PostOp) -> str:
    _, window, *_ = str(op).split(":")
    if window not in ("k3s1p1", "k3s2p1"):
        draft.require((2, 7), f"the post-op dw:{window}")
    name = f"dw:{window}" if draft.target >= (2, 7) else f"dw_{window}"
    return f"{name}:{draft.type_name(op.dtype)}" if op.dtype else name


_POST_OPS = {
    "sum": _sum,
    "eltwise": _eltwise,
    "binary": _binary,
    "prelu": _prelu,
    "dw": _depthwise,
}
