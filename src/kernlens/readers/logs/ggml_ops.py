"""ggml's `test-backend-ops perf`: the mean time of each test case, which counts as one call."""

import re
from typing import NamedTuple

from kernlens.model.sites import Kernel
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.reader import RecordReader
from kernlens.readers.logs.records import DamagedRecord, Fit, Grammar
from kernlens.readers.request import Request

_CASE = r"(?<![A-Za-z_])(?P<op>[A-Z][A-Z0-9_]{1,40})\((?=[a-z_]\w{0,40}=|\):)"
_BACKEND = r"Backend \d{1,3}/\d{1,3}(?:: ?| \()"
_MARKER = re.compile(f"{_CASE}|{_BACKEND}")
# What the back end prints while a case runs, such as its compiling, stands before the result.
_RESULT = re.compile(
    rf"{_CASE}(?P<parameters>[^:]{{0,2000}})\):(?:\s*(?P<untimed>not\s*supported|OK|FAIL)"
    rf"|.{{0,4000}}?\d\s*runs\s*-\s*(?P<us>{NUMBER})\s*us/run(?P<rest>.*))"
)
_WORK = re.compile(rf"({NUMBER})\s*(?:([kMGT])FLOP|kB)/run")
_TYPE = re.compile(r"\btype\w*=(\w+),?")
_SCALES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


class _Case(NamedTuple):
    op: str
    parameters: str
    time_ms: float | None
    rest: str
    text: str


class Reader(RecordReader[_Case | str]):
    format = "ggml-ops"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(_MARKER, _parse, goes_on=_goes_on))
        self._backend: str | None = None

    def take(self, number: int, record: _Case | str) -> None:
        if isinstance(record, str):
            self._backend = record
        elif record.time_ms is not None:
            self.builder.add_row(number, _kernel(record, self._backend), record.time_ms, 1)

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        # Other programs print NAME(key=value) too.
        if re.search(r"\btype\w*=|\bne\w*=\[|us/run", damaged.text):
            super().take_damaged(number, damaged)


def _parse(text: str) -> _Case | str:
    if backend := re.match(rf"{_BACKEND}([\w-]+)", text):
        return backend[1]
    if not (found := _RESULT.match(text)):
        raise ValueError("it ends before its time")
    time_ms = None if found["untimed"] else number(found["us"]) / 1e3
    parameters = "".join(found["parameters"].split())
    return _Case(found["op"], parameters, time_ms, found["rest"] or "", " ".join(text.split()))


def _goes_on(case: _Case | str, following: str, fit: Fit) -> bool:
    return isinstance(case, _Case) and fit > Fit.SHORT and not _WORK.search(case.rest)


def _kernel(case: _Case, backend: str | None) -> Kernel:
    work = _WORK.search(case.rest)
    return Kernel(
        f"{backend or ''} {case.op}({case.parameters})".lstrip(),
        op=case.op,
        shape=_TYPE.sub("", case.parameters).strip(",") or None,
        impl=backend,
        device=backend and ("cpu" if backend.upper() in ("CPU", "BLAS") else "gpu"),
        dtype=":".join(dict.fromkeys(_TYPE.findall(case.parameters))) or None,
        flops=number(work[1]) * _SCALES[work[2]] if work and work[2] else None,
        bytes_moved=number(work[1]) * 1024 if work and not work[2] else None,
        line=case.text,
    )
