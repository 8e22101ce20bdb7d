"""An older line as the complete problem that 3.x would print, for the tools that run it again."""

from typing import NamedTuple

from kernlens.libraries.onednn.verbose.attributes import Attributes, Quantization
from kernlens.libraries.onednn.verbose.grammar import RUNTIME, Dims, Incomplete
from kernlens.libraries.onednn.verbose.modern_kinds import STEPS
from kernlens.libraries.onednn.verbose.post_ops import PostOp
from kernlens.libraries.onednn.verbose.primitive import FUSED_RELU, Primitive
from kernlens.libraries.onednn.verbose.tags import rank
from kernlens.libraries.onednn.verbose.tensors import (
    S8S8_COMPENSATION,
    ZERO_POINT_COMPENSATION,
    Tensor,
)

_WEIGHTED = ("convolution", "deconvolution", "inner_product", "matmul")


class Modernized(NamedTuple):
    primitive: Primitive
    assumptions: tuple[str, ...]
    """What the line does not say, and what was put in its place: a phrase for each."""


def modernize(primitive: Primitive) -> Modernized:
    """Respell a primitive for 3.x, and fill in what its dialect does not print.

    In the result, `attributes` is set and has no output scale; each tensor has a type, and
    `chosen` tells whether to ask for `any`; tensors, algorithms and flags have their 3.x names.
    A primitive of 3.4 or later comes back as it is. Scales and zero points have no values.
    """
    if not primitive.tensors:
        raise Incomplete("the line does not show its tensors")
    if any(RUNTIME in shape for shape in primitive.problem.shapes):
        raise Incomplete("the line does not show the dimensions that were given at run time")
    notes: list[str] = []
    if primitive.op == FUSED_RELU and primitive.attributes is None:
        notes.append("a ReLU of slope 0 and no other attribute (the line does not show them)")
        primitive = primitive._replace(attributes=Attributes(post_ops=(PostOp("eltwise_relu"),)))
    if primitive.tensors[0].chosen is None or primitive.kind == "gemm_api":
        primitive = primitive._replace(op=primitive.kind)
        if step := STEPS.get(primitive.kind):
            primitive = step(primitive, notes)
        aux = tuple(pair for pair in primitive.aux if pair[0] != "num")
        primitive = _with_layouts(_with_types(primitive._replace(aux=aux), notes), notes)
    attributes = _attributes(primitive, notes)
    if attributes != primitive.attributes:
        primitive = primitive._replace(attributes=attributes)
    return Modernized(primitive, tuple(notes))


def output_scale_as_scale(primitive: Primitive, scale: Quantization) -> Quantization:
    """Move an output scale to an input. It multiplies, while the scale of a destination divides."""
    if primitive.kind not in _WEIGHTED:
        return scale._replace(arg="src0")
    if primitive.kind == "matmul" or not scale.mask:
        return scale._replace(arg="wei")
    return scale._replace(arg="wei", mask=3 if primitive.problem.groups else 1)


def _attributes(primitive: Primitive, notes: list[str]) -> Attributes:
    if primitive.attributes is None:
        notes.append("no post-ops or scales (the line does not show attributes)")
        return Attributes()
    output_scale, scales, zero_points, post_ops, options = primitive.attributes
    if output_scale:
        scales = (*scales, output_scale_as_scale(primitive, output_scale))
        argument = "weights" if scales[-1].arg == "wei" else "source"
        notes.append(f"a scale on the {argument} for the output scale, which 3.0 removed")
    return Attributes(
        None,
        tuple(scale if scale.dtype else scale._replace(dtype="f32") for scale in scales),
        tuple(point if point.dtype else point._replace(dtype="s32") for point in zero_points),
        tuple(new for op in post_ops for new in _post_ops(op, notes)),
        options,
    )


