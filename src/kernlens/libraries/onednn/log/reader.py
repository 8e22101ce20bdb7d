"""oneDNN's verbose log, from MKL-DNN 0.13 on. It times each call, and nothing between them."""

import re
from collections import deque
from collections.abc import Callable

from kernlens.libraries.onednn.log import keys
from kernlens.libraries.onednn.log.kernels import kernel_key, kernel_of
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import (
    MARKER,
    MARKERS,
    Line,
    is_timed,
    kind_of_damaged,
    parse_line,
)
from kernlens.libraries.onednn.verbose.wrapping import space_between
from kernlens.model.profile import Dispatch, Profile
from kernlens.readers.logs.builder import Account
from kernlens.readers.logs.reader import Lines, RecordReader, Scanned
from kernlens.readers.logs.records import NUMBER_TAIL, DamagedRecord, Fit, Grammar
from kernlens.readers.logs.repair import with_commas
from kernlens.readers.request import Request

_VERSION = re.compile(r"(?:DNN|DNNL) v(\d+(?:\.\d+)+)(?: ?\((?:Git Hash|commit) ?[^)]*\),(.+))?")
_RUNTIME = re.compile(r"cpu,runtime:([^,]+)(?:,nthr:(\d{1,6}))?")
_ISA = re.compile(r"(?:cpu,isa:|Detected ISA is ?)(.+)")
_ISA_WORDS = re.compile(
    r"(?:(?:Intel(?:\(R\))?|A[VM]X[\w.-]*|SSE[\d.]*|DL|Deep|Learning|Boost|b?float\d+|8-bit|integer"
    r"|with|and|support|Advanced|Vector|[Ee]xtensions|\d+)(?:[ ,()]+|$))+"
)
_TEMPLATE = re.compile(
    r"(?:prim_)?template:(?:timestamp,)?operation,(engine,primitive,(?:\w+,)*exec_time(?:,\w+)*)"
)
_SOURCE_LINE = re.compile(r"(.*),[^,]*\.\w+:\d+")
# Messages, and calls that lie inside another line's time. ACL's notes start with their engine.
_HOLDS_NO_TIME = re.compile(
    r"info|error|warn|debuginfo|[cg]pu|ocl|sycl|ze|jit_perf|backend|create_nested(?::\w*)?"
    r"|\w+:(?:check|dispatch|debug|start|external)"
)
# Prose about the log has a space after the marker.
_FIELDS = re.compile(rf"{MARKER.pattern}\S")
_LAST_WORD = re.compile(r"^[a-z_]+$|[a-z_]{4,}$")
_LONGEST_MARKER = max(map(len, MARKERS))
_MOST_DISPATCHES = 5000
_RECENT_CALLS = 5
# %g prints six digits, less trailing zeros.
_MOST_DIGITS, _LIKELY_DIGITS = 6, 5


