"""The same work in other layouts and types."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from kernlens.libraries.onednn.plan import Plan, Unsupported, plan_of
from kernlens.libraries.onednn.verbose import Primitive, Tensor
from kernlens.libraries.onednn.verbose.tags import LETTERS
from kernlens.model import isa

_WEIGHTED = ("convolution", "deconvolution", "inner_product", "matmul")
_ON_IMAGES = (
    "convolution", "deconvolution", "pooling", "batch_normalization", "group_normalization", "lrn",
    "resampling",
)  # fmt: skip
_ACTIVATIONS = ("src", "dst", "data", "diff", "diff_src", "diff_dst")
_Change = Callable[[Tensor], Tensor]


def of(plan: Plan, header: str | None) -> dict[str, Plan]:
    """`header` is what the library says of the processor."""
    found = {}
    if primitive := plan.primitive:
        for name, change in _changes(primitive, header):
            with suppress(Unsupported):
                changed = primitive._replace(tensors=tuple(map(change, primitive.tensors)))
                found[name] = plan_of(changed, plan.engine)
    return found


def _changes(primitive: Primitive, header: str | None) -> Iterator[tuple[str, _Change]]:
    types = {tensor.dtype for tensor in primitive.tensors if tensor.present}
    if primitive.kind in _WEIGHTED:
        yield "library's weight layout", _free_weights
        yield "library's layouts", _free
    if primitive.kind in _ON_IMAGES:
        yield "channels-last", lambda tensor: _channels_last(tensor, len(primitive.dims[0] or ()))
    if "f32" in types and not types & {"s8", "u8"} and isa.parse(header).computes_in("bf16"):
        yield "bf16", lambda t: _retyped(t, dict.fromkeys((*_ACTIVATIONS, "wei"), "bf16"))
    forward = not primitive.prop_kind.startswith("backward")
    if primitive.kind in _WEIGHTED and forward and types <= {"f32", "bf16", "f16"}:
        yield "int8", lambda tensor: _retyped(tensor, {"src": "u8", "wei": "s8"})


def _free(tensor: Tensor) -> Tensor:
    return tensor._replace(chosen=True) if tensor.present else tensor


def _free_weights(tensor: Tensor) -> Tensor:
    return _free(tensor) if tensor.name == "wei" else tensor


def _channels_last(tensor: Tensor, rank: int) -> Tensor:
    if tensor.name in _ACTIVATIONS and tensor.present and rank > 2:
        return Tensor(tensor.name, tensor.dtype, tag=f"a{LETTERS[2:rank]}b", chosen=False)
    return _free_weights(tensor)


def _retyped(tensor: Tensor, types: dict[str, str]) -> Tensor:
    """A blocked layout suits only the type that it was chosen for."""
    if tensor.name not in types or not tensor.present:
        return tensor
    return _free_weights(tensor._replace(dtype=types[tensor.name]))
