"""The GGML_VK_PERF_LOGGER output of ggml's Vulkan back end: counts and means, no single calls."""

import re

from kernlens.model.sites import Kernel
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.logs.repair import Prefix
from kernlens.readers.logs.rows import TableLine, rejoined, table_line
from kernlens.readers.request import Request

_HEADER = "Vulkan Timings"
_OP = r"[A-Z][A-Z0-9_]{2,40}"
_LOG_LEVEL = r"(?:INFO|DEBUG|WARN|WARNING|ERROR)\b"
_LABEL = rf"(?<![A-Za-z_=*-])(?!{_LOG_LEVEL}){_OP}(?=[ (,:])[\w ,=*()]{{0,1000}}"
_ROW = re.compile(
    rf"(?P<label>{_LABEL})(?::\s*(?P<count>\d{{1,15}})\s*x\s*(?P<mean>{NUMBER})\s*(?P<unit>[um]s)"
    rf"(?:\s*=\s*(?P<total>{NUMBER})\s*us)?(?:\s*\((?P<rate>{NUMBER})\s*GFLOPS/s\))?)?"
)
_STUMP = re.compile(
    rf"{_LABEL}(?::\s*\d+\s*(?:x|[.…]*$)|(?<=[\d=])$)|(?:{_LABEL}:?|{_OP})\s?(?:\.\.\.|…)$"
)
_FOOTER = re.compile(rf"Total time:\s*({NUMBER})\s*us")
_PARTS = re.compile(rf"({_OP})(?: ({_OP})(?![\w=]))?(?: ([a-z]+\d\w*)(?= m=))?\s*(.*)")
_MOST_LINES = 50_000
_ROUNDING = 0.01


class Reader(LogReader):
    format = "ggml-vulkan"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request)
        self._prefix = Prefix("")
        self._block: list[TableLine] = []
        self._has_header = False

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
            else:
                self._block.append(line._replace(text=self._prefix.strip(line.text)))
        if final or not self._has_header or len(self._block) > _MOST_LINES:
            self._end_block()

    def _end_block(self, footer: tuple[int, float] | None = None) -> None:
        """Book the rows so far. An excerpt may lack the header, but then only whole rows count."""
        total_ms = 0.0
        for line, row in rejoined(self._block, _find_row):
            if row and (row["unit"] == "us" or self._has_header):
                total_ms += self._take(row)
            unread = row.string[: row.start()] if row else line.text
            if self._has_header and _STUMP.match(unread.strip()):
                self.builder.lose(line.number, "it ends before its time")
        if footer and total_ms and abs(total_ms - footer[1]) > _ROUNDING * footer[1]:
            self.builder.warn_once(
                "footer",
                f"line {footer[0]} gives a total of {footer[1]:g} ms, but the rows above it add "
                f"up to {total_ms:g} ms. Only the rows are counted.",
            )
        self._block, self._has_header = [], False

    def _take(self, row: re.Match[str]) -> float:
        count = int(row["count"])
        total_ms = (number(row["total"]) if row["total"] else count * number(row["mean"])) / 1e3
        if row["unit"] == "ms":
            self.builder.warn_once(
                "unit", "its rows say ms, but that ggml printed microseconds. They are read so."
            )
        flops = number(row["rate"]) * 1e6 * total_ms / count if row["rate"] and count else None
        self.builder.add_row(
            _kernel(" ".join(row["label"].split()), flops, row[0]), total_ms, count
        )
        return total_ms


def _find_row(text: str) -> re.Match[str] | None:
    # A label alone matches too, or each of its words would be tried as the start of a row.
    return next((found for found in _ROW.finditer(text) if found["count"]), None)


def _kernel(label: str, flops: float | None, line: str) -> Kernel:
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
