"""Batch, group and layer normalization, whose flags decide which buffers they have."""

from collections.abc import Callable, Iterator

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.kinds import after, plan
from kernlens.libraries.onednn.plan.logged import POSITIVE, Logged, described, outputs, small
from kernlens.libraries.onednn.plan.model import (
    WORKSPACE,
    Arg,
    Buffer,
    Enum,
    Plan,
    Tensor,
    Unsupported,
    Value,
)

EPSILON = 1e-5
_FLAGS = dict(zip("GCHRAM", constants.NORMALIZATION.values, strict=True))


def _batch(line: Logged) -> Plan:
    return _build(line, ("data", "data", "diff", "diff"), ())


def _group(line: Logged) -> Plan:
    groups = small(line.primitive.problem.groups or 1)
    return _build(line, ("src", "dst", "diff_src", "dst"), (groups,))


def _layer(line: Logged) -> Plan:
    stats = line.optional("stats") or described("stats", line.tensor("src").dims[:-1], "f32")
    # Their types are printed from 3.4, which is also when they could first differ from f32.
    parameters = line.primitive.tensor("scale", "shift")
    gradients = line.primitive.tensor("diff_scale", "diff_shift")
    names = [tensor.dtype or "f32" if tensor else "f32" for tensor in (gradients, parameters)]
    types = () if set(names) == {"f32"} else tuple(Enum.of(constants.DATA_TYPE, n) for n in names)
    return _build(line, ("src", "dst", "diff_src", "dst"), (stats,), types)


def _build(
    line: Logged, names: tuple[str, ...], middle: tuple[Value, ...], types: tuple[Enum, ...] = ()
) -> Plan:
    """`names` are the line's for src, dst and their gradients."""
    kind, letters = line.primitive.kind, line.text("flags")
    if unknown := set(letters) - set(_FLAGS):
        raise Unsupported(f"the normalization flag {min(unknown)} is unknown")
    flags = Enum(constants.NORMALIZATION, tuple(_FLAGS[x] for x in dict.fromkeys(letters)))
    suffix = "_v2" if types else ""
    src = line.tensor(names[0], "src")
    dst = line.pinned(names[1], "dst") if line.backward else line.tensor(names[1], "dst")
    arguments = line.forward_kind, src, dst, *middle, *types[1:], EPSILON, flags
    buffers = line.input(src), *outputs(dst), *_forward_buffers(line, letters, src)
    forward = plan(f"{kind}_forward", arguments, *buffers, c_suffix=suffix)
    if not line.backward:
        return forward
    diff_src, diff_dst = line.tensor(names[2], "diff_src"), line.tensor(names[3], "diff_dst")
    arguments = line.prop_kind, diff_src, diff_dst, src, *middle, *types, EPSILON, flags
    buffers = *line.inputs(src, diff_dst), *outputs(diff_src), *_backward_buffers(line, letters)
    return after(forward, plan(f"{kind}_backward", arguments, *buffers, c_suffix=suffix))


def _forward_buffers(line: Logged, flags: str, src: Tensor) -> Iterator[Buffer]:
    if "G" in flags:
        yield from map(_input, _statistics(flags))
    elif line.forward_kind.names == ("forward_training",):
        yield from map(_output, _statistics(flags))
    yield from map(_input, _parameters(flags))
    if "A" in flags:
        yield Buffer("src_1", Arg.of("SRC_1"), "input", line.values(src.dtype))
    if set(flags) & {"R", "A"} or line.attributes.post_ops:
        yield WORKSPACE


def _backward_buffers(line: Logged, flags: str) -> Iterator[Buffer]:
    yield from map(_input, _statistics(flags))
    if "C" in flags:
        yield _input("scale")
    if line.primitive.prop_kind == "backward":
        yield from (_output(f"diff_{name}") for name in _parameters(flags))
    if "A" in flags:
        yield _output("diff_src_1")
    if set(flags) & {"R", "A"}:
        yield WORKSPACE


def _statistics(flags: str) -> tuple[str, ...]:
    return ("variance",) if "M" in flags else ("mean", "variance")


def _parameters(flags: str) -> list[str]:
    return [name for letter, name in (("C", "scale"), ("H", "shift")) if letter in flags]


def _input(name: str) -> Buffer:
    return Buffer(name, Arg.of(name.upper()), "input", POSITIVE)


def _output(name: str) -> Buffer:
    return Buffer(name, Arg.of(name.upper()), "output")


BUILDERS: dict[str, Callable[[Logged], Plan]] = {
    "batch_normalization": _batch,
    "group_normalization": _group,
    "layer_normalization": _layer,
}
