"""Dimensions and element types as a trace gives them, which need not be valid."""

import re
from typing import Any

_LISTED_TENSORS = 4


def shape_text(dims: Any) -> str:
    """Spell a tensor's dimensions as 2x3x4, and a list of tensors as [2x3, 2x3]."""
    if not isinstance(dims, list):
        return ""
    if list not in map(type, dims):
        return "x".join(map(str, dims))
    shown = [shape_text(tensor) or "scalar" for tensor in dims[:_LISTED_TENSORS]]
    if rest := len(dims) - len(shown):
        shown.append(f"{rest} more")
    return f"[{', '.join(shown)}]"


def element_bytes(dtype: str) -> float | None:
    """Return the size of a type such as f32 or u4."""
    found = re.fullmatch(r"(?:b?f|[su])(4|8|16|32|64)", dtype)
    return int(found[1]) / 8 if found else None


def is_shape(dims: Any, least_rank: int = 0) -> bool:
    """Say whether it is safe to compute with some dimensions from a file."""
    return (
        isinstance(dims, list)
        and least_rank <= len(dims) <= 12
        and all(isinstance(dim, int) and 0 < dim < 1 << 40 for dim in dims)
    )


def whole_numbers(listed: Any) -> tuple[int, ...] | None:
    """Return dimensions or strides as a tuple, or None if they are anything else."""
    valid = isinstance(listed, list) and {int}.issuperset(map(type, listed))
    return tuple(listed) if valid else None
