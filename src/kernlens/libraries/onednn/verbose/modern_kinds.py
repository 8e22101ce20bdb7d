"""What changed in the lines of each kind of primitive, up to 3.1.

Each step returns the primitive as 3.x prints it, and adds what it had to assume to `notes`.
"""

from collections.abc import Callable

from kernlens.libraries.onednn.verbose.attributes import Attributes
from kernlens.libraries.onednn.verbose.grammar import Incomplete, format_dims, format_number
from kernlens.libraries.onednn.verbose.post_ops import PostOp
from kernlens.libraries.onednn.verbose.primitive import Primitive
from kernlens.libraries.onednn.verbose.problems import Problem
from kernlens.libraries.onednn.verbose.tags import LETTERS, block_sizes, rank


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
    op = PostOp(name or "", float(alpha), float(beta or 0)).current()
    numbers = {"alpha": format_number(op.alpha), "beta": format_number(op.beta)}
    return _with_aux(primitive, alg=op.name, **numbers)


def _softmax(primitive: Primitive, notes: list[str]) -> Primitive:
    axis = primitive.parameter("axis")
    if axis is None:
        axis = "1" if len(primitive.problem.shapes[0]) > 1 else "0"
        notes.append(f"axis {axis} (the line does not show it)")
    primitive = primitive._replace(aux=(("alg", primitive.parameter("alg") or "softmax_accurate"),))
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
    # Parts that end inside a block would be padded, which the fast implementations refuse.
    block = block_sizes(primitive.tensors[0].tag or "").get(LETTERS[axis], 1)
    unit = block if dims[axis] % block == 0 and dims[axis] >= block * count else 1
    share, rest = divmod(dims[axis] // unit, count)
    sizes = (unit * (share + (i < rest)) for i in range(count))
    shapes = tuple((*dims[:axis], size, *dims[axis + 1 :]) for size in sizes)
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
        t._replace(tag="abcd") if t.v0_format == "ldsnc" else t for t in primitive.tensors
    )
    return _with_aux(
        primitive._replace(tensors=tuple(plain_states)),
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


STEPS: dict[str, Callable[[Primitive, list[str]], Primitive]] = {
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
