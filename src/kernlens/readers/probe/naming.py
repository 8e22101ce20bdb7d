"""A probe's places and ops as origins and kernels."""

from collections.abc import Iterable

from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel, Role
from kernlens.model.steps import OUTSIDE, PYTHON, UNTRACED
from kernlens.readers.probe import saved
from kernlens.readers.probe.saved import Place
from kernlens.readers.traces.ort_kernels import node_kernel
from kernlens.readers.traces.torch_kernels import op_kernel


class Names:
    untraced = Kernel(UNTRACED, UNTRACED, device="cpu")

    def __init__(
        self, source: str, framework: str, places: Iterable[Place], helpers: Iterable[str]
    ) -> None:
        self._source, self._framework = source, framework
        models = {place.model for place in places if place.model}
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
        return op_kernel(op, given.dims, given.types, given.strides, given.values)


def _joined(model: str, layer: str) -> str:
    if "/" in layer:
        return f"/{model}/{layer.removeprefix('/')}"
    return f"{model}.{layer}" if layer else model
