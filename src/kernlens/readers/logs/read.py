"""Reads the formats that are lines among a program's other output, all in one pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.request import Request
from kernlens.readers.source import Source, split_lines
from kernlens.registry import FORMAT_NAMES, LOG_FORMATS, Format, module

if TYPE_CHECKING:
    from kernlens.libraries.onednn.log.fast import FastPath

# Below this, reading line by line takes less time than importing the fast path.
FAST_PATH_BYTES = 1 << 20


class NoRecords(KernlensError):
    """The input is in no format that we know, which differs from being in one but broken."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name

    def __str__(self) -> str:
        return ": ".join(self.args)


class _Part(NamedTuple):
    block: bytes
    ends_warm_up: bool = False


def read_log(source: Source, request: Request) -> Profile:
    log = _Log(source.name, request)
    blocks = source.blocks()
    first = next(blocks, b"")
    parts = _parts(chain([first], blocks), request.delimiter)
    if len(first) >= FAST_PATH_BYTES and request.format in (None, "onednn"):
        log.read_fast(parts)
    else:
        log.read(parts)
    profiles = log.finish()
    if log.warm_up_had_records is None and request.delimiter is not None and profiles:
        raise KernlensError(
            f"{source.name}: no line holds the delimiter {request.delimiter!r}. Check its "
            "spelling, and that the program prints it to the same stream as the log."
        )
    if not profiles:
        raise _why_nothing(source, request, log)
    main, *main.companions = profiles
    return main


def _parts(blocks: Iterable[bytes], delimiter: str | None) -> Iterator[_Part]:
    wanted = None if delimiter is None else delimiter.encode(errors="surrogateescape")
    for block in filter(None, blocks):
        if wanted and (at := block.find(wanted)) >= 0:
            # What follows it on its line was printed after it.
            at, wanted = at + len(wanted), None
            yield _Part(block[:at], ends_warm_up=True)
            block = block[at:]
        if block:
            yield _Part(block)


class _Log:
    def __init__(self, name: str, request: Request) -> None:
        self.readers: dict[str, LogReader] = {}
        self.line_count = 0
        self.warm_up_had_records: bool | None = None
        """None until the delimiter is seen."""
        self._name, self._request = name, request
        self._formats = [entry for entry in LOG_FORMATS if request.format in (None, entry.name)]
        self._fast: FastPath | None = None

    def read(self, parts: Iterable[_Part]) -> None:
        for part in parts:
            self._take_block(part.block)
            self._end(part)

    def read_fast(self, parts: Iterable[_Part]) -> None:
        from kernlens.libraries.onednn.log import fast as onednn_fast
        from kernlens.libraries.onednn.log import reader as onednn_log
        from kernlens.readers.parallel import ordered_map

        reader = self.readers["onednn"] = onednn_log.Reader(self._name, self._request)
        fast = self._fast = onednn_fast.FastPath(reader)
        for part, scan in ordered_map(lambda part: (part, fast.scan(part.block)), parts):
            if scan is None:
                self._take_block(part.block)
                fast.flush()
            else:
                self._take_others(fast.take(part.block, scan, self.line_count + 1))
                self.line_count += len(scan.lengths)
            self._end(part)

    def finish(self) -> list[Profile]:
        self._flush()
        found = (self.readers[f.name].finish() for f in self._formats if f.name in self.readers)
        return sorted(filter(None, found), key=lambda profile: not profile.calls)

    def _take_block(self, block: bytes) -> None:
        if readers := self._interested(block, self._formats):
            lines = list(enumerate(split_lines(block), self.line_count + 1))
            _feed(readers, lines)
        self.line_count += block.count(b"\n") + (not block.endswith(b"\n"))

    def _take_others(self, lines: list[tuple[int, bytes]]) -> None:
        text = b"\n".join(line for _, line in lines)
        if readers := self._interested(text, self._formats[1:]):
            _feed(readers, [(number, line.decode(errors="replace")) for number, line in lines])

    def _interested(self, text: bytes, formats: list[Format]) -> list[LogReader]:
        readers = []
        for entry in formats:
            reader = self.readers.get(entry.name)
            if (reader and reader.waiting) or any(hint in text for hint in entry.hints):
                reader = reader or module(entry.reader).Reader(self._name, self._request)
                readers.append(self.readers.setdefault(entry.name, reader))
        return readers

    def _end(self, part: _Part) -> None:
        if not part.ends_warm_up:
            return
        self._flush()
        self.warm_up_had_records = any(r.builder.has_records for r in self.readers.values())
        self.line_count -= not part.block.endswith(b"\n")  # the next part goes on with this line
        for reader in self.readers.values():
            reader.restart()
        if self._fast:
            self._fast.restart()

    def _flush(self) -> None:
        for reader in self.readers.values():
            reader.feed([], final=True)


def _feed(readers: list[LogReader], lines: Lines) -> None:
    for reader in readers:
        reader.feed(lines)


def _why_nothing(source: Source, request: Request, log: _Log) -> KernlensError:
    if log.warm_up_had_records:
        return KernlensError(
            f"{source.name}: no record follows the delimiter {request.delimiter!r}. The likely "
            "cause is buffering: the program's own output was held back until it ended. Run it "
            "with `python -u` or PYTHONUNBUFFERED=1, or use `kernlens record`."
        )
    for name, reader in log.readers.items():
        if losses := reader.builder.losses.examples:
            return KernlensError(
                f"{source.name}: none of its {name} records is whole. The first, on line "
                f"{losses[0].line}: {losses[0].reason}. Use the original log, not an excerpt."
            )
    return NoRecords(source.name, _what_it_is(source, request, log))


def _what_it_is(source: Source, request: Request, log: _Log) -> str:
    advice = "Run the program with ONEDNN_VERBOSE=1, or use `kernlens record`."
    cut = "".join(f" ({str(c._replace(place=None)).rstrip('.')})" for c in source.caveats)
    if not source.head.strip():
        return f"it is empty{cut}. {advice}"
    if source.head.startswith(b"PK\x03\x04"):
        return "it is a zip archive. Unpack it, and name the log inside."
    if (
        b"\0" in source.head
        or source.head.decode(errors="replace").count("\ufffd") > len(source.head) / 10
    ):
        return "it is binary data, not a log or a profile in a format that kernlens reads."
    lines = (
        "its one line is not" if log.line_count == 1 else f"none of its {log.line_count:,} lines is"
    )
    if request.format not in (None, "onednn"):
        return f"{lines} a record of the format {request.format}{cut}. Try without --from."
    if request.format or b"_verbose," in source.head:
        return f"{lines} a oneDNN execution{cut}. {advice}"
    others = ", ".join(FORMAT_NAMES[1:])
    return (
        f"{lines} a oneDNN execution, and it is in no other known format ({others}){cut}. {advice}"
    )
