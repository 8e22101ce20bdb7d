"""What an event in an ONNX Runtime profile stands for: a node with its shapes, or a GPU kernel."""

from dataclasses import replace
from math import prod
from typing import Any

from msgspec import Raw, Struct

from kernlens.model.sites import Kernel
from kernlens.readers.traces.events import Event, element_bytes, field_value, is_shape, shape_text
from kernlens.readers.traces.timeline import IGNORED, UNKNOWN, Timeline, device_kernel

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


class Arguments(Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    parent_name: str = ""
    input_type_shape: Raw = Raw()
    output_type_shape: Raw = Raw()


_NO_ARGUMENTS = Arguments()


class Owners:
    """Numbers the events' owners, working each distinct one out once."""

    def __init__(self, timeline: Timeline, frames: tuple[str, ...]) -> None:
        self._timeline = timeline
        self._frames = frames
        self._known: dict[tuple[Any, ...], int] = {}

    def number(self, event: Event[Arguments]) -> int:
        args = event.args or _NO_ARGUMENTS
        shapes = bytes(args.input_type_shape), bytes(args.output_type_shape)
        key = (event.cat, event.name, args.op_name, args.provider, args.parent_name, shapes)
        if (number := self._known.get(key)) is None:
            owner = self._owner(event.cat, event.name, args)
            no_owner = IGNORED if event.cat in ("Session", "Node", "Api") else UNKNOWN
            number = no_owner if owner is None else self._timeline.number(owner)
            self._known[key] = number
        return number

    def _owner(self, category: str | None, name: str, args: Arguments) -> Kernel | str | None:
        # Older versions put an empty fence event on each side of a node.
        if category == "Node" and not name.endswith(("_fence_before", "_fence_after")):
            return _node(name.removesuffix("_kernel_time"), args)
        if category == "Kernel":
            kernel = device_kernel(name, [], [])
            node = args.parent_name.removesuffix("_kernel_time") or None
            key = f"{kernel.key} {args.op_name} {node}"
            return replace(kernel, key=key, op=args.op_name or kernel.op, impl=name, node=node)
        return name if category == "Session" and name in self._frames else None


def _node(name: str, args: Arguments) -> Kernel:
    op = args.op_name or name
    inputs, outputs = _tensors(args.input_type_shape), _tensors(args.output_type_shape)
    sides = [", ".join(shape_text(d) or "scalar" for _, d in side) for side in (inputs, outputs)]
    types = [_TYPES.get(kind, kind) for kind, _ in inputs + outputs]
    # Other providers may only launch the work, or run several ops as one.
    flops = _flops(op, inputs, outputs) if args.provider == "CPUExecutionProvider" else None
    return Kernel(
        key=f"{op} {name} {args.provider} {inputs} {outputs}",
        op=op,
        shape=" -> ".join(sides).strip() if any(sides) else None,
        impl=args.provider or None,
        device="cpu",
        dtype=":".join(types if len(set(types)) > 1 else types[:1]) or None,
        node=name,
        flops=flops,
        bytes_moved=_bytes_moved(op, inputs, outputs[0], flops) if flops else None,
    )


def _tensors(raw: Raw) -> list[tuple[str, Any]]:
    """Decode `[{"float": [1, 384]}, ...]`."""
    listed = field_value(bytes(raw))
    if not isinstance(listed, list):
        return []
    return [item for tensor in listed if isinstance(tensor, dict) for item in tensor.items()]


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
