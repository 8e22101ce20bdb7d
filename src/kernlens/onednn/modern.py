"""An older line as the complete problem that 3.x would print, for the tools that run it again."""

from collections.abc import Callable
from typing import NamedTuple

from kernlens.onednn.attributes import Attributes, Quantization
from kernlens.onednn.grammar import RUNTIME, Dims, format_dims, format_number
from kernlens.onednn.post_ops import PostOp
from kernlens.onednn.primitive import Primitive
from kernlens.onednn.problems import Problem
from kernlens.onednn.tags import LETTERS, rank
from kernlens.onednn.tensors import Tensor

_WEIGHTED = ("convolution", "deconvolution", "inner_product", "matmul")


class Modernized(NamedTuple):
    primitive: Primitive
    assumptions: tuple[str, ...]
    """What the line does not say, and what was put in its place: a phrase for each."""


class Incomplete(ValueError):
    """The line leaves out something that no assumption could stand in for."""


def modernize(primitive: Primitive) -> Modernized:
    """Respell a primitive for 3.x, and fill in what its dialect does not print.

    In the result, `attributes` is set and has no output scale; each tensor has a type, and
    `chosen` tells whether to ask for `any`; tensors, algorithms and flags have their 3.x names.
    A line of 3.4 or later comes back as it is. Values of scales and zero points stay unknown.
    """
    if not primitive.tensors:
        raise Incomplete("the line does not show its tensors")
    if any(RUNTIME in shape for shape in primitive.problem.shapes):
        raise Incomplete("the line does not show the dimensions that were given at run time")
    notes: list[str] = []
    if primitive.tensors[0].chosen is None:
        primitive = primitive._replace(op=primitive.kind)
        if step := _BY_KIND.get(primitive.kind):
            primitive = step(primitive, notes)
        aux = tuple(pair for pair in primitive.aux if pair[0] != "num")
        primitive = primitive._replace(tensors=_tensors(primitive, notes), aux=aux)
    attributes = _attributes(primitive, notes)
    if attributes != primitive.attributes:
        primitive = primitive._replace(attributes=attributes)
    return Modernized(primitive, tuple(notes))


def current_eltwise(op: PostOp) -> PostOp:
    """Express an algorithm that 3.0 removed, or gave a parameter, by the one that replaced it."""
    if op.name == "eltwise_bounded_relu":
        return op._replace(name="eltwise_clip", alpha=0.0, beta=op.alpha)
    if op.name == "eltwise_logsigmoid":
        return op._replace(name="eltwise_soft_relu", alpha=-1.0)
    if op.name == "eltwise_soft_relu" and not op.alpha:
        return op._replace(alpha=1.0)
    if op.name == "eltwise_hardswish" and not (op.alpha or op.beta):
        return op._replace(alpha=0.166667, beta=0.5)
    renamed = {"eltwise_gelu": "eltwise_gelu_tanh", "eltwise_soft_relu_v2": "eltwise_soft_relu"}
    return op._replace(name=renamed[op.name]) if op.name in renamed else op


def current_post_op(op: PostOp) -> PostOp:
    return current_eltwise(op) if op.kind == "eltwise" else op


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
        return [current_eltwise(op._replace(scale=1.0)), PostOp("eltwise_linear", op.scale)]
    return [current_post_op(op)]


def _tensors(primitive: Primitive, notes: list[str]) -> tuple[Tensor, ...]:
    """Give each tensor a type, and decide which layouts to leave to the library."""
    types = _assumed_types(primitive)
    tensors, typed, left = [], {}, []
    for tensor, dims in zip(primitive.tensors, primitive.dims, strict=True):
        if not tensor.present:
            if tensor.name == "bia":  # the one absent tensor that 3.x still prints
                tensors.append(Tensor("bia", "undef", "undef", chosen=False))
            continue
        if tensor.dtype is None:
            typed[tensor.name] = types.get(tensor.name, types["src"])
        chosen = _needs_any(primitive, tensor, dims)
        if chosen and primitive.kind == "reorder":
            raise Incomplete(f"the line does not describe the layout of {tensor.name}")
        left += [tensor.name] * chosen
        tensor = tensor._replace(dtype=tensor.dtype or typed[tensor.name], v0_format=None)
        tensors.append(_with_layout(primitive, tensor, dims, chosen))
    if typed:
        one = set(typed.values()) == {"f32"}
        names = "f32" if one else " ".join(f"{name}:{dtype}" for name, dtype in typed.items())
        notes.append(f"{names} (the line does not show data types)")
    if left:
        notes.append(f"a layout of the library's choice for {', '.join(left)}")
    return tuple(tensors)


