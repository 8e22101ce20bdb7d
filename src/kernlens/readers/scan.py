"""Splits a block of lines into `prefix OPENING [timestamp,] key , time` without a Python loop.

A long log repeats a few keys, so only the distinct ones need parsing. NumPy and Arrow release the
interpreter lock, so blocks are scanned on several cores at once.
"""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Positions = NDArray[np.int64]

_NEWLINE, _RETURN, _COMMA, _ZERO = b"\n\r,0"
_TIME_BYTES, _STAMP_BYTES = 16, 24
_NUMBER = r"^\d+(\.\d+)?(e[-+]\d\d)?$"
_LONGEST_TIME = 1e12
_GUESSES, _FEW = 8, 200
_IS_POINT_OR_COMMA = np.isin(np.arange(256), list(b".,"))


class Scan(NamedTuple):
    starts: Positions
    """Where each line starts. One more entry gives the end of the block."""
    lengths: Positions
    opened: NDArray[np.bool_]
    """For each line, whether it holds the opening."""
    fresh: NDArray[np.bool_]
    """For each line, whether it holds the opening and what is before that isn't a number."""
    opening: bytes
    keys: list[bytes]
    key_lines: Positions
    """For each key, its first line."""
    lines: Positions
    """The lines that split cleanly. The fields below have an entry for each."""
    codes: NDArray[np.int32]
    """Indices into `keys`."""
    times: NDArray[np.float64]
    stamps: NDArray[np.float64]
    """NaN where there is none, or they were not asked for."""


def scan(block: bytes, opening: re.Pattern[bytes], hint: bytes, read_stamps: bool) -> Scan | None:
    """Scan a block for the commonest text that `opening` matches; None if that is rare.

    `hint` is a part of every opening. A line with one in its prefix counts as unopened.
    """
    text = _commonest(block, opening)
    if text is None or len(block) < _STAMP_BYTES + 2 * len(text):
        return None
    data = np.frombuffer(block, np.uint8)
    ends = _line_ends(data)
    starts = np.concatenate([[0], ends + 1])
    ends -= data[ends - 1] == _RETURN
    found = _find(block, text, starts[:-1], ends)
    _reject_stumps(block, hint, starts[:-1], found)
    lines = np.flatnonzero(found >= 0)
    begins, finishes = found[lines] + len(text), ends[lines]

    commas = _last_commas(block, finishes)
    good = (data[commas] == _COMMA) & (commas > begins) & (finishes >= _TIME_BYTES)
    good &= _digit_at(data, commas + 1) & _digit_at(data, finishes - 1)
    good &= _digit_at(data, finishes - 2) | _IS_POINT_OR_COMMA[data[finishes - 2]]  # not `1e-0`
    key_starts = _after_stamp(block, data, begins)
    good &= (key_starts >= begins) & (key_starts < commas)
    lines, begins, key_starts = lines[good], begins[good], key_starts[good]
    commas, finishes = commas[good], finishes[good]

    times = _numbers(block, commas + 1, finishes)
    stamps = np.full(len(lines), np.nan)
    if read_stamps and (stamped := key_starts > begins).any():
        stamps[stamped] = _numbers(block, begins[stamped], key_starts[stamped] - 1)
    if not (good := times < _LONGEST_TIME).all():
        lines, times, stamps = lines[good], times[good], stamps[good]
        key_starts, commas = key_starts[good], commas[good]

    encoded = _slices(block, key_starts, commas).dictionary_encode()
    codes = _values(encoded.indices, np.int32)
    # Codes are handed out in order, so a key's first line is where their running maximum grows.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    keys = encoded.dictionary.to_pylist()
    lengths = ends - starts[:-1]
    opened = found >= 0
    fresh = opened & ((found == starts[:-1]) | ~_digit_at(data, found - 1))
    return Scan(
        starts, lengths, opened, fresh, text, keys, lines[firsts], lines, codes, times, stamps
    )


def _commonest(block: bytes, opening: re.Pattern[bytes]) -> bytes | None:
    step = len(block) // 7 + 1
    samples = (opening.search(block, at, at + 4096) for at in range(0, len(block), step))
    counts = Counter(found[0] for found in samples if found)
    if counts:
        return counts.most_common(1)[0][0]
    return None


def _line_ends(data: NDArray[np.uint8]) -> Positions:
    """Return where each line ends. Newlines are sparse, so they are sought a word at a time."""
    marks = np.empty(len(data) + 8 - len(data) % 8, bool)
    np.equal(data, _NEWLINE, out=marks[: len(data)])
    marks[len(data) :] = False
    marks[len(data)] = data[-1] != _NEWLINE
    words = marks.view(np.uint64)
    marked = (words != 0).nonzero()[0]
    within = words[marked].view(bool).nonzero()[0]
    ends: Positions = (marked[within >> 3] << 3) + (within & 7)
    return ends


