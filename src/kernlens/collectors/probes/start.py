"""Sets a process up: reads the settings, and attaches to each framework once it is imported."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from typing import Any, Callable

from .loop import Loop

_FRAMEWORKS = {"torch": ("torch", "torch_calls"), "ort": ("onnxruntime", "ort")}


def install() -> None:
    settings = json.loads(os.environ["KERNLENS_PROBE"])
    loop = Loop(settings)
    for name, own_settings in settings["extensions"].items():
        loop.extensions.append(_sibling(name).extension(loop, own_settings))
    for framework in settings["frameworks"]:
        _await_framework(loop, framework)
    if loop.step_name:
        _sibling("named_step").watch(loop)


def _sibling(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _await_framework(loop: Loop, framework: str) -> None:
    package, ours = _FRAMEWORKS[framework]

    def attach(module: Any) -> None:
        # Set for programs that use neither framework. Here they would slow every step.
        for variable in loop.settings["log_variables"]:
            os.environ.pop(variable, None)
        with loop.guard:
            _sibling(ours).attach(loop, module, after_import)
        for extension in loop.extensions:
            extension.framework_imported(framework, module)

    after_import(package, attach)


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))


class _Watcher:
    """A finder that lets the others find one module, and calls back when that has run."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name, self._callback = name, callback
        self._passive = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._passive:
            return None
        self._passive = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._passive = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self._loaded)
        return spec

    def _loaded(self, module: Any) -> None:
        self._passive = True  # leaving sys.meta_path would upset another thread's import
        self._callback(module)


class _Loader:
    def __init__(self, loader: Any, loaded: Callable[[Any], None]) -> None:
        self._loader, self._loaded = loader, loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module)
