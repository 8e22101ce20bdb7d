"""Splits a block of lines into `prefix OPENING [timestamp,] key , time` without a Python loop.

A long log repeats a few keys, so only the distinct ones need parsing. NumPy and Arrow release the
interpreter lock, so blocks are scanned on several cores at once. Fetching bytes from the block is
what costs, so each line's two ends are fetched once, and judged as bits.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.readers.logs import slices
from kernlens.readers.logs.slices import Positions

Flags = NDArray[np.bool_]

_NEWLINE, _RETURN, _COMMA, _ZERO = b"\n\r,0"
_TIME_BYTES, _STAMP_BYTES = 16, 24
_LONGEST_TIME = 1e12
_CACHED_BYTES = 1 << 19
_GUESSES, _FEW = 8, 200
_ONE = np.uint16(1)


class Scan(NamedTuple):
    starts: Positions
    lengths: Positions
    opening: bytes
    keys: list[bytes]
    lines: Positions
    """The lines that split cleanly. The fields below have an entry for each."""
    codes: NDArray[np.int32]
    """Indices into `keys`."""
    times: NDArray[np.float64]
    stamps: NDArray[np.float64] | None
    """If asked for; NaN where a line has none."""

    def key_lines(self) -> list[int]:
        """Return each key's first line: codes are handed out in order of first appearance."""
        grows = np.diff(np.maximum.accumulate(self.codes), prepend=-1) > 0
        return list(self.lines[grows].tolist())


def scan(block: bytes, opening: re.Pattern[bytes], hint: bytes, read_stamps: bool) -> Scan | None:
    """Scan a block for the commonest text that `opening` matches; None if that is rare.

    `hint` is a part of every opening. A line with one in its prefix is not split.
    """
    text = _commonest(block, opening)
    if text is None or len(block) < _STAMP_BYTES + 2 * len(text):
        return None
    data = np.frombuffer(block, np.uint8)
    ends = _line_ends(data)
    starts = np.concatenate([[0], ends[:-1] + 1])
    tails = _windows(block, ends - _TIME_BYTES, _TIME_BYTES)
    if (returns := tails[:, -1] == _RETURN).any():
        ends = np.maximum(ends - returns, starts)
        tails = _windows(block, ends - _TIME_BYTES, _TIME_BYTES)
    time_sizes, timed = _last_field(tails)
    timed &= ends >= _TIME_BYTES
    commas = ends - 1 - time_sizes

    # Where lines seem to start with the opening and have no timestamp, it is left in the key, and
    # checked once for each distinct one.
    if bare := _seems_bare(block, text, starts):
        begins = key_starts = starts
        lines = (timed & (starts < commas)).nonzero()[0]
    else:
        found = _find(block, text, starts, ends)
        begins = found + len(text)
        key_starts = _after_stamp(block, data, begins)
        timed &= (found >= 0) & (key_starts >= begins) & (key_starts < commas)
        lines = (timed & ~_after_another(block, data, hint, starts, found)).nonzero()[0]

    times = slices.numbers(block, commas[lines] + 1, ends[lines])
    if not (plausible := times < _LONGEST_TIME).all():
        lines, times = lines[plausible], times[plausible]
    keys, codes = slices.distinct(block, key_starts[lines], commas[lines])
    if bare:
        keys = [key[len(text) :] if key.startswith(text) else b"" for key in keys]
    stamps = _stamps(block, begins[lines], key_starts[lines]) if read_stamps else None
    return Scan(starts, ends - starts, text, keys, lines, codes, times, stamps)


