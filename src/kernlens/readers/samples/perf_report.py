"""The table that `perf report --stdio` prints: each function's share of an event.

Its call graphs are passed over, since perf prunes them. Only self cost is read.
"""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model import symbols
from kernlens.model.caveats import Caveat
from kernlens.model.costs import CPU_TIME, Basis, Metric
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Function
from kernlens.readers.request import Request
from kernlens.readers.samples import sampled_run
from kernlens.readers.samples.perf_events import EventNames
from kernlens.readers.samples.perf_script import plain
from kernlens.readers.source import Source

PERCENT = Metric("percent", "percent", Basis.SAMPLED)
"""For a table that doesn't say what its shares are of."""

_TITLE = re.compile(r"Samples: (\d{1,15})([KMG]?) +of events? (?:'|&#x27;)(.{1,500}?)(?:'|&#x27;)")
_EVENT_COUNT = re.compile(r"Event count \(approx\.\): (\d{1,20})")
_LOST = re.compile(r"Total Lost Samples: ([1-9]\d{0,15})")
_COLUMN = re.compile(
    r"Overhead|Children|Self|Latency|(?:guest )?(?:sys|usr)|Samples|Period|Shared Object"
    r"|IPC +\[IPC Coverage\]|Source File|[A-Za-z][\w:]*"
)
_HEADING = re.compile(
    r"\b(?:Overhead|Children)[ ,\t]+"
    r"(?:Self|Latency|sys|Samples|Period|Command|Shared Object|Symbol|Pid|CPU|Source)"
)
_PERCENT = r"\d{1,3}[.,]\d\d%"
_NUMBERS = re.compile(
    rf"(?<![\d.,])(?<!--){_PERCENT}(?:[ ,\t]{{1,40}}(?:{_PERCENT}|\d{{1,20}}(?![^ ,\t]))){{0,40}}"
)
_NUMBER = re.compile(rf"{_PERCENT}|\d+")
_LEVEL = re.compile(r"(?<![^\s,])\[[.kgHu]\] +(?=\S)")
_VERBOSE = re.compile(r"\s0x[0-9a-f]+ +\S +$")
_ADDRESS = re.compile(r"(?:0x)?0[0-9a-f]{15}|0x[0-9a-f]+")
_SHARES = ("Overhead", "Children", "Self", "Latency", "sys", "usr", "guest sys", "guest usr")
_COUNTS = ("Samples", "Period")
_LONGEST_LINE = 1 << 13
_ROUNDING = 0.005


class _Row(NamedTuple):
    function: Function
    percent: float
    samples: int | None
    period: int | None


@dataclass
class _Table:
    event: str = ""
    samples: int | None = None
    """Unless perf rounded it to thousands."""
    total: int | None = None
    columns: list[str] = field(default_factory=list)
    is_tree: bool = False
    """Printed with --hierarchy."""
    rows: list[_Row] = field(default_factory=list)

    @property
    def width(self) -> int:
        """The events of a group share a table, with a figure for each in every column."""
        return self.event.count(", ") + 1


def detect(head: bytes) -> bool:
    lines = [plain(line[:_LONGEST_LINE]) for line in head.decode(errors="replace").split("\n")]
    titled = any(map(_TITLE.search, lines)) and any(map(_HEADING.search, lines))
    return titled or any(_LEVEL.search(line) and _NUMBERS.search(line) for line in lines)


def read(source: Source, request: Request) -> Profile:
    profile = Profile("", "perf-report", [], [Run()])
    tables = _tables(source, request, profile)
    if not any(row.percent for table in tables for row in table.rows):
        raise KernlensError(
            f"{source.name}: no row of this perf report gives a function and its own share. "
            "Print it with `perf report --stdio --no-children --sort dso,symbol`."
        )
    names, run = EventNames(), profile.runs[0]
    for table in tables:
        _add(profile, table, names, source.name)
    profile.metrics = sorted(run.costs, key=lambda metric: metric != CPU_TIME)
    events = ", ".join(dict.fromkeys(table.event or "?" for table in tables))
    run.facts["sampled"] = f"{events}, without stacks"
    if samples := sum(cost.count for cost in run.costs[profile.metric].values()):
        sampled_run.check_count(profile, request, source.name, samples)
    return profile


def _tables(source: Source, request: Request, profile: Profile) -> list[_Table]:
    @cache
    def function(symbol: str, library: str | None) -> Function:
        symbol = symbols.UNKNOWN if _ADDRESS.fullmatch(symbol) else symbol
        return symbols.function_of(symbol, library, None, request.kernel_patterns)

    tables, rows = [_Table()], 0
    for number, raw in source.lines():
        line, table = plain(raw[:_LONGEST_LINE]).expandtabs(), tables[-1]
        numbers = _NUMBERS.search(line) if "%" in line else None
        if numbers and (level := _LEVEL.search(line, numbers.end())):
            if figures := _figures(table, _NUMBER.findall(numbers[0])):
                names = _names(table, line[numbers.end() : level.start()], line[level.end() :])
                table.rows.append(_Row(function(*names), *figures))
            else:
                profile.losses.add(source.name, number, "its figures do not fit the heading")
            if (rows := rows + 1) > limits.DISTINCT_SITES:
                raise KernlensError(
                    f"{source.name}: it has more than {limits.DISTINCT_SITES:,} rows. "
                    "Print it with `--percent-limit 0.01`."
                )
        elif numbers:
            if _is_cut_row(table, line[numbers.end() :]) and "Tip:" not in line:
                profile.losses.add(source.name, number, "a row ends before its function")
        elif lost := _LOST.search(line):
            profile.caveats.append(sampled_run.lost_samples(source.name, int(lost[1])))
        else:
            _take_heading(tables, line)
    return [table for table in tables if table.rows]


