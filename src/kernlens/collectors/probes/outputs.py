"""Saves what each model returns in its first calls, so that two launches can be compared.

It is the one extension that reads tensor values. They go to a temporary folder, never to a
recording. With the setting "seed", it also seeds what the program leaves unseeded.
"""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .extension import Extension
from .loop import Loop
from .start import after_import

_CALLS_OF_EACH = 3
_MOST_MODELS = 8
_MOST_TENSORS = 64
_MOST_VALUES = 1 << 23


def extension(loop: Loop, settings: dict[str, Any]) -> Extension:
    if settings["seed"]:
        after_import("random", lambda random: random.seed(0))
        after_import("numpy.random", _seed_numpy)
    return _Outputs(settings)


def _seed_numpy(random: Any) -> None:
    random.seed(0)
    make, seeds = random.default_rng, iter(range(1 << 62))

    @functools.wraps(make)
    def default_rng(seed: Any = None) -> Any:
        return make(next(seeds) if seed is None else seed)

    random.default_rng = default_rng


class _Outputs(Extension):
    def __init__(self, settings: dict[str, Any]) -> None:
        self._folder, self._seed = settings["folder"], settings["seed"]
        self._calls: dict[int, int] = {}
        self._models: list[Any] = []  # kept alive, so that no id is used twice
        self._saves = os.environ.get("RANK", "0") == "0"

    def framework_imported(self, name: str, module: Any) -> None:
        if self._seed:
            (module.manual_seed if name == "torch" else module.set_seed)(0)

    def model_returned(self, model: Any, args: Any, kwargs: Any, result: Any) -> None:
        call = self._calls.get(id(model), 0)
        if call >= _CALLS_OF_EACH or not self._saves:
            return
        if not call:
            if len(self._models) >= _MOST_MODELS:
                return
            self._models.append(model)
        self._calls[id(model)] = call + 1
        if hasattr(model, "get_outputs") and isinstance(result, list):
            asked = args[0] if args else kwargs.get("output_names")
            result = dict(zip(asked or [one.name for one in model.get_outputs()], result))
        elif result is None and args and hasattr(args[0], "copy_outputs_to_cpu"):
            result = args[0].copy_outputs_to_cpu()
        self._save(f"{list(self._calls).index(id(model))}-{call}", result)

    def _save(self, call: str, result: Any) -> None:
        index = []
        for number, (name, tensor) in zip(range(_MOST_TENSORS), _tensors(result, "", 4)):
            stored, data = _values(tensor)
            with open(f"{self._folder}/{call}-{number}.bin", "wb") as file:  # noqa: PTH123
                file.write(data)
            dtype = str(tensor.dtype).rpartition(".")[2]
            index.append([name or "output", dtype, list(tensor.shape), stored])
        with open(f"{self._folder}/{call}.json", "w", encoding="ascii") as text:  # noqa: PTH123
            json.dump(index, text)


def _tensors(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if type(value).__name__ == "OrtValue" and value.is_tensor():
        value = value.numpy()
    if torch and isinstance(value, torch.Tensor):
        if value.layout == torch.strided and not (value.is_nested or value.is_meta):
            yield name, value
    elif numpy and isinstance(value, numpy.ndarray):
        if value.dtype.kind in "biufc":
            yield name, value
    elif depth:
        for key, item in _parts(value):
            yield from _tensors(item, f"{name}.{key}" if name else str(key), depth - 1)


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.items()
    if dataclasses.is_dataclass(value):
        return [(part.name, getattr(value, part.name)) for part in dataclasses.fields(value)]
    return enumerate(value) if isinstance(value, (list, tuple)) else ()


def _values(tensor: Any) -> tuple[str, bytes]:
    """Return the values in a type that NumPy has; of a huge tensor, evenly spaced ones."""
    flat = tensor.reshape(-1)
    flat = flat[:: len(flat) // _MOST_VALUES + 1]
    if not hasattr(flat, "detach"):
        return str(flat.dtype), flat.tobytes()
    flat = flat.detach().cpu()
    if flat.is_quantized:
        flat = flat.dequantize()
    elif flat.is_floating_point() and flat.element_size() < 4:
        flat = flat.float()
    flat = flat.contiguous()
    # PyTorch can be installed without NumPy.
    data = ctypes.string_at(flat.data_ptr(), len(flat) * flat.element_size()) if len(flat) else b""
    return str(flat.dtype).rpartition(".")[2], data
