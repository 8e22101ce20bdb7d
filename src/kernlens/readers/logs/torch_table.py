"""PyTorch's printed `key_averages().table()`. Only self time adds up, so that is what is read."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kernlens.model.costs import Cost
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import ProfileBuilder
from kernlens.readers.logs.durations import DURATION, milliseconds, number
from kernlens.readers.logs.reader import Lines, LogReader
from kernlens.readers.logs.rows import TableLine, rejoined, table_line
from kernlens.readers.logs.torch_columns import (
    DEVICE,
    HEADER_LINES,
    HEADLESS_ROW,
    Layout,
    layout_of,
)
from kernlens.readers.request import Request

_HEADER = re.compile("Self CPU|CPU total")
_FOOTER = re.compile(rf"Self CPU time total:\s*({DURATION})")
_DEVICE_FOOTER = re.compile(rf"Self {DEVICE} time total:\s*({DURATION})")
_DAMAGED = re.compile(r"\s*(?:\w+::\w|[^\d\s][^%]*\s[\d.,]+%\s*(?:[\d.…]|$))")
_CELLS = re.compile(r"\s-?[\d.,]{1,20}%\s+-?[\d.,]{1,20}[um]?s\b")
# Ranges that PyTorch repeats on the device, around the kernels that they hold.
_ANNOTATION = re.compile(
    r"ProfilerStep|Optimizer\.|\w+Parallel\.forward|[nx]ccl:|## |Torch-Compiled"
)
_MOST_LINES = 200_000
_LONGEST_PADDING, _LONGEST_ROW = 80, 4000
_ROUNDING = 0.005
_SHARE_ROUNDING = 0.00005


class _Row(NamedTuple):
    line: int
    kernel: Kernel
    calls: int
    self_ms: float
    share: float | None
    device_ms: float
    on_device: bool


class Reader(LogReader):
    format = "torch-table"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request)
        self._device = ProfileBuilder("torch-table-gpu", source, request)
        self._recent: deque[TableLine] = deque(maxlen=HEADER_LINES)
        self._table: list[TableLine] = []
        self._has_rows = False
        self._tables = 0
        self._device_ms = 0.0

    @property
    def waiting(self) -> bool:
        return bool(self._table or self._device_ms)

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for line_number, raw in lines:
            if (line := table_line(line_number, raw)).text.strip():
                self._take_line(line)
        if final or len(self._table) > _MOST_LINES:
            self._end_table()

    def restart(self) -> None:
        super().restart()
        self._device.restart()
        self.builder.run.launched.clear()
        self._tables = 0

    def finish(self) -> Profile | None:
        if self._tables > 1:
            self.builder.warn_once(
                "tables",
                "its {count} tables are added together. If they show one profile in different "
                "orders, keep only one.",
                count=self._tables,
            )
        host, device = super().finish(), self._device.finish()
        if host and device:
            host.companions.append(device)
            device.incomplete = host.incomplete
        return host or device

    def _take_line(self, line: TableLine) -> None:
        if footer := _FOOTER.search(line.text):
            if _CELLS.search(before := line.text[: footer.start()]):  # glued to the last row
                self._table.append(line._replace(text=before))
                before = ""
            self._end_table(milliseconds(footer[1]), before)
            self.builder.note_whole(line.number)
        elif footer := _DEVICE_FOOTER.search(line.text):
            _check_footer(self._device, self._device_ms, milliseconds(footer[1]))
            self._device_ms = 0.0
        elif _HEADER.search(line.text) and (self._has_rows or not self._table):
            start = [*self._recent, line]
            self._end_table()
            self._table = start
        elif self._table or ("%" in line.text and HEADLESS_ROW.search(line.text[:_LONGEST_ROW])):
            self._table.append(line)
            self._has_rows |= bool(re.search(r"\d[um]?s", line.text))
        else:
            self._recent.append(line)

    def _end_table(self, footer_ms: float | None = None, prefix: str = "") -> None:
        table, self._table, self._has_rows = self._table, [], False
        self._recent.clear()
        if (layout := layout_of(table, prefix)) is None:
            for line in table:
                if _CELLS.search(line.text):
                    self.builder.not_understood(line.number)
            return
        rows = list(self._rows(layout))
        self._tables += bool(rows)
        host = [row for row in rows if not row.on_device]
        for row in host:
            self.builder.add_row(row.line, row.kernel, row.self_ms, row.calls)
        self._take_device(rows, is_self="device" in layout.row.groupindex)
        total_ms = sum(row.self_ms for row in host)
        if footer_ms:
            _check_footer(self.builder, total_ms, footer_ms)
        elif host and all(row.share is not None for row in host):
            share = sum(row.share or 0 for row in host)
            if 0 < share < 1 - _ROUNDING - _SHARE_ROUNDING * len(host):
                self.builder.warn_once(
                    "partial-table",
                    "by their own percentages, the rows hold {share:.0%} of the time: {shown:g} "
                    "ms of about {whole:.4g} ms. Shares are of these rows alone. Give the whole "
                    "table, printed with row_limit=-1.",
                    share=share,
                    shown=total_ms,
                    whole=total_ms / share,
                )

    def _rows(self, layout: Layout) -> Iterator[_Row]:
        lines = [part for line in layout.lines for part in _parted(line, layout.row)]
        for line, row in rejoined(lines, layout.row.match, _LONGEST_PADDING):
            if row:
                yield _row(line.number, row)
            # A row that is cut before its first cell joins the next row's name.
            unread = line.text[:2000] if row is None else _before_name(row)
            if _DAMAGED.match(unread) or (row and _CELLS.search(row.string, row.end())):
                self.builder.lose(line.number, "its row is cut short")

    def _take_device(self, rows: list[_Row], *, is_self: bool) -> None:
        """An op's time on the device is that of its kernels, which have rows of their own."""
        ops = [row for row in rows if row.device_ms and not row.on_device]
        for row in ops:
            cost = self.builder.run.launched.setdefault(row.kernel, Cost())
            cost.add_bulk(row.device_ms, row.calls)
        if ops and not is_self:
            self.builder.warn_once(
                "inclusive-device-time",
                "it has only CUDA total, which counts an op's children again. Each op's device "
                "time is shown as printed, so these do not add up.",
            )
            return
        host_names = {row.kernel.op for row in rows if not row.on_device}
        kernels = [
            row
            for row in rows
            if row.on_device
            and not (row.kernel.op in host_names or _ANNOTATION.match(row.kernel.op))
        ]
        # The profiler before Kineto timed ops on the device, and no kernels.
        for row in kernels or ops:
            kernel = replace(row.kernel, device="gpu")
            self._device.add_row(row.line, kernel, row.device_ms, row.calls)
        self._device_ms = sum(row.device_ms for row in kernels or ops)


