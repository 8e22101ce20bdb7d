"""PyTorch's printed `key_averages().table()`. Only self time adds up, so only that is read."""

import re
from collections import deque

from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel
from kernlens.readers.logs.durations import DURATION, NUMBER, milliseconds
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.logs.repair import Prefix
from kernlens.readers.logs.rows import TableLine, rejoined, table_line
from kernlens.readers.request import Request

_DEVICE = r"(?:CPU|CUDA|XPU|MTIA|HPU|NPU|MPS|PRIVATEUSE1)"
# Each heading, with its spaces taken out, and the cells under it. The order matters.
_COLUMNS = {
    r"OverloadName": "(?P<overload>)",
    rf"(?:Self)?{_DEVICE}(?:total)?%": rf"(?:-?{NUMBER}%|0(?=\s)|[Nn]a[Nn]%?)",
    rf"(?:Self)?{_DEVICE}Mem": rf"-?{NUMBER}\s?[KMG]?[bB]",
    # With with_stack, a Python function's children can outlast it, so its self time is negative.
    r"SelfCPU(?:total)?": rf"(?P<self>-?{DURATION})",
    rf"Self{_DEVICE}": rf"(?P<device>-?{DURATION})",
    rf"{_DEVICE}(?:total|timeavg)": DURATION,
    r"#ofCalls|NumberofCalls": r"(?P<calls>\d{1,15})(?![\d.%])",
    r"NodeID": r"-?\d+",
    r"InputShapes": r"(?P<shape>\[[\[\]\d, ]*\])?",
    r"SourceLocation": r"",
    r"(?:Total)?[KMGTP]?FLOP[sS]": r"",
}
_HEADING = re.compile("|".join(f"({heading})" for heading in _COLUMNS))
_HEADER = re.compile("Self CPU|CPU total")
_HEADINGS = re.compile(r"Name((?:Self|CPU|Overload|#).*)")
_RULE = re.compile(r"[-=| ]*[-=][-=| ]*")
_FOOTER = re.compile(rf"Self CPU time total:\s*({DURATION})")
_NAME = r"^\s*+(?P<name>(?:[^%]|(?<![.,]\d\d)%){0,1000}?[^%\s])(?=\s)"
_STUMP = re.compile(r"\s*(?:\w+::\w|[^\d\s][^%]*\s[\d.,]+%\s*(?:[\d.…]|$))")
_HEADER_LINES, _MOST_LINES = 12, 200_000
_LONGEST_PADDING = 80
_ROUNDING = 0.005


class Reader(LogReader):
    format = "torch-table"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request)
        self._recent: deque[TableLine] = deque(maxlen=_HEADER_LINES)
        self._table: list[TableLine] = []
        self._has_rows = False
        self._tables = 0

    @property
    def waiting(self) -> bool:
        return bool(self._table)

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for number, raw in lines:
            line = table_line(number, raw)
            if not line.text.strip():
                continue
            if footer := _FOOTER.search(line.text):
                self._end_table(milliseconds(footer[1]), line.text[: footer.start()])
            elif _HEADER.search(line.text) and (self._has_rows or not self._table):
                start = [*self._recent, line]
                self._end_table()
                self._table = start
            elif self._table:
                self._table.append(line)
                self._has_rows |= bool(re.search(r"\d[um]?s", line.text))
            else:
                self._recent.append(line)
        if final or len(self._table) > _MOST_LINES:
            self._end_table()

    def restart(self) -> None:
        super().restart()
        self._tables = 0

    def finish(self) -> Profile | None:
        if self._tables > 1:
            self.builder.warn_once(
                "tables",
                f"its {self._tables} tables are added together. If they show one profile in "
                "different orders, keep only one.",
            )
        return super().finish()

    def _end_table(self, footer_ms: float | None = None, prefix: str = "") -> None:
        layout = _layout(self._table, prefix)
        self._table, self._has_rows = [], False
        self._recent.clear()
        if layout is None:
            return
        self._tables += 1
        pattern, lines = layout
        total_ms = 0.0
        for line, row in rejoined(lines, pattern.match, _LONGEST_PADDING):
            if row:
                total_ms += self._take(row)
            # A stump that is cut before its first cell joins the next row's name.
            unread = line.text[:2000] if row is None else _before_name(row)
            if _STUMP.match(unread):
                self.builder.lose(line.number, "its row is cut short")
        if footer_ms and footer_ms - total_ms > _ROUNDING * footer_ms:
            self.builder.warn_once(
                "footer",
                f"the rows hold {total_ms:g} ms of the {footer_ms:g} ms under the table. "
                "Print it with row_limit=-1 to get the rest.",
            )

    def _take(self, row: re.Match[str]) -> float:
        cells = row.groupdict()
        name = cells["name"].removeprefix(_before_name(row))
        if "overload" in cells:
            name = re.sub(r"\s{2,}", ".", name)
        shape = "".join((cells.get("shape") or "").split())
        shape = shape if re.search(r"\d", shape) else ""
        kernel = Kernel(f"{name} {shape}".strip(), op=name, shape=shape or None)
        time_ms = milliseconds(cells["self"])
        self.builder.add_row(kernel, time_ms, int(cells["calls"]))
        if cells.get("device") and milliseconds(cells["device"]):
            self.builder.warn_once(
                "device",
                "only the Self CPU column is read. For time on the device, export the profile "
                "with export_chrome_trace() and read that.",
            )
        return time_ms


def _before_name(row: re.Match[str]) -> str:
    """Return other text that came before the name, which its padding parts from it."""
    if "overload" in row.groupdict():
        return ""
    return row["name"].removesuffix(re.split(r"\s{3,}", row["name"])[-1])


def _layout(table: list[TableLine], before: str) -> tuple[re.Pattern[str], list[TableLine]] | None:
    """Return the pattern of a row, built from the headings, and the lines under them.

    `before` is the footer's prefix. Wrapping can part the headings from theirs.
    """
    named = [i for i, line in enumerate(table[: _HEADER_LINES + 1]) if _name_at(line.text) >= 0]
    if not named:
        return None
    heading = table[named[-1]].text
    prefix = Prefix(before or (heading[: _name_at(heading)].rstrip() + " ").lstrip())
    lines = [line._replace(text=prefix.strip(line.text)) for line in table[named[-1] :]]
    if "|" in lines[0].text:  # a Markdown table
        lines = [line._replace(text=line.text.replace("|", " ")) for line in lines]
    ends = (i for i, line in enumerate(lines) if re.search(r"--|\d[%um]", line.text))
    end = next(ends, len(lines))
    headings = _HEADINGS.search("".join("".join(line.text.split()) for line in lines[:end]))
    pattern = headings and _row_pattern(headings[1])
    rows = [line for line in lines[end:] if not _RULE.fullmatch(line.text)]
    return (pattern, rows) if pattern else None


def _name_at(line: str) -> int:
    found = re.search(r"(?<!Overload )\bName(?=[\s|]|$)", line)
    return found.start() if found else -1


def _row_pattern(headings: str) -> re.Pattern[str] | None:
    cells, end = [], 0
    for found in _HEADING.finditer(headings[:2000]):
        if found.start() > end:  # a column that we don't know
            cells.append(r"\S+\s")
        cells.append(list(_COLUMNS.values())[(found.lastindex or 1) - 1])
        end = found.end()
    pattern = _NAME + "".join(rf"\s*+{c}" for c in cells if c)
    names = re.findall(r"\?P<(\w+)>", pattern)
    if len(set(names)) < len(names) or not {"self", "calls"} <= set(names):
        return None
    return re.compile(pattern)
