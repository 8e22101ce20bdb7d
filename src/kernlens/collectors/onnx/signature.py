"""What a model takes: each input's type and dimensions, and the table that it indexes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kernlens import process
from kernlens.collectors.onnx.runtimes import child_command, last_words
from kernlens.errors import KernlensError

# These ops pass their first input's values on unchanged.
_PASS_VALUES = {
    "Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Tile",
    "Transpose", "Unsqueeze",
}  # fmt: skip
_KEEP_SHAPE = {"Cast", "DequantizeLinear", "Identity"}
_LOOK_UP = {"Gather", "GatherElements", "GatherBlockQuantized"}


class Input(NamedTuple):
    name: str
    type: str
    """As ONNX spells it, such as float or int64; for what is no tensor, its kind."""
    dims: tuple[int | str, ...] | None
    """A dynamic dimension is its name, or "" if it has none. None if even the rank is open."""
    rows: int | None = None
    """For an index: how many values are valid in every table that it is looked up in."""


def inputs_of(path: Path) -> list[Input]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except OSError as error:
        raise KernlensError(f"{path}: cannot read it: {error.strerror}.") from error
    except (DecodeError, ValueError):
        graph = None
    if graph is None or not graph.output:
        return _ask_runtime(path)
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {tensor.values.name for tensor in graph.sparse_initializer}
    rows = _table_rows(graph)
    types = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    return [
        Input(
            str(value.name),
            types.get(value.type.tensor_type.elem_type, "undefined")
            if value.type.HasField("tensor_type")
            else str(value.type.WhichOneof("value")).removesuffix("_type"),
            _dims(value),
            rows.get(value.name),
        )
        for value in graph.input
        if value.name not in weights
    ]


def _ask_runtime(path: Path) -> list[Input]:
    """The file may be in ONNX Runtime's own format; if not, the runtime says what is wrong."""
    outcome, out, _ = process.capture(child_command("describe", str(path)))
    if not outcome.ok:
        raise KernlensError(f"Cannot load {path}: {last_words(outcome)}")
    return [
        Input(name, kind.removeprefix("tensor(").removesuffix(")"), tuple(map(_dim, dims)))
        for name, kind, dims in json.loads(out.splitlines()[-1])
    ]


def _dims(value: Any) -> tuple[int | str, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        _dim(dim.dim_value if dim.HasField("dim_value") else dim.dim_param)
        for dim in tensor.shape.dim
    )


def _dim(dim: int | str | None) -> int | str:
    if isinstance(dim, int):
        return dim if dim >= 0 else ""
    # Exporters write these for unrelated dimensions, so they name nothing.
    return "" if dim in (None, "?", "None", "-1", "*") else str(dim)


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def _table_rows(graph: Any) -> dict[str, int]:
    """Return, for each input that is used as an index, the size of its smallest table."""
    shapes = {value.name: _dims(value) for value in (*graph.input, *graph.value_info)}
    shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    origin = {value.name: value.name for value in graph.input}
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    for node in _nodes(graph):  # ONNX keeps them in the order of their dependencies
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type == "Constant" and "value" in attributes and node.output:
            shapes[node.output[0]] = tuple(attributes["value"].t.dims)
        if not node.input or not node.output:
            continue
        for indices, table, axis in _lookups(node, attributes):
            dims = shapes.get(table) or ()
            size = dims[axis] if -len(dims) <= axis < len(dims) else ""
            if indices in origin:
                sizes[origin[indices]].append(max(size, 1) if isinstance(size, int) else 1)
        if node.op_type in _PASS_VALUES and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        if node.op_type in _KEEP_SHAPE and shapes.get(node.input[0]):
            shapes[node.output[0]] = shapes[node.input[0]]
    return {name: min(found) for name, found in sizes.items()}


def _lookups(node: Any, attributes: dict[str, Any]) -> list[tuple[str, str, int]]:
    """Return the (indices, table, axis) of each look-up that a node makes."""
    if node.op_type in _LOOK_UP and len(node.input) > 1:
        axis = attributes.get("axis", attributes.get("gather_axis"))
        return [(node.input[1], node.input[0], axis.i if axis else 0)]
    if node.op_type in ("EmbedLayerNormalization", "QEmbedLayerNormalization"):
        pairs = [(ids, table) for ids, table in ((0, 2), (1, 4)) if table < len(node.input)]
        return [(node.input[ids], node.input[table], 0) for ids, table in pairs]
    return []
