"""How much one call computes or moves, for GFLOP/s and GB/s."""

from functools import lru_cache
from math import prod

from kernlens.libraries.onednn.verbose.dims import matmul_destination, tensor_dims
from kernlens.libraries.onednn.verbose.fields import Fields
from kernlens.libraries.onednn.verbose.grammar import CACHED, RUNTIME, Dims
from kernlens.libraries.onednn.verbose.tensors import TYPE_BITS, Tensor

_COMPUTE = frozenset(("convolution", "deconvolution", "matmul", "gemm_api", "inner_product"))
_ONE_SHAPE = frozenset(("reorder", "eltwise", "softmax", "shuffle", "lrn", "batch_normalization"))


def flops(primitive: Fields) -> float | None:
    """Count a multiplication and an addition for each weight at each position, padding included."""
    kind, problem = primitive.kind, primitive.problem
    if kind not in _COMPUTE:
        return None
    first, second = problem.shapes
    if kind == "inner_product":
        return 2.0 * prod(first) * second[1]
    if kind in ("matmul", "gemm_api"):
        destination = matmul_destination(first, second)
        if destination is None or RUNTIME in first + second or _is_sparse(primitive):
            return None
        return 2.0 * prod(destination) * first[-1]
    # A deconvolution applies its kernel once for each input position.
    walked, other = (second, first) if kind == "convolution" else (first, second)
    kernel = prod([window.kernel for window in problem.windows])
    count = 2.0 * prod(walked) * (other[1] // (problem.groups or 1)) * kernel
    return count + _depthwise_flops(primitive)


def _is_sparse(primitive: Fields) -> bool:
    return "sparse" in [tensor.kind for tensor in primitive.tensors]


def _depthwise_flops(primitive: Fields) -> int:
    for post_op in primitive.attributes.post_ops if primitive.attributes else ():
        if window := post_op.window:
            batch, channels, *spatial = primitive.problem.shapes[1]
            taps = prod(-(-size // window.stride) * window.kernel for size in spatial)
            return 2 * batch * channels * taps
    return 0


def bytes_moved(primitive: Fields) -> float | None:
    """Count each tensor of the line once, without padding: the least that a call can move."""
    bits = _bits_per_element(primitive.kind, primitive.tensors)
    if bits is None:
        return None
    if primitive.kind in _ONE_SHAPE and not any(t.strides for t in primitive.tensors):
        # The common case, without deriving each tensor's dimensions.
        shape = primitive.problem.shapes[0]
        return None if RUNTIME in shape else prod(shape) * sum(bits) / 8
    if int(primitive.parameter("num") or 0) >= len(bits):  # 0.x shows one input of a sum
        return None
    total = 0
    for tensor, dims, size in zip(primitive.tensors, tensor_dims(primitive), bits, strict=True):
        if size:
            if dims is None or RUNTIME in dims:
                return None
            total += _stored(dims, tensor.strides) * size
    return total / 8


def _stored(dims: Dims, strides: Dims) -> int:
    """Count the elements in memory. A stride of 0 repeats the same ones, as in a broadcast."""
    if len(strides) != len(dims) or 0 in dims:
        return prod(dims)
    return prod(size for size, stride in zip(dims, strides, strict=True) if stride)


@lru_cache(CACHED)
def _bits_per_element(kind: str, tensors: tuple[Tensor, ...]) -> tuple[int, ...] | None:
    present = [tensor for tensor in tensors if tensor.present]
    if not present or any(t.dtype not in TYPE_BITS or t.kind == "sparse" for t in present):
        return None
    # `data` stands for a source and a destination; going backward, `diff` does.
    names = {tensor.name for tensor in present}
    twice = "diff" if "diff" in names else "data"
    return tuple(
        TYPE_BITS[t.dtype or ""] * (2 if t.name == twice else 1) if t.present else 0
        for t in tensors
    )
