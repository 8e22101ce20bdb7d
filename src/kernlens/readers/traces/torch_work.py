"""The arithmetic of the PyTorch ops that launch matrix kernels, from their shapes."""

from math import prod
from typing import Any

from kernlens.model.ops import FrameworkOp
from kernlens.model.sites import Kernel
from kernlens.readers.traces.shapes import element_bytes, is_shape
from kernlens.readers.traces.torch_kernels import convolution_flops, scalar

_Counts = tuple[float, float]
"""FLOPs, and elements read or written."""

# The places of the padding, stride and dilation among the inputs.
_CONVOLUTIONS = {
    "aten::cudnn_convolution": (2, 3, 4),
    "aten::miopen_convolution": (3, 4, 5),
    "aten::miopen_depthwise_convolution": (3, 4, 5),
    "aten::_conv_depthwise2d": (5, 4, 6),
    "aten::convolution_overrideable": (4, 3, 5),
}
# The place of the query, which the key and value follow; the axis of tokens; the place of
# `is_causal`. The ops inside these, such as `_flash_attention_forward`, launch the kernels.
_ATTENTION = {
    "aten::_scaled_dot_product_flash_attention": (0, 2, 4),
    "aten::_scaled_dot_product_efficient_attention": (0, 2, 6),
    "aten::_scaled_dot_product_cudnn_attention": (0, 2, 6),
    "aten::_scaled_dot_product_flash_attention_backward": (1, 2, 11),
    "aten::_scaled_dot_product_efficient_attention_backward": (1, 2, 11),
    "aten::_scaled_dot_product_cudnn_attention_backward": (1, 2, 14),
    "flash_attn::_flash_attn_forward": (0, 1, 5),
}
# Each counts one gradient, from the output's gradient and the weights. The outer op holds the inner
# one, which takes its own kernels, so those of the weights' gradient are left.
_GRADIENTS = ("aten::cudnn_convolution_backward", "aten::cudnn_convolution_backward_input")
_COUNTED = {*_CONVOLUTIONS, *_ATTENTION, *_GRADIENTS, "aten::_scaled_mm", "aten::_int_mm"}


def device_work(kernel: Kernel) -> tuple[float, float | None] | None:
    """Return the FLOPs of one call, and the bytes of its operands and result, once each."""
    if kernel.flops:
        return kernel.flops, kernel.bytes_moved
    if not isinstance(op := kernel.problem, FrameworkOp) or op.name not in _COUNTED:
        return None
    dims = [list(given.dims or ()) for given in op.inputs] + [[]] * 4
    values = [scalar(given.value) for given in op.inputs] + [None] * 15
    counts = None
    if op.name in _CONVOLUTIONS:
        counts = _convolution(dims[0], dims[1], [values[at] for at in _CONVOLUTIONS[op.name]])
    elif op.name in _GRADIENTS:
        known = is_shape(dims[1], 3) and is_shape(dims[2], 3)
        return (2.0 * prod(dims[1]) * prod(dims[2][1:]), None) if known else None
    elif op.name in _ATTENTION:
        first, tokens, causal = _ATTENTION[op.name]
        counts = _attention(dims[first : first + 3], tokens, values[causal], backward=first > 0)
    elif all(is_shape(d, 2) for d in dims[:2]):
        return 2.0 * prod(dims[0]) * dims[1][-1], None  # the result's type is not recorded
    if counts is None:
        return None
    size = element_bytes(op.inputs[0].type or "")
    return counts[0], size and size * counts[1]


def _convolution(image: list[int], weights: list[int], steps: list[Any]) -> _Counts | None:
    if not (is_shape(image, 3) and is_shape(weights, 3)):
        return None
    if (flops := convolution_flops(image, weights, *steps)) is None:
        return None
    return flops, prod(image) + prod(weights) + flops / 2 / prod(weights[1:])


def _attention(
    operands: list[list[int]], tokens: int, causal: Any, *, backward: bool
) -> _Counts | None:
    if not isinstance(causal, bool) or not all(is_shape(d) and len(d) == 4 for d in operands):
        return None
    query, key, value = operands
    queries, keys = query[tokens], key[tokens]
    if causal and queries != keys:
        return None  # which corner is masked depends on the kernel
    rows = prod(query[:3])
    scores = rows * keys / (2 if causal else 1)
    elements = sum(map(prod, operands)) + rows * value[3]
    if backward:  # the scores again, and a product for each of four gradients
        return 2.0 * scores * (3 * query[3] + 2 * value[3]), 2 * elements
    return 2.0 * scores * (query[3] + value[3]), elements