def _take_heading(tables: list[_Table], line: str) -> None:
    title, heading = _TITLE.search(line), _HEADING.search(line)
    if title or (heading and tables[-1].rows):
        if not tables[-1].rows:
            tables.pop()
        tables.append(_Table(title[3], None if title[2] else int(title[1])) if title else _Table())
    if heading:
        tables[-1].columns = _COLUMN.findall(line, heading.start())
        tables[-1].is_tree = " / " in line[heading.start() :]
    if total := _EVENT_COUNT.search(line):
        tables[-1].total = int(total[1])


def _is_cut_row(table: _Table, rest: str) -> bool:
    """Take what follows a share on a line with no function. Call graphs and trees have those."""
    in_graph = rest.startswith("--") or ";" in rest or len(rest.split()) < 2
    return bool(table.rows) and not in_graph and not table.is_tree


def _figures(table: _Table, cells: list[str]) -> tuple[float, int | None, int | None] | None:
    shares = [float(cell[:-1].replace(",", ".")) for cell in cells if cell.endswith("%")]
    counts = [int(cell) for cell in cells if not cell.endswith("%")]
    if not table.columns:  # perf's own two layouts: Overhead alone, or Children and Self
        known = len(shares) == 1 or (len(shares) == 2 and shares[1] <= shares[0])
        return (shares[-1], None, None) if known else None
    of_shares = [title for title in table.columns if title in _SHARES]
    own = next((title for title in ("Self", "Overhead") if title in of_shares), None)
    if own is None or len(shares) != table.width * len(of_shares):
        return None
    of_counts = [title for title in table.columns if title in _COUNTS]
    given = dict(zip(of_counts, counts[:: table.width], strict=False))
    return shares[table.width * of_shares.index(own)], given.get("Samples"), given.get("Period")


def _names(table: _Table, before: str, after: str) -> tuple[str, str | None]:
    """Return a row's symbol and library. Columns stand two spaces apart, unless pasted."""
    symbol, *later = re.split(r" {2,}", after.strip())
    symbol = re.sub(r"(?: +-){2}$| \(inlined\)$", "", symbol)  # an empty IPC column
    titles = table.columns
    if "Shared Object" in titles and "Symbol" in titles:
        place = titles.index("Shared Object") - titles.index("Symbol")
        if place > 0:
            return symbol, later[place - 1] if len(later) >= place else None
    elif titles:
        return symbol, None
    earlier = re.findall(r"\[JIT\] tid \d+|[^\s,]+", _VERBOSE.sub("", before))
    return symbol, earlier[-1] if earlier else None


def _add(profile: Profile, table: _Table, names: EventNames, name: str) -> None:
    run, listed = profile.runs[0], sum(row.percent for row in table.rows)
    rounding = _ROUNDING * len(table.rows) + 1e-6
    if listed > 100 + rounding:
        raise KernlensError(
            f"{name}: its shares add up to {listed:.0f}%, so they include each function's callees "
            "or come from several reports. Print one with `perf report --stdio --no-children`."
        )
    metric, whole = _metric(table, names)
    if metric == PERCENT:
        if PERCENT in run.costs:
            profile.caveats.append(_only_first(name))
            return
        profile.incomplete = True  # two such tables always add up to the same
        profile.caveats.append(_only_shares(name))
    known_samples = table.samples if table.samples and table.width == 1 else 0
    complete = listed > 0 and 100 - listed <= rounding
    periods = sum(row.period or 0 for row in table.rows) if complete else 0
    for row in table.rows:
        share = row.percent / (listed if complete else 100)
        if periods:
            share = (row.period or 0) / periods
        samples = row.samples or round(share * known_samples)
        if share:
            run.cost(metric, row.function).add_bulk(share * whole, samples)
    if not complete:
        rest = 1 - listed / 100
        samples = round(rest * known_samples)
        run.cost(metric, Function(sampled_run.NOT_LISTED)).add_bulk(rest * whole, samples)
        profile.caveats.append(sampled_run.rows_missing(name, listed / 100))


def _metric(table: _Table, names: EventNames) -> tuple[Metric, float]:
    """Return the metric and the table's total in it. A group's count adds up all its events."""
    if not table.total or not table.event or table.width > 1:
        return PERCENT, 100
    name = names.metric_name(table.event)
    if name == CPU_TIME.name:
        return CPU_TIME, table.total / 1e6
    return Metric(name, "events", Basis.SAMPLED), table.total


def _only_shares(name: str) -> Caveat:
    return Caveat.of(
        "only-shares",
        name,
        "it has no count of one event, so costs are percentages of its first, and not time. Keep "
        "the lines `# Samples` and `# Event count`, and for a group of events pass --no-group.",
    )


def _only_first(name: str) -> Caveat:
    return Caveat.of("tables", name, "it has several tables of shares. Only the first is read.")