def _find(block: bytes, text: bytes, starts: Positions, ends: Positions) -> Positions:
    """Return where `text` is in each line, or -1."""
    found = np.full(len(starts), -1)
    todo = (ends - starts >= len(text)).nonzero()[0]
    # Prefixes mostly have one width, so looking where one line has it settles nearly all.
    for guess in range(1, _GUESSES + 1):
        if len(todo) < _FEW:
            break
        sample = todo[len(todo) * guess // (_GUESSES + 1)]
        if (first := block.find(text, starts[sample], ends[sample])) >= 0:
            at = starts[todo] + (first - starts[sample])
            hit = _holds(block, at, text) & (at + len(text) <= ends[todo])
            found[todo[hit]] = at[hit]
            todo = todo[~hit]
    spans = zip(starts[todo].tolist(), ends[todo].tolist(), strict=True)
    found[todo] = [block.find(text, start, end) for start, end in spans]
    return found


def _holds(block: bytes, positions: Positions, text: bytes) -> NDArray[np.bool_]:
    """Return whether `text`, of eight bytes or more, stands at each position."""
    size = -(-len(text) // 8) * 8
    words = _windows(block, positions, size).view(np.uint64)
    wanted = np.frombuffer(text.ljust(size, b"\0"), np.uint64)
    mask = np.frombuffer((b"\xff" * len(text)).ljust(size, b"\0"), np.uint64)
    hit: NDArray[np.bool_] = positions <= len(block) - size
    for column in range(size // 8):
        hit &= words[:, column] & mask[column] == wanted[column]
    return hit


def _last_commas(block: bytes, ends: Positions) -> Positions:
    """Return where the last comma before each end is; any other place if it isn't near."""
    is_comma = _windows(block, ends - _TIME_BYTES, _TIME_BYTES) == _COMMA
    bits = np.packbits(is_comma.ravel()).view(">u2")  # the last byte is the lowest bit
    commas: Positions = ends - 1 - np.bitwise_count((bits - np.uint16(1)) & ~bits)
    return commas


def _reject_stumps(block: bytes, hint: bytes, starts: Positions, found: Positions) -> None:
    """Unset the finds whose prefix is not one: it holds another record, or its stump."""
    lines = np.flatnonzero(found - starts >= len(hint))
    if not len(lines):
        return
    prefixes = _slices(block, starts[lines], found[lines])
    if hint in prefixes.drop_null().buffers()[2].to_pybytes():
        found[lines[_values(pc.find_substring(prefixes, hint), np.int32) >= 0]] = -1


def _after_stamp(block: bytes, data: NDArray[np.uint8], begins: Positions) -> Positions:
    """Return where each key starts: after the timestamp if there is one, or -1 if that is odd."""
    stamped = _digit_at(data, begins)
    if not stamped.any():
        return begins
    commas = begins + (_windows(block, begins, _STAMP_BYTES) == _COMMA).argmax(axis=1)
    whole = (data.take(commas, mode="clip") == _COMMA) & _digit_at(data, commas - 1)
    return np.where(stamped, np.where(whole, commas + 1, -1), begins)


def _digit_at(data: NDArray[np.uint8], positions: Positions) -> NDArray[np.bool_]:
    return data.take(positions, mode="clip") - np.uint8(_ZERO) < 10


def _windows(block: bytes, positions: Positions, size: int) -> NDArray[np.uint8]:
    """Return `size` bytes from each position, as rows. Rows that would stick out are wrong."""
    every: NDArray[np.void] = np.ndarray((len(block) - size + 1,), f"V{size}", block, 0, (1,))
    rows: NDArray[np.void] = every[positions.clip(0, len(every) - 1)]
    return rows.view(np.uint8).reshape(-1, size)


def _slices(block: bytes, starts: Positions, ends: Positions) -> Any:
    """Return `block[start:end]` for each, with no copy: the text between is in null entries."""
    offsets = np.full(2 * len(starts) + 1, len(block), np.int32)
    offsets[0:-1:2], offsets[1::2] = starts, ends
    every_other = b"\x55" * (len(starts) // 4 + 1)
    buffers = [pa.py_buffer(part) for part in (every_other, offsets, block)]
    return pa.Array.from_buffers(pa.binary(), 2 * len(starts), buffers, null_count=len(starts))


def _values(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Return the entries of a result over `_slices`. Arrow's own `to_numpy` imports pandas."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))[::2]


def _numbers(block: bytes, starts: Positions, ends: Positions) -> NDArray[np.float64]:
    """Return the number in each slice, or NaN."""
    texts = _slices(block, starts, ends)
    try:
        return _values(texts.cast(pa.float64()), np.float64).copy()
    except (pa.ArrowInvalid, UnicodeError):
        plain = _values(pc.match_substring_regex(texts, _NUMBER).cast(pa.uint8()), np.uint8) == 1
        numbers = np.full(len(starts), np.nan)
        texts = _slices(block, starts[plain], ends[plain])
        numbers[plain] = _values(texts.cast(pa.float64()), np.float64)
        return numbers
