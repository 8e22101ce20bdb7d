"""The graph that ONNX Runtime really ran, with its fused nodes, and a profile's node in it."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray

from kernlens.model.ops import Argument, FrameworkOp

OPTIMISING = """
import sys, onnxruntime as ort
model, level, provider, target = sys.argv[1:]
options = ort.SessionOptions()
options.log_severity_level = 4
levels = ort.GraphOptimizationLevel
options.graph_optimization_level = levels.__members__.get(level, levels.ORT_ENABLE_ALL)
options.optimized_model_filepath = target
options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "data")
providers = [provider if provider in ort.get_available_providers() else "CPUExecutionProvider"]
try:
    ort.InferenceSession(model, options, providers)
except Exception as error:
    print(error)
"""
"""A script that saves the graph as a session would run it, or prints why it can't."""


class Graph:
    """Its weights stay in a temporary folder for as long as it lives."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="kernlens-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name, "optimised.onnx")
        self.constants: dict[str, Any] = {}
        self._by_op: dict[str, list[Any]] = {}

    def load(self) -> None:
        self.model = onnx.load(self.path, load_external_data=False)
        for graph in _graphs(self.model.graph):
            self.constants |= {tensor.name: tensor for tensor in graph.initializer}
            for node in graph.node:
                self._by_op.setdefault(node.op_type, []).append(node)

    def values(self, name: str) -> NDArray[Any]:
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.constants[name])  # reading stores the data in the tensor
        found: NDArray[Any] = onnx.numpy_helper.to_array(tensor, self._folder.name)
        return found

    def find(self, name: str, op: FrameworkOp) -> list["Found"]:
        """The profile numbers a node that has no name, so several can fit."""
        nodes = self._by_op.get(op.name, [])
        named = [node for node in nodes if node.name == name]
        if not named and re.fullmatch(rf"{re.escape(op.name)}_\d+", name):
            named = [node for node in nodes if not node.name and self._weights_fit(node, op)]
        pairs = ((node, self._inputs(node, op)) for node in named)
        return [Found(self, node, inputs) for node, inputs in pairs if inputs is not None]

    def _inputs(self, node: Any, op: FrameworkOp) -> dict[str, Argument] | None:
        """Return those that are not constant. The profile omits constants that were packed."""
        names, left = list(filter(None, node.input)), list(op.inputs)
        found = {}
        for place, name in enumerate(names):
            if name not in self.constants:
                if not left:
                    return None
                found[name] = left.pop(0)
                continue
            spare = len(left) > sum(later not in self.constants for later in names[place:])
            if spare and left[0].dims == tuple(self.constants[name].dims):
                del left[0]
        return None if left or len(op.outputs) != sum(map(bool, node.output)) else found

    def _weights_fit(self, node: Any, op: FrameworkOp) -> bool:
        if not re.search("MatMul|Gemm", op.name) or not (op.inputs and op.outputs):
            return True
        ends = sorted((*(op.inputs[0].dims or ())[-1:], *(op.outputs[0].dims or ())[-1:]))
        shapes = (self.constants[name].dims for name in node.input[:2] if name in self.constants)
        return all(sorted(dims) == ends for dims in shapes if len(dims) == 2)


class Found(NamedTuple):
    graph: Graph
    node: Any
    inputs: dict[str, Argument]

    def attribute(self, name: str, default: Any) -> Any:
        found = (a for a in self.node.attribute if a.name == name)
        return next(map(onnx.helper.get_attribute_value, found), default)

    def dims(self, place: int) -> tuple[int, ...]:
        name = self.node.input[place]
        return (
            self.inputs[name].dims or ()
            if name in self.inputs
            else tuple(self.graph.constants[name].dims)
        )

    def constant(self, place: int) -> list[int] | None:
        name = self.node.input[place] if place < len(self.node.input) else ""
        return self.graph.values(name).ravel().tolist() if name in self.graph.constants else None


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