def _seems_bare(block: bytes, text: bytes, starts: Positions) -> bool:
    samples = [block[at : at + len(text) + 1] for at in starts[:: len(starts) // 31 + 1].tolist()]
    bare = sum(sample[:-1] == text and not sample[-1:].isdigit() for sample in samples)
    return bare > 0.9 * len(samples)


def _commonest(block: bytes, opening: re.Pattern[bytes]) -> bytes | None:
    step = len(block) // 7 + 1
    samples = (opening.search(block, at, at + 4096) for at in range(0, len(block), step))
    counts = Counter(found[0] for found in samples if found)
    return counts.most_common(1)[0][0] if counts else None


def _line_ends(data: NDArray[np.uint8]) -> Positions:
    """Return where each line ends. Newlines are sparse, so they are sought among packed bits."""
    packed = np.zeros(len(data) // 32 * 4 + 4, np.uint8)
    for start in range(0, len(data), _CACHED_BYTES):
        piece = np.packbits(data[start : start + _CACHED_BYTES] == _NEWLINE, bitorder="little")
        packed[start // 8 :][: len(piece)] = piece
    packed[len(data) // 8] |= int(data[-1] != _NEWLINE) << len(data) % 8
    words = packed.view("<u4")
    places = (words != 0).nonzero()[0]
    words, found = words[places], []
    while len(words):  # each round takes every word's lowest bit
        found.append((places << 5) + np.bitwise_count((words - 1) & ~words))
        words &= words - 1
        more = (words != 0).nonzero()[0]
        places, words = places[more], words[more]
    return np.sort(np.concatenate(found), kind="stable")


def _last_field(tails: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Flags]:
    """Return the size of what follows each tail's last comma, and whether it can be a time."""

    def as_bits(flags: Flags) -> NDArray[np.uint16]:
        return np.packbits(flags.ravel()).view(">u2").astype(np.uint16)  # the last byte is bit 0

    commas = as_bits(tails == _COMMA)
    field = (commas - _ONE) & ~commas
    others = ~as_bits(_is_digit(tails)) & field
    edges = _ONE | field ^ (field >> _ONE)
    cut_exponent = (others & 2 != 0) & (others != 2)  # as in `1e-0`
    timed = (commas != 0) & (field != 0) & (others & edges == 0) & ~cut_exponent
    return np.bitwise_count(field), timed


def _find(block: bytes, text: bytes, starts: Positions, ends: Positions) -> Positions:
    """Return where `text` is in each line, or -1."""
    found = np.full(len(starts), -1)
    todo: Positions | slice = slice(None)
    # Prefixes mostly have one width, so looking where one line has it settles nearly all.
    for guess in range(1, _GUESSES + 1):
        firsts, lasts = starts[todo], ends[todo]
        if len(firsts) < _FEW:
            break
        sample = len(firsts) * guess // (_GUESSES + 1)
        if (first := block.find(text, firsts[sample], lasts[sample])) >= 0:
            at = firsts + (first - firsts[sample])
            found[todo] = np.where(_holds(block, at, text) & (at + len(text) <= lasts), at, -1)
            todo = (found < 0).nonzero()[0]
    spans = zip(starts[todo].tolist(), ends[todo].tolist(), strict=True)
    found[todo] = [block.find(text, start, end) for start, end in spans]
    return found


def _holds(block: bytes, positions: Positions, text: bytes) -> Flags:
    """Return whether `text` stands at each position."""
    size = -(-len(text) // 8) * 8
    words = _windows(block, positions, size).view(np.uint64)
    wanted = np.frombuffer(text.ljust(size, b"\0"), np.uint64)
    mask = np.frombuffer((b"\xff" * len(text)).ljust(size, b"\0"), np.uint64)
    hit: Flags = positions <= len(block) - size
    for column in range(size // 8):
        hit &= words[:, column] & mask[column] == wanted[column]
    return hit


def _after_another(
    block: bytes, data: NDArray[np.uint8], hint: bytes, starts: Positions, found: Positions
) -> Flags:
    """Return the lines whose prefix is not one: it is another record, or a piece of one."""
    if not (prefixed := found > starts).any():
        return prefixed
    with_hint = slices.holding(block, starts, np.maximum(found, starts), hint)
    return prefixed & (with_hint | _is_digit(data[found - 1]))


def _after_stamp(block: bytes, data: NDArray[np.uint8], begins: Positions) -> Positions:
    """Return where each key starts: after the timestamp if there is one, or -1 if that is odd."""
    stamped = _is_digit(data.take(begins, mode="clip"))
    if not stamped.any():
        return begins
    commas = begins + (_windows(block, begins, _STAMP_BYTES) == _COMMA).argmax(axis=1)
    whole = data.take(commas, mode="clip") == _COMMA
    whole &= _is_digit(data.take(commas - 1, mode="clip"))
    return np.where(stamped, np.where(whole, commas + 1, -1), begins)


def _stamps(block: bytes, begins: Positions, key_starts: Positions) -> NDArray[np.float64]:
    stamps = np.full(len(begins), np.nan)
    if (stamped := key_starts > begins).any():
        stamps[stamped] = slices.numbers(block, begins[stamped], key_starts[stamped] - 1)
    return stamps


def _is_digit(characters: NDArray[np.uint8]) -> Flags:
    return characters - np.uint8(_ZERO) < 10


def _windows(block: bytes, positions: Positions, size: int) -> NDArray[np.uint8]:
    """Return `size` bytes from each position, as rows. Rows that would stick out are wrong."""
    every: NDArray[np.void] = np.ndarray((len(block) - size + 1,), f"V{size}", block, 0, (1,))
    rows: NDArray[np.void] = every[positions.clip(0, len(every) - 1)]
    return rows.view(np.uint8).reshape(-1, size)
