"""A probe's places and ops as origins and kernels."""

from collections.abc import Sequence
from dataclasses import replace

from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel, Role
from kernlens.model.steps import OUTSIDE, PYTHON, UNTRACED
from kernlens.readers.probe import saved
from kernlens.readers.probe.loops import Loop
from kernlens.readers.probe.saved import Place
from kernlens.readers.traces.ort_kernels import node_kernel
from kernlens.readers.traces.torch_kernels import op_kernel


class Names:
    untraced = Kernel(UNTRACED, UNTRACED, device="cpu")

    def __init__(self, source: str, loops: Sequence[Loop]) -> None:
        self._source, self._framework = source, loops[0].phase.framework
        self._launches = bool(loops[0].accelerators)
        helpers = loops[0].framework.helpers
        traces = (trace for loop in loops for trace in loop.traces)
        models = {place.model for trace in traces for place in trace.places if place.model}
        self._helpers = set(helpers) if models - set(helpers) else set()
        self._several = len(models - self._helpers) > 1
        self._kernels: dict[tuple[str, str], Kernel] = {}

    def origin(self, place: Place, host_op: str | None = None) -> Origin:
        """Where a step calls several models, each layer's path starts with its model's name."""
        layer = place.layer
        if layer is not None and place.model in self._helpers:
            layer = _joined(f"({place.model})", layer)
        elif layer is not None and place.model and self._several:
            layer = _joined(place.model, layer)
        return Origin(layer, place.layer_type, place.file, place.number, host_op, place.caller)

    def kernel(self, op: str, arguments: str) -> Kernel:
        if (kernel := self._kernels.get((op, arguments))) is None:
            kernel = self._kernels[op, arguments] = self._new(op, arguments)
        return kernel

    def _new(self, op: str, arguments: str) -> Kernel:
        if op in (PYTHON, OUTSIDE):
            return Kernel(op, op, device="cpu", role=Role.OVERHEAD)
        if self._framework == "ort":
            node = saved.decoded(self._source, arguments, saved.NodeArguments)
            return node_kernel(
                node.node, op, node.provider, node.input_type_shape, node.output_type_shape
            )
        given = saved.decoded(self._source, arguments, saved.TorchArguments)
        kernel = op_kernel(op, given.dims, given.types, given.strides, given.values)
        # An op that only launches its work has no rate.
        return replace(kernel, flops=None, bytes_moved=None) if self._launches else kernel


def _joined(model: str, layer: str) -> str:
    if "/" in layer:
        return f"/{model}/{layer.removeprefix('/')}"
    return f"{model}.{layer}" if layer else model