def _post_ops(op: PostOp, notes: list[str]) -> list[PostOp]:
    if op.window and op.extras:
        notes.append("no output scale on the depthwise post-op")
        return [op._replace(extras=())]
    if op.kind == "eltwise" and op.scale != 1:
        notes.append(f"eltwise_linear for the scale of the post-op {op.name}, which 3.0 removed")
        return [op._replace(scale=1.0).current(), PostOp("eltwise_linear", op.scale)]
    return [op.current()]


def _with_types(primitive: Primitive, notes: list[str]) -> Primitive:
    types = _assumed_types(primitive)
    missing = [t.name for t in primitive.tensors if t.present and t.dtype is None]
    assumed = {name: types.get(name, types["src"]) for name in missing}
    if assumed:
        listed = " ".join(f"{name}:{dtype}" for name, dtype in assumed.items() if name != "ws")
        notes.append(f"{'f32' if types['src'] == 'f32' else listed} (the line does not show types)")
    typed = (t._replace(dtype=t.dtype or assumed.get(t.name, "undef")) for t in primitive.tensors)
    return primitive._replace(tensors=tuple(typed))


def _with_layouts(primitive: Primitive, notes: list[str]) -> Primitive:
    """Decide which layouts to ask for as printed, and which to leave to the library."""
    tensors = []
    for tensor, dims in zip(primitive.tensors, primitive.dims, strict=True):
        if not tensor.present and tensor.name != "bia":  # the one absent tensor that 3.x prints
            continue
        chosen = tensor.present and _needs_any(primitive, tensor, dims)
        if primitive.kind == "reorder" and chosen:
            raise Incomplete(f"the line does not describe the layout of {tensor.name}")
        if primitive.kind == "reorder" and tensor.flags and not tensor.extras:
            tensor = _with_compensation_masks(tensor, dims or (), notes)
        if chosen and not _fits(tensor, dims):
            tensor = tensor._replace(kind="any", tag="any")
        tensors.append(tensor._replace(chosen=chosen, v0_format=None))
    if left := [tensor.name for tensor in tensors if tensor.chosen]:
        notes.append(f"a layout of the library's choice for {', '.join(left)}")
    return primitive._replace(tensors=tuple(tensors))


def _assumed_types(primitive: Primitive) -> dict[str, str]:
    """Take f32, unless the implementation's name or compensated weights give the types away."""
    weights = primitive.tensor("wei")
    signed = bool(weights and weights.flags)
    if signed or any(word in primitive.impl for word in ("int8", "s8", "u8", "i8")):
        data = "s8" if signed else "u8"
        return {"src": data, "wei": "s8", "bia": "f32", "ws": "u8"}
    return {"src": "bf16" if "bf16" in primitive.impl else "f32", "bia": "f32", "ws": "u8"}


def _needs_any(primitive: Primitive, tensor: Tensor, dims: Dims | None) -> bool:
    if tensor.kind != "blocked" or not _fits(tensor, dims):
        return True
    if primitive.kind == "rnn" and "wei" in tensor.name:  # a backward line shows the gradient's
        return bool(tensor.flags) or primitive.prop_kind.startswith("backward")
    return bool(tensor.flags) and primitive.kind != "reorder"  # a tag can't ask for compensation


def _fits(tensor: Tensor, dims: Dims | None) -> bool:
    found = rank(tensor.tag)
    return found is not None and (dims is None or len(dims) == found)


def _with_compensation_masks(tensor: Tensor, dims: Dims, notes: list[str]) -> Tensor:
    """Before 2.3 they are not printed. They cover the output channels, and any groups."""
    tag = tensor.tag or ""
    depthwise = tag.startswith("Ab") and dims[1:3] == (1, 1)
    grouped = len(dims) > 3 and (tag.startswith("aB") or tag.endswith("ab") or depthwise)
    notes.append(f"that the compensated weights have {'' if grouped else 'no '}groups")
    kinds = (("s8m", S8S8_COMPENSATION), ("zpm", ZERO_POINT_COMPENSATION))
    masks = (f"{name}{3 if grouped else 1}" for name, bit in kinds if tensor.flags & bit)
    return tensor._replace(extras=tuple(masks))
