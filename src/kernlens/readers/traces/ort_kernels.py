"""An ONNX node as a Kernel, from what ONNX Runtime's profile says about it."""

from math import prod
from typing import Any

from kernlens.model.ops import Argument, FrameworkOp
from kernlens.model.sites import Kernel, Role
from kernlens.readers.traces.shapes import element_bytes, is_shape, shape_text, whole_numbers

_TYPES = {
    "float": "f32",
    "double": "f64",
    "float16": "f16",
    "MLFloat16": "f16",
    "bfloat16": "bf16",
    "BFloat16": "bf16",
    **{f"int{bits}": f"s{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (4, 8, 16, 32, 64)},
}
_PRODUCTS = {
    "MatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "DynamicQuantizeMatMul",
    "QLinearMatMul",
}
_MAY_TRANSPOSE = {"Gemm", "FusedGemm", "QGemm", "FusedMatMul"}
_CONVOLUTIONS = {"Conv", "FusedConv", "ConvInteger"}
_ROLES = {
    **dict.fromkeys(
        ("ReorderInput", "ReorderOutput", "Transpose", "Cast", "CastLike", "Concat"),
        Role.DATA_MOVEMENT,
    ),
    **dict.fromkeys(("MemcpyFromHost", "MemcpyToHost"), Role.DATA_MOVEMENT),
    **dict.fromkeys(("AllReduce", "AllGather", "AllToAll", "NcclAllReduce"), Role.COMMUNICATION),
}


def node_kernel(name: str, op: str, provider: str, given: Any, returned: Any) -> Kernel:
    """Take an event's name, `op_name`, `provider`, `input_type_shape` and `output_type_shape`."""
    name = name.removesuffix("_kernel_time")
    op = op or name
    inputs, outputs = _tensors(given), _tensors(returned)
    sides = [", ".join(shape_text(d) or "scalar" for _, d in side) for side in (inputs, outputs)]
    types = [_TYPES.get(kind, kind) for kind, _ in inputs + outputs]
    # Other providers may only launch the work, or run several ops as one.
    flops = _flops(op, inputs, outputs) if provider == "CPUExecutionProvider" else None
    return Kernel(
        key=f"{op} {name} {provider} {inputs} {outputs}",
        op=op,
        shape=" -> ".join(sides).strip() if any(sides) else None,
        impl=provider or None,
        device="cpu",
        dtype=":".join(types if len(set(types)) > 1 else types[:1]) or None,
        node=name,
        flops=flops,
        bytes_moved=_bytes_moved(op, inputs, outputs[0], flops) if flops else None,
        role=_ROLES.get(op, Role.COMPUTE),
        problem=FrameworkOp("onnx", op, _arguments(inputs), _arguments(outputs)),
    )


def _tensors(listed: Any) -> list[tuple[str, Any]]:
    """Flatten `[{"float": [1, 384]}, ...]`."""
    if not isinstance(listed, list):
        return []
    return [item for tensor in listed if isinstance(tensor, dict) for item in tensor.items()]


def _arguments(tensors: list[tuple[str, Any]]) -> tuple[Argument, ...]:
    return tuple(Argument(_TYPES.get(kind, kind), whole_numbers(dims)) for kind, dims in tensors)


def _bytes_moved(
    op: str, inputs: list[tuple[str, Any]], result: tuple[str, Any], flops: float
) -> float | None:
    """Count a node's two factors and its result, once each."""
    factors = inputs[:2]
    if op not in _CONVOLUTIONS:
        if op not in _MAY_TRANSPOSE - {"QGemm"} | {"MatMul"}:
            return None  # packed weights that are quantised have a type that the profile omits
        weights = [round(flops / 2 / prod(result[1])), result[1][-1]]
        # Where a Gemm's weights are packed, its bias comes second.
        if len(inputs) < 2 or ("Gemm" in op and inputs[1][1] not in (weights, weights[::-1])):
            factors = [inputs[0], (inputs[0][0], weights)]
    total = 0.0
    for kind, dims in (*factors, result):
        size = element_bytes(_TYPES.get(kind, kind))
        if size is None or not is_shape(dims):
            return None
        total += size * prod(dims)
    return total


def _flops(op: str, inputs: list[tuple[str, Any]], outputs: list[tuple[str, Any]]) -> float | None:
    """Weights that the runtime has packed are not among the inputs, so do without if possible."""
    if not inputs or not outputs:
        return None
    first: list[int] = inputs[0][1]
    result: list[int] = outputs[0][1]
    if not is_shape(first, 1) or not is_shape(result, 1):
        return None
    if op in _PRODUCTS:
        return 2.0 * prod(result) * first[-1]
    if op in _MAY_TRANSPOSE and len(first) == len(result) > 1 and first[:-2] == result[:-2]:
        rows = result[-2]
        return 2.0 * prod(result) * prod(first[-2:]) / rows if rows in first[-2:] else None
    if op in _CONVOLUTIONS and len(inputs) > 1:
        weights = inputs[1][1]
        if is_shape(weights, 3) and len(weights) == len(first) and weights[:1] == result[1:2]:
            return 2.0 * prod(result) * prod(weights[1:])
    return None
