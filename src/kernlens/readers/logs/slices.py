"""Arrow's work on many slices of one block, in order and not overlapping. None is copied."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

try:  # importing the public module builds hundreds of wrappers, in 5% of the time for 1 GB
    from pyarrow._compute import CastOptions, MatchSubstringOptions, call_function
except ImportError:
    from pyarrow.compute import CastOptions, MatchSubstringOptions, call_function

Positions: TypeAlias = NDArray[np.int64]

_NUMBER = MatchSubstringOptions(r"^\d+(\.\d+)?(e[-+]\d\d)?$")


def distinct(
    block: bytes, starts: Positions, ends: Positions
) -> tuple[list[bytes], NDArray[np.int32]]:
    """Return the distinct slices in order of first appearance, and which of them each slice is."""
    encoded = call_function("dictionary_encode", [_array(block, starts, ends)])
    return encoded.dictionary.to_pylist(), _values(encoded.indices, np.int32)


def numbers(block: bytes, starts: Positions, ends: Positions) -> NDArray[np.float64]:
    """Return the number in each slice, or NaN."""
    texts = _array(block, starts, ends)
    try:
        return _cast(texts, np.float64).copy()
    except (pa.ArrowInvalid, UnicodeError):
        plain = _cast(call_function("match_substring_regex", [texts], _NUMBER), np.uint8) == 1
        found = np.full(len(starts), np.nan)
        found[plain] = _cast(_array(block, starts[plain], ends[plain]), np.float64)
        return found


def holding(block: bytes, starts: Positions, ends: Positions, text: bytes) -> NDArray[np.bool_]:
    """Return which slices hold `text`. It is quick where none does."""
    array = _array(block, starts, ends)
    if text not in call_function("drop_null", [array]).buffers()[2].to_pybytes():
        return np.zeros(len(starts), bool)
    found = call_function("match_substring", [array], MatchSubstringOptions(text))
    return _cast(found, np.uint8).astype(bool)


def _array(block: bytes, starts: Positions, ends: Positions) -> Any:
    """Return an array in which the text between the slices is in null entries."""
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[0:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(block)
    every_other = b"\x55" * (len(starts) // 4 + 1)
    buffers = [pa.py_buffer(part) for part in (every_other, offsets, block)]
    return pa.Array.from_buffers(pa.binary(), 2 * len(starts), buffers, null_count=len(starts))


def _cast(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    options = CastOptions.safe(pa.from_numpy_dtype(dtype))
    return _values(call_function("cast", [array], options), dtype)


def _values(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Return the entries of a result over `_array`. Arrow's own `to_numpy` imports pandas."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))[::2]
