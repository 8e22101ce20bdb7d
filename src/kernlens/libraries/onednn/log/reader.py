"""oneDNN's verbose log, from MKL-DNN 0.13 on. It times each call, and nothing between them."""

import re
from collections.abc import Callable

from kernlens.libraries.onednn.log.kernels import kernel_key, partition_kernel, primitive_kernel
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import MARKER, Line, is_timed, kind_of_stump, parse_line
from kernlens.libraries.onednn.verbose.wrapping import space_between
from kernlens.model.profile import Dispatch, Profile
from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import Account
from kernlens.readers.logs.reader import Lines, RecordReader
from kernlens.readers.logs.records import NUMBER_TAIL, Fit, Grammar, Stump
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
_MOST_DISPATCHES = 5000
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

    def slot(self, number: int, line: Line) -> int:
        key = kernel_key(line.body)

        def describe() -> Kernel:
            if line.primitive is None:
                return partition_kernel(key, line.text)
            return primitive_kernel(key, line.primitive, line.text)

        return self.builder.slot(number, _account(line), key, describe)

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        super().feed([(number, with_commas(line)) for number, line in lines], final=final)

    def take(self, number: int, record: Line) -> None:
        if record.time_ms is not None:
            slot = self.slot(number, record)
            self.builder.tally.add(number, slot, record.time_ms, record.start_ms)
        elif record.operation == "info":
            self._take_header(record)
        elif record.operation == "create:dispatch" and len(self._dispatches) < _MOST_DISPATCHES:
            self._dispatches[_dispatch(record.body)] = None

    def take_stump(self, number: int, stump: Stump) -> None:
        component, operation = kind_of_stump(stump.text) or ("", "")
        if operation == "exec" and component == "graph":
            self._lost_partitions.append((number, stump.reason))
        elif operation == "exec":
            self.builder.lose(number, stump.reason)
        elif is_timed(operation):
            self.builder.lose_uncounted(number)

    def restart(self) -> None:
        super().restart()
        self._lost_partitions.clear()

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
                fact,
                f"its headers give different {plural}, {known} and {value}. "
                "The calls of both are added together, and the first is shown.",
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
        mantissa = (line.text.rpartition(",")[2] + following).partition("e")[0]
        digits = len(re.sub(r"\D", "", mantissa).lstrip("0"))
        if fit is Fit.FULL:
            return digits <= _MOST_DIGITS
        return _LIKELY_DIGITS <= digits <= _MOST_DIGITS or "e" in following
    if line.operation != "info":
        return False
    if fit is Fit.FULL:
        return True
    words = following.lstrip("(")
    return bool(_ISA.match(line.body) and not words.isdigit() and _ISA_WORDS.fullmatch(words[:300]))


def _dispatch(body: str) -> Dispatch:
    """Read `op,[BODY,]reason,file:line`. The reason can hold commas."""
    found = _SOURCE_LINE.match(body)
    op, *fields = (found[1] if found else body).split(",")
    if len(fields) > 8 and fields[0].startswith(("cpu", "gpu")):
        return Dispatch(op, fields[2] or None, fields[7] or None, ",".join(fields[8:]))
    return Dispatch(op, None, None, ",".join(fields))
