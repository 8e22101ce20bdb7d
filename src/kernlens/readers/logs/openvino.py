"""The table of OpenVINO's `benchmark_app -pc`. A row is one layer's mean time in one inference."""

import re
from typing import NamedTuple

from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.implementations import is_reference
from kernlens.readers.logs.reader import Lines, RecordReader
from kernlens.readers.logs.records import Fit, Grammar, Stump
from kernlens.readers.logs.repair import without_progress
from kernlens.readers.request import Request

_MARKER = re.compile(
    r"(?<!\S)(\S{0,300}?)\s{0,60}(?:Status\.)?(EXECUTED|NOT_RUN|OPTIMIZED_OUT)"
    r"(?=\s{0,60}(?:layerT|l?a?y?e?r?[.…]*$))"
)
# Columns can touch, so each ends where the next one's heading starts.
_ROW = re.compile(
    _MARKER.pattern + r"\s*layerType:\s*(?P<op>\S{0,200}?)\s*"
    r"(?:execType:\s*(?P<impl>\S{0,200}?)\s*)?"
    rf"realTime\s*(?:\(ms\):\s*(?P<ms>{NUMBER})|:\s*(?P<clock>\d\d?:\d\d:\d\d(?:[.,]\d{{1,9}})?)"
    rf"|:\s*(?P<us>{NUMBER}))(?:\s*c|\s+[.…]*$)(?:.{{0,200}}?execType:\s*(?P<last>\w+))?"
)
_LAUNCHER_TAG = re.compile(r"^\[\S*?[\]>]:")
_TYPE_SUFFIX = re.compile(r"(.+)_((?:FP|BF|[fiuIU]|bf)\d+)")


class _Row(NamedTuple):
    name: str
    executed: bool
    op: str
    impl: str | None
    time_ms: float
    text: str


class Reader(RecordReader[_Row]):
    format = "openvino"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(_MARKER, _parse, goes_on=_goes_on))
        self._tables = 0

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        self._tables += sum("-th infer request" in text for _, text in lines)
        rows = [(number, without_progress(text.rstrip("\r"))) for number, text in lines]
        super().feed(rows, final=final)

    def take(self, number: int, record: _Row) -> None:
        if not record.executed:
            return
        typed = _TYPE_SUFFIX.fullmatch(record.impl or "")
        kernel = Kernel(
            f"{record.name},{record.op},{record.impl}",
            op=record.op,
            impl=typed[1] if typed else record.impl,
            dtype=typed[2].lower().replace("fp", "f") if typed else None,
            node=record.name or None,
            role=Role.DATA_MOVEMENT if record.op == "Reorder" else Role.COMPUTE,
            is_reference=is_reference(record.op, record.impl),
            line=" ".join(record.text.split()),
        )
        self.builder.add_row(kernel, record.time_ms, 1)

    def take_stump(self, number: int, stump: Stump) -> None:
        if "EXECUTED" in stump.text:
            super().take_stump(number, stump)

    def restart(self) -> None:
        super().restart()
        self._tables = 0

    def finish(self) -> Profile | None:
        if self._tables > 1:
            self.builder.run.facts["Infer requests, added together"] = str(self._tables)
        return super().finish()


def _parse(text: str) -> _Row:
    row = _ROW.match(text)
    if row is None:
        raise ValueError("it ends before its time")
    if row["clock"]:
        hours, minutes, seconds = map(number, row["clock"].split(":"))
        time_ms = ((hours * 60 + minutes) * 60 + seconds) * 1e3
    else:
        time_ms = number(row["ms"]) if row["ms"] else number(row["us"]) / 1e3
    impl = row["last"] if row["impl"] is None else row["impl"]
    name = _LAUNCHER_TAG.sub("", row[1])
    return _Row(name, row[2] == "EXECUTED", row["op"] or "unknown", impl, time_ms, text)


def _goes_on(row: _Row, following: str, fit: Fit) -> bool:
    """The older layout has the implementation last, after the time that makes a row whole."""
    if row.impl is None:
        return True
    return row.text.endswith(row.impl) and fit > Fit.SHORT and bool(re.fullmatch(r"\w+", following))