class Reader(RecordReader[Line]):
    format = "onednn"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, _grammar(self._parse))
        self._template: tuple[str, ...] = ()
        self._headers = 0
        self._dispatches: dict[Dispatch, None] = {}
        self._lost_partitions: list[tuple[int, str]] = []
        self._classifiers: dict[bytes, keys.KeyClassifier] = {}
        self._last_calls: deque[tuple[int, str]] = deque(maxlen=_RECENT_CALLS)

    def scan(self, block: bytes, first_line: int) -> Scanned | None:
        found = keys.OPENING.search(block, len(block) // 2) or keys.OPENING.search(block)
        if found is None:
            return None
        if (classifier := self._classifiers.get(opening := found[0])) is None:
            classifier = keys.KeyClassifier(opening, self.builder, _account)
            self._classifiers[opening] = classifier
        others, count, widest, calls = self.builder.scanner.scan(
            block, first_line, opening, keys.HINT, classifier.slot
        )
        self.builder.keep_scanned(calls)
        self.assembler.widest = max(self.assembler.widest, widest)
        return Scanned(others, count)

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        # The scanner leaves the program's own lines. One between two whole records is no piece.
        near = {number + step for number, _ in lines for step in (-1, 1)}
        near.update(number for number, _ in (*lines[:1], *lines[-1:]))
        wanted = [(n, with_commas(line)) for n, line in lines if n in near or "verbose" in line]
        super().feed(wanted, final=final)

    def take(self, number: int, record: Line) -> None:
        if record.time_ms is not None:
            key = kernel_key(record.body)
            slot = self.builder.slot(number, _account(record), key, lambda: kernel_of(record))
            self.builder.add_call(number, slot, record.time_ms, record.start_ms)
            self._last_calls.append((number, record.text))
        elif record.operation == "info":
            self._take_header(record)
        elif record.operation == "create:dispatch":
            if len(self._dispatches) < _MOST_DISPATCHES:
                self._dispatches[_dispatch(record.body)] = None
        elif not _HOLDS_NO_TIME.fullmatch(record.operation):
            self.builder.not_understood(number)

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        component, operation = kind_of_damaged(damaged.text) or ("", "")
        if operation == "exec" and component == "graph":
            self._lost_partitions.append((number, damaged.reason))
        elif operation == "exec":
            self.builder.lose(number, damaged.reason)
        elif is_timed(operation):
            self.builder.lose_uncounted(number)
        elif not _HOLDS_NO_TIME.fullmatch(operation) and _FIELDS.match(damaged.text):
            self.builder.not_understood(number)

    def ends_unfinished(self, number: int, text: str) -> None:
        """The library ends every line, but a paste often lacks its last line end."""
        if (word := _LAST_WORD.search(text[-_LONGEST_MARKER:])) and any(
            marker.startswith(word[0]) for marker in MARKERS
        ):
            self.builder.note_cut(number)
        times = {line: record.rpartition(",")[2] for line, record in self._last_calls}
        last = times.pop(number, "")
        full = any(_digits(time) >= _LIKELY_DIGITS for time in times.values())
        if full and last and text.endswith(last) and _digits(last) < _LIKELY_DIGITS - 1:
            self.builder.note_cut(number + 1)
            self.builder.warn_once(
                "cut-short",
                "it seems cut short inside its last time, {time} on line {line}. If it is whole, "
                "end that line.",
                time=last,
                line=number,
            )

    def restart(self) -> None:
        super().restart()
        self._lost_partitions.clear()
        self._classifiers.clear()

    def finish(self) -> Profile | None:
        self.builder.run.processes = max(self._headers, 1)
        self.builder.run.dispatches = list(self._dispatches)
        partitions_count = not self.builder.has_kernel_calls
        for number, reason in self._lost_partitions:
            if partitions_count:
                self.builder.lose(number, reason)
            else:
                self.builder.lose_uncounted(number)
        return super().finish()

    def _parse(self, text: str) -> Line:
        line = parse_line(text, self._template)
        if line.operation == "create:dispatch" and not _SOURCE_LINE.match(line.body):
            raise MalformedLine("it ends before its source line")
        # Set here because a whole batch is parsed before any of its records is taken.
        if line.operation == "info" and (template := _TEMPLATE.match(line.body)):
            self._template = tuple(template[1].split(","))
        return line

    def _take_header(self, line: Line) -> None:
        run = self.builder.run
        if version := _VERSION.search(line.body):
            self._headers += 1
            self._set("version", version[1], "library versions")
            run.isa = run.isa or version[2]
        elif runtime := _RUNTIME.match(line.body):
            run.runtime = run.runtime or runtime[1]
            if runtime[2]:
                self._set("threads", int(runtime[2]), "thread counts")
        elif isa := _ISA.match(line.body):
            self._set("isa", " ".join(re.split(r'"|\\n', isa[1])[0].rstrip(", ").split()), "ISAs")

    def _set(self, fact: str, value: object, plural: str) -> None:
        known = getattr(self.builder.run, fact)
        if known is None:
            setattr(self.builder.run, fact, value)
        elif known != value:
            self.builder.warn_once(
                f"headers-differ-{fact}",
                "its headers give different {facts}, {first} and {second}. "
                "The calls of both are added together, and the first is shown.",
                facts=plural,
                first=known,
                second=value,
            )


def _grammar(parse: Callable[[str], Line]) -> Grammar[Line]:
    return Grammar(MARKER, parse, space_between, _goes_on, ends_in_a_number=True)


def _account(line: Line) -> Account:
    if line.component == "graph":
        return Account.PARTITION if line.operation == "exec" else Account.COMPILE
    if line.operation == "exec":
        return Account.EXEC
    # Before 1.5 there is no cache state, and every creation builds the kernel.
    built = line.operation in ("create", "create:cache_miss")
    return Account.CACHE_MISS if built else Account.CREATE


def _goes_on(line: Line, following: str, fit: Fit) -> bool:
    following = following.strip()
    if line.time_ms is not None:
        if fit is Fit.SHORT or not NUMBER_TAIL.fullmatch(following):
            return False
        digits = _digits(line.text.rpartition(",")[2] + following)
        if fit is Fit.FULL:
            return digits <= _MOST_DIGITS
        return _LIKELY_DIGITS <= digits <= _MOST_DIGITS or "e" in following
    if line.operation != "info":
        return False
    if fit is Fit.FULL:
        return True
    words = following.lstrip("(")
    return bool(_ISA.match(line.body) and not words.isdigit() and _ISA_WORDS.fullmatch(words[:300]))


def _digits(time: str) -> int:
    return len(re.sub(r"\D", "", time.partition("e")[0]).lstrip("0"))


def _dispatch(body: str) -> Dispatch:
    """Read `op,[BODY,]reason,file:line`. The reason can hold commas."""
    found = _SOURCE_LINE.match(body)
    op, *fields = (found[1] if found else body).split(",")
    if len(fields) > 8 and fields[0].startswith(("cpu", "gpu")):
        return Dispatch(op, fields[2] or None, fields[7] or None, ",".join(fields[8:]))
    return Dispatch(op, None, None, ",".join(fields))
