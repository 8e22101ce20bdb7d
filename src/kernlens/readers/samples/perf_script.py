"""The syntax of `perf script`: a line for each sample, then its frames, innermost first.

    COMM [PID/]TID [CPU] TIME: PERIOD EVENT: ADDRESS SYMBOL+OFFSET (LIBRARY)

`-F` can leave out any field. With stacks, the frames stand on indented lines of their own.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

from kernlens.model.caveats import Losses
from kernlens.readers.logs import repair
from kernlens.readers.samples import folding
from kernlens.readers.samples.perf_frames import FRAME, LONGEST_LINE, without_more_fields
from kernlens.readers.source import Source

Sample: TypeAlias = tuple[str | None, str | None, str | None, str, int]
"""Its time, period and event as printed, the text of its frames, and how many it stands for."""

FOLDED_FROM_BYTES = 1 << 17

_EVENT = r"[A-Za-z_][^\s(]{0,200}"
_USUAL_EVENT = (
    r"(?:cpu_\w{1,9}/)?"
    r"(?:(?:cpu|task)-clock|(?:cpu-)?cycles|instructions|[\w-]{1,40}-(?:misses|faults))"
)
_TIMED = re.compile(
    r"(?<!\S)(\d{1,12}\.\d{6,9}):(?: +|$)"
    rf"(?:(\d{{1,20}})(?: *$| +(?={_EVENT}:(?: |$)|[0-9a-f]+ [^\s(])))?(?:({_EVENT}):(?: +|$))?",
    re.M,
)
# Without a time, only its width of ten tells a period from a thread id.
_UNTIMED = re.compile(
    r"()(?:(?:^|(?<=\S) )(?=[ \d]{9}\d ) {0,9}(\d{1,20}) {1,40})?"
    rf"(?<!\S)({_USUAL_EVENT}\S{{0,80}}):(?: +|$)",
    re.M,
)
_HINT = re.compile(rb"\.\d{6,9}:|clock|cycles|instructions|-misses|-faults")
_SURE_FRAME = re.compile(r"(?<!\S)[0-9a-f]{1,16} \S.*(?:\+0x[0-9a-f]+ \(| \([/[].*\)\s*$)")
_FIRST_FRAME = re.compile(r"^(.{0,300}?)(?:\t| {4}|(?= [0-9a-f]{16} )) *[0-9a-f]+ \S.*\)\r?$", re.M)
_PIECE = re.compile(r"\n(?!\t)")
_PART_OF_SAMPLE = re.compile(r"\+0x[0-9a-f]|\d\.\d{6}|(?:-clock|cycles)\S{0,5}:|^\s+[0-9a-f]+ \S")
_DECORATED = re.compile(r"[^\t -~]|\[[\d;]*m|&(?:lt|gt|nbsp);|^\*\*|^`")
_LOST = re.compile(r"PERF_RECORD_LOST lost (\d{1,15})")
_FREQUENCY = re.compile(r"# event : name = (\S+?),.*? sample_freq \} = (\d{1,15}),(.*)")
_MOST_LINES = 4096


def is_script(head: bytes) -> bool:
    """Say whether the text holds a sample. Many logs have lines that start like one."""
    if not _HINT.search(head):
        return False
    lines = [plain(line)[:LONGEST_LINE] for line in head.decode(errors="replace").split("\n")]
    for index, line in enumerate(lines):
        if found := _TIMED.search(line) or _UNTIMED.search(line):
            tail = line[found.end() :].rstrip()
            after = next(filter(str.strip, lines[index + 1 : index + 3]), "")
            if _SURE_FRAME.search(f" {tail}") or _SURE_FRAME.search(after):
                return True
            usual = found[3] and re.match(_USUAL_EVENT, found[3])
            if usual and (found[1] or found[2]) and (not tail or FRAME.fullmatch(tail)):
                return True
    return False


class Script:
    """Iterating yields the samples. The other attributes are complete after that."""

    def __init__(self, source: Source) -> None:
        self.losses = Losses()
        self.lost_samples = 0
        self.header: list[str] = []
        """The comments of `--header`."""
        self.are_alike: Callable[[float, float], bool] = lambda first, last: True
        """Whether the samples between two times may be summed."""
        self._source = source
        head = "\n".join(map(plain, source.head.decode(errors="replace").split("\n")))
        self._opening = _TIMED if _TIMED.search(head) else _UNTIMED
        first = self._opening.search(head)
        found = (self._opening.search(s) for s in head.split("\n") if "PERF_RECORD_" not in s)
        # Whether samples lack an event and a period. The first alone could be a damaged one.
        layouts = Counter((not one[3], not one[2]) for one in found if one)
        self._layout = max(layouts, key=layouts.__getitem__, default=None)
        frame = _FIRST_FRAME.search(head, first.end()) if first else None
        # Without stacks a frame follows its sample's own fields, which are no prefix.
        usable = frame and frame[1].strip() and not self._opening.search(frame[1])
        self._prefix = repair.Prefix(frame[1].rstrip() + " ") if frame and usable else None
        self._double_spaced = head.count("\n\n") > head.count("\n") * 0.45
        self._text, self._number = "", 1

    def __iter__(self) -> Iterator[Sample]:
        search = self._opening.search
        time = period = event = None
        layout = self._layout
        lines: list[str] = []  # of the sample that is open
        in_damage = False
        for piece in self._pieces():
            if not isinstance(piece, str):
                yield from ((piece.time, *sample) for sample in piece.samples)
                continue
            line, _, rest = piece.partition("\n")
            found = search(line) if line else None
            if lines:
                if piece and not found and _continues(line, event) and len(lines) < _MOST_LINES:
                    # A block can end between a sample's line and its stack.
                    if piece[0] == "\t" and not lines[0].startswith("\t"):
                        lines.clear()
                    lines.append(piece)
                    continue
                yield time or None, period, event, "\n".join(lines), 1
                lines = []
            if not found or "PERF_RECORD_" in line:
                in_damage = bool(piece) and self._stray(line, rest, in_damage)
                continue
            time, period, event = found.groups()
            layout = layout or (not event, not period)
            # Among events, a tracepoint has no period. Any other gap is a line cut short.
            if in_damage := (not event) != layout[0] or (not event and (not period) != layout[1]):
                self._lose(line, "a sample's line is cut short")
            else:
                lines = [rest or line[found.end() :]]
        if lines:
            yield time or None, period, event, "\n".join(lines), 1

    def period_of(self, event: str) -> float | None:
        """Return what one sample stands for, where only the header tells."""
        for found in filter(None, map(_FREQUENCY.match, self.header)):
            if found[1] == event and int(found[2]):
                if " freq = 1" not in found[3]:
                    return int(found[2])
                return 1e9 / int(found[2]) if "-clock" in event else None
        return None

    def _pieces(self) -> Iterator[str | folding.Folded]:
        """Yield each line together with the tab-indented lines under it, or many samples summed."""
        plain = not self._prefix and not self._double_spaced
        for block in self._source.blocks():
            is_long = len(block) >= FOLDED_FROM_BYTES
            if plain and is_long and (summed := folding.folded(block, self.are_alike)):
                yield from self._split(block[: summed.start])
                yield ""  # which ends the sample that is open
                yield summed
                self._number += summed.lines
                block = block[summed.end :]
            yield from self._split(block)

    def _split(self, block: bytes) -> list[str]:
        self._number += self._text.count("\n")
        self._text = text = block.decode(errors="replace")
        if "\r" in text:
            text = re.sub(r"\r+\n", "\n", text)
        if self._prefix or not text.isascii() or re.search(r"\x1b|\[0?m|&[lg]t;", text[:9999]):
            text = "\n".join(map(self._mended, text.split("\n")))
        elif "\x1b" in text:
            text = "\n".join(map(plain, text.split("\n")))
        if not block.endswith(b"\n"):
            text = self._without_cut_frame(text)
        if self._double_spaced:
            text = re.sub(r"\n\n+", "\n", text).removeprefix("\n")
        return _PIECE.split(text.removesuffix("\n"))

    def _mended(self, line: str) -> str:
        line = plain(line)
        return self._prefix.strip(line) if self._prefix else line

    def _without_cut_frame(self, last: str) -> str:
        """A file that ends inside a symbol would give a function that doesn't exist."""
        if without_more_fields(last).rstrip().endswith(")") or not re.search(
            rb"\)\s*\n", self._source.head
        ):
            return last
        found = self._opening.search(last)
        start = found.end() if found else 0
        if not FRAME.fullmatch(last, start):
            return last
        self._lose(last, "the last frame is cut short")
        return last[:start]

    def _stray(self, line: str, rest: str, in_damage: bool) -> bool:
        """Take a line outside any sample, and say whether it is part of a damaged one."""
        if line.startswith("#"):
            if len(self.header) < 1000:
                self.header.append(line)
        elif lost := _LOST.search(line):
            self.lost_samples += int(lost[1])
        elif "PERF_RECORD_" not in line and (rest.strip() or _PART_OF_SAMPLE.search(line)):
            if not in_damage:
                self._lose(line or rest, "frames without their sample's line")
            return True
        return False

    def _lose(self, text: str, reason: str) -> None:
        number = self._number
        if len(self.losses.examples) < Losses.KEPT:
            number += self._text.count("\n", 0, max(self._text.find(text.strip()[:200]), 0))
        self.losses.add(self._source.name, number, reason)


def _continues(line: str, event: str | None) -> bool:
    """Say whether a line that opens no sample belongs to the one before, as a source line does."""
    damaged_sample = f" {event}:" in line or "PERF_RECORD_" in line
    return bool(line.strip()) and not damaged_sample and not line.startswith("#")


def plain(line: str) -> str:
    line = line.rstrip("\r")
    if not _DECORATED.search(line):
        return line
    # In `char**` the stars are not emphasis.
    return "**".join(map(repair.clean, line.removeprefix("**").removesuffix("**").split("**")))
