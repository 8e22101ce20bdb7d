"""The Callgrind format, of which Cachegrind's is a subset, as self costs by place.

Specification: https://valgrind.org/docs/manual/cl-format.html. The call graph, jumps and
instruction addresses are dropped; threads, parts and calling contexts are added up.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, zip_longest
from operator import add
from typing import NamedTuple

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Losses
from kernlens.readers.source import Source

UNKNOWN = "???"
HEADER_KEYS = frozenset(b"version creator pid cmd part thread desc positions event events".split())
_COST_START = frozenset(b"0123456789+-*")
_NAME_TABLES = {
    **dict.fromkeys((b"ob", b"cob"), "ob"),
    **dict.fromkeys((b"fl", b"fi", b"fe", b"cfi", b"cfl", b"jfi"), "fl"),
    **dict.fromkeys((b"fn", b"cfn", b"jfn", b"frfn"), "fn"),
}
_CALLGRIND_KEYS = frozenset(b"version creator pid part thread positions event totals".split())
_COMPRESSED = re.compile(rb"\((\d{1,20}|0x[0-9a-fA-F]{1,16})\)[ \t]*")
# Callgrind appends the recursion depth and the callers: f'2, f'main. Rust has <'a> and &'a.
_CONTEXT = re.compile(r"(?<=[^<&, ])'")
_MOST_EVENTS = 256
_LONGEST_ROW = 32 * _MOST_EVENTS
_LARGEST_COUNT = 1 << 96  # counters have 64 bits; this leaves room for their sums

Counts = list[int]
"""In the order of `Dump.events`. Trailing zeros may be left out. Shared, so never changed."""


class Place(NamedTuple):
    library: str
    home: str
    """The file that the function was listed under."""
    function: str
    file: str
    """The file of the code itself, which differs where Callgrind saw it inlined."""


@dataclass
class Part:
    """One header with its costs, and what it says that they add up to."""

    columns: list[int] = field(default_factory=list)
    counted: Counts = field(default_factory=list)
    summary: Counts | None = None
    totals: Counts | None = None


@dataclass
class Dump:
    events: list[str] = field(default_factory=list)
    costs: dict[Place, Counts] = field(default_factory=dict)
    lines: dict[Place, dict[int, Counts]] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)
    pids: set[int] = field(default_factory=set)
    command: str | None = None
    creator: str | None = None
    callgrind: bool = False
    undefined_names: int = 0
    losses: Losses = field(default_factory=Losses)

    @property
    def ends_with_total(self) -> bool:
        """Valgrind always writes one. The format lets other programs leave it out."""
        return not self.callgrind or (self.creator or "").startswith("callgrind")


def added(a: Counts, b: Counts) -> Counts:
    return [*map(add, a, b), *a[len(b) :], *b[len(a) :]]


def _spelled(counts: Counts) -> str:
    return " ".join(map(str, counts))


def parse(source: Source, *, keep_lines: bool) -> Dump:
    parser = _Parser(source.name, keep_lines)
    for block in source.blocks():
        *lines, unended = block.split(b"\n")
        parser.feed(lines)
        if unended:
            parser.feed_unended(unended)
    if not parser.dump.events:
        raise KernlensError(
            f"{source.name}: it has no `events:` line, so it is not Cachegrind or Callgrind "
            "output. Give the raw file, such as cachegrind.out.1234."
        )
    return parser.dump


class _Parser:
    def __init__(self, name: str, keep_lines: bool) -> None:
        self.dump = Dump()
        self._name = name
        self._keep_lines = keep_lines
        self._number = 0
        self._names: dict[str, dict[int, str]] = {"ob": {}, "fl": {}, "fn": {}}
        self._texts: dict[str, str] = {}
        self._rows: list[Counts] = []
        self._row_lines: list[int] = []
        self._in_command = self._has_begun = False
        self._start_part(new_process=True)

    def feed(self, lines: Iterable[bytes]) -> None:
        for line in lines if self._has_begun else self._from_header(lines):
            self._number += 1
            if line and line[0] in _COST_START and not self._in_command:
                self._cost(line)
            elif line := line.strip():
                self._other(line)
        self._flush()

    def _from_header(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Pass over a title, or whatever else was written above the file."""
        for line in lines:
            key, colon, _ = line.strip().partition(b":")
            self._has_begun |= bool(colon) and key in HEADER_KEYS
            yield line if self._has_begun or line.startswith(b"#") else b""

    def feed_unended(self, line: bytes) -> None:
        """Take the last line, which may have been cut inside a number."""
        key, _, value = line.partition(b":")
        if key in (b"summary", b"totals"):
            stated, counted = self._total(value), self._part.counted
            whole = stated is not None and not any(added(stated, [-count for count in counted]))
            # A cut line is the start of the right one. Any other is a total that is wrong.
            cut = stated is None or _spelled(added(counted, [0] * len(stated))).startswith(
                _spelled(stated)
            )
            if whole or not cut:
                self.feed([line])
        elif not self.dump.ends_with_total:
            self.feed([line])
        elif line[0] in _COST_START:
            self.dump.losses.add(self._name, self._number + 1, "the file ends inside it")

    def _start_part(self, *, new_process: bool) -> None:
        self._flush()
        self._part = Part()
        self._in_body = self._after_call = self._after_jump = False
        self._library = self._home = self._function = self._file = UNKNOWN
        self._line = 0
        if new_process:
            self._positions, self._line_column = 1, 0

    def _cost(self, text: bytes) -> None:
        fields = text.split(None, self._positions)
        inclusive, self._after_call = self._after_call, False
        jump, self._after_jump = self._after_jump, False
        self._in_body = True
        try:
            line = self._position(fields[self._line_column]) if self._line_column >= 0 else 0
            if inclusive or (jump and len(fields) == self._positions):
                # The specification makes the next position relative to this one. Callgrind itself
                # goes on from the last self cost, which shows after a call that spans two dumps.
                if not (self.dump.creator or "").startswith("callgrind"):
                    self._line = line
                return
            self._line = line
            if len(text) > _LONGEST_ROW:
                raise ValueError
            counts = _numbers(fields[-1]) if len(fields) > self._positions else []
        except (ValueError, IndexError):
            self._lose("not a position and counts")
            return
        if len(counts) > len(self._part.columns):
            self._lose("more counts than events")
            return
        self._rows.append(counts)
        self._row_lines.append(line)

    def _position(self, text: bytes) -> int:
        if text.isdigit():
            return int(text)
        if text == b"*":
            return self._line
        return int(text, 16 if b"x" in text else 10) + (self._line if text[0] in b"+-" else 0)

    def _other(self, line: bytes) -> None:
        key, equals, value = line.partition(b"=")
        if self._in_command:
            self._header(line)
        elif equals and key in _NAME_TABLES:
            self._enter(key, self._named(_NAME_TABLES[key], value.lstrip()))
        elif equals and key == b"calls":
            self._after_call = self.dump.callgrind = True
        elif equals and key in (b"jump", b"jcnd"):
            self._after_jump = True
        elif equals and key in (b"rec", b"ln"):
            pass  # undocumented: the recursion depth and the line of a basic block
        elif line[0] in _COST_START:
            self._cost(line)
        elif line.startswith((b"#", b"```")):
            self.dump.callgrind |= line == b"# callgrind format"
        else:
            self._header(line)

    def _named(self, kind: str, text: bytes) -> str:
        if not (compressed := _COMPRESSED.match(text)):
            return self._defined(kind, text)
        self.dump.callgrind = True
        table, number = self._names[kind], _number(compressed[1])
        if rest := text[compressed.end() :]:
            # With --compress-mangled a context is spelled in ids too: (7) (5)'(3).
            inner = _COMPRESSED.match(rest)
            name = inner and table.get(_number(inner[1]))
            table[number] = name or self._defined(kind, rest)
        elif number not in table:
            self.dump.undefined_names += 1
            table[number] = f"({number})"
        return table[number]

    def _defined(self, kind: str, text: bytes) -> str:
        name = text.decode(errors="replace") or UNKNOWN
        if kind == "fn" and self.dump.callgrind and "'" in name:
            name = _CONTEXT.split(name, maxsplit=1)[0]
        return self._texts.setdefault(name, name)

    def _enter(self, key: bytes, name: str) -> None:
        if key[0] in b"cj" or key == b"frfn":
            return
        self._flush()
        if key == b"fn":
            self._function, self._file = name, self._home
        elif key == b"fl":
            self._home = self._file = name
            if not self.dump.callgrind:  # a `fn=` must follow; this is cg_annotate's word for none
                self._function = "<unspecified>"
        elif key == b"ob":
            self._library = name
        else:
            self._file = name

    def _header(self, line: bytes) -> None:
        key, colon, value = line.partition(b":")
        if colon and key in HEADER_KEYS:
            if self._in_body or (key == b"events" and self._part.columns):
                self._start_part(new_process=key in (b"version", b"creator", b"pid", b"cmd"))
            # Arguments are written as they are, so `python -c` can spread over several lines.
            self._in_command = key == b"cmd" and not self._part.columns
            self._describe(key, value.decode(errors="replace").strip())
        elif self._in_command:
            if not self.dump.parts and len(self.dump.command or "") < 1000:
                self.dump.command = f"{self.dump.command} {line.decode(errors='replace')}"
            return
        elif colon and key in (b"summary", b"totals"):
            self._state_total(key, value)
        elif self._in_body or not (colon and key.isalnum()):  # unknown header keys are allowed
            self._after_call = False
            self._lose("not in the format")
        self.dump.callgrind |= key in _CALLGRIND_KEYS

    def _describe(self, key: bytes, value: str) -> None:
        dump = self.dump
        if key == b"events":
            self._set_events(value.split())
        elif key == b"positions":
            kinds = value.split()
            self._positions = len(kinds)
            self._line_column = kinds.index("line") if "line" in kinds else -1
        elif key == b"version" and value.partition(".")[0] not in ("0", "1"):
            raise KernlensError(
                f"{self._name}: it is in version {value[:20]} of the Callgrind format, and "
                "kernlens reads version 1. Upgrade kernlens."
            )
        elif key == b"desc":
            subject, _, text = value.partition(":")
            dump.descriptions.setdefault(subject.strip(), text.strip())
        elif key == b"pid" and re.fullmatch("[0-9]{1,10}", value):
            dump.pids.add(int(value))
        elif key == b"cmd" and dump.command is None:
            dump.command = value
        elif key == b"creator":
            dump.creator = value

    def _set_events(self, names: list[str]) -> None:
        events = self.dump.events
        if not names or len(set(names)) < len(names) or len({*events, *names}) > _MOST_EVENTS:
            raise KernlensError(
                f"{self._name} line {self._number}: `events:` must list 1 to {_MOST_EVENTS} "
                "different names. The file is damaged; get a fresh copy."
            )
        events += [name for name in names if name not in events]
        self._part.columns = [events.index(name) for name in names]
        self.dump.parts.append(self._part)

    def _state_total(self, key: bytes, value: bytes) -> None:
        if (counts := self._total(value)) is None:
            self._lose("not a total")
        elif key == b"totals":
            self._part.totals = counts
        else:
            self._part.summary = counts

    def _total(self, text: bytes) -> Counts | None:
        try:
            counts = _numbers(text[:_LONGEST_ROW])
        except ValueError:
            return None
        return counts if counts and not _too_large(counts) else None

    def _flush(self) -> None:
        """Add the rows since the last change of place. Summing by column is the fast way."""
        if not self._rows:
            return
        dump, part = self.dump, self._part
        place = Place(self._library, self._home, self._function, self._file)
        sums = [*map(sum, zip_longest(*self._rows, fillvalue=0))]
        part.counted = added(part.counted, sums)
        dump.costs[place] = added(dump.costs.get(place, []), self._ordered(sums))
        if self._keep_lines:
            lines = dump.lines.setdefault(place, {})
            for line, row in zip(self._row_lines, map(self._ordered, self._rows), strict=True):
                lines[line] = added(lines[line], row) if line in lines else row
        # Rows can cancel out in their sum.
        if _too_large(chain(sums, self._row_lines, *self._rows) if self._keep_lines else sums):
            raise KernlensError(f"{self._name}: a number is beyond 64 bits. Get a fresh copy.")
        self._rows, self._row_lines = [], []
        if len(dump.costs) > limits.DISTINCT_SITES:
            raise KernlensError(
                f"{self._name}: it has more than {limits.DISTINCT_SITES:,} functions. "
                "Profile a smaller part of the program."
            )

    def _ordered(self, counts: Counts) -> Counts:
        if len(self.dump.parts) <= 1:
            return counts
        ordered = [0] * len(self.dump.events)
        for column, count in zip(self._part.columns, counts, strict=False):
            ordered[column] = count
        return ordered

    def _lose(self, reason: str) -> None:
        self.dump.losses.add(self._name, self._number, reason)


def _too_large(numbers: Iterable[int]) -> bool:
    return max(map(abs, numbers), default=0) > _LARGEST_COUNT


@lru_cache(maxsize=4096)  # most lines ran a few times and missed nothing, so rows repeat
def _numbers(row: bytes) -> Counts:
    fields = row.split()
    try:
        return [*map(int, fields)]
    except ValueError:
        return [0 if text == b"." else _number(text) for text in fields]  # old files have "."


def _number(text: bytes) -> int:
    return int(text, 16 if text.startswith(b"0x") else 10)
