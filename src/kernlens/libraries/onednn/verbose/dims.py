"""The logical dimensions of each tensor, which a line gives only through its problem."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from kernlens.libraries.onednn.verbose.fields import Fields
from kernlens.libraries.onednn.verbose.grammar import RUNTIME, Dims

_ByName: TypeAlias = Mapping[str, Dims | None]

_GATES = {"vanilla_rnn": 1, "vanilla_lstm": 4}


def tensor_dims(primitive: Fields) -> tuple[Dims | None, ...]:
    """Return the dimensions of each of its tensors; None where absent or not derivable."""
    rule = _RULES.get(primitive.kind)
    by_name = rule(primitive) if rule else {}
    inputs = iter(_inputs(primitive))
    found: list[Dims | None] = []
    for tensor in primitive.tensors:
        name = "data" if tensor.name == "diff" else tensor.name.removeprefix("diff_")
        dims = by_name.get(name) or (next(inputs, None) if name == "src" else None)
        found.append(dims if tensor.present else None)
    return tuple(found)


def broadcast(*shapes: Dims) -> Dims | None:
    if len(set(map(len, shapes))) != 1:
        return None
    return tuple([next((n for n in sizes if n != 1), 1) for sizes in zip(*shapes, strict=True)])


def masked(dims: Dims, mask: int) -> Dims:
    """Return the dimensions of an operand that is broadcast where the mask has no bit."""
    return tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(dims))


def matmul_destination(source: Dims, weights: Dims) -> Dims | None:
    batch = source[:-2] if source[:-2] == weights[:-2] else broadcast(source[:-2], weights[:-2])
    return None if batch is None else (*batch, source[-2], weights[-1])


def _inputs(primitive: Fields) -> tuple[Dims, ...]:
    listed = primitive.kind in ("binary", "concat") and primitive.parameter("num") is None
    return primitive.problem.shapes if listed else ()


def _convolution(primitive: Fields) -> _ByName:
    problem = primitive.problem
    source, destination = problem.shapes
    ic, oc, g = source[1], destination[1], problem.groups
    kernel = tuple(window.kernel for window in problem.windows)
    weights = (g, oc // g, ic // g, *kernel) if g else (oc, ic, *kernel)
    dims = {"src": source, "wei": weights, "bia": (oc,), "dst": destination}
    for post_op in primitive.attributes.post_ops if primitive.attributes else ():
        if window := post_op.window:
            spatial = tuple(-(-size // window.stride) for size in destination[2:])
            dims["src_fused"], dims["dst"] = destination, destination[:2] + spatial
            dims["wei_fused"] = (oc, 1, 1, *(window.kernel for _ in spatial))
            dims["bia_fused"] = (oc,)
    return dims


def _inner_product(primitive: Fields) -> _ByName:
    source, destination = primitive.problem.shapes
    oc = destination[1]
    return {"src": source, "wei": (oc, *source[1:]), "bia": (oc,), "dst": destination}


def _matmul(primitive: Fields) -> _ByName:
    source, weights = primitive.problem.shapes
    destination = matmul_destination(source, weights)
    bias = primitive.tensor("bia")
    mask = bias.mask if bias else None
    bias_dims = masked(destination, mask) if destination and mask is not None else None
    return {"src": source, "wei": weights, "bia": bias_dims, "dst": destination}


def _source_and_destination(primitive: Fields) -> _ByName:
    source, destination = primitive.problem.shapes
    return {"src": source, "data": source, "dst": destination, "ws": destination}


def _same(primitive: Fields) -> _ByName:
    dims = primitive.problem.shapes[0]
    last = dims[-1:]
    return {
        "src": dims,
        "data": dims,
        "dst": dims,
        "stats": dims[:-1],
        "scale": last,
        "shift": last,
    }


def _prelu(primitive: Fields) -> _ByName:
    data, weights = primitive.problem.shapes
    return {"data": data, "src": data, "dst": data, "wei": weights}


def _binary(primitive: Fields) -> _ByName:
    return {"dst": broadcast(*primitive.problem.shapes[:2])}


def _concat(primitive: Fields) -> _ByName:
    shapes = primitive.problem.shapes
    if primitive.parameter("num") is not None:
        return {"dst": shapes[0]}
    axis = int(primitive.parameter("axis") or -1)
    if not all(0 <= axis < len(shape) for shape in shapes):
        return {}
    sizes = [shape[axis] for shape in shapes]
    total = RUNTIME if RUNTIME in sizes else sum(sizes)
    return {"dst": (*shapes[0][:axis], total, *shapes[0][axis + 1 :])}


def _rnn(primitive: Fields) -> _ByName:
    cell, direction = primitive.parameter("alg"), primitive.parameter("direction")
    if not (primitive.problem.rnn and cell and direction):
        return {}
    layers, steps, batch, sic, slc, dhc, dic = primitive.problem.rnn
    lead = layers, 2 if direction.startswith("bi") else 1
    gates = _GATES.get(cell, 3)
    return {
        "src_layer": (steps, batch, slc),
        "src_iter": (*lead, batch, sic),
        "src_iter_c": (*lead, batch, dhc),
        "wei_layer": (*lead, slc, gates, dhc),
        "wei_iter": (*lead, sic, gates, dhc),
        "wei_peephole": (*lead, 3, dhc),
        "wei_proj": (*lead, dhc, dic),
        "bias": (*lead, gates + cell.startswith("lbr"), dhc),
        "dst_layer": (steps, batch, dic * (2 if direction.endswith("concat") else 1)),
        "dst_iter": (*lead, batch, dic),
        "dst_iter_c": (*lead, batch, dhc),
    }


_RULES: dict[str, Callable[[Fields], _ByName]] = {
    **dict.fromkeys(("convolution", "deconvolution"), _convolution),
    **dict.fromkeys(("matmul", "gemm_api"), _matmul),
    **dict.fromkeys(("pooling", "resampling", "reduction"), _source_and_destination),
    **dict.fromkeys(("reorder", "sum", "eltwise", "softmax", "shuffle", "lrn"), _same),
    **dict.fromkeys(("batch_normalization", "layer_normalization", "group_normalization"), _same),
    "inner_product": _inner_product,
    "prelu": _prelu,
    "binary": _binary,
    "concat": _concat,
    "rnn": _rnn,
}
