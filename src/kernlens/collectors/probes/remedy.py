"""Applies remedies, by running the very lines that the user is told to paste.

The settings map each place to code: "import" runs once the framework is imported, "model" before
each model's first call, "session" before each session is made, and "loader" holds arguments for
each DataLoader.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from .extension import Extension
from .loop import Loop


def extension(loop: Loop, settings: dict[str, Any]) -> Extension:
    return _Remedy(settings["code"], settings["folder"])


class _Remedy(Extension):
    def __init__(self, code: dict[str, str], folder: str) -> None:
        self._code, self._folder = code, folder

    def _run(self, place: str, **names: Any) -> dict[str, Any]:
        names["__name__"] = "remedy"
        exec(compile(self._code.get(place, ""), "<remedy>", "exec"), names)
        return names

    def framework_imported(self, name: str, module: Any) -> None:
        if name != "torch":
            return
        self._run("import", torch=module)
        if "loader" in self._code:
            self._change_loaders(module.utils.data, eval(f"dict({self._code['loader']})"))

    def _change_loaders(self, data: Any, changes: dict[str, Any]) -> None:
        import inspect

        create = data.DataLoader.__init__
        signature = inspect.signature(create)

        @functools.wraps(create)
        def create_changed(*args: Any, **kwargs: Any) -> None:
            create(**{**signature.bind(*args, **kwargs).arguments, **changes})

        data.DataLoader.__init__ = create_changed

    def wrap_model(self, model: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        torch = sys.modules["torch"]
        if "model" not in self._code:
            return call
        if not isinstance(model, torch.nn.Module):  # a compiled function
            self._run("model", torch=torch, model=torch.nn.Module())
            return call
        if not (list(model.parameters()) or model.state_dict()):  # a loss or a transform
            return call
        # Pasted, the lines run before the program enters any such mode.
        with torch.inference_mode(False):
            self._run("model", torch=torch, model=model)
        # If the program calls `forward` itself, `call` is the one from before the change.
        return lambda *args, **kwargs: model(*args, **kwargs)

    def session_starts(self, options: Any, arguments: dict[str, Any]) -> None:
        if "session" not in self._code:
            return
        model, providers = arguments["model"], arguments["providers"]
        path = model if isinstance(model, bytes) else os.path.abspath(model)  # noqa: PTH100
        here = os.getcwd()  # noqa: PTH109
        os.chdir(self._folder)  # what the code writes must not land among the user's files
        try:
            names = self._run("session", options=options, model_path=path, providers=providers)
        finally:
            os.chdir(here)
        if names["model_path"] is not path:
            arguments["model"] = f"{self._folder}/{names['model_path']}"
        if names["providers"] is not providers:
            arguments.update(providers=names["providers"], provider_options=None)
