"""The columns of PyTorch's printed table, which come and go with its version and options."""

import re
from collections import Counter
from typing import NamedTuple

from kernlens.readers.logs.durations import DURATION, NUMBER
from kernlens.readers.logs.repair import Prefix
from kernlens.readers.logs.rows import TableLine

HEADER_LINES = 12
DEVICE = r"(?:CUDA|XPU|MTIA|HPU|NPU|MPS|PRIVATEUSE1)"

_PERCENT = rf"(?:-?{NUMBER}%|0(?=\s)|[Nn]a[Nn]%?)"
_MEMORY = rf"-?{NUMBER}\s?[KMG]?[bB]"
_CALLS = r"(?P<calls>\d{1,15})(?![\d.%])"
_SHAPE = r"(?:\s*+(?P<shape>\[[\[\]\d, ]*\]))?"
# Each heading, with its spaces taken out, and the cells under it. The order matters.
_COLUMNS = {
    r"OverloadName": "(?P<overload>)",
    r"SelfCPU(?:total)?%": rf"(?P<share>{_PERCENT})",
    rf"(?:Self)?(?:CPU|{DEVICE})(?:total)?%": _PERCENT,
    rf"(?:Self)?(?:CPU|{DEVICE})Mem": _MEMORY,
    # With with_stack, a Python function's children can outlast it, so its self time is negative.
    r"SelfCPU(?:total)?": rf"(?P<self>-?{DURATION})",
    rf"Self{DEVICE}": rf"(?P<device>-?{DURATION})",
    r"CPUtotal": rf"(?P<total>{DURATION})",
    rf"{DEVICE}total": rf"(?P<device_total>{DURATION})",
    rf"(?:CPU|{DEVICE})timeavg": DURATION,
    r"#ofCalls|NumberofCalls": _CALLS,
    r"NodeID": r"-?\d+",
    r"InputShapes": _SHAPE,
    r"SourceLocation": r"",
    r"(?:Total)?[KMGTP]?FLOP[sS]": r"",
}
_HEADING = re.compile("|".join(f"({heading})" for heading in _COLUMNS))
_HEADINGS = re.compile(r"Name((?:Self|CPU|Overload|#).*)")
_RULE = re.compile(r"[-=|: ]*[-=][-=|: ]*")
_NAME = r"^\s*+(?P<name>(?:[^%]|(?<![.,]\d\d)%){0,1000}?[^%\s])(?=\s)"

# Without headings, the order of percentages, times and sizes shows the columns.
_HOST = rf"\s{_PERCENT}\s+-?{DURATION}\s+{_PERCENT}\s+{DURATION}\s+{DURATION}\s+"
HEADLESS_ROW = re.compile(
    rf"{_HOST}(?:(?P<new>{DURATION}\s+{_PERCENT}\s+{DURATION}\s+{DURATION}\s+)"
    rf"|(?P<old>{_PERCENT}\s+{DURATION}\s+{DURATION}\s+))?(?P<memory>(?:{_MEMORY}\s+){{0,4}}){_CALLS}"
)
_HOST_HEADINGS = "SelfCPU%SelfCPUCPUtotal%CPUtotalCPUtimeavg"
_DEVICE_HEADINGS = {
    "new": "SelfCUDASelfCUDA%CUDAtotalCUDAtimeavg",
    "old": "CUDAtotal%CUDAtotalCUDAtimeavg",
}


class Layout(NamedTuple):
    row: re.Pattern[str]
    lines: list[TableLine]
    """Those under the headings, without their prefix."""


def layout_of(table: list[TableLine], before: str) -> Layout | None:
    """`before` is the footer's prefix. Wrapping can part the headings from theirs."""
    named = [i for i, line in enumerate(table[: HEADER_LINES + 1]) if _name_at(line.text) >= 0]
    headed = _headed(table[named[-1] :], before) if named else None
    return headed or _headless(table, before)


def _headed(table: list[TableLine], before: str) -> Layout | None:
    heading = table[0].text
    lines = _stripped(table, before or (heading[: _name_at(heading)].rstrip() + " ").lstrip())
    if "|" in lines[0].text:  # a Markdown table
        lines = [line._replace(text=line.text.replace("|", " ")) for line in lines]
    ends = (i for i, line in enumerate(lines) if re.search(r"--|\d[%um]", line.text))
    end = next(ends, len(lines))
    headings = _HEADINGS.search("".join("".join(line.text.split()) for line in lines[:end]))
    return _layout(headings[1], lines[end:]) if headings else None


def _headless(table: list[TableLine], before: str) -> Layout | None:
    rows = {
        i: row for i, line in enumerate(table) if (row := HEADLESS_ROW.search(line.text[:4000]))
    }
    if not rows:
        return None
    guesses = Counter(
        _HOST_HEADINGS
        + "".join(headings for group, headings in _DEVICE_HEADINGS.items() if row[group])
        + "CPUMem" * row["memory"].lower().count("b")
        for row in rows.values()
    )
    headings = f"{guesses.most_common(1)[0][0]}#ofCallsInputShapes"
    return _layout(headings, _stripped(table[min(rows) :], before))


def _stripped(table: list[TableLine], prefix: str) -> list[TableLine]:
    strip = Prefix(prefix).strip
    return [line._replace(text=strip(line.text)) for line in table]


def _name_at(line: str) -> int:
    found = re.search(r"(?<!Overload )\bName(?=[\s|]|$)", line)
    return found.start() if found else -1


def _layout(headings: str, lines: list[TableLine]) -> Layout | None:
    cells, end = [], 0
    for found in _HEADING.finditer(headings[:2000]):
        if found.start() > end:  # a column that we don't know
            cells.append(r"\S+\s")
        cells.append(list(_COLUMNS.values())[(found.lastindex or 1) - 1])
        end = found.end()
    pattern = _NAME + "".join(cell if cell == _SHAPE else rf"\s*+{cell}" for cell in cells if cell)
    names = re.findall(r"\?P<(\w+)>", pattern)
    if len(set(names)) < len(names) or not {"self", "calls"} <= set(names):
        return None
    return Layout(re.compile(pattern), [line for line in lines if not _RULE.fullmatch(line.text)])
