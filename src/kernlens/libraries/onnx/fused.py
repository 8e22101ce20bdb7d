"""What the runtime's fused ops should give, in float64. ONNX's reference knows only its own."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from kernlens.libraries.reproducing.jobs import Unsupported

_Array: TypeAlias = NDArray[Any]
_erf = np.vectorize(math.erf, otypes=[float])
_ACTIVATIONS: dict[bytes, Callable[[_Array], _Array]] = {
    b"Relu": lambda x: np.maximum(x, 0),
    b"Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    b"Tanh": np.tanh,
}


def outputs_of(node: Any, values: dict[str, _Array]) -> list[_Array]:
    if node.domain != "com.microsoft" or node.op_type not in _OPS:
        raise Unsupported("kernlens has no reference for this op of the runtime's own")
    settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    results = _OPS[node.op_type](*(values.get(name) for name in node.input), **settings)
    results = results if isinstance(results, list) else [results]
    return [result for name, result in zip(node.output, results, strict=False) if name]


def _plus(x: _Array, other: _Array | None) -> _Array:
    return x if other is None else x + other


def _gelu(x: _Array, bias: _Array | None = None) -> Any:
    x = _plus(x, bias)
    return x / 2 * (1 + _erf(x / 2**0.5))


def _fast_gelu(x: _Array, bias: _Array | None = None) -> Any:
    x = _plus(x, bias)
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def _matmul(a: _Array, b: _Array, alpha: float = 1.0, **flags: int) -> Any:
    def turned(x: _Array, name: str) -> _Array:
        x = np.moveaxis(x, 0, -2) if flags.get(f"transBatch{name}") else x
        return x.swapaxes(-1, -2) if flags.get(f"trans{name}") and x.ndim > 1 else x

    return alpha * (turned(a, "A") @ turned(b, "B"))


def _integer_matmul(
    a: _Array,
    b: _Array,
    a_scale: _Array,
    b_scale: _Array,
    a_zero: _Array | None = None,
    b_zero: _Array | None = None,
    bias: _Array | None = None,
) -> _Array:
    left, right = (
        x.astype(float) - (0 if zero is None else zero) for x, zero in ((a, a_zero), (b, b_zero))
    )
    return _plus((left * a_scale) @ (right * b_scale), bias)


def _dynamic_matmul(
    a: _Array, b: _Array, b_scale: _Array, b_zero: _Array | None = None, bias: _Array | None = None
) -> _Array:
    """The quantisation is defined in float32, and a wider one would round other elements up."""
    whole, scale, zero = _standard("DynamicQuantizeLinear", [a.astype(np.float32)], outputs=3)
    return _integer_matmul(whole, b, scale, b_scale, zero, b_zero, bias)


def _skip_norm(
    x: _Array,
    skip: _Array,
    gain: _Array,
    shift: _Array | None = None,
    bias: _Array | None = None,
    epsilon: float = 1e-12,
) -> list[_Array]:
    x = _plus(x + skip, bias)
    mean, factor = x.mean(-1, keepdims=True), (x.var(-1, keepdims=True) + epsilon) ** -0.5
    return [_plus((x - mean) * factor * gain, shift), mean, factor, x]


def _activated(op: str) -> Callable[..., _Array]:
    def run(*inputs: _Array | None, activation: bytes = b"", **settings: Any) -> _Array:
        if activation not in _ACTIVATIONS:
            raise Unsupported("kernlens has no reference for its activation")
        (result,) = _standard(op, [x for x in inputs[:3] if x is not None], **settings)
        return _ACTIVATIONS[activation](_plus(result, inputs[3] if inputs[3:] else None))

    return run


def _standard(op: str, inputs: list[_Array], outputs: int = 1, **settings: Any) -> Any:
    given = {f"x{place}": values for place, values in enumerate(inputs)}
    node = onnx.helper.make_node(op, list(given), [f"y{n}" for n in range(outputs)], **settings)
    return ReferenceEvaluator(node).run(None, given)


_OPS: dict[str, Callable[..., Any]] = {
    "BiasGelu": _gelu,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "FastGelu": _fast_gelu,
    "FusedConv": _activated("Conv"),
    "FusedGemm": _activated("Gemm"),
    "FusedMatMul": _matmul,
    "Gelu": _gelu,
    "MatMulIntegerToFloat": _integer_matmul,
    "QuickGelu": lambda x, alpha=1.702: x / (1 + np.exp(-alpha * x)),
    "SkipLayerNormalization": _skip_norm,
}
