"""Which values a tensor may hold, such as indices in range and variances above zero."""

import re
from math import prod
from typing import TypeAlias

from kernlens.libraries.torch.schemas import value_of
from kernlens.model.ops import Argument

Range: TypeAlias = tuple[float, float]
"""From the first up to, and without, the second."""

_POSITIVE_ARGUMENTS = re.compile(r"\w*(var|variance|rstd|invstd)|total_weight|\w*scale|\w*_sqs")
_OF_POSITIVES = re.compile(
    r"(_foreach_)?(log\w{0,2}|r?sqrt|pow|reciprocal|div|addcdiv|xlogy|lgamma|acosh|poisson)_?"
)
_OF_FRACTIONS = re.compile(
    r"(bernoulli|binary_cross_entropy(_backward)?|acos|asin|atanh|logit|erfinv|multinomial)_?"
)
_INDICES = re.compile(r"\w*(index|indices|idx|offsets?|offset2bag|target|targets)\w*")


def range_of(op: str, name: str, dtype: str, given: dict[str, Argument]) -> Range | None:
    """`op` has no namespace. None stands for normal values."""
    is_mask = name in ("attn_mask", "attn_bias")
    if dtype == "bool":
        return (1, 2) if is_mask else (0, 2)
    if "float" in dtype or "complex" in dtype:
        if is_mask:
            return 0, 0
        if _OF_FRACTIONS.fullmatch(op):
            return 0.1, 0.9
        positive = _POSITIVE_ARGUMENTS.fullmatch(name) or _OF_POSITIVES.fullmatch(op)
        return (1, 2) if positive and "float" in dtype else None
    if _INDICES.fullmatch(name):
        return 0, max(_bound(op, name, given), 1)
    return 1, 8  # never a divisor of 0


def _bound(op: str, name: str, given: dict[str, Argument]) -> int:
    """Return how many places an index can point at; 1, which is always safe, if unknown."""

    def sizes(*names: str) -> tuple[int, ...]:
        for argument in filter(None, map(given.get, names)):
            value = argument.dims or value_of(argument) or []
            return tuple(map(int, value if isinstance(value, list | tuple) else [value]))
        return ()

    shape = sizes("self_sizes", "sizes", "self", "input")
    if "offset" in name or name == "maximum_indices":
        return 1
    if "embedding" in op:
        return prod(sizes("num_weights", "weight")[:1])
    if name == "target":
        return prod(shape[1:2] or shape)
    if pooled := re.search("max_pool([123])d", op):
        return prod(shape[-int(pooled[1]) :])
    if "unpool" in op:
        return prod(sizes("output_size"))
    if "dim" in given and isinstance(axis := value_of(given["dim"]), int):
        return shape[axis] if -len(shape) <= axis < len(shape) else 1
    return prod(shape) if op in ("take", "put", "put_") else 1
