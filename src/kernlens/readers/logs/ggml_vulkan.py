"""The GGML_VK_PERF_LOGGER output of ggml's Vulkan back end: counts and means, no single calls."""

import re

from kernlens.model.costs import EXEC_TIME, Spread
from kernlens.model.sites import Kernel
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.logs.repair import Prefix
from kernlens.readers.logs.rows import TableLine, rejoined, table_line
from kernlens.readers.request import Request

_HEADER = "Vulkan Timings"
_OP = r"[A-Z][A-Z0-9_]{2,40}"
_LOG_LEVEL = r"(?:INFO|DEBUG|WARN|WARNING|ERROR)\b"
_LABEL = rf"(?<![A-Za-z_=*-])(?!{_LOG_LEVEL}){_OP}(?=[ (,:])[\w ,=*()]{{0,3900}}"
_ROW = re.compile(
    rf"(?P<label>{_LABEL})(?::\s*(?P<count>\d{{1,15}})\s*x\s*(?P<mean>{NUMBER})\s*(?P<unit>[um]s)"
    rf"(?:\s*=\s*(?P<total>{NUMBER})\s*us)?(?:\s*\((?P<rate>{NUMBER})\s*GFLOPS/s\))?)?"
)
_DAMAGED = re.compile(
    rf"{_LABEL}(?::\s*\d+\s*(?:x|[.…]*$)|(?<=[\d=])$)|(?:{_LABEL}:?|{_OP})\s?(?:\.\.\.|…)$"
)
_FOOTER = re.compile(rf"Total time:\s*({NUMBER})\s*us")
_PARTS = re.compile(rf"({_OP})(?: ({_OP})(?![\w=]))?(?: ([a-z]+\d\w*)(?= m=))?\s*(.*)")
# With GGML_VK_PERF_LOGGER_CONCURRENT, a row lists the ops that ran between two barriers.
_NEXT_OP = re.compile(rf", (?={_OP}(?:[ (,]|$))")
_TIMED = re.compile(rf":\s*\d+\s*x\s*{NUMBER}\s*[um]s")
_MOST_LINES = 50_000
_ROUNDING = 0.01


class Reader(LogReader):
    format = "ggml-vulkan"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request)
        self._prefix = Prefix("")
        self._block: list[TableLine] = []
        self._has_header = False
        self._blocks = 0
        self._firsts: dict[Kernel, tuple[int, Spread]] = {}
        """The block in which each kernel first ran, and its calls there."""

    @property
    def waiting(self) -> bool:
        return self._has_header

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for line_number, raw in lines:
            line = table_line(line_number, raw)
            if (at := line.text.find(_HEADER)) >= 0:
                self._end_block()
                self._prefix, self._has_header = Prefix(line.text[:at]), True
            elif footer := _FOOTER.search(line.text):
                self._end_block((line_number, number(footer[1]) / 1e3))
                self.builder.note_whole(line_number)
            else:
                self._block.append(line._replace(text=self._prefix.strip(line.text)))
        if final or not self._has_header or len(self._block) > _MOST_LINES:
            self._end_block()

    def restart(self) -> None:
        super().restart()
        self._firsts.clear()

    def _end_block(self, footer: tuple[int, float] | None = None) -> None:
        """Book the rows so far. An excerpt may lack the header, but then only whole rows count."""
        total_ms = 0.0
        for line, row in rejoined(self._block, _find_row):
            if row and (row["unit"] == "us" or self._has_header):
                total_ms += self._take(line.number, row)
            unread = row.string[: row.start()] if row else line.text
            if self._has_header and _DAMAGED.match(unread.strip()):
                self.builder.lose(line.number, "it ends before its time")
            elif self._has_header and _TIMED.search(unread):
                self.builder.not_understood(line.number)
        if footer and total_ms and abs(total_ms - footer[1]) > _ROUNDING * footer[1]:
            self.builder.warn_once(
                "footer",
                "line {line} gives a total of {whole:g} ms, but the rows above it add up to "
                "{shown:g} ms. Only the rows are counted.",
                line=footer[0],
                whole=footer[1],
                shown=total_ms,
            )
        self._blocks += bool(total_ms and (self._has_header or footer))
        self._block, self._has_header = [], False

    def _take(self, line: int, row: re.Match[str]) -> float:
        count = int(row["count"])
        total_ms = (number(row["total"]) if row["total"] else count * number(row["mean"])) / 1e3
        if row["unit"] == "ms":
            self.builder.warn_once(
                "unit", "its rows say ms, but that ggml printed microseconds. They are read so."
            )
        flops = number(row["rate"]) * 1e6 * total_ms / count if row["rate"] and count else None
        kernel = _kernel(" ".join(row["label"].split()), flops, row[0])
        self.builder.add_row(line, kernel, total_ms, count)
        if count:
            calls = Spread(count, total_ms, total_ms / count, total_ms / count)
            block, first = self._firsts.setdefault(kernel, (self._blocks, calls))
            if block < self._blocks:  # so that a cold first block can be told from the later ones
                self.builder.run.cost(EXEC_TIME, kernel).first = first
        return total_ms


def _find_row(text: str) -> re.Match[str] | None:
    # A label alone matches too, or each of its words would be tried as the start of a row.
    return next((found for found in _ROW.finditer(text) if found["count"]), None)


def _kernel(label: str, flops: float | None, line: str) -> Kernel:
    if len(labels := _NEXT_OP.split(label)) > 1:
        ops = "+".join(dict.fromkeys(_kernel(part, None, line).op for part in labels))
        return Kernel(
            label, op=f"concurrent({ops})", shape=label, device="gpu", flops=flops, line=line
        )
    parts = _PARTS.fullmatch(label)
    op, main_op, dtype, shape = parts.groups() if parts else (label, None, None, None)
    # A fused row names the fusion, then the op that it is built round.
    return Kernel(
        label,
        op=op,
        shape=shape or None,
        impl=main_op,
        device="gpu",
        dtype=dtype,
        flops=flops,
        line=line,
    )
