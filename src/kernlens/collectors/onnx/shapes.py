"""The size of each input. None is ever guessed: at the wrong size, it is another model."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kernlens.collectors.onnx.registry import Shape, parse_shape
from kernlens.collectors.onnx.signature import Input
from kernlens.errors import KernlensError


def parse_flags(flags: Sequence[str]) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for flag in flags:
        name, _, text = flag.rpartition("=")
        if not name or (shape := parse_shape(text)) is None:
            raise KernlensError(f"--shape {flag}: write it as NAME=1x3x224x224.")
        if shapes.setdefault(name, shape) != shape:
            raise KernlensError(f"--shape gives {name} two different shapes. Keep one.")
    return shapes


def text_of(dims: Sequence[int | str] | None) -> str:
    if dims is None:
        return "any shape"
    if all(isinstance(dim, int) for dim in dims):
        return "x".join(map(str, dims)) or "scalar"
    return f"[{', '.join(str(dim) or '?' for dim in dims)}]"


def resolve(
    inputs: Sequence[Input], chosen: Mapping[str, Shape], registered: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Return each input's shape. `chosen` wins over `registered`.

    Their keys name inputs or dynamic dimensions. A dimension that one input's shape settles
    has that value in the others too.
    """
    stated = _dimension_values(inputs, chosen)
    usual = _dimension_values(inputs, registered)
    shapes: dict[str, Shape] = {}
    unsettled = []
    for one in inputs:
        listed = registered.get(one.name)
        dims: Sequence[int | str] | None = chosen.get(one.name)
        if dims is None and one.dims is not None:
            dims = [
                stated.get(dim, listed[axis] if listed else usual.get(dim, dim))
                if isinstance(dim, str)
                else dim
                for axis, dim in enumerate(one.dims)
            ]
        dims = listed if dims is None else dims
        if dims is None or any(isinstance(dim, str) for dim in dims):
            unsettled.append(one._replace(dims=None if dims is None else tuple(dims)))
        else:
            shapes[one.name] = tuple(map(int, dims))
    if unsettled:
        raise _needs_shapes(unsettled)
    return shapes


def _dimension_values(inputs: Sequence[Input], given: Mapping[str, Shape]) -> dict[str, int]:
    by_name = {one.name: one for one in inputs}
    dynamic = {dim for one in inputs for dim in one.dims or () if dim and isinstance(dim, str)}
    implied: defaultdict[str, set[int]] = defaultdict(set)
    named = {}
    for name, shape in given.items():
        if name in by_name:
            _check(by_name[name], shape)
            for dim, size in zip(by_name[name].dims or (), shape, strict=False):
                if dim in dynamic:
                    implied[dim].add(size)
        elif name not in dynamic:
            known = ", ".join(f"{one.name} {text_of(one.dims)}" for one in inputs) or "none"
            raise KernlensError(f"The model has no input {name!r}. Its inputs: {known}.")
        elif len(shape) != 1:
            raise KernlensError(f"{name} is a dimension, so give it one number: --shape {name}=8.")
        else:
            named[name] = shape[0]
    # Some exporters use one name for dimensions that differ; such a name settles nothing.
    return {dim: min(sizes) for dim, sizes in implied.items() if len(sizes) == 1} | named


def _check(one: Input, shape: Shape) -> None:
    if one.dims is None:
        return
    pairs = zip(one.dims, shape, strict=False)
    if len(shape) != len(one.dims) or any(isinstance(d, int) and d != size for d, size in pairs):
        raise KernlensError(
            f"Input {one.name} can't be {text_of(shape)}: the model takes {text_of(one.dims)}. "
            "Give it a shape that fits, or export the model with dynamic dimensions."
        )


def _needs_shapes(inputs: Sequence[Input]) -> KernlensError:
    lines, flags, covered = [], [], set[str]()
    for one in inputs:
        axes = enumerate(one.dims or ())
        open_ = [d or f"axis {axis} of {one.name}" for axis, d in axes if isinstance(d, str)]
        lines.append(f"  {one.name} {text_of(one.dims)}: {', '.join(open_) or 'every dimension'}")
        if not open_ or not covered.issuperset(open_):
            template = "x".join("N" if isinstance(d, str) else str(d) for d in one.dims or "??")
            flags.append(f"--shape {shlex.quote(f'{one.name}={template}')}")
        covered.update(open_)
    return KernlensError(
        "These dynamic dimensions have no value, and the time depends on them:\n"
        + "\n".join(lines)
        + f"\nPass {' '.join(flags)}, with a size for each N."
    )
