"""A primitive as plain data: the calls that create it and the buffers that it runs on.

Replay carries a plan out through ctypes, and the reproducer prints it as C++. Neither knows any
primitive kind, so they cannot drift apart.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.constants import EnumType
from kernlens.libraries.onednn.verbose import Primitive
from kernlens.libraries.reproducing.jobs import Unsupported as Unsupported


class Compensation(NamedTuple):
    """Sums that int8 weights carry behind their values, in the order of the library's fields."""

    flags: int
    mask: int
    scale: float
    zero_point_mask: int


@dataclass(frozen=True)
class Tensor:
    """A memory descriptor. With neither tag nor strides, the library chooses the layout."""

    name: str
    dims: tuple[int, ...]
    dtype: str
    tag: str | None = None
    strides: tuple[int, ...] | None = None
    offset: int = 0
    compensation: Compensation | None = None

    @property
    def bytes(self) -> int:
        """A lower bound: the library may pad it."""
        if constants.RUNTIME_DIM in self.dims:
            return 0
        spans = (dim * step for dim, step in zip(self.dims, self.strides or (), strict=False))
        elements = max(math.prod(self.dims), 0 if self.tag else max(spans, default=0))
        return elements * constants.BITS[self.dtype] // 8


@dataclass(frozen=True)
class Enum:
    """One name of an enumeration, or any number of flags."""

    type: EnumType
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        for name in self.names:
            if name not in self.type.values:
                raise Unsupported(f"oneDNN 3.x has no {self.type.cpp_type} {name}")

    @classmethod
    def of(cls, type: EnumType, *names: str) -> Enum:
        return cls(type, names)

    @property
    def value(self) -> int:
        return sum(self.type.values[name] for name in self.names)


class Arg(NamedTuple):
    """The number by which a primitive knows one of its buffers."""

    names: tuple[str, ...]
    source: int | None = None
    """Its place among the inputs of a sum or concat."""
    post_op: int | None = None

    @classmethod
    def of(cls, *names: str) -> Arg:
        return cls(names)

    @property
    def value(self) -> int:
        value = sum(constants.ARGS[name] for name in self.names)
        if self.source is not None:
            value += constants.ARGS["MULTIPLE_SRC"] + self.source
        if self.post_op is not None:
            value += constants.ARGS["ATTR_MULTIPLE_POST_OP_BASE"] * (self.post_op + 1)
        return value


class Dims(NamedTuple):
    name: str
    """What the reproducer calls it; empty if it needs no name."""
    values: tuple[int, ...]


class Floats(NamedTuple):
    values: tuple[float, ...]


class Tensors(NamedTuple):
    values: tuple[Tensor, ...]


class Engine(NamedTuple):
    host: bool = False
    """The CPU end of a copy between devices, whichever engine runs the rest."""


class COnly(NamedTuple):
    """An argument that the C++ API leaves out."""

    value: Value


Value: TypeAlias = (
    Tensor | Tensors | Enum | Arg | Dims | Floats | Engine | COnly | bool | int | float | None
)
"""None is an absent tensor."""


@dataclass(frozen=True)
class Call:
    """A call of the API, by its C++ name, with the arguments of the C function in their order."""

    name: str
    arguments: tuple[Value, ...]
    c_suffix: str = ""
    """Such as "_v2". The oldest function that will do is used, so that old libraries work."""
    c_name: str | None = None
    cpp_arguments: tuple[Value, ...] | None = None
    """Where C++ takes them in another order."""
    needs_c: bool = False
    """Whether the C++ API cannot express it."""


class Values(NamedTuple):
    """Seeded inputs: `low + step * k`, for k below `kinds`."""

    low: float
    step: float = 0.0
    kinds: int = 1


VALUE_PERIOD = 65521
"""The inputs repeat after this many elements. It is prime, so rows of a tensor still differ."""


@dataclass(frozen=True)
class Buffer:
    name: str
    arg: Arg
    role: Literal["input", "output", "internal"] = "input"
    """The contents of an internal buffer are the implementation's own business."""
    values: Values | None = None
    """None means zeros."""
    tensor: Tensor | None = None
    """None means that the primitive is asked for the descriptor, and that it may have none."""
    host_scalar: bool = False
    on_host: bool = False


WORKSPACE = Buffer("workspace", Arg.of("WORKSPACE"), "internal")
SCRATCHPAD = Buffer("scratchpad", Arg.of("SCRATCHPAD"), "internal")
USER_SCRATCHPAD = Call("set_scratchpad_mode", (Enum.of(constants.SCRATCHPAD, "user"),))


@dataclass(frozen=True)
class Plan:
    create: Call
    """Makes the primitive descriptor. The forward hint and the attributes follow its arguments."""
    buffers: tuple[Buffer, ...]
    forward: Plan | None = None
    """A backward pass needs it as a hint, and runs it once if it writes a workspace."""
    settings: tuple[Call, ...] = ()
    post_ops: tuple[Call, ...] = ()
    engine: Literal["cpu", "gpu"] = "cpu"
    engine_index: int = 0
    assumptions: tuple[str, ...] = field(default=(), compare=False)
    primitive: Primitive | None = field(default=None, compare=False)
    """What it was made from, complete and spelled as 3.x does."""

    @property
    def tensors(self) -> list[Tensor]:
        """Every descriptor that the calls and buffers name, once."""
        calls = (self.create, *self.settings, *self.post_ops)
        found: list[Tensor] = []
        for value in (argument for call in calls for argument in call.arguments):
            if isinstance(value, Tensor | Tensors):
                found += value.values if isinstance(value, Tensors) else [value]
        found += (buffer.tensor for buffer in self.buffers if buffer.tensor)
        return list(dict.fromkeys(found))

    def with_user_scratchpad(self) -> Plan:
        """The library's own scratchpad comes from malloc, where no guard can stand."""
        if USER_SCRATCHPAD in self.settings:
            return self
        return replace(self, settings=(USER_SCRATCHPAD, *self.settings))
