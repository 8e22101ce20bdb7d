"""OpenVINO's `benchmark_app -pc` table and CSV reports. A row is a layer's mean time."""

import csv
import re
from bisect import bisect_right
from collections import Counter
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.implementations import is_reference
from kernlens.readers.logs.reader import Lines, RecordReader
from kernlens.readers.logs.records import DamagedRecord, Fit, Grammar
from kernlens.readers.logs.repair import Prefix, clean, without_progress
from kernlens.readers.request import Request

_STATUS = r"(?:Status\.)?(EXECUTED|NOT_RUN|OPTIMIZED_OUT)"
_MARKER = re.compile(
    rf"(?<!\S)(\S{{0,300}}?)\s{{0,60}}{_STATUS}(?=\s{{0,60}}(?:layerT|l?a?y?e?r?[.…]*$))"
)
# Columns can touch, so each ends where the next one's heading starts.
_ROW = re.compile(
    _MARKER.pattern + r"\s*layerType:\s*(?P<op>\S{0,200}?)\s*"
    r"(?:execType:\s*(?P<impl>\S{0,200}?)\s*)?"
    rf"realTime\s*(?:\(ms\):\s*(?P<ms>{NUMBER})|:\s*(?P<clock>\d\d?:\d\d:\d\d(?:[.,]\d{{1,9}})?)"
    rf"|:\s*(?P<us>{NUMBER}))(?:\s*c|\s+[.…]*$)(?:.{{0,200}}?execType:\s*(?P<last>\w+))?"
)
_CSV_ROW = re.compile(rf'([;,\t|]) *"?{_STATUS}"? *(?:\1|$)|^"?{_STATUS}"?([;,\t])')
_CSV_HEADING = re.compile(r"layerName|layerType|exec[ST]|(?:real|cpu)Time")
_CSV_COLUMNS = ("layerName", "execStatus", "layerType", "execType", "realTime")
_USUAL_COLUMNS = [*_CSV_COLUMNS, "cpuTime"]
_BOUNDARY = re.compile(r'-th infer request|Total time:|layerName|(?<!\S)"?Total"?[;,\t]')
_LAUNCHER_TAG = re.compile(r"^\[\S*?[\]>]:")
_TYPE_SUFFIX = re.compile(r"(.+)_((?:FP|BF|[fiuIU]|bf)\d+)")


class _Row(NamedTuple):
    name: str
    op: str
    impl: str | None
    executed: bool
    time_ms: float
    text: str

    @property
    def layer(self) -> tuple[str, str, str | None]:
        return self.name, self.op, self.impl


_Table = list[tuple[int, _Row]]


