"""Comparing primitives by meaning. Spelling, and what a dialect does not print, never count."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from math import prod
from typing import NamedTuple, TypeAlias

from kernlens.libraries.onednn.verbose.attribute_changes import attribute_changes
from kernlens.libraries.onednn.verbose.grammar import Dims, format_dims, format_number
from kernlens.libraries.onednn.verbose.post_ops import PostOp
from kernlens.libraries.onednn.verbose.primitive import Primitive
from kernlens.libraries.onednn.verbose.tags import essence, rank
from kernlens.libraries.onednn.verbose.tensors import (
    S8S8_COMPENSATION,
    ZERO_POINT_COMPENSATION,
    Tensor,
)


class Difference(NamedTuple):
    field: str
    baseline: str
    candidate: str


class _Placed(NamedTuple):
    tensor: Tensor
    dims: Dims | None


_Pairs: TypeAlias = list[tuple[str, _Placed, _Placed]]

_OPTIONAL = {"bia": "bias", "src_iter": "src_iter", "dst_iter": "dst_iter"}


def problem_key(primitive: Primitive) -> Hashable:
    """Return what is equal for the same operation on the same sizes, whichever version printed it.

    The direction, implementation, types, layouts and attributes are left out.
    """
    # Keeping the result for the backward pass does not make it another operation.
    algorithm = (_algorithm(primitive) or "").removesuffix("_use_dst_for_bwd")
    return primitive.kind, algorithm, _sizes(primitive)


def _sizes(primitive: Primitive) -> Hashable:
    kind, problem = primitive.kind, primitive.problem
    shapes: Hashable = problem.shapes or problem.text
    if kind == "inner_product":  # 0.x and 1.0 fold the spatial sizes into the channels
        source, destination = problem.shapes
        shapes = prod(source[1:]), destination
    elif kind == "concat":  # before 1.1, only the destination and the number of inputs are printed
        inputs = int(primitive.parameter("num") or len(problem.shapes))
        shapes = inputs, (primitive.dims or (None,))[-1] or problem.shapes
    return shapes, problem.groups or 1, problem.windows


def _algorithm(primitive: Primitive) -> str | None:
    """Return the algorithm where it decides the result. That of a convolution does not."""
    if primitive.kind in ("convolution", "deconvolution"):
        return None
    name = primitive.parameter("alg")
    if primitive.kind == "softmax":
        return name or "softmax_accurate"
    return name and PostOp(name).current().name


def differences(baseline: Primitive, candidate: Primitive) -> list[Difference]:
    """List what differs: at most one entry for each field, in words for people."""
    a, b = baseline, candidate
    pairs = _pair_tensors(a, b)
    found = {
        "op": _unequal(a.kind, b.kind),
        "device": _unequal(a.engine.removesuffix(":0"), b.engine.removesuffix(":0")),
        "prop_kind": _unequal(a.prop_kind, b.prop_kind),
        "shape": (a.shape, b.shape) if _shapes_differ(a, b) else None,
        "impl": _unequal(_impl(a), _impl(b)) and (a.impl, b.impl),
        "dtype": _tensor_changes(pairs, _dtypes),
        "layout": _tensor_changes(pairs, _layouts),
        "fusion": _fusion(a, b),
        "attributes": _listed(attribute_changes(a, b)),
        "parameters": _listed(_parameter_changes(a, b)),
    }
    return [Difference(field, *change) for field, change in found.items() if change]


def _unequal(a: str | None, b: str | None) -> tuple[str, str] | None:
    return None if a is None or b is None or a == b else (a, b)


def _impl(primitive: Primitive) -> str | None:
    """Undo the renamings that changed no code."""
    # SSE4.2 kernels never used more than SSE4.1, 2.x put the architecture ahead of the names of its
    # GEMM-based kernels, and 1.0 put the kind ahead of two others.
    name = primitive.impl.replace("sse42", "sse41")
    name = name.removeprefix("x64:").removeprefix("bnorm_").removeprefix("lrn_")
    return "ref" if (primitive.kind, name) == ("rnn", "ref:any") else name or None


def _shapes_differ(a: Primitive, b: Primitive) -> bool:
    if a.shape == b.shape:
        return False
    if _sizes(a) != _sizes(b):
        return True
    if _is_partial(a) or _is_partial(b):
        return False
    x, y = a.problem, b.problem
    lrn_differs = x.local_size and y.local_size and (x.local_size, x.beta) != (y.local_size, y.beta)
    return x.shapes != y.shapes or bool(lrn_differs)


def _is_partial(primitive: Primitive) -> bool:
    old = primitive.attributes is None
    return old and primitive.kind in ("inner_product", "concat")


def _by_role(primitive: Primitive) -> dict[str, _Placed]:
    """Name the tensors alike in all dialects. `data` is the source, and `diff` its gradient."""
    placed: dict[str, _Placed] = {}
    seen: Counter[str] = Counter()
    backward = primitive.prop_kind.startswith("backward")
    aliases = {"data": "src", "diff": "diff_src"}
    if primitive.kind == "softmax" and backward:  # `src` there is the gradient
        aliases = {"data": "dst", "diff": "src"}
    for tensor, dims in zip(primitive.tensors, primitive.dims, strict=True):
        role = aliases.get(tensor.name, tensor.name)
        if tensor.present:
            placed[f"{role}{seen[role] or ''}"] = _Placed(tensor, dims)
            seen[role] += 1
    if "src" in placed and primitive.kind in ("softmax", "layer_normalization"):
        placed.setdefault("dst", placed["src"])
    return placed


def _pair_tensors(a: Primitive, b: Primitive) -> _Pairs:
    first, second = _by_role(a), _by_role(b)
    return [(role, placed, second[role]) for role, placed in first.items() if role in second]


def _tensor_changes(
    pairs: _Pairs, compare: Callable[[_Placed, _Placed], tuple[str, str] | None]
) -> tuple[str, str] | None:
    changes = {role: change for role, x, y in pairs if (change := compare(x, y))}
    if len(changes) == len(pairs) and len(set(changes.values())) == 1:
        return next(iter(changes.values()))
    return _listed((f"{role}:{x}", f"{role}:{y}") for role, (x, y) in changes.items())


def _listed(changes: Iterator[tuple[str, str]]) -> tuple[str, str] | None:
    sides = [" ".join(filter(None, side)) or "none" for side in zip(*changes, strict=True)]
    return (sides[0], sides[1]) if sides else None


def _dtypes(a: _Placed, b: _Placed) -> tuple[str, str] | None:
    return _unequal(a.tensor.dtype, b.tensor.dtype)


def _layouts(a: _Placed, b: _Placed) -> tuple[str, str] | None:
    x, y = a.tensor, b.tensor
    if not (x.layout and y.layout) or {x.layout, y.layout} & {"any", "*"}:
        return None
    if x.kind != y.kind or _tags_differ(a, b):
        return x.layout, y.layout
    if None not in (x.chosen, y.chosen) and x.strides != y.strides:
        return x.layout, y.layout
    known = S8S8_COMPENSATION | ZERO_POINT_COMPENSATION
    if (x.flags ^ y.flags) & known:
        return f"{x.layout}:f{x.flags}", f"{y.layout}:f{y.flags}"
    return None


def _tags_differ(a: _Placed, b: _Placed) -> bool:
    x, y = a.tensor.tag or "", b.tensor.tag or ""
    if x == y or "ldsnc" in (a.tensor.v0_format, b.tensor.v0_format):
        return False
    if a.tensor.strides and a.tensor.strides == b.tensor.strides and (x + y).islower():
        return False  # the strides say it all
    # A folded inner product has lost its sizes, but the other line may have them.
    usable = [dims for dims in (a.dims, b.dims) if dims and len(dims) == rank(x) == rank(y)]
    return not usable or essence(x, usable[0]) != essence(y, usable[0])


def _fusion(a: Primitive, b: Primitive) -> tuple[str, str] | None:
    changes = []
    for name, label in _OPTIONAL.items() if a.tensors and b.tensors else ():
        if bool(a.tensor(name)) != bool(b.tensor(name)):
            changes.append((label, "") if a.tensor(name) else ("", label))
    if a.attributes is not None and b.attributes is not None:
        x, y = a.attributes.post_ops, b.attributes.post_ops
        if len(x) != len(y) or not all(map(_same_post_op, x, y)):
            short = _unequal(a.fusion, b.fusion)
            changes.append(short or ("+".join(map(str, x)), "+".join(map(str, y))))
    return _listed(iter(changes))


def _same_post_op(a: PostOp, b: PostOp) -> bool:
    a, b = a.current(), b.current()
    if a.kind == "eltwise":  # its scale is a scale of the destination from 3.0, and not printed
        a = a._replace(scale=b.scale)
    if {a.tag, b.tag} & {None, "any"}:  # a layout that was not printed
        a, b = a._replace(tag=None), b._replace(tag=None)
    if not (a.strides and b.strides):  # printed from 3.12
        a, b = a._replace(strides=()), b._replace(strides=())
    if a.window and b.window:  # 2.x adds its output scale
        return (a.window, a.dtype or "f32") == (b.window, b.dtype or "f32")
    return a == b


def _parameter_changes(a: Primitive, b: Primitive) -> Iterator[tuple[str, str]]:
    x, y = _parameters(a), _parameters(b)
    for key in x:
        if key in y and x[key] != y[key]:
            yield f"{key}:{x[key] or 'none'}", f"{key}:{y[key] or 'none'}"
    if a.extra_fields and b.extra_fields and a.extra_fields != b.extra_fields:
        yield ",".join(a.extra_fields), ",".join(b.extra_fields)


def _parameters(primitive: Primitive) -> dict[str, str]:
    values = dict(primitive.aux)
    if algorithm := _algorithm(primitive):
        values["alg"] = algorithm
    if primitive.kind == "eltwise" and "alpha" in values:
        name, alpha, beta = primitive.parameter("alg") or "", values["alpha"], values.get("beta", 0)
        current = PostOp(name, float(alpha), float(beta)).current()
        values |= {"alpha": format_number(current.alpha), "beta": format_number(current.beta)}
    if primitive.kind.endswith("_normalization") and "flags" in values:
        values["flags"] = values["flags"].replace("S", "CH")
    if primitive.kind == "sum" and primitive.tensors:
        values.setdefault("num", str(len(primitive.tensors) - 1))
    if (bias := primitive.tensor("bia")) and bias.mask is not None:
        dims = primitive.dims[primitive.tensors.index(bias)]
        values["bias"] = format_dims(dims or ())
    return values