def _assumed_types(primitive: Primitive) -> dict[str, str]:
    """Take f32, unless the implementation's name or compensated weights give the types away."""
    weights = primitive.tensor("wei")
    signed = bool(weights and weights.flags)
    if signed or any(word in primitive.impl for word in ("int8", "s8", "u8", "i8")):
        data = "s8" if signed else "u8"
        return {"src": data, "wei": "s8", "bia": "f32", "ws": "u8"}
    return {"src": "bf16" if "bf16" in primitive.impl else "f32", "bia": "f32", "ws": "u8"}


def _needs_any(primitive: Primitive, tensor: Tensor, dims: Dims | None) -> bool:
    if tensor.kind != "blocked" or not rank(tensor.tag):
        return True
    if primitive.kind == "reorder":
        return False
    # A tag alone can't ask for compensation, and RNN weights must be as the kernel wants them.
    packed = tensor.flags or (primitive.kind == "rnn" and "wei" in tensor.name)
    return bool(packed or (dims and len(dims) != rank(tensor.tag)))


def _with_layout(primitive: Primitive, tensor: Tensor, dims: Dims | None, chosen: bool) -> Tensor:
    if chosen and (not tensor.tag or (dims and len(dims) != rank(tensor.tag))):
        return tensor._replace(kind="any", tag="any", chosen=True)
    if primitive.kind == "reorder" and tensor.flags and not tensor.extras:
        # Before 2.3 the masks are not printed. They cover the output channels, and any groups.
        grouped = tensor.tag and (tensor.tag[0] == "a" or "B" not in tensor.tag[:2].upper() + "b")
        mask = 3 if (grouped and len(dims or ()) > 3) or _depthwise(dims) else 1
        names = [name for name, bit in (("s8m", 1), ("zpm", 8)) if tensor.flags & bit]
        tensor = tensor._replace(extras=tuple(f"{name}{mask}" for name in names))
    return tensor._replace(chosen=chosen)


def _depthwise(dims: Dims | None) -> bool:
    return dims is not None and len(dims) > 3 and dims[1:3] == (1, 1)


def _with_aux(primitive: Primitive, **values: str) -> Primitive:
    return primitive._replace(aux=tuple((dict(primitive.aux) | values).items()))


def _rename(primitive: Primitive, names: dict[str, tuple[str, ...]]) -> Primitive:
    """Replace each of some tensors by a copy under each of its new names."""
    copies = (
        t._replace(name=new) for t in primitive.tensors for new in names.get(t.name, [t.name])
    )
    return primitive._replace(tensors=tuple(copies))


def _eltwise(primitive: Primitive, notes: list[str]) -> Primitive:
    name, alpha, beta = map(primitive.parameter, ("alg", "alpha", "beta"))
    if alpha is None:
        alpha = {"eltwise_bounded_relu": "6", "eltwise_elu": "1", "eltwise_linear": "1"}.get(
            name or "", "0"
        )
        notes.append(f"alpha {alpha} and beta 0 (the line does not show them)")
    op = current_eltwise(PostOp(name or "", float(alpha), float(beta or 0)))
    numbers = {"alpha": format_number(op.alpha), "beta": format_number(op.beta)}
    return _with_aux(primitive, alg=op.name, **numbers)


def _softmax(primitive: Primitive, notes: list[str]) -> Primitive:
    axis = primitive.parameter("axis")
    if axis is None:
        axis = "1" if len(primitive.problem.shapes[0]) > 1 else "0"
        notes.append(f"axis {axis} (the line does not show it)")
    default = "softmax_log" if primitive.op == "logsoftmax" else "softmax_accurate"
    primitive = primitive._replace(aux=(("alg", primitive.parameter("alg") or default),))
    data, diff = primitive.tensor("data"), primitive.tensor("diff")
    if data and diff:
        tensors = (
            diff._replace(name="src"),
            data._replace(name="dst"),
            diff._replace(name="diff_dst"),
        )
        primitive = primitive._replace(tensors=tensors)
    return _with_aux(_rename(primitive, {"data": ("src", "dst")}), axis=axis)


def _normalization(primitive: Primitive, notes: list[str]) -> Primitive:
    return _with_aux(primitive, flags=(primitive.parameter("flags") or "").replace("S", "CH"))


def _layer_normalization(primitive: Primitive, notes: list[str]) -> Primitive:
    names = {"data": ("src", "dst"), "diff": ("diff_src",)}
    return _normalization(_rename(primitive, names), notes)


