"""gprofng's function table, and the call tree beside it if there is one.

The table gives each function's exclusive time. The tree only says which op called a helper.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from kernlens.errors import KernlensError
from kernlens.model import symbols
from kernlens.model.caveats import Caveat, Losses
from kernlens.model.costs import CPU_TIME
from kernlens.model.profile import Detail, Profile, Run
from kernlens.model.sites import Function
from kernlens.readers.logs import repair
from kernlens.readers.request import Request
from kernlens.readers.samples import sampled_run

UNDERCOUNT = "gprofng can lose 90% of the time at any rate but `-p lo`, and can miss threads."

TITLE = "Functions sorted by metric"
_TOTAL = "<Total>"
_NUMBERS = re.compile(r"(?:\s*\d{1,20}(?:[.,]\d{0,9})?(?=\s)){1,40}")
_NUMBER = re.compile(r"\S+")
_BRANCH = re.compile(r"\s*(\d{1,12}[.,]\d{0,9})(?: +[\d.,]+)?( [ |]*)\+-(.*)")
_LIBRARY = re.compile(r" (?:\[<([^<>]*)>\]|\(<([^<>]*)>\))$")
INTERVALS_MS = (100.0, 10.007, 0.997)  # of -p lo, on and hi


@dataclass
class Listing:
    """What `gprofng display text` printed, in ms."""

    total: float | None = None
    exclusive: dict[str, float] = field(default_factory=dict)
    rows: int = 0
    tree: list[tuple[int, str, float]] = field(default_factory=list)
    """Indent, name and inclusive time, callers before their callees."""
    losses: Losses = field(default_factory=Losses)
    caveats: list[Caveat] = field(default_factory=list)


def parse(lines: Iterable[tuple[int, str]], name: str) -> Listing:
    listing = Listing()
    heading: list[str] | None = None
    column = width = tables = 0
    for number, line in _unprefixed(lines):
        numbers = _NUMBERS.match(line)
        cells = _NUMBER.findall(numbers[0]) if numbers else []
        if TITLE in line:
            heading, width, tables = [] if not tables else None, 0, tables + 1
        elif "+-" in line and (branch := _BRANCH.match(line)):
            listing.tree.append((branch.end(2), branch[3].strip(), _ms(branch[1])))
            width = 0
        elif heading is not None and numbers:
            column, width = _time_column(heading, numbers[0], name), len(cells)
            heading = None
        elif heading is not None:
            heading = [*heading, line][-8:] if line.strip() else heading
        if not width or not line.strip():
            continue
        if len(cells) == width and numbers and (symbol := line[numbers.end() :].strip()):
            _add_row(listing, symbol, _ms(cells[column]))
        elif re.match(r"\s*\d+[.,]", line):
            listing.losses.add(name, number, "a row is cut short")
        elif re.search(r"sorted by metric|Call Tree|^Callers|^Experiment|^ID Sel", line):
            width = 0
    if tables > 1:
        listing.caveats.append(
            Caveat.of(
                "tables",
                None,
                "{name} has {tables} function tables. Only the first is read.",
                name=name,
                tables=tables,
            )
        )
    return listing


def to_profile(listing: Listing, name: str, request: Request, interval_ms: float | None) -> Profile:
    listed = sum(listing.exclusive.values())
    total = listed if listing.total is None else listing.total
    if not total:
        raise KernlensError(
            f"{name}: gprofng has no samples of this run. It may have been too short to get one, "
            "or the function table is cut off."
        )
    run = Run()
    profile = Profile("", "gprofng", [CPU_TIME], [run], listing.losses, listing.caveats)
    interval_ms = interval_ms if interval_ms and interval_ms >= 1e-3 else None
    # Each row is rounded to 1 ms, so the rows can miss the total by that much.
    rounding = abs(total - listed) <= listing.rows / 2 + 1
    if listed > total and not rounding:
        raise KernlensError(
            f"{name}: its rows add up to {listed / 1000:.3f} s, but its total is "
            f"{total / 1000:.3f} s. Save the output of `gprofng display text -functions` again."
        )
    costs = _by_site(listing, request, run)
    scale = min(total / listed, 1) if listed else 1
    for site, time in costs.items():
        samples = round(time / interval_ms) if interval_ms else 0
        run.cost(CPU_TIME, site).add_bulk(time * scale, samples)
    if total - listed > 1e-6:
        rest = Function("[rounding]" if rounding else sampled_run.NOT_LISTED)
        run.cost(CPU_TIME, rest).add_bulk(total - listed)
    if not rounding:
        profile.caveats.append(sampled_run.rows_missing(name, listed / total))
    every = f"every {interval_ms:.3g} ms, " if interval_ms else ""
    run.facts["sampled"] = f"{every}with{'' if listing.tree else 'out'} stacks"
    sampled_run.check_count(
        profile, request, name, total / (interval_ms or likely_interval_ms(listing))
    )
    return profile


def _unprefixed(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    prefix = None
    for number, line in lines:
        if "\x1b" in line or "&lt;" in line or "&nbsp;" in line or not line.isascii():
            line = repair.clean(line)
        if (start := line.find(TITLE)) >= 0:
            prefix = repair.Prefix(line[:start]) if line[:start].strip() else None
        yield number, (prefix.strip(line) if prefix and start < 0 else line).expandtabs()


def _time_column(heading: list[str], numbers: str, name: str) -> int:
    """Find exclusive CPU seconds among the columns, which `-metrics` can choose and order."""
    top = next((line for line in heading if re.match(r"\s*(Excl|Incl)\.", line)), "")
    starts = [found.start() for found in re.finditer(r"Excl\.|Incl\.|Name", top)]
    below = heading[heading.index(top) :] if top else []
    cells = list(_NUMBER.finditer(numbers))
    for start, end in zip(starts, [*starts[1:], 1 << 30], strict=True) if starts else ():
        title = " ".join(line[start:end] for line in below)
        if title.startswith("Excl.") and re.search("Total|User", title):
            inside = (i for i, cell in enumerate(cells) if cell.end() > start)
            # Pasting can squeeze the spaces, and then only the first column is sure.
            if start == starts[0] and re.match(r"\s*sec\.", below[-1].replace("CPU", "")):
                return 0
            if "sec." in title and (column := next(inside, None)) is not None:
                return column
    raise KernlensError(
        f"{name}: the table has no column of exclusive CPU seconds. Print it with "
        "`gprofng display text -metrics e.totalcpu -functions`."
    )


def _add_row(listing: Listing, symbol: str, time: float) -> None:
    if symbol.startswith(_TOTAL):
        listing.total = time
    elif time:
        listing.exclusive[symbol] = listing.exclusive.get(symbol, 0) + time
        listing.rows += 1


def _by_site(listing: Listing, request: Request, run: Run) -> dict[Function, float]:
    """Split each function's time among the ops that called it, in the tree's proportions."""
    frame = cache(lambda symbol: _frame(symbol, request.kernel_patterns))
    weights: dict[str, dict[Function, float]] = {}
    stacks: dict[tuple[str, ...], float] = {}
    for path, time in _own_times(listing.tree):
        site = symbols.charged(frame(path[-1]), map(frame, reversed(path[:-1])))
        shares = weights.setdefault(path[-1], {})
        shares[site] = shares.get(site, 0) + time
        if Detail.STACKS in request.detail:
            stacks[tuple(path)] = stacks.get(tuple(path), 0) + time
    costs: dict[Function, float] = {}
    factors = {}
    for symbol, time in listing.exclusive.items():
        shares = weights.get(symbol) or {frame(symbol).function: 1}
        factors[symbol] = time / sum(shares.values())
        for site, weight in shares.items():
            costs[site] = costs.get(site, 0) + weight * factors[symbol]
    for stack, time in stacks.items():
        if stack[-1] in factors:
            names = tuple(frame(symbol).function.name for symbol in stack)
            sampled_run.add(run.stacks, names, time * factors[stack[-1]])
    return costs


def _own_times(tree: list[tuple[int, str, float]]) -> Iterator[tuple[list[str], float]]:
    """Yield each call path with the time spent at its end."""
    open_calls: list[tuple[int, float]] = []
    path: list[str] = []
    for indent, symbol, time in [*tree, (-1, "", 0)]:
        while open_calls and open_calls[-1][0] >= indent:
            own = open_calls.pop()[1]
            if own > 1e-6 and not path[-1].startswith(_TOTAL):
                yield path[path[0].startswith(_TOTAL) :], own
            path.pop()
        if open_calls:
            open_calls[-1] = (open_calls[-1][0], open_calls[-1][1] - time)
        open_calls.append((indent, time))
        path.append(symbol)


def _frame(symbol: str, patterns: Sequence[re.Pattern[str]]) -> symbols.Frame:
    library = None
    for _ in range(2):  # an unresolved address can name its library in both ways
        if found := _LIBRARY.search(symbol):
            symbol, library = symbol[: found.start()], found[1] or found[2]
    symbol = symbol.removesuffix(" [DYNAMIC_FUNCTIONS]").removesuffix(" -- no functions found")
    return symbols.frame_of(symbol, None if library == "Unknown" else library, None, patterns)


def likely_interval_ms(listing: Listing) -> float:
    """Return the longest of gprofng's usual intervals of which the rows are multiples."""
    for interval in INTERVALS_MS:
        gaps = (abs(math.remainder(time, interval)) for time in listing.exclusive.values())
        if all(gap < 1 + interval / 20 for gap in gaps):
            return interval
    return INTERVALS_MS[-1]


def _ms(seconds: str) -> float:
    return round(float(seconds.replace(",", ".")) * 1000, 6)
