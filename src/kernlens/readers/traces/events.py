"""The events of a Chrome trace file, a batch at a time, however large the file is.

Runs of whole events are decoded in one call. A run that fails is walked event by event, since
neither PyTorch nor ONNX Runtime escapes the names that it writes: their files need not be JSON.
"""

import codecs
import functools
import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat, Losses
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.source import Source

Args = TypeVar("Args")

PREAMBLE = rb'\s*+(?:(?!\{\s*"|\[\s*[{\]]|[^\n]*_verbose,)[^\n]++\s*+){0,20}+'
"""What can stand before a trace that was pasted somewhere: a title, a code fence or a comment."""
EVENT_START = rb'\{\s*"(?:ph|cat|name|pid|tid|ts|dur|args|id|bp|s)"\s*:'

_BATCH_BYTES = 1 << 18
_SCANNED_BATCHES = 4
_MOST_AROUND = 1 << 22
_LATEST = 1e20
_UNTIMED_PHASES = "iICbneSTpFstfPNODMVvRc=()"
_TIMED = re.compile(r'\{.*"ph"\s*:\s*"[XBE]".*\}', re.DOTALL)
_OPENING = re.compile(rb"\A" + PREAMBLE + rb'\[(?=\s*\S)|"traceEvents"\s*:\s*\[')
_EXCERPT = re.compile(PREAMBLE + rb"(?=%b)" % EVENT_START)
_NEXT_EVENT = re.compile(rb"\}\s*,\s*(?=%b)" % EVENT_START)
_NEXT_START = re.compile(rf"[,\n]\s*(?={EVENT_START.decode()})")
_GAP = re.compile(r"[\s,]*")
_FREE_TEXT = re.compile(
    r'("(?:name|parent_name|Call stack)"\s*:\s*")(.*?)("\s*(?:,\s*"[\w ]+"\s*:|\}))', re.DOTALL
)
_NOT_A_NUMBER = re.compile(r"(?<=[:,\[ ])-?(?:nan|inf|NaN|Infinity)(?=\s*[,}\]])")
_LENIENT = json.JSONDecoder(strict=False)


_Time = Annotated[float, msgspec.Meta(gt=-_LATEST, lt=_LATEST)]


class Event(msgspec.Struct, Generic[Args], gc=False, kw_only=True, tag_field="ph"):
    """Times are in microseconds."""

    ts: _Time
    cat: str | None = None
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    args: Args | None = None


class Complete(Event[Args], kw_only=True, tag="X"):
    dur: Annotated[float, msgspec.Meta(ge=0, lt=_LATEST)]


class Begin(Event[Args], tag="B"):
    pass


class End(Event[Args], tag="E"):
    pass


@functools.cache
def _any_event(args: type) -> Any:
    """Events of the other phases take no time, so none of their fields is built."""
    untimed = [
        msgspec.defstruct("Untimed", [], tag_field="ph", tag=phase, gc=False)
        for phase in _UNTIMED_PHASES
    ]
    timed = [kind[args] for kind in (Complete, Begin, End)]
    return functools.reduce(operator.or_, timed + untimed)


def field_value(raw: bytes) -> Any:
    """Decode an argument that was left raw; None if it is absent or can't be decoded."""
    try:
        shallow = raw.count(b"[") <= limits.JSON_DEPTH or _depth(raw.decode()) <= limits.JSON_DEPTH
        return msgspec.json.decode(raw) if raw and shallow else None
    except (ValueError, msgspec.DecodeError):
        return None


class Scanned(NamedTuple):
    """Many complete events, of which only the first of each kind was decoded."""

    kinds: list[Any]
    table: bytes
    """Doubles: for each event its place in `kinds`, `ts`, `dur`, and its `numbers` or NaN."""
    width: int


