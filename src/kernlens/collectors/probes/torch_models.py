"""Names for PyTorch's modules: which model each belongs to, and its path there."""

from __future__ import annotations

import inspect
import sys
import weakref
from itertools import islice
from types import FrameType
from typing import Any, Callable, NamedTuple

from .lines import frames
from .phases import HELPER, MODEL, unique_name


class Layer(NamedTuple):
    model: str
    path: str
    type: str


class Caller:
    """A module or a compiled function that the program has called from outside any model."""

    def __init__(self, layer: Layer, rank: int) -> None:
        self.layer, self.rank = layer, rank
        self.name = f"{layer.model}.{layer.path}" if layer.path else layer.model
        self.forward: Any = None
        """The code of its model's `forward`, if the program called that directly."""
        self.wrapped: Callable[..., Any] | None = None
        """What extensions run in its place."""


class Models:
    """It holds no module alive, and goes by `id`, because a module need not be hashable."""

    def __init__(self, torch: Any, on_direct_forward: Callable[[Any], None]) -> None:
        self._torch, self._on_direct_forward = torch, on_direct_forward
        self.layers: dict[int, Layer] = {}
        self.callers: dict[int, Caller] = {}
        self.helpers: set[str] = set()
        self.any_scripted = False
        self.devices: set[str] = set()
        """Those of the models' first weights, such as `cuda`."""
        self._roots: dict[str, Any] = {}
        self._optimizers: dict[str, Any] = {}
        self._watched: dict[int, Any] = {}

    def caller(self, module: Any) -> Caller:
        owner, frame = self._owner(module)
        if id(module) not in self.layers:
            self.add(owner)
        layer = self.layers.get(id(module)) or self.add(module)
        caller = Caller(layer, MODEL if self._has_weights(owner) else HELPER)
        if caller.rank == HELPER and not layer.path:
            self.helpers.add(layer.model)
        if frame is not None and frame.f_code.co_name == "forward":
            caller.forward = frame.f_code
            self._on_direct_forward(owner)
        self.callers[id(module)] = caller
        return caller

    def add(self, root: Any) -> Layer:
        base = self.type_of(root) + ("_compiled" if is_compiled(root) else "")
        self._name_layers(unique_name(self._roots, base, root), root)
        return self.layers[id(root)]

    def optimizer_name(self, optimizer: Any) -> str:
        return f"{unique_name(self._optimizers, type(optimizer).__name__, optimizer)}.step"

    def compiled_layer(self, called: Layer, file: str, number: int) -> Layer:
        """Return the layer of a model whose `forward` starts at a line, else the one called."""
        root = self._roots[called.model]() if called.model in self._roots else None
        for path, module in root.named_modules() if root is not None else ():
            code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
            if code and (code.co_filename, code.co_firstlineno) == (file, number):
                parts = [part for part in path.split(".") if part != "_orig_mod"]
                return Layer(called.model, ".".join(parts), self.type_of(module))
        return called

    def refresh(self) -> None:
        """Find the layers that were replaced since their model's first call."""
        for name, reference in list(self._roots.items()):
            root = reference()
            if root is not None and self.layers[id(root)].model == name:
                self._name_layers(name, root)

    def _name_layers(self, name: str, root: Any) -> None:
        self.devices.update(weight.device.type for weight in islice(root.parameters(), 1))
        for path, module in root.named_modules():
            if "_orig_mod" in path:  # inside a compiled module, whose layers are not called
                continue
            key = id(module)
            self.layers[key] = Layer(name, path, self.type_of(module))
            if key not in self._watched:
                self._watched[key] = weakref.ref(module, self._forgetter(key))

    def _forgetter(self, key: int) -> Callable[[Any], None]:
        def forget(_: Any) -> None:
            for table in (self.layers, self.callers, self._watched):
                table.pop(key, None)

        return forget

    def type_of(self, module: Any) -> str:
        if isinstance(module, self._torch.jit.ScriptModule):
            self.any_scripted = True
            return str(getattr(module, "original_name", "ScriptModule"))
        return type(module._modules.get("_orig_mod", module)).__name__

    def _has_weights(self, root: Any) -> bool:
        return isinstance(root, self._torch.jit.ScriptModule) or any(
            hasattr(module, "_packed_params")
            or any(t is not None for t in (*module._parameters.values(), *module._buffers.values()))
            for module in root.modules()
        )

    def _owner(self, module: Any) -> tuple[Any, FrameType | None]:
        """Find the model whose method is calling this part of it, as `generate` does."""
        found: tuple[Any, FrameType | None] = (module, None)
        for frame in frames(sys._getframe(1)):
            if frame.f_code.co_varnames[:1] != ("self",):
                continue
            owner = frame.f_locals.get("self")
            if (
                isinstance(owner, self._torch.nn.Module)
                and owner is not module
                and (owner is not found[0] or frame.f_code.co_name == "forward")
                and any(part is module for part in owner.modules())
            ):
                found = (owner, frame)
        return found


def is_compiled(module: Any) -> bool:
    return "_orig_mod" in module._modules or bool(vars(module).get("_compiled_call_impl"))
