"""The tables of TensorFlow's and TFLite's `benchmark_model`. The result is one mean inference.

The same nodes are listed several times over: in run order, the costliest, and summed by type.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel
from kernlens.readers.logs.durations import number
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.logs.repair import Prefix
from kernlens.readers.logs.rows import TableLine, rejoined, table_line
from kernlens.readers.request import Request

_GAP = r"(?:,?\s+|[,;]|\s*\|\s*)"
_FIGURE = r"-?\d{1,15}(?:[.,]\d{1,9})?(?:e[-+]\d\d)?"
_SHARE = rf"(?:{_FIGURE}|-?nan|inf)%"
_END = rf"(?P<share>{_SHARE}){_GAP}{_SHARE}{_GAP}{_FIGURE}{_GAP}(?P<calls>\d{{1,12}})(?![\d.])"
_TYPE = r"^[\s|]*+(?P<op>[A-Za-z_](?: ?[^%\s\]]){0,300}?)"
# Until 2.10, a node's row has its start before the time of its first call.
_ROW = re.compile(
    rf"{_TYPE}{_GAP}(?:{_FIGURE}{_GAP})?{_FIGURE}{_GAP}(?P<ms>{_FIGURE}){_GAP}{_END}"
    rf"(?:{_GAP}(?P<name>[^\t]*[^\s|]))?"
)
_TITLE = re.compile(r"={5} ?(Run Order|Top by [\w ]*\w|Summary by node type)")
_HEADINGS = re.compile(r"\[[Nn]ode type\]|node type, ")
_PHASE = re.compile(r"Profiling Info for (Benchmark Init|Regular)")
_SUBGRAPH = re.compile(r"(?:Primary [Gg]raph|Subgraph|Delegate internal)\b[^%\t]{0,200}:\s*$")
_LOGGER = re.compile(r".*(?:\.(?:cc|h):\d+\]|\b[IVD][ /](?:tflite|native)\S* *:|INFO:)")
_DAMAGED = re.compile(r"[^%]{0,300}?[\w)](?:\t|,? {2})\s*\d|.{0,400}\d\.\d{3}%")
# Nodes whose time includes that of ops with rows of their own.
_CONTROL_FLOW = re.compile(r"(?:STABLEHLO_)?(?:WHILE|IF|CASE|COMPOSITE)|CALL_ONCE")
_DELEGATE, _DELEGATED = re.compile(r"\w*Delegate(?:V\d)?|DELEGATE"), "DelegateOpInvoke"
_MOST_LINES = 200_000
_ROUNDING = 0.02


class _Row(NamedTuple):
    line: int
    op: str
    name: str | None
    total_ms: float
    calls: int
    share: float
    text: str


@dataclass
class _Graph:
    """The tables of one graph or subgraph."""

    title: str = ""
    nodes: dict[tuple[str, str | None], _Row] = field(default_factory=dict)
    types: dict[str, _Row] = field(default_factory=dict)

    @property
    def rows(self) -> list[_Row]:
        """Its nodes and, where the lists were limited, the rest of each type in one row."""
        rows, rest = list(self.nodes.values()), dict(self.types)
        for node in rows:
            if left := rest.get(node.op):
                total_ms, calls = left.total_ms - node.total_ms, left.calls - node.calls
                share = left.share - node.share
                rest[node.op] = left._replace(total_ms=total_ms, calls=calls, share=share)
        return rows + [row for row in rest.values() if row.calls > 0 and row.total_ms > -0.5]


class Reader(LogReader):
    format = "tensorflow"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request)
        self._graphs = [_Graph()]
        self._runs = [self._graphs]
        self._table: list[TableLine] = []
        self._prefix = Prefix("")
        self._in_table = self._lists_types = self._initializing = False

    @property
    def waiting(self) -> bool:
        return self._in_table

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for line_number, raw in lines:
            self._take_line(table_line(line_number, raw))
        if final or not self._in_table or len(self._table) > _MOST_LINES:
            self._end_table()

    def restart(self) -> None:
        super().restart()
        self._graphs = [_Graph()]
        self._runs = [self._graphs]

    def finish(self) -> Profile | None:
        runs = [graphs for graphs in self._runs if any(graph.rows for graph in graphs)]
        if len(runs) > 1:
            self.builder.warn_once(
                "tables",
                "it has {count} benchmarks, and only the last is read. Give each its own file.",
                count=len(runs),
            )
        if runs:
            self._book([graph for graph in runs[-1] if graph.rows])
        return super().finish()

    def _take_line(self, line: TableLine) -> None:
        text = line.text
        if phase := _PHASE.search(text):
            self._end_table()
            self._initializing = phase[1] != "Regular"
            self._start_run()
        elif subgraph := _SUBGRAPH.search(text):
            self._end_table()
            self._graphs.append(_Graph(subgraph[0]))
        elif title := _TITLE.search(text):
            self._end_table()
            if title[1] == "Run Order" and self._graphs[-1].rows:
                self._start_run()
            self._in_table, self._lists_types = True, title[1].startswith("Summary")
        elif headings := _HEADINGS.search(text):
            self._end_table()
            self._prefix = Prefix(re.sub(r"\s+", " ", text[: headings.start()].lstrip()))
            self._in_table = True
            self._lists_types = "count" in text
        elif "Timings (microseconds)" in text or "Number of nodes executed" in text:
            self._end_table()
            self.builder.note_whole(line.number)
        elif self._in_table or "%" in text:
            logger = _LOGGER.match(text[:300])
            text = text[logger.end() :] if logger else self._prefix.strip(text)
            self._table.append(line._replace(text=text))

    def _start_run(self) -> None:
        self._graphs = [_Graph()]
        self._runs.append(self._graphs)

    def _end_table(self) -> None:
        graph, lines = self._graphs[-1], [] if self._initializing else self._table
        for line, found in _rows(lines):
            # Without headings, only a node's row is sure not to be another program's.
            if found and found["name"]:
                row = _row(line.number, found)
                graph.nodes.setdefault((row.op, row.name), row)
                self.builder.note_whole(line.number)
            elif found and self._lists_types:
                graph.types[found["op"]] = _row(line.number, found)
            elif self._in_table and _DAMAGED.match(line.text):
                self.builder.lose(line.number, "its row is cut short")
        self._table, self._in_table, self._lists_types = [], False, False

    def _book(self, graphs: list[_Graph]) -> None:
        outer, *inner = graphs
        delegated = [row for g in inner if g.title.startswith("Delegate") for row in g.rows]
        called = [row for g in inner if not g.title.startswith("Delegate") for row in g.rows]
        rows = _less(outer.rows + called, _CONTROL_FLOW, called)
        rows = _less(rows, _DELEGATE, delegated + [row for row in rows if row.op == _DELEGATED])
        rows += delegated
        for row in rows:
            kernel = Kernel(f"{row.name or ''},{row.op}", op=row.op, node=row.name, line=row.text)
            self.builder.add_row(row.line, kernel, max(row.total_ms, 0.0), row.calls)
        share = sum(row.share for row in outer.rows if row.op != _DELEGATED)
        if 0 < share < 1 - _ROUNDING:
            self.builder.warn_once(
                "partial-table",
                "by their own percentages, the rows hold {share:.0%} of an inference. Shares are "
                "of these rows alone. Give all its output, with the summary by node type.",
                share=share,
            )


def _less(rows: list[_Row], holder: re.Pattern[str], held: list[_Row]) -> list[_Row]:
    """Take the time of some rows out of the nodes that hold them, in proportion."""
    whole = sum(row.total_ms for row in rows if holder.fullmatch(row.op))
    kept = max(1 - sum(row.total_ms for row in held) / whole, 0.0) if whole else 1.0
    return [
        row._replace(total_ms=row.total_ms * kept) if holder.fullmatch(row.op) else row
        for row in rows
    ]


def _rows(lines: list[TableLine]) -> Iterator[tuple[TableLine, re.Match[str] | None]]:
    # Any text could be more of a name, so lines are joined only where the longest are not rows.
    rows = [(line, _find_row(line.text)) for line in lines]
    width = max((line.width for line in lines), default=0)
    wrapped = any(line.width == width and not (row and row["name"]) for line, row in rows)
    broken = sum(not row and "%" in line.text for line, row in rows)
    return rejoined(lines, _find_row) if wrapped and broken > 1 else iter(rows)


def _find_row(text: str) -> re.Match[str] | None:
    return _ROW.match(text) if "%" in text else None


def _row(line: int, found: re.Match[str]) -> _Row:
    calls, name = int(found["calls"]), found["name"]
    # A node's time is that of one call. A type's is its whole time in an inference.
    total_ms = number(found["ms"]) * (max(calls, 1) if name else 1)
    share = number(found["share"][:-1]) / 100 if found["share"][-2].isdigit() else 0.0
    return _Row(line, found["op"], name, total_ms, calls, share, " ".join(found[0].split()))
