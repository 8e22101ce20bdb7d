"""The program's output: all of it is saved, and all but the kernel records is shown."""

import gzip
import re
import time
from typing import BinaryIO

_FLUSH_SECONDS = 0.5
_RECORD = re.compile(
    rb"(?:onednn|dnnl|mkldnn)(?:_graph)?_verbose,|MKL_VERBOSE [A-Za-z]|\[PROF:[A-Z]\]\["
    rb"|ERROR: External init callback must"  # harmless: a probe traces on a worker thread
)
_ERROR = re.compile(rb"_verbose,(?:[\w.]*,){0,3}error,")


class Log:
    """A gzip stream that is flushed as it grows, so that it opens even if we are killed."""

    def __init__(self, file: BinaryIO, delimiter: str | None) -> None:
        # The fastest level: it shares the machine with the program that is being timed.
        self._packed = gzip.GzipFile("", "wb", 1, file, mtime=0)
        self._flushed = time.monotonic()
        self._pending = False
        self._delimiter = (delimiter or "").encode(errors="surrogateescape")
        self._end = b""
        self.delimiter_ms: float | None = None
        self.last_output_ms: float | None = None

    def write(self, data: bytes) -> None:
        self.last_output_ms = round(time.time() * 1000, 3)
        if self._delimiter and self.delimiter_ms is None:
            text = self._end + data
            self._end = text[-len(self._delimiter) :]
            if self._delimiter in text:
                self.delimiter_ms = self.last_output_ms
        self._packed.write(data)
        self._pending = True

    def tick(self) -> None:
        if self._pending and time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._packed.flush()
            self._flushed, self._pending = time.monotonic(), False

    def close(self) -> None:
        self._packed.close()


def without_records(lines: bytes) -> bytes:
    """Drop the libraries' records, but not their errors, nor a progress bar that one ran into."""
    kept = []
    position = 0
    while record := _RECORD.search(lines, position):
        start = lines.rfind(b"\n", position, record.start()) + 1 or position
        end = lines.find(b"\n", record.end()) + 1 or len(lines)
        if _ERROR.match(lines, record.end() - len(b"_verbose,"), end):
            kept.append(lines[position:end])
        elif lines.find(b"\r", start, record.start()) >= 0:
            kept.append(lines[position : record.start()])
        elif start > position:
            kept.append(lines[position:start])
        position = end
    return b"".join([*kept, lines[position:]])
