"""Tells the scanner what each distinct line of a long log is. Any doubt goes to the reader."""

import re
from collections.abc import Callable

from kernlens.libraries.onednn.log.kernels import Pattern, ResizedKernel, kernel_of
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import MARKER, Line, parse_line
from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import Account, ProfileBuilder
from kernlens.readers.logs.repair import clean, with_commas

HINT = b"_verbose,"
OPENING = re.compile(MARKER.pattern.encode() + rb"(?:v\d+,)?")
_NESTED = ("create_nested", "exec:external")
_UNCOUNTED = -1
_MOST_UNCOUNTED = 500_000
# Whether a problem is well formed depends on how long its numbers are, and on which are 0.
_DIGITS_ALIKE = bytes.maketrans(b"23456789", b"11111111")


class KeyClassifier:
    """For the lines with one opening."""

    def __init__(
        self, opening: bytes, builder: ProfileBuilder, account_of: Callable[[Line], Account]
    ) -> None:
        self._opening = opening.decode()
        self._builder, self._account_of = builder, account_of
        self._patterns: dict[tuple[bytes, bytes], tuple[Account, Pattern]] = {}
        self._uncounted = 0

    def slot(self, number: int, stamp: str, key: bytes, time: str) -> int | None:
        head, _, problem = key.rpartition(b",")
        form = head, problem.translate(_DIGITS_ALIKE)
        if known := self._patterns.get(form):
            account, pattern = known
            kernel: Kernel = ResizedKernel.of(pattern, problem.decode(), stamp, time)
            return self._builder.slot(number, account, kernel.key, lambda: kernel)
        line = self._parse(stamp, key.decode(), time)
        if line is None:
            return None
        if line.time_ms is None:
            self._uncounted += 1
            return _UNCOUNTED if self._uncounted < _MOST_UNCOUNTED else None
        account, kernel = self._account_of(line), kernel_of(line)
        # The two shapes of a resampling must agree, and an old dialect's sizes are respelled.
        if line.primitive and line.primitive.kind != "resampling":
            key_head, _, text = kernel.key.rpartition(",")
            spelled = text == kernel.shape
            pattern = Pattern(kernel, self._opening, f"{head.decode()},", f"{key_head},", spelled)
            self._patterns[form] = account, pattern
        return self._builder.slot(number, account, kernel.key, lambda: kernel)

    def _parse(self, stamp: str, key: str, time: str) -> Line | None:
        """Return the record, if the reader would make the same of it with any time."""
        text = f"{self._opening}{stamp}{key},{time}"
        # A key that starts with a number or a version holds a timestamp of its own.
        if re.match(r"v?\d", key) or HINT.decode() in key or with_commas(clean(text)) != text:
            return None
        try:
            line = parse_line(text)
        except MalformedLine:
            return None
        if line.time_ms is None:
            return line if line.operation.startswith(_NESTED) else None
        # More fields than usual are decimal commas or a future version's, which need the template.
        ordinary = line.primitive is None or line.body.count(",") < 8
        return line if ordinary and line.text == text and key.endswith(line.body) else None
