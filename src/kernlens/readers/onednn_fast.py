"""The fast path through a long oneDNN log. What it isn't sure of goes to the repairing reader."""

import re

import numpy as np
from numpy.typing import NDArray

from kernlens.onednn import MalformedLine
from kernlens.onednn.line import MARKER, parse_line
from kernlens.readers.bulk_tally import Batch, BulkTally
from kernlens.readers.onednn_log import Reader
from kernlens.readers.scan import Scan, scan

_OPENING = re.compile(MARKER.pattern.encode() + rb"(?:v\d+,)?")
_HINT = b"_verbose,"
_MALLOC_THRESHOLD = 31 << 20
_UNSURE, _UNCOUNTED = -1, -2
_NESTED = ("create_nested", "exec:external")
_MOST_UNCOUNTED_KEYS = 100_000


class FastPath:
    def __init__(self, reader: Reader) -> None:
        # Freeing one large allocation raises glibc's thresholds, so that it reuses the memory of
        # the log's blocks. Otherwise it hands that back, and every page faults again.
        bytes(_MALLOC_THRESHOLD)
        self._reader = reader
        self._tally = reader.ledger.tally = BulkTally(reader.ledger.keep_calls)
        self._slots: dict[bytes, dict[bytes, int]] = {}

    def scan(self, block: bytes) -> Scan | None:
        """Do the part of the work that any thread can."""
        return scan(block, _OPENING, _HINT, self._reader.ledger.keep_calls)

    def restart(self) -> None:
        self._slots.clear()

    def take(self, block: bytes, found: Scan, first_line: int) -> list[tuple[int, bytes]]:
        """Book the block's records, and return the lines that needed a closer look."""
        slots = self._slots_of(block, found, first_line).take(found.codes)
        sure = np.zeros(len(found.lengths), bool)
        sure[found.lines] = slots != _UNSURE
        sure &= ~self._may_go_on(found)
        sure &= found.fresh
        rest = np.flatnonzero(~sure)
        spans = zip(
            *(a.tolist() for a in (rest, found.starts[rest], found.lengths[rest])), strict=True
        )
        others = [(first_line + i, block[start : start + size]) for i, start, size in spans]
        self._reader.feed([(number, text.decode(errors="replace")) for number, text in others])
        counted = (sure[found.lines] & (slots >= 0)).nonzero()[0]
        lines, times = found.lines[counted] + first_line, found.times[counted]
        stamps = None if found.stamps is None else found.stamps[counted]
        self._tally.add_batch(Batch(slots[counted], times, stamps), lines)
        return others

    def flush(self) -> None:
        self._tally.add_batch()

    def _may_go_on(self, found: Scan) -> NDArray[np.bool_]:
        """Return the lines whose time may be wrapped on to the next line."""
        assembler = self._reader.assembler
        widest = int(found.lengths.max(where=found.opened, initial=0))
        assembler.widest = max(assembler.widest, widest)
        doubtful = np.append(~found.fresh[1:], True)
        # Rejoined records show their width only later, so any sign of wrapping counts.
        if assembler.widths or len(found.lines) < 0.99 * np.count_nonzero(found.opened):
            return doubtful
        doubtful[:-1] &= found.lengths[:-1] >= assembler.widest
        return doubtful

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
