"""The values that a model runs on: from a file, or seeded and valid for their use."""

import math
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernlens.collectors.onnx import shapes as sizing
from kernlens.collectors.onnx.registry import Shape
from kernlens.collectors.onnx.signature import Input
from kernlens.errors import KernlensError

Tensor: TypeAlias = NDArray[Any]

_MOST_ELEMENTS = 1 << 31
_TYPES = {"float": "float32", "double": "float64", "string": "str"} | {
    name: name
    for name in ("float16", "bool", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
}


class Feed(NamedTuple):
    tensors: dict[str, Tensor]
    description: str
    flags: list[str]
    """The words of a command line that gives the same feed."""
    warnings: list[str]


def prepare(
    inputs: Sequence[Input],
    chosen: Mapping[str, Shape],
    registered: Mapping[str, Shape],
    file: Path | None,
    seed: int,
) -> Feed:
    """Take the inputs that `file` holds, and make up the others."""
    for one in inputs:
        if one.type not in _TYPES:
            raise KernlensError(
                f"Input {one.name} has type {one.type}, which kernlens can't feed. Run the model "
                "yourself with enable_profiling, and pass the profile to `kernlens summary`."
            )
    given = _read(file, inputs) if file else {}
    for name, tensor in given.items():
        if chosen.get(name, tensor.shape) != tensor.shape:
            raise KernlensError(
                f"{file} holds {name} as {sizing.text_of(tensor.shape)}, but --shape says "
                f"{sizing.text_of(chosen[name])}. Leave that --shape out."
            )
    stated = {**chosen, **{name: tensor.shape for name, tensor in given.items()}}
    shapes = sizing.resolve(inputs, stated, registered)
    tensors: dict[str, Tensor] = {}
    warnings: list[str] = []
    for one in inputs:
        values = given[one.name] if one.name in given else _made_up(one, shapes[one.name], seed)
        if values is None:
            values = np.ones(shapes[one.name], _TYPES[one.type])
            warnings.append(
                f"Input {one.name} ({one.type}) was filled with ones, since its meaning is "
                "unknown. If it sets a size, a count or a branch, pass real values with --inputs."
            )
        tensors[one.name] = values
    listed = ", ".join(f"{name} {sizing.text_of(shape)}" for name, shape in shapes.items())
    origins = [f"{', '.join(given)} from {file.name}"] if file else []
    if len(given) < len(inputs):
        origins.append(f"seed {seed}")
    flags = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    flags += [f"--seed={seed}", *([f"--inputs={file}"] if file else [])]
    return Feed(tensors, f"{listed} ({'; '.join(origins)})" if inputs else "none", flags, warnings)


def shared(feed: Feed, inputs: Sequence[Input]) -> Feed | None:
    """Return the same values for another model, by name or else by place, if they fit."""
    names = [one.name for one in inputs]
    given = feed.tensors
    if not given.keys() >= set(names):
        if len(names) != len(given) or given.keys() & names:
            return None
        given = dict(zip(names, given.values(), strict=True))
    tensors = {}
    for one in inputs:
        tensor = given[one.name]
        dims = tensor.shape if one.dims is None else one.dims
        if one.type not in _TYPES or len(dims) != tensor.ndim:
            return None
        if any(
            isinstance(dim, int) and dim != n for dim, n in zip(dims, tensor.shape, strict=True)
        ):
            return None
        try:
            tensors[one.name] = _converted(tensor, one, Path())
        except KernlensError:
            return None
    return feed._replace(tensors=tensors)


def _made_up(one: Input, shape: Shape, seed: int) -> Tensor | None:
    """Return values that the model will accept, or None if only its author can know them."""
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise KernlensError(
            f"Input {one.name} at {sizing.text_of(shape)} has more than {_MOST_ELEMENTS:,} "
            "elements. Pass a smaller --shape."
        )
    dtype, name = np.dtype(_TYPES[one.type]), one.name.lower()
    # Each input has its own stream, so that resizing one leaves the others as they were.
    random = np.random.default_rng([seed, zlib.crc32(one.name.encode(errors="replace"))])
    if dtype.kind == "U":
        return np.asarray(random.integers(0, 1000, shape)).astype(str)
    if "mask" in name and one.rows != 1:
        return np.ones(shape, dtype)  # nothing is masked, so no work is skipped
    if dtype.kind == "f" and one.rows is None:
        # Not negative, so that roots and logarithms make no NaN.
        return np.asarray(random.random(shape, np.float32)).astype(dtype, copy=False)
    if re.search(r"token_type|segment_id", name):
        return np.zeros(shape, dtype)
    if "position" in name and shape:
        positions = np.arange(shape[-1]) % (one.rows or shape[-1] or 1)
        return np.broadcast_to(positions, shape).astype(dtype, order="C")
    if one.rows is not None and dtype.kind != "b":
        rows = one.rows if dtype.kind == "f" else min(one.rows, np.iinfo(dtype).max + 1)
        return np.asarray(random.integers(0, rows, shape)).astype(dtype)
    if dtype.itemsize == 1 and math.prod(shape) > 1:  # pixels, quantised values or flags
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return random.integers(low, high, shape, dtype, endpoint=True)
    return None


def _read(file: Path, inputs: Sequence[Input]) -> dict[str, Tensor]:
    remedy = "Write it with numpy.savez(FILE, NAME=array, ...)."
    try:
        with file.open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise KernlensError(f"{file}: it is not an .npz file. {remedy}")
            stream.seek(0)
            arrays = dict(np.load(stream, allow_pickle=False))
    except OSError as error:
        raise KernlensError(f"{file}: cannot read it: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise KernlensError(f"{file}: cannot read its arrays ({error}). {remedy}") from error
    by_name = {one.name: one for one in inputs}
    if (unknown := arrays.keys() - by_name.keys()) or not arrays:
        raise KernlensError(
            f"{file} holds {', '.join(sorted(unknown)) or 'nothing'}, but the model's inputs are "
            f"{', '.join(by_name) or 'none'}. {remedy}"
        )
    return {name: _converted(np.asarray(arrays[name]), by_name[name], file) for name in arrays}


def _converted(tensor: Tensor, one: Input, file: Path) -> Tensor:
    """Round floats to the model's precision, but change no other value."""
    dtype = np.dtype(_TYPES[one.type])
    if tensor.dtype.kind == dtype.kind == "U":
        return tensor
    kinds = {"f": "fiub", "U": ""}.get(dtype.kind, "iub")
    if tensor.dtype.kind in kinds:
        with np.errstate(all="ignore"):
            result = tensor.astype(dtype, order="C")
        as_finite = np.array_equal(np.isfinite(result), np.isfinite(tensor))
        if as_finite and (dtype.kind == "f" or np.array_equal(result, tensor)):
            return result
    raise KernlensError(
        f"{file} holds {one.name} as {tensor.dtype}, which does not fit the model's {dtype.name}. "
        f"Convert it with .astype({_TYPES[one.type]!r})."
    )