def _check_footer(builder: ProfileBuilder, shown: float, whole: float) -> None:
    values = {"shown": shown, "whole": whole}
    if whole - shown > _ROUNDING * whole:
        text = "the rows hold {shown:g} ms of the {whole:g} ms under the table. "
        builder.warn_once("footer", text + "Print it with row_limit=-1 to get the rest.", **values)
    elif shown - whole > 2 * _ROUNDING * whole:
        text = "the rows add up to {shown:g} ms, more than the {whole:g} ms under the table. "
        builder.warn_once("footer", text + "Some are ranges that hold other rows.", **values)


def _parted(line: TableLine, pattern: re.Pattern[str]) -> Iterator[TableLine]:
    """Part rows whose line break was lost."""
    start = 0
    while row := pattern.match(line.text[start : start + _LONGEST_ROW]):
        end = start + row.end()
        if not pattern.match(line.text[end : end + _LONGEST_ROW]):
            break
        yield line._replace(text=line.text[start:end], width=0, raw_width=0)
        start = end
    yield line._replace(text=line.text[start:], width=0, raw_width=0) if start else line


def _row(line: int, row: re.Match[str]) -> _Row:
    cells = row.groupdict()
    name = cells["name"].removeprefix(_before_name(row))
    if "overload" in cells:
        name = re.sub(r"\s{2,}", ".", name)
    shape = "".join((cells.get("shape") or "").split())
    shape = shape if re.search(r"\d", shape) else ""
    self_ms, total_ms = (milliseconds(cells.get(cell) or "0s") for cell in ("self", "total"))
    device_ms = milliseconds(cells.get("device") or cells.get("device_total") or "0s")
    share = re.fullmatch(r"(-?\d.*)%|(0)", cells.get("share") or "")
    return _Row(
        line,
        Kernel(f"{name} {shape}".strip(), op=name, shape=shape or None),
        int(cells["calls"]),
        self_ms,
        number(share[1] or share[2]) / 100 if share else None,
        device_ms,
        on_device=device_ms > 0 and not self_ms and not total_ms,
    )


def _before_name(row: re.Match[str]) -> str:
    """Return other text that came before the name, which its padding parts from it."""
    if "overload" in row.groupdict():
        return ""
    return row["name"].removesuffix(re.split(r"\s{3,}", row["name"])[-1])
