"""The fast path through a long oneDNN log. What it isn't sure of goes to the repairing reader."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kernlens.libraries.onednn.log.reader import Reader
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import MARKER, parse_line
from kernlens.readers.logs.bulk_tally import Batch, BulkTally
from kernlens.readers.logs.scan import Scan, scan

_OPENING = re.compile(MARKER.pattern.encode() + rb"(?:v\d+,)?")
_ENDS_IN_A_TIME = re.compile(rb",[\d.e+-]+$")
_SAMPLED_LINES = 200
_HINT = b"_verbose,"
_UNSURE, _UNCOUNTED = -1, -2
_NESTED = ("create_nested", "exec:external")
_MOST_UNCOUNTED_KEYS = 100_000

# Freeing one large allocation raises glibc's thresholds, so that it reuses the memory of the log's
# blocks. Otherwise it hands that back, and every page faults again.
bytes(31 << 20)


class FastPath:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._tally = reader.builder.tally = BulkTally(reader.builder.keep_calls)
        self._slots: dict[bytes, dict[bytes, int]] = {}

    def scan(self, block: bytes) -> Scan | None:
        """Do the part of the work that any thread can."""
        return scan(block, _OPENING, _HINT, self._reader.builder.keep_calls)

    def restart(self) -> None:
        self._slots.clear()

    def take(self, block: bytes, found: Scan, first_line: int) -> list[tuple[int, bytes]]:
        """Book the block's records, and return the lines that needed a closer look."""
        slots = self._slots_of(block, found, first_line).take(found.codes)
        sure = np.zeros(len(found.lengths), bool)
        sure[found.lines] = slots != _UNSURE
        sure[self._may_go_on(block, found, sure)] = False
        others = [(first_line + i, text) for i, text in _lines(block, found, (~sure).nonzero()[0])]
        self._reader.feed([(number, text.decode(errors="replace")) for number, text in others])
        counted = (sure[found.lines] & (slots >= 0)).nonzero()[0]
        lines, times = found.lines[counted] + first_line, found.times[counted]
        stamps = None if found.stamps is None else found.stamps[counted]
        self._tally.add_batch(Batch(slots[counted], times, stamps), lines)
        return others

    def flush(self) -> None:
        self._tally.add_batch()

    def _may_go_on(self, block: bytes, found: Scan, sure: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return the lines whose time may be wrapped on to the next line."""
        assembler = self._reader.assembler
        assembler.widest = max(assembler.widest, int((found.lengths * sure).max()))
        unsure = (~sure).nonzero()[0]
        before = unsure[unsure > 0] - 1
        # Rejoined records show their width only later, so any sign of wrapping counts.
        sample = _lines(block, found, unsure[:: len(unsure) // _SAMPLED_LINES + 1])
        if not assembler.widths and not any(_is_cut(text) for _, text in sample):
            before = before[found.lengths[before] >= assembler.widest]
        return np.append(before, len(sure) - 1)

    def _slots_of(self, block: bytes, found: Scan, first_line: int) -> NDArray[np.int64]:
        known = self._slots.setdefault(found.opening, {})
        slots = list(map(known.get, found.keys))
        for index, line in enumerate(found.key_lines() if None in slots else ()):
            if slots[index] is not None:
                continue
            start = found.starts.item(line)
            text = block[block.find(found.opening, start) : start + found.lengths.item(line)]
            key = found.keys[index]
            slot = slots[index] = self._slot(first_line + line, key, text)
            if slot >= 0 or (slot == _UNCOUNTED and len(known) < _MOST_UNCOUNTED_KEYS):
                known[key] = slot
        return np.array(slots, np.int64)

    def _slot(self, number: int, key: bytes, raw: bytes) -> int:
        text = raw.decode(errors="replace")
        if (
            not text.isascii()
            or not text.isprintable()
            or raw.count(_HINT) > 1
            or key[:1].isdigit()
        ):
            return _UNSURE
        try:
            line = parse_line(text)
        except MalformedLine:
            return _UNSURE
        if line.time_ms is None:
            return _UNCOUNTED if line.operation.startswith(_NESTED) else _UNSURE
        # More fields than usual are decimal commas or a future version's, which need the template.
        ordinary = line.primitive is None or line.body.count(",") < 8
        whole = line.text == text and key.endswith(line.body.encode())
        return self._reader.slot(number, line) if ordinary and whole else _UNSURE


def _lines(block: bytes, found: Scan, which: NDArray[np.int64]) -> Iterator[tuple[int, bytes]]:
    spans = zip(found.starts[which].tolist(), found.lengths[which].tolist(), strict=True)
    return zip(which.tolist(), (block[start : start + size] for start, size in spans), strict=True)


def _is_cut(line: bytes) -> bool:
    return b",exec," in line and not _ENDS_IN_A_TIME.search(line[-40:])
