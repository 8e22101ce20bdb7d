"""Reads the formats that are lines among a program's other output, all in one pass."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.logs.reader import Lines, LogReader, Scanned
from kernlens.readers.request import Request
from kernlens.readers.source import Source, split_lines
from kernlens.registry import FORMATS, LOG_FORMATS, module

# A shorter input is likely a paste. Reading all of it line by line shows where it was wrapped.
SCANNED_FROM_BYTES = 1 << 16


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
    scans = len(source.head) >= SCANNED_FROM_BYTES
    for part in _parts(source.blocks(), request.delimiter):
        log.read(part, scans=scans)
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
        self._unfinished = b""

    def read(self, part: _Part, *, scans: bool) -> None:
        block, first_line = part.block, self.line_count + 1
        scanned = self._scan(block, first_line) if scans else None
        if scanned is None:
            if readers := list(self._interested(block)):
                _feed(readers, list(enumerate(split_lines(block), first_line)))
            self.line_count += block.count(b"\n") + (not block.endswith(b"\n"))
        else:
            others = b"".join(line + b"\n" for _, line in scanned.others)
            readers = list(self._interested(others))
            _feed(readers, [(n, line.decode(errors="replace")) for n, line in scanned.others])
            self.line_count += scanned.line_count
        self._unfinished = block[block.rfind(b"\n") + 1 :]
        if part.ends_warm_up:
            self._end_warm_up()

    def finish(self) -> list[Profile]:
        """Return the profiles in the registry's order, but those with no execution last."""
        self._flush()
        readers = [self.readers[row.name] for row in self._formats if row.name in self.readers]
        for reader in readers if self._unfinished else ():
            reader.ends_unfinished(self.line_count, self._unfinished.decode(errors="replace"))
        found = [profile for reader in readers if (profile := reader.finish())]
        found = [part for main in found for part in (main, *main.companions)]
        asked = self._request.format
        for profile in found:
            profile.companions = []
        return sorted(found, key=lambda part: (part.format != asked, not part.calls))

    def _scan(self, block: bytes, first_line: int) -> Scanned | None:
        # Searching a whole block for every format's hints would take longer than scanning it.
        for reader in list(self.readers.values()) or self._interested(block):
            if scanned := reader.scan(block, first_line):
                return scanned
        return None

    def _interested(self, text: bytes) -> Iterator[LogReader]:
        for row in self._formats:
            reader = self.readers.get(row.name)
            hinted = row.name == self._request.format or any(hint in text for hint in row.hints)
            if hinted or (reader and reader.waiting):
                reader = reader or module(row.reader).Reader(self._name, self._request)
                yield self.readers.setdefault(row.name, reader)

    def _end_warm_up(self) -> None:
        self._flush()
        self.warm_up_had_records = any(r.builder.has_records for r in self.readers.values())
        self.line_count -= bool(self._unfinished)  # the next part goes on with this line
        self._unfinished = b""
        for reader in self.readers.values():
            reader.restart()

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
    for name, reader in log.readers.items():
        if line := reader.builder.first_not_understood:
            return NoRecords(
                source.name,
                f"line {line} has the {name} marker, but neither it nor any other line is a "
                "record that kernlens understands. Is it from a newer release, or edited?",
            )
    return NoRecords(source.name, _what_it_is(source, request, log))


def _what_it_is(source: Source, request: Request, log: _Log) -> str:
    advice = "Run the program with ONEDNN_VERBOSE=1, or use `kernlens record`."
    any_program = "To record a program, run `kernlens profile -- COMMAND`."
    cut = "".join(f" ({str(c._replace(place=None)).rstrip('.')})" for c in source.caveats)
    if not source.head.strip():
        return f"it is empty{cut}. {any_program} For oneDNN's log, set ONEDNN_VERBOSE=1."
    if source.head.startswith(b"PK\x03\x04"):
        return "it is a zip archive. Unpack it, and name the log inside."
    text = "".join(source.head.decode(errors="replace").replace("\ufffd", "\1").split())
    if "\0" in text or sum(not letter.isprintable() for letter in text) > len(text) / 10:
        return "it is binary data, not a log or a profile in a format that kernlens reads."
    lines = (
        "its one line is not" if log.line_count == 1 else f"none of its {log.line_count:,} lines is"
    )
    if request.format not in (None, "onednn"):
        return f"{lines} a record of the format {request.format}{cut}. Try without --from."
    if request.format or b"_verbose," in source.head:
        return f"{lines} a oneDNN execution{cut}. {advice}"
    others = ", ".join(row.name for row in FORMATS if row.hints and row.name != "onednn")
    return (
        f"{lines} a oneDNN execution, and it is in no other known format ({others}){cut}. "
        f"{any_program}"
    )