def _pooling(primitive: Primitive, notes: list[str]) -> Primitive:
    if primitive.parameter("alg") == "pooling_avg":
        primitive = _with_aux(primitive, alg="pooling_avg_exclude_padding")
    return _rename(primitive, {"data": ("src", "dst")})


def _lrn(primitive: Primitive, notes: list[str]) -> Primitive:
    problem = primitive.problem
    if problem.local_size is not None:
        return primitive
    notes.append("local size 5 and beta 0.75 (the line does not show them)")
    complete = problem._replace(text=f"{problem.text}ls5beta0.75", local_size=5, beta=0.75)
    return primitive._replace(problem=complete)


def _inner_product(primitive: Primitive, notes: list[str]) -> Primitive:
    source = primitive.tensor("src")
    if not source or (rank(source.tag) or 2) == len(primitive.problem.shapes[0]):
        return primitive
    notes.append("plain 2D source and weights (the line folds the spatial sizes into ic)")
    flat = (t._replace(tag="ab") if t.name in ("src", "wei") else t for t in primitive.tensors)
    return primitive._replace(tensors=tuple(flat))


def _sum(primitive: Primitive, notes: list[str]) -> Primitive:
    count = int(primitive.parameter("num") or 0)
    if not 0 < count <= 4096 or count < len(primitive.tensors):
        return primitive
    notes.append(f"all {count} inputs like the first (the line shows only that one)")
    return _rename(primitive, {"src": ("src",) * count})


def _concat(primitive: Primitive, notes: list[str]) -> Primitive:
    if primitive.parameter("num") is None:
        return primitive
    count, dims = int(primitive.parameter("num") or 0), primitive.problem.shapes[0]
    axis = min(1, len(dims) - 1)
    if not 0 < count <= min(dims[axis], 4096):
        raise Incomplete("the line shows neither the axis nor the sizes of the inputs")
    notes.append(f"{count} near-equal parts along axis {axis} (the line shows only their total)")
    share, rest = divmod(dims[axis], count)
    shapes = tuple((*dims[:axis], share + (i < rest), *dims[axis + 1 :]) for i in range(count))
    problem = Problem(":".join(map(format_dims, shapes)), shapes)
    return _sum(primitive, notes)._replace(problem=problem, aux=(("axis", str(axis)),))


def _rnn(primitive: Primitive, notes: list[str]) -> Primitive:
    cell, direction = primitive.parameter("alg"), primitive.parameter("direction")
    if not (cell and direction):
        raise Incomplete("the line does not show the cell or the direction")
    activation = primitive.parameter("activation")
    if activation is None and cell == "vanilla_rnn":
        notes.append("the activation tanh (the line does not show it)")
    plain_states = (
        t._replace(tag=LETTERS[:4]) if t.v0_format == "ldsnc" else t for t in primitive.tensors
    )
    return _with_aux(
        primitive._replace(tensors=tuple(plain_states)),
        alg="lbr_gru" if cell == "gru_linear_before_reset" else cell,
        activation=activation or ("eltwise_tanh" if cell == "vanilla_rnn" else "undef"),
        flags=primitive.parameter("flags") or "",
    )


def _gemm_api(primitive: Primitive, notes: list[str]) -> Primitive:
    """Turn a call of the BLAS-like interface into a matmul, with strides for lda and ldb."""
    notes.append("a matmul primitive for the call of the GEMM function")
    attributes = primitive.attributes or Attributes()
    tensors = []
    for tensor in primitive.tensors:
        leading = attributes.option({"src": "lda", "wei": "ldb"}.get(tensor.name, "ldc"))
        if leading and leading.isdigit() and len(leading) < 20:
            step = int(leading)
            tensor = tensor._replace(strides=(step, 1) if tensor.tag == "ab" else (1, step))
        tensors.append(tensor)
    attributes = attributes._replace(options=())
    return primitive._replace(
        op="matmul", kind="matmul", tensors=tuple(tensors), attributes=attributes
    )


_BY_KIND: dict[str, Callable[[Primitive, list[str]], Primitive]] = {
    "eltwise": _eltwise,
    "softmax": _softmax,
    "batch_normalization": _normalization,
    "layer_normalization": _layer_normalization,
    "pooling": _pooling,
    "lrn": _lrn,
    "inner_product": _inner_product,
    "sum": _sum,
    "concat": _concat,
    "rnn": _rnn,
    "gemm_api": _gemm_api,
}
