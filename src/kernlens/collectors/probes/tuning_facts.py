"""Notes how the program is set up, from which `tune` tells which remedies apply."""

from __future__ import annotations

import functools
import json
import os
import sys
from contextlib import suppress
from typing import Any, Callable

from .extension import Extension
from .lines import line_of
from .loop import Loop
from .records import Step

_MOST = 16


def extension(loop: Loop, settings: dict[str, Any]) -> Extension:
    return _Facts(settings["file"], settings["variables"])


class _Facts(Extension):
    def __init__(self, file: str, variables: list[str]) -> None:
        self._file, self._variables = file, variables
        self._facts: dict[str, Any] = {"models": [], "sessions": [], "loaders": []}
        self._has_steps = False

    def _add(self, kind: str, **facts: Any) -> None:
        file, number = line_of(sys._getframe())
        line = f"{os.path.basename(file)}:{number}" if file else None  # noqa: PTH119
        if len(self._facts[kind]) < _MOST:
            self._facts[kind].append({"line": line, **facts})

    def framework_imported(self, name: str, module: Any) -> None:
        if name == "ort":
            self._facts["providers"] = module.get_available_providers()
            return

        def trains(*_: Any) -> None:
            self._facts["trains"] = True

        _after(module.optim.Optimizer, "__init__", trains)
        _after(module.autograd, "backward", trains)
        _after(module.autograd, "grad", trains)
        _after(module.utils.data.DataLoader, "__init__", self._loader_made)

    def _loader_made(self, loader: Any, *_: Any) -> None:
        streams = isinstance(loader.dataset, sys.modules["torch"].utils.data.IterableDataset)
        self._add("loaders", workers=loader.num_workers, streams=streams)

    def wrap_model(self, model: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        torch = sys.modules["torch"]
        is_module = isinstance(model, torch.nn.Module)
        layers = list(model.modules()) if is_module else []
        weights = list(model.parameters()) if is_module else []
        if is_module and not (weights or model.state_dict()):
            return call
        images = [weight for weight in weights if weight.dim() == 4]
        kinds = ("Linear", "Conv2d", "BatchNorm2d")
        self._add(
            "models",
            name=getattr(model, "__name__", type(model).__name__),
            layers=[k for k in kinds if any(isinstance(m, getattr(torch.nn, k)) for m in layers)],
            types=sorted({str(weight.dtype).rpartition(".")[2] for weight in weights}),
            on_cpu=all(weight.device.type == "cpu" for weight in weights),
            gradients=torch.is_grad_enabled(),
            inference_mode=torch.is_inference_mode_enabled(),
            training_mode=bool(getattr(model, "training", False)),
            channels_last=all(w.is_contiguous(memory_format=torch.channels_last) for w in images),
            scripted=isinstance(model, torch.jit.ScriptModule),
            compiled=not is_module or _is_compiled(model),
        )
        return call

    def session_starts(self, options: Any, arguments: dict[str, Any]) -> None:
        entries = {}
        for key in ("session.intra_op.allow_spinning", "session.set_denormal_as_zero"):
            with suppress(RuntimeError):  # it is not set
                entries[key] = options.get_session_config_entry(key)
        self._add(
            "sessions",
            optimization=options.graph_optimization_level.name,
            threads=options.intra_op_num_threads,
            entries=entries,
            from_file=not isinstance(arguments["model"], bytes),
            providers=[p if isinstance(p, str) else p[0] for p in arguments["providers"] or ()],
        )

    def step_ended(self, step: Step) -> None:
        self._has_steps = True

    def program_ends(self) -> None:
        if not self._has_steps:  # a launcher, or a worker
            return
        import resource

        facts = self._facts
        facts["environment"] = {n: os.environ[n] for n in self._variables if n in os.environ}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        facts["memory_bytes"] = peak * (1 if sys.platform == "darwin" else 1024)
        if facts["models"]:
            torch = sys.modules["torch"]
            facts["threads"] = torch.get_num_threads()
            facts["onednn_off"] = torch.backends.mkldnn.is_available() and (
                not torch.backends.mkldnn.enabled
            )
        with open(f"{self._file}.{os.getpid()}", "w", encoding="ascii") as file:  # noqa: PTH123
            json.dump(facts, file)
        os.replace(file.name, self._file)  # noqa: PTH105


def _after(owner: Any, name: str, notice: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def noticed(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        notice(*args)
        return result

    setattr(owner, name, noticed)


def _is_compiled(model: Any) -> bool:
    if "_orig_mod" in model._modules or getattr(model, "_compiled_call_impl", None):
        return True
    return hasattr(model.forward, "_torchdynamo_orig_callable")
