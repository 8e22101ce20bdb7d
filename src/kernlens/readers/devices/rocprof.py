"""The kernel traces of rocprof, rocprofv2 and rocprofv3, and their tables of sums.

None holds the launches, so a kernel has no op, and idle time has no cause.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.model.caveats import Losses
from kernlens.model.costs import EXEC_TIME
from kernlens.model.profile import Profile, Run
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.request import Request
from kernlens.readers.source import Source

FORMAT = "rocprof"

_HEADER = re.compile(
    r"(?=.*Kernel_?Name)(?=.*(?:gpu[-_]id|Agent_Id|BeginNs|Start_Timestamp))"
    r"|(?=.*\bName\b)(?=.*\bCalls\b).*TotalDurationNs",
    re.IGNORECASE,
)
_JSON = re.compile(rb'\s*\{\s*"rocprofiler-sdk-tool"')
_TITLE_LINES = 20
# Each version has its own headings, here in lower case and without punctuation.
_COLUMNS = {
    "name": ("kernelname", "name"),
    "start": ("beginns", "starttimestamp"),
    "end": ("endns", "endtimestamp"),
    "device": ("gpuid", "agentid"),
    "queue": ("queueid",),
    "calls": ("calls",),
    "total": ("totaldurationns",),
    "counter": ("countername",),
}
_GRID = ("grd", "gridsize", "gridsizex", "gridsizey", "gridsizez")
_BLOCK = ("wgr", "workgroupsize", "workgroupsizex", "workgroupsizey", "workgroupsizez")
_NO_KERNEL = re.compile(r"(__)?(hip|hsa_|roctx)[A-Za-z_0-9]+$|[A-Z]+(_[A-Z]+)+$|Copy\w+To\w+$")
_LATEST_NS = 1 << 63


def detect(head: bytes) -> bool:
    lines = head[:8192].decode(errors="replace").splitlines()[:_TITLE_LINES]
    return bool(_JSON.match(head)) or any(map(_is_header, lines))


def repeats(path: Path, others: Sequence[Path]) -> bool:
    """Whether a file only sums the trace that lies beside it."""
    trace = re.sub(r"\.stats\.csv$", ".csv", path.name)
    trace = re.sub(r"kernel_stats\.csv$", "kernel_trace.csv", trace)
    return trace != path.name and path.with_name(trace) in others


def read(source: Source, request: Request) -> Profile:
    from kernlens.readers.devices.rocprof_dispatches import Dispatches

    dispatches, losses = Dispatches(source.name), Losses()
    if _JSON.match(source.head):
        dispatches.add_json(b"".join(source.chunks()))
        run = dispatches.as_run(request.detail)
    else:
        table = _Table(source, losses)
        if "total" in table.at:
            run = _sums(table)
        else:
            for cells, (start, end) in table.timed_rows("start", "end"):
                sizes = (tuple(cells[at] for at in axes) for axes in (table.grid, table.block))
                place = (table.cell(cells, "device"), table.cell(cells, "queue"))
                dispatches.add((table.cell(cells, "name"), *sizes), place, start, end)
            run = dispatches.as_run(request.detail)
    if not run.costs.get(EXEC_TIME):
        damage = f" ({losses.count:,} rows have no valid time)" if losses.count else ""
        raise NoRecords(source.name, f"it lists no kernel{damage}. Record with --kernel-trace.")
    return Profile("", FORMAT, [EXEC_TIME], [run], losses)


def _is_header(line: str) -> bool:
    return (
        len(line) < 4096 and not line.lstrip().startswith(("{", "[")) and bool(_HEADER.match(line))
    )


class _Table:
    def __init__(self, source: Source, losses: Losses) -> None:
        self.name, self._losses = source.name, losses
        self._lines = source.lines()
        header = next((text for _, text in self._lines if _is_header(text)), None)
        if header is None:
            raise NoRecords(self.name, "it has no header of a rocprof table. Is it the right file?")
        self._delimiter = max(",;\t|", key=header.count)
        self._headings = self._cells(header)
        plain = [re.sub(r"[^a-z]", "", heading.lower()) for heading in self._headings]
        self.at = {
            role: plain.index(name)
            for role, names in _COLUMNS.items()
            for name in reversed(names)
            if name in plain
        }
        self.grid, self.block = (
            [plain.index(name) for name in names if name in plain] for names in (_GRID, _BLOCK)
        )
        if "counter" in self.at:
            raise NoRecords(self.name, "it lists counters. Name the kernel_trace.csv beside it.")
        if not (
            {"name", "start", "end"} <= set(self.at) or {"name", "calls", "total"} <= set(self.at)
        ):
            raise NoRecords(self.name, "it has no times. Record with `rocprof --timestamp on`.")

    def cell(self, cells: list[str], role: str) -> str:
        return cells[self.at[role]].strip() if role in self.at else "0"

    def timed_rows(self, first: str, second: str) -> Iterator[tuple[list[str], tuple[int, int]]]:
        """Yield each row with two of its columns as whole numbers."""
        for line, text in self._lines:
            cells = self._cells(text)
            if sum(map(bool, cells)) < 2 and not text.lstrip().startswith(('"', *"0123456789")):
                continue  # an empty line, a code fence or a remark
            if cells == self._headings or cells[0].lower() == "total":  # a spreadsheet's sum
                continue
            if len(cells) < len(self._headings) or any(cells[len(self._headings) :]):
                self._losses.add(self.name, line, "not as many cells as headings")
                continue
            texts = self.cell(cells, first), self.cell(cells, second)
            if not all(re.fullmatch(r"[0-9]{1,19}", text) for text in texts):
                if any(re.fullmatch(r"\d[.,]\d+E\+\d+", text, re.IGNORECASE) for text in texts):
                    raise KernlensError(
                        f"{self.name}: line {line} has a time rounded to {texts[1]}, as a "
                        "spreadsheet saves it. Name the file that rocprof wrote."
                    )
                self._losses.add(self.name, line, "no valid time")
                continue
            low, high = map(int, texts)
            if high >= _LATEST_NS or (first == "start" and not 0 < low <= high):
                self._losses.add(self.name, line, "no valid time")
            else:
                yield cells, (low, high)

    def _cells(self, text: str) -> list[str]:
        try:
            return next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True), [])
        except csv.Error:
            return [text, "?"]


def _sums(table: _Table) -> Run:
    from kernlens.readers.timeline.kernel_names import device_kernel

    run, names = Run(), []
    for cells, (calls, nanoseconds) in table.timed_rows("calls", "total"):
        names.append(table.cell(cells, "name"))
        run.cost(EXEC_TIME, device_kernel(names[-1], [], [])).add_bulk(nanoseconds / 1e6, calls)
    # Calls, copies and markers are summed under the same headings as kernels.
    named_other = re.search(r"(api|copy|hip|hsa|domain|roctx)_stats\.csv", table.name)
    if named_other or (names and all(map(_NO_KERNEL.match, names))):
        raise NoRecords(table.name, "it sums calls or copies. Name the table of kernels.")
    return run
