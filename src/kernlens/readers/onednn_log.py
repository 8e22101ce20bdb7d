"""oneDNN's verbose log, from MKL-DNN 0.13 on. It times each call, and nothing between them."""

import re

from kernlens.onednn import MalformedLine
from kernlens.onednn.line import MARKER, Line, is_timed, kind_of_stump, parse_line
from kernlens.onednn.wrapping import space_between
from kernlens.profile import Dispatch, Kernel, Profile
from kernlens.readers.ledger import Account
from kernlens.readers.log_reader import RecordReader
from kernlens.readers.onednn_kernel import kernel_key, partition_kernel, primitive_kernel
from kernlens.readers.records import NUMBER_TAIL, Fit, Grammar, Stump
from kernlens.readers.request import Request

_VERSION = re.compile(r"(?:DNN|DNNL) v(\d+(?:\.\d+)+)(?: ?\((?:Git Hash|commit) ?[^)]*\),(.+))?")
_RUNTIME = re.compile(r"cpu,runtime:([^,]+)(?:,nthr:(\d{1,6}))?")
_ISA = re.compile(r"(?:cpu,isa:|Detected ISA is ?)(.+)")
_ISA_WORDS = re.compile(
    r"(?:(?:Intel(?:\(R\))?|A[VM]X[\w.-]*|SSE[\d.]*|DL|Deep|Learning|Boost|b?float\d+|8-bit|integer"
    r"|with|and|support|Advanced|Vector|[Ee]xtensions|512)(?:[ ,()]+|$))+"
)
_TEMPLATE = re.compile(
    r"(?:prim_)?template:(?:timestamp,)?operation,(engine,primitive,.*exec_time.*)"
)
_SOURCE_LINE = re.compile(r"(.*),[^,]*\.\w+:\d+")
_MOST_DISPATCHES = 5000
# %g prints six digits, less trailing zeros.
_MOST_DIGITS, _LIKELY_DIGITS = 6, 5


class Reader(RecordReader[Line]):
    format = "onednn"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(MARKER, self._parse, space_between, _goes_on))
        self.untimed = 0
        self._template: tuple[str, ...] = ()
        self._headers = 0
        self._dispatches: dict[Dispatch, None] = {}
        self._lost_others: list[tuple[int, bool]] = []

    def slot(self, line: Line) -> int:
        key = kernel_key(line.body)

        def describe() -> Kernel:
            if line.primitive is None:
                return partition_kernel(key, line.text)
            return primitive_kernel(key, line.primitive, line.text)

        return self.ledger.slot(_account(line), key, describe)

    def take(self, number: int, record: Line) -> None:
        if record.time_ms is not None:
            self.ledger.tally.add(number, self.slot(record), record.time_ms, record.start_ms)
            return
        self.untimed += 1
        if record.operation == "info":
            self._take_header(record)
        elif record.operation == "create:dispatch" and len(self._dispatches) < _MOST_DISPATCHES:
            self._dispatches[_dispatch(record.body)] = None

    def take_stump(self, number: int, stump: Stump) -> None:
        component, operation = kind_of_stump(stump.text) or ("", "")
        if operation == "exec" and component != "graph":
            self.ledger.lose(number, stump.reason)
        elif is_timed(operation):
            self._lost_others.append((number, operation == "exec"))

    def restart(self) -> None:
        super().restart()
        self._lost_others.clear()

    def finish(self) -> Profile | None:
        launch = self.ledger.launch
        launch.processes = max(self._headers, 1)
        launch.dispatches = list(self._dispatches)
        if (profile := super().finish()) is None:
            return None
        self._report_other_losses(profile)
        if not profile.calls:
            profile.warnings.append(
                f"{self.ledger.source} has creations but no execution. ONEDNN_VERBOSE=2 logs both."
            )
        return profile

    def _report_other_losses(self, profile: Profile) -> None:
        graph_only = not any(getattr(site, "primitive", None) for site in profile.pooled())
        others = []
        for number, is_execution in self._lost_others:
            if is_execution and graph_only:
                self.ledger.lose(number, "it ends before its time")
            else:
                others.append(number)
        if others:
            profile.warnings.append(
                f"{self.ledger.source}: damaged creation or graph records left out: "
                f"{len(others):,}, the first on line {others[0]}. The execution time is whole."
            )

    def _parse(self, text: str) -> Line:
        line = parse_line(text, self._template)
        if line.operation == "create:dispatch" and not _SOURCE_LINE.match(line.body):
            raise MalformedLine("it ends before its source line")
        # Set here because a whole batch is parsed before any of its records is taken.
        if line.operation == "info" and (template := _TEMPLATE.match(line.body)):
            self._template = tuple(template[1].split(","))
        return line

    def _take_header(self, line: Line) -> None:
        launch = self.ledger.launch
        if version := _VERSION.search(line.body):
            self._headers += 1
            self._set("version", version[1], "library versions")
            launch.isa = launch.isa or version[2]
        elif runtime := _RUNTIME.match(line.body):
            launch.runtime = launch.runtime or runtime[1]
            if runtime[2]:
                self._set("threads", int(runtime[2]), "thread counts")
        elif isa := _ISA.match(line.body):
            self._set("isa", " ".join(re.split(r'"|\\n', isa[1])[0].rstrip(", ").split()), "ISAs")

    def _set(self, fact: str, value: object, plural: str) -> None:
        known = getattr(self.ledger.launch, fact)
        if known is None:
            setattr(self.ledger.launch, fact, value)
        elif known != value and not any(plural in text for text in self.ledger.warnings):
            self.ledger.warnings.append(
                f"{self.ledger.source} has headers with different {plural}, {known} and {value}. "
                "Their calls are added together, and the first is shown."
            )


def _account(line: Line) -> Account:
    if line.component == "graph":
        return Account.PARTITION if line.operation == "exec" else Account.COMPILE
    if line.operation == "exec":
        return Account.EXEC
    return Account.CACHE_MISS if line.operation.endswith("cache_miss") else Account.CREATE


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
    is_isa = _ISA.match(line.body) and _ISA_WORDS.fullmatch(following.lstrip("("))
    return fit is Fit.FULL or bool(is_isa)


def _dispatch(body: str) -> Dispatch:
    """Read `op,[BODY,]reason,file:line`. The reason can hold commas."""
    found = _SOURCE_LINE.match(body)
    op, *fields = (found[1] if found else body).split(",")
    if len(fields) > 8 and fields[0].startswith(("cpu", "gpu")):
        return Dispatch(op, fields[2] or None, fields[7] or None, ",".join(fields[8:]))
    return Dispatch(op, None, None, ",".join(fields))
