"""What a person sees of a child's output: as it comes, and its last lines."""

import os
import time
from collections.abc import Callable

KEPT_BYTES = 1 << 14
_KEPT_LINES = 12
_LINE_CHARACTERS = 1000
_PATIENCE_SECONDS = 0.2
_STDERR = 2


class Echo:
    def __init__(self, show: bool, visible: Callable[[bytes], bytes] | None) -> None:
        self._show = show
        self._visible = visible
        self._partial = b""
        self._partial_since = 0.0
        self._tail = b""

    def write(self, data: bytes) -> None:
        if self._visible is None:
            self._emit(data)
            return
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self._emit(self._visible(self._partial + whole + newline))
            self._partial = b""
        if not self._partial:
            self._partial_since = time.monotonic()
        self._partial += rest

    def tick(self) -> None:
        """Show an unfinished line that has waited: a prompt, or a progress bar."""
        if time.monotonic() - self._partial_since > _PATIENCE_SECONDS:
            self._flush()

    def finish(self) -> tuple[str, ...]:
        self._flush()
        if self._tail and not self._tail.endswith(b"\n"):
            self._emit(b"\n")
        return last_lines(self._tail)

    def _flush(self) -> None:
        if self._partial and self._visible:
            self._emit(self._visible(self._partial))
            self._partial = b""

    def _emit(self, data: bytes) -> None:
        self._tail = (self._tail + data[-KEPT_BYTES:])[-KEPT_BYTES:]
        try:
            while self._show and data:
                data = data[os.write(_STDERR, data) :]
        except OSError:  # nobody is watching any more, which is no reason to lose the run
            self._show = False


def last_lines(data: bytes) -> tuple[str, ...]:
    """Return the last lines with text, each as a terminal would leave it."""
    text = data[-KEPT_BYTES:].decode(errors="replace")
    lines = [line.rstrip().rpartition("\r")[2][:_LINE_CHARACTERS] for line in text.split("\n")]
    return tuple(filter(None, lines))[-_KEPT_LINES:]
