"""The operations that are fused after a primitive."""

import re
from typing import NamedTuple

from kernlens.libraries.onednn.verbose.grammar import (
    Dims,
    format_dims,
    format_number,
    is_dims,
    is_name,
    is_value,
    malformed,
    parse_dims,
    parse_integer,
    parse_number,
)
from kernlens.libraries.onednn.verbose.problems import Window

_FAMILIES = ("eltwise", "binary")
_RENAMED = {"eltwise_gelu": "eltwise_gelu_tanh", "eltwise_soft_relu_v2": "eltwise_soft_relu"}


class PostOp(NamedTuple):
    """One fused operation. Fields that its kind does not have keep their defaults."""

    name: str
    """`sum`, `prelu`, `dw`, or an algorithm such as `eltwise_relu` or `binary_add`."""
    alpha: float = 0.0
    beta: float = 0.0
    scale: float = 1.0
    zero_point: int = 0
    dtype: str | None = None
    mask: int | None = None
    """For binary and prelu, the dimensions in which the operand is not broadcast."""
    tag: str | None = None
    """The layout of a binary operand, or `any`. Not printed for a plain vector, or before 2.4."""
    strides: Dims = ()
    window: Window | None = None
    """Of a depthwise convolution."""
    extras: tuple[str, ...] = ()
    """The parts that have no field here, as printed."""

    @property
    def kind(self) -> str:
        """`sum`, `eltwise`, `binary`, `prelu`, `dw`, or the name of one from a later version."""
        family = self.name.partition("_")[0]
        return family if family in _FAMILIES else self.name

    def current(self) -> "PostOp":
        """Express an algorithm that 3.0 removed, or gave a parameter, as it is written now."""
        if self.name == "eltwise_bounded_relu":
            return self._replace(name="eltwise_clip", alpha=0.0, beta=self.alpha)
        if self.name == "eltwise_logsigmoid":
            return self._replace(name="eltwise_soft_relu", alpha=-1.0)
        if self.name == "eltwise_soft_relu" and not self.alpha:
            return self._replace(alpha=1.0)
        if self.name == "eltwise_hardswish" and not (self.alpha or self.beta):
            return self._replace(alpha=0.166667, beta=0.5)
        return self._replace(name=_RENAMED[self.name]) if self.name in _RENAMED else self

    def __str__(self) -> str:
        parts: list[object] = []
        if self.name == "sum":
            parts = [format_number(self.scale), self.zero_point, self.dtype]
            _drop_defaults(parts, ("1", 0, None))
        elif self.kind == "eltwise":
            parts = [format_number(value) for value in (self.alpha, self.beta, self.scale)]
            if not self.extras:
                _drop_defaults(parts, ("0", "0", "1"))
        elif self.window:
            kernel, stride, _, padding = self.window
            parts = [f"k{kernel}s{stride}p{padding}", self.dtype]
        else:
            parts = [self.dtype, self.mask, self.tag, format_dims(self.strides) or None]
        words = (str(part) for part in parts if part is not None)
        return ":".join((self.name, *words, *self.extras))


def _drop_defaults(parts: list[object], defaults: tuple[object, ...]) -> None:
    while parts and parts[-1] == defaults[len(parts) - 1]:
        parts.pop()


def parse_post_op(text: str) -> PostOp:
    name, *parts = re.sub("^dw_(?=k[0-9])", "dw:", text).split(":")
    if not (is_name(name) and is_value(text) and all(parts)) or name in _FAMILIES:
        raise malformed("a post-op", text)
    if name == "sum":
        return _sum(parts)
    if name.startswith("eltwise_"):
        alpha, beta, scale = map(parse_number, parts[:3] + ["0", "0", "1"][len(parts) :])
        return PostOp(name, alpha, beta, scale, extras=tuple(parts[3:]))
    if name.startswith("binary_"):
        return _binary(name, parts)
    if name == "prelu" and parts:
        return PostOp(name, mask=parse_integer(parts[0]), extras=tuple(parts[1:]))
    if name == "dw":
        return _depthwise(parts)
    return PostOp(name, extras=tuple(parts))


def _sum(parts: list[str]) -> PostOp:
    scale = parse_number(parts.pop(0)) if parts else 1.0
    # 2.3 has a type but no zero point yet.
    zero_point = parse_integer(parts.pop(0)) if parts and not is_name(parts[0]) else 0
    dtype = parts.pop(0) if parts else None
    return PostOp("sum", scale=scale, zero_point=zero_point, dtype=dtype, extras=tuple(parts))


def _binary(name: str, parts: list[str]) -> PostOp:
    if len(parts) < 2 or not is_name(parts[0]):
        raise malformed("a binary post-op", ":".join((name, *parts)))
    dtype, mask, *rest = parts
    tag = rest.pop(0) if rest else None
    strides = parse_dims(rest.pop(0)) if rest and is_dims(rest[0]) else ()
    return PostOp(
        name, dtype=dtype, mask=parse_integer(mask), tag=tag, strides=strides, extras=tuple(rest)
    )


def _depthwise(parts: list[str]) -> PostOp:
    found = re.fullmatch("k([0-9]{1,9})s([1-9][0-9]{0,8})p([0-9]{1,9})", parts[0] if parts else "")
    if not found:
        raise malformed("a depthwise post-op", ":".join(parts))
    window = Window(int(found[1]), int(found[2]), 0, int(found[3]))
    dtype = parts[1] if len(parts) > 1 else None
    return PostOp("dw", dtype=dtype, window=window, extras=tuple(parts[2:]))