class EventStream(Generic[Args]):
    def __init__(self, source: Source, args: type[Args], numbers: Sequence[str] = ()) -> None:
        """`args` is a Struct of the arguments to keep; the others are skipped unbuilt.

        `numbers` are those of its fields that change from call to call. With them, the compiled
        scanner is used where there is one.
        """
        self.name = source.name
        self.losses = Losses()
        self.caveats: list[Caveat] = []
        self.count = 0
        self.around = b""
        """The text before and after the list of events."""
        self.is_excerpt = b'"traceEvents"' not in source.head and bool(_EXCERPT.match(source.head))
        """The events were cut out of their list."""
        self._head = source.head
        event = _any_event(args)  # type: ignore[arg-type]
        self._many = msgspec.json.Decoder(list[event], strict=False)  # type: ignore[valid-type]
        self._one = msgspec.json.Decoder(event, strict=False)
        self._scan = _compiled_scan(args, numbers) if numbers else None
        self._width = 3 + len(numbers)
        size = _BATCH_BYTES * (_SCANNED_BATCHES if self._scan else 1)
        self._chunks = (
            chunk[start : start + 2 * size]
            for chunk in source.chunks()
            for start in range(0, len(chunk), 2 * size)
        )
        self._line = 1
        self._closed = False

    @property
    def cut_short(self) -> bool:
        return not self._closed

    def __iter__(self) -> Iterator[list[Any] | Scanned]:
        """Yield batches of Complete, Begin and End events, with others among them."""
        try:
            yield from self._batches()
        except RecursionError:
            raise self._too_deep() from None

    def _batches(self) -> Iterator[list[Any] | Scanned]:
        pending, more = self._skip_header(), True
        while more and not self._closed:
            # Doubling keeps the retries linear when one event is larger than a batch.
            fresh = self._read(max(min(len(pending), limits.LINE_BYTES - len(pending)), 1))
            pending, more = pending + fresh, bool(fresh)
            if scanned := self._scanned(pending):
                yield scanned[0]
                pending = pending[scanned[1] :]
                if more and len(pending) < _BATCH_BYTES:  # most likely it ends inside an event
                    continue
            run = self._decode_run(pending) if more else None
            batch, used = run or self._walk(pending, more)
            self._line += _lines_in(pending, used)
            self.count += len(batch)
            pending = pending[used:]
            if len(pending) > limits.LINE_BYTES and not self._closed:
                raise self._too_long(f"the event at line {self._line}")
            yield batch
        if self._closed:
            self._take_rest(pending)
        elif not self.is_excerpt or b"{" in pending:
            self.caveats.append(
                Caveat.of(
                    "cut-short",
                    self.name,
                    "the trace is cut short at line {line}, so this is only what it holds. An "
                    "op whose inner ops were lost keeps their time.",
                    line=self._line,
                )
            )

    def _take_rest(self, pending: bytes) -> None:
        for chunk in chain([pending], self._chunks):
            if b'"ph"' in chunk:
                raise KernlensError(
                    f"{self.name}: more events follow the end of its list, at line {self._line}. "
                    "If these are several traces, keep each in its own file and pass their folder."
                )
            if len(self.around) < _MOST_AROUND:
                self.around += chunk

    def _read(self, size: int) -> bytes:
        parts = []
        while size > 0 and (chunk := next(self._chunks, b"")):
            parts.append(chunk)
            size -= len(chunk)
        return b"".join(parts)

    def _skip_header(self) -> bytes:
        text = self._read(max(len(self._head), 1))
        while not (opening := (_EXCERPT.match if self.is_excerpt else _OPENING.search)(text)):
            if len(text) > limits.LINE_BYTES:
                raise self._too_long("the text before its events")
            if not (fresh := self._read(max(len(text), 1))):
                raise NoRecords(self.name, "it has no list of trace events. Is it the right file?")
            text += fresh
        self._line += text.count(b"\n", 0, opening.end())
        self.around = text[: opening.end()]
        if self.is_excerpt and re.search(rb'"(?:ts|dur|args)"\s*:', self.around):
            self.losses.add(self.name, self._line - 1, "an event without its start")
        return text[opening.end() :]

    def _scanned(self, text: bytes) -> tuple[Scanned, int] | None:
        if self._scan is None:
            return None
        used, count, kinds, table = self._scan(text)
        try:
            scanned = Scanned(self._many.decode(kinds), table, self._width)
        except (ValueError, msgspec.DecodeError):
            return None
        self._line += _lines_in(text, used)
        self.count += count
        return (scanned, used) if used else None

    def _decode_run(self, text: bytes) -> tuple[list[Any], int] | None:
        """Decode up to what looks like the last event's start. A wrong guess can't be JSON."""
        near_end = max(len(text) - (1 << 11), 0)
        cuts = list(_NEXT_EVENT.finditer(text, near_end)) or list(_NEXT_EVENT.finditer(text))
        if not cuts:
            return None
        try:
            batch = self._many.decode(
                b"".join((b"[", memoryview(text)[: cuts[-1].start() + 1], b"]"))
            )
        except (ValueError, msgspec.DecodeError):
            return None
        return batch, cuts[-1].end()

    def _walk(self, data: bytes, more: bool) -> tuple[list[Any], int]:
        """Take events one by one; return them and the bytes used."""
        text, _ = codecs.utf_8_decode(data, "surrogateescape", not more)
        batch: list[Any] = []
        position = counted = 0
        line = self._line
        while (position := _after_gap(text, position)) < len(text):
            if text[position] == "]":
                self._closed = True
                break
            if (end := _event_end(text, position, more)) is None:
                break
            event = self._decode_one(text[position:end])
            if event is None:
                line, counted = line + text.count("\n", counted, position), position
                timed = _TIMED.fullmatch(text, position, end)
                reason = "no valid time" if timed else "not a trace event"
                self.losses.add(self.name, line, reason)
            else:
                batch.append(event)
            position = end
        return batch, len(text[:position].encode(errors="surrogateescape"))

    def _decode_one(self, text: str) -> Event[Args] | None:
        if text.count("[") + text.count("{") > limits.JSON_DEPTH < _depth(text):
            raise self._too_deep()
        text = text.encode(errors="surrogateescape").decode(errors="replace")
        for attempt in (str, _mended):
            try:
                event: Event[Args] = self._one.decode(attempt(text))
            except (ValueError, msgspec.DecodeError):
                continue
            return event
        return None

    def _too_deep(self) -> KernlensError:
        return KernlensError(
            f"{self.name}: its JSON is nested more than {limits.JSON_DEPTH} deep, which no "
            "profiler writes. Is it the right file?"
        )

    def _too_long(self, what: str) -> KernlensError:
        return KernlensError(
            f"{self.name}: {what} is longer than {limits.LINE_BYTES >> 20} MiB, which no "
            "profiler writes. Is it the right file?"
        )


