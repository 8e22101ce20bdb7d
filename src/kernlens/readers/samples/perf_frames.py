"""The frames of a sample, as `perf script` prints them: ADDRESS SYMBOL+OFFSET (LIBRARY)."""

import re
from typing import NamedTuple

FRAME = re.compile(r"\s*(?:[0-9a-f]{1,16} {2,}(?=[0-9a-f]{1,16} ))?([0-9a-f]{1,16})(?: (.*))?")
_SOURCE_LINE = re.compile(r"\s*+(?:(.*):(\d{1,9})|\S.*(?:\[[0-9a-f]+\]|\+\d+|:\?))")
_NOTE = re.compile(r"(?: \(discriminator \d+\))?( \(inlined\))?$")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_CUT_LIBRARY = re.compile(r" \([/[].*")
LONGEST_LINE = 1 << 14
# What `-F` adds after the frame: the instruction, registers, a branch stack.
_MORE_FIELDS = re.compile(
    r"(?:^| )(?:(?:ilen|insn|IPC): |ABI:\d|0x[0-9a-f]+(?:\(\S*\))?/0x[0-9a-f]).*"
)
_AFTER_LIBRARY = re.compile(r"((?>.*? \([/[]).*?\))\s.*")


class RawFrame(NamedTuple):
    address: str
    symbol: str
    library: str | None
    inlined: bool = False
    file: str | None = None
    line: int = 0


def frames(text: str) -> list[RawFrame]:
    """Parse some of a sample's frames, each with the source line under it, if any."""
    parsed: list[RawFrame] = []
    unfinished = ""
    for whole_line in text.split("\n"):
        line = without_more_fields(_bounded(whole_line))
        if line.startswith("|"):  # source code, from -F +srccode
            continue
        note = _NOTE.search(line) if ":" in line or "[" in line else None
        place = note and parsed and _SOURCE_LINE.fullmatch(line, 0, note.start())
        if place and note and not line.startswith("\t") and not re.match(r"\s*[0-9a-f]+ ", line):
            known = place[1] not in (None, "", "??")
            file, number = (place[1], int(place[2])) if known else (None, 0)
            inlined = parsed[-1].inlined or bool(note[1])
            parsed[-1] = parsed[-1]._replace(file=file, line=number, inlined=inlined)
            unfinished = ""
        elif unfinished and not line[:1].isspace() and not re.match(r"[0-9a-f]{3,} \S", line):
            unfinished = _bounded(unfinished + line)  # a terminal wrapped it
            if (whole := _frame(unfinished)) and whole.library:
                parsed[-1], unfinished = whole, ""
        elif frame := _frame(line):
            parsed.append(frame)
            unfinished = "" if frame.library or frame.inlined else line
    return parsed


def without_more_fields(line: str) -> str:
    return _MORE_FIELDS.sub("", line) if ":" in line or "/0x" in line else line


def _bounded(line: str) -> str:
    """Cut the middle out of a huge template's name, to keep its start and its library."""
    return line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE // 2] + line[-1024:]


def _frame(line: str) -> RawFrame | None:
    if not (found := FRAME.fullmatch(line.rstrip())):
        return None
    text = (found[2] or "").strip()
    if not text.endswith(")") and (shorter := _AFTER_LIBRARY.fullmatch(text)):
        text = shorter[1]
    symbol, library = _split_library(text)
    symbol = _OFFSET.sub("", symbol if library else _CUT_LIBRARY.sub("", symbol))
    if library == "inlined":
        return RawFrame(found[1], symbol, None, inlined=True)
    return RawFrame(found[1], symbol, library and _OFFSET.sub("", library))


def _split_library(text: str) -> tuple[str, str | None]:
    """Both a C++ name and a path can hold brackets, so match the last one backwards."""
    if not text.endswith(")"):
        return text, None
    start = len(text)
    for _ in range(8):
        if (start := text.rfind("(", 0, start)) < 0:
            break
        if text.count("(", start) == text.count(")", start):
            if start and text[start - 1] != " ":
                break
            return text[:start].rstrip(), text[start + 1 : -1]
    return text, None