class Reader(RecordReader[_Row]):
    format = "openvino"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(_MARKER, _parse, goes_on=_goes_on))
        self._rows: _Table = []
        self._boundaries: list[int] = []
        self._prefix, self._columns = Prefix(""), _USUAL_COLUMNS

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        printed = []
        for line, raw in lines:
            text = without_progress(raw.rstrip("\r"))
            if _BOUNDARY.search(text):
                self._boundaries.append(line)
            if "layerType:" in text or not self._take_csv(line, clean(text)):
                printed.append((line, text))
        super().feed(printed, final=final)

    def take(self, number: int, record: _Row) -> None:
        self._rows.append((number, record))
        self.builder.note_whole(number)

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        if "EXECUTED" in damaged.text:
            super().take_damaged(number, damaged)
        else:
            self.builder.note_cut(number)

    def restart(self) -> None:
        super().restart()
        self._rows.clear()

    def finish(self) -> Profile | None:
        """Book the mean of the tables: each infer request has one, for the same layers."""
        self._rows.sort(key=lambda row: row[0])
        parts = groupby(self._rows, lambda row: bisect_right(self._boundaries, row[0]))
        tables = [_by_layer(table) for _, rows in parts for table in _repeats(list(rows))]
        tables = list(filter(None, tables))
        layers: dict[tuple[object, int], list[tuple[int, _Row]]] = {}
        for table in tables:
            for layer, numbered in table.items():
                layers.setdefault(layer, []).append(numbered)
        for (_, copy), rows in layers.items():
            line, row = rows[0]
            self.builder.add_row(line, _kernel(row, copy), fmean(r.time_ms for _, r in rows), 1)
        if len(tables) > 1:
            self.builder.run.facts["Infer requests, averaged"] = str(len(tables))
        if any(len(table) < len(layers) for table in tables):
            self.builder.warn_once(
                "tables-differ",
                "its {count} tables do not list the same layers. Each layer is counted once, with "
                "its mean time. If they are of different models, keep one.",
                count=len(tables),
            )
        return super().finish()

    def _take_csv(self, line: int, text: str) -> bool:
        """Return whether the line belongs to a CSV report."""
        if "layerName" in text:
            at = min(found.start() for found in _CSV_HEADING.finditer(text))
            self._prefix = Prefix(text[:at].rstrip('"| '))
            names = [name.strip('" ').partition(" ")[0] for name in re.split("[;,\t|]", text[at:])]
            self._columns = names if set(_CSV_COLUMNS) <= set(names) else _USUAL_COLUMNS
            return True
        if not (found := _CSV_ROW.search(text)):
            return False
        try:
            self.take(
                line, _parse_csv(self._prefix.strip(text), found[1] or found[4], self._columns)
            )
        except (ValueError, csv.Error):
            self.take_damaged(line, DamagedRecord(text, "it ends before its time"))
        return True


def _repeats(rows: _Table) -> list[_Table]:
    """Part tables whose headings are gone, as after grep. A name that was not cut occurs once."""
    layers = [row.layer for _, row in rows]
    whole = next((layer for layer in layers if not layer[0].endswith("...")), None)
    places = [at for at, layer in enumerate(layers) if layer == whole]
    size = places[1] - places[0] if places[1:] else 0
    if size < 2 or layers[size:] != layers[:-size]:
        return [rows]
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _by_layer(table: _Table) -> dict[tuple[object, int], tuple[int, _Row]]:
    """Names are cut to fit their column, so layers that look alike are told apart by order."""
    seen: Counter[object] = Counter()
    layers = {}
    for line, row in table:
        if row.executed:
            seen[row.layer] += 1
            key: tuple[object, int] = row.layer, seen[row.layer]
            layers[key] = line, row
    return layers


def _kernel(row: _Row, copy: int) -> Kernel:
    name = row.name if copy == 1 else f"{row.name} #{copy}"
    typed = _TYPE_SUFFIX.fullmatch(row.impl or "")
    return Kernel(
        f"{name},{row.op},{row.impl}",
        op=row.op,
        impl=typed[1] if typed else row.impl,
        dtype=typed[2].lower().replace("fp", "f") if typed else None,
        node=name or None,
        role=Role.DATA_MOVEMENT if row.op == "Reorder" else Role.COMPUTE,
        is_reference=is_reference(row.op, row.impl),
        line=" ".join(row.text.split()),
    )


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
    return _Row(name, row["op"] or "unknown", impl, row[2] == "EXECUTED", time_ms, text)


def _parse_csv(text: str, separator: str, columns: list[str]) -> _Row:
    values = next(csv.reader([text.strip(" |")], delimiter=separator, skipinitialspace=True), [])
    cells = dict(zip(columns, map(str.strip, values), strict=False))
    name, status, op, impl, time = (cells.get(column, "") for column in _CSV_COLUMNS)
    # A row that ends at its real time may be cut inside it.
    if len(values) < min(columns.index("realTime") + 2, len(columns)) or not re.fullmatch(
        NUMBER, time
    ):
        raise ValueError("it ends before its time")
    return _Row(name, op or "unknown", impl, status.endswith("EXECUTED"), number(time), text)


def _goes_on(row: _Row, following: str, fit: Fit) -> bool:
    """The older layout has the implementation last, after the time that makes a row whole."""
    if row.impl is None:
        return True
    return row.text.endswith(row.impl) and fit > Fit.SHORT and bool(re.fullmatch(r"\w+", following))