def _compiled_scan(
    args: type, numbers: Sequence[str]
) -> Callable[[bytes], tuple[int, int, bytes, bytes]] | None:
    try:
        from kernlens.readers.traces._scanner import scan
    except ImportError:
        return None
    keys = {field.name: field.encode_name.encode() for field in msgspec.structs.fields(args)}
    varying = tuple(keys.pop(name) for name in numbers)
    return lambda text: scan(text, tuple(keys.values()), varying, _UNTIMED_PHASES)


def _lines_in(text: bytes, end: int) -> int:
    """This is several times as fast as `bytes.count`, which would take a tenth of all the time."""
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord("\n")))


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _event_end(text: str, start: int, more: bool) -> int | None:
    """Return where the event at `start` ends, or None if the text ends before it does."""
    try:
        end = _LENIENT.raw_decode(text, start)[1]
        if text[start] == "{":
            return end
    except ValueError as error:
        cut = isinstance(error, json.JSONDecodeError) and (
            error.msg.startswith("Unterminated") or error.pos > len(text) - 8
        )
        if cut and more:
            return None
    if following := _NEXT_START.search(text, start + 1):
        return following.start()
    if more:
        return None
    # The last event, if the list's end follows it.
    last = re.compile(r'\}(?=\s*\]\s*(?:\}?\s*\Z|,\s*"traceName"))').search(text, start)
    return last.end() if last else None


def _mended(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return match[1] + json.dumps(match[2])[1:-1] + match[3]

    return _NOT_A_NUMBER.sub("null", _FREE_TEXT.sub(escaped, text)).rstrip().removesuffix(",")


def _depth(text: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r'"[^"]*"|([][{}])', text):
        if bracket:
            depth += 1 if bracket in "[{" else -1
            deepest = max(deepest, depth)
    return deepest
