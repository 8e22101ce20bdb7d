"""From a parsed verbose line to the model's Kernel."""

import functools
import re
import sys
from operator import attrgetter
from typing import Any, NamedTuple

from kernlens.libraries.onednn.problem import PrimitiveProblem
from kernlens.libraries.onednn.verbose import Primitive
from kernlens.libraries.onednn.verbose.line import Line, parse_line
from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.implementations import is_reference

_LOGICAL_TENSOR = re.compile(r"\b(in|out)\d+_(\w+):\d+:\w+:\w+:([\dx*-]*)")


def kernel_key(body: str) -> str:
    # 2.3 to 3.4 end the attributes in a space, which does not survive being wrapped there.
    return body.replace(" ,", ",")


def kernel_of(line: Line) -> Kernel:
    if line.primitive is None:
        return _partition_kernel(kernel_key(line.body), line.text)
    return primitive_kernel(kernel_key(line.body), line.primitive, line.text)


def primitive_kernel(key: str, primitive: Primitive, line: str) -> Kernel:
    flops, bytes_moved = _work(primitive)
    return Kernel(
        key,
        op=primitive.op,
        prop_kind=primitive.prop_kind,
        shape=primitive.shape,
        impl=primitive.impl or None,
        device=primitive.engine,
        dtype=primitive.dtype,
        layout=primitive.layout,
        fusion=primitive.fusion,
        flops=flops,
        bytes_moved=bytes_moved,
        line=line,
        role=Role.DATA_MOVEMENT if primitive.kind == "reorder" else Role.COMPUTE,
        is_reference=is_reference(primitive.op, primitive.impl),
        problem=PrimitiveProblem(primitive),
    )


@functools.lru_cache(maxsize=4096)  # every rank of a job has the same kernels
def _work(primitive: Primitive) -> tuple[float | None, float | None]:
    return primitive.flops, primitive.bytes_moved


def _partition_kernel(body: str, line: str) -> Kernel:
    engine, _, kind, op_names, rest = body.split(",", 4)
    ending = rest.rpartition(",fpm:")[2].split(",")[1:]
    *impl, backend = [field for field in ending if not field.startswith("scratchpad:")] or [""]
    tensors = _LOGICAL_TENSOR.findall(rest)
    return Kernel(
        body,
        op=kind or "partition",
        shape=":".join(dims for role, _, dims in tensors if role == "in") or None,
        impl=impl[0] if impl else backend or None,
        device=engine,
        dtype=":".join(dict.fromkeys(dtype for _, dtype, _ in tensors)) or None,
        node=op_names or None,
        line=line,
    )


class Pattern(NamedTuple):
    """What the lines that differ only in their sizes have in common."""

    example: Kernel
    opening: str
    head: str
    """From the timestamp to the problem."""
    key_head: str
    is_spelled: bool
    """Whether the shape is the problem as it is printed."""


def _shared(name: str) -> Any:
    return property(attrgetter(f"_pattern.example.{name}"))


def _parsed(name: str) -> Any:
    return property(attrgetter(f"_whole.{name}"))


class ResizedKernel(Kernel):
    """Another kernel with other sizes. What follows from those is worked out when asked for.

    Dynamic shapes give a log 200,000 kernels, and most are only ever added up.
    """

    __slots__ = ("_kept", "_pattern", "_stamp", "_time")
    _pattern: Pattern
    _stamp: str
    _time: str
    _kept: Kernel | None

    op, prop_kind, impl, device = map(_shared, ("op", "prop_kind", "impl", "device"))
    dtype, layout, fusion, node = map(_shared, ("dtype", "layout", "fusion", "node"))
    role, is_reference = map(_shared, ("role", "is_reference"))
    flops, bytes_moved, problem = map(_parsed, ("flops", "bytes_moved", "problem"))

    # Not frozen, since a frozen class takes three times as long to fill.
    __setattr__, __delattr__ = object.__setattr__, object.__delattr__

    def __new__(cls, **fields: Any) -> Any:
        """`dataclasses.replace` calls this, and gets an ordinary kernel."""
        return Kernel(**fields)

    @classmethod
    def of(cls, pattern: Pattern, problem: str, stamp: str, time: str) -> "ResizedKernel":
        self = object.__new__(cls)
        # Two logs that are compared have most keys in common.
        self.key = sys.intern(pattern.key_head + problem)  # type: ignore[misc]
        self._pattern, self._stamp, self._time, self._kept = pattern, stamp, time, None
        return self

    @property
    def shape(self) -> str | None:
        return self._problem_text if self._pattern.is_spelled else self._whole.shape

    @property
    def line(self) -> str:
        opening, head = self._pattern.opening, self._pattern.head
        return f"{opening}{self._stamp}{head}{self._problem_text},{self._time}"

    @property
    def _problem_text(self) -> str:
        return self.key[len(self._pattern.key_head) :]

    @property
    def _whole(self) -> Kernel:
        self._kept = self._kept or kernel_of(parse_line(self.line))
        return self._kept

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.key == other.key

    def __hash__(self) -> int:
        return hash((self.key,))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self._pattern, self._problem_text, self._stamp, self._time)
