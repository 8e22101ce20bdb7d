"""The table of functions that cg_annotate and callgrind_annotate print.

It leaves out functions under a threshold, so they are summed in one row. Source lines are not read.
"""

import re
from collections.abc import Iterator

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.readers.logs import repair
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.valgrind.callgrind_format import UNKNOWN, Counts, Dump, Part, Place, added
from kernlens.readers.valgrind.reader import to_profile

_NOT_LISTED = "[not listed]"
_TOTALS = "PROGRAM TOTALS"
# Since Valgrind 3.21, a column's title is padded with underscores.
_HEADING = re.compile(
    r"(?<![^\s:>|-])((?:[A-Za-z]\w{0,60} +){1,64})(file:function|function:file)\s*$"
)
_FACT = re.compile(r"(Command|Profiled target|Events shown|(?:I1|D1|L2|LL) cache): +(\S.*)")
_CELL = re.compile(
    r"\s*(-?\d{1,3}(?:,\d{3}){0,8}|-?\d{1,25}|\.)(?: *\([-\d.%, na/]{1,40}\))?(?=\s|$)"
)
_LIBRARY = re.compile(r" \[([/?][^]]*)\]$")
_COLON = re.compile(r"(?<!:):(?!:)")
_RULE = re.compile(r"\s*-{20,}\s*")
_LONGEST_LINE = 1 << 13
_NOTABLE_SHARE = 0.02


def detect(head: bytes) -> bool:
    lines = (line[:_LONGEST_LINE] for line in head.decode(errors="replace").split("\n"))
    return any(_HEADING.search(repair.clean(line)) for line in lines if "file" in line)


def read(source: Source, request: Request) -> Profile:
    dump = Dump()
    lines = ((number, _plain(line)) for number, line in source.lines())
    total_line, prefix, by_file = _read_opening(lines, dump)
    _read_rows(((n, prefix.strip(line)) for n, line in lines), dump, source.name, by_file)
    if not dump.costs:
        raise KernlensError(
            f"{source.name}: it has no row under a `file:function` heading. Give all of "
            "cg_annotate's output, or the raw file, such as cachegrind.out.1234."
        )
    listed: Counts = []
    for counts in dump.costs.values():
        listed = added(listed, counts)
    stated = _cells(prefix.strip(total_line), len(dump.events))
    total = stated[0] if stated else listed
    rest = added(total, [-count for count in listed])
    is_difference = any(count < 0 for counts in dump.costs.values() for count in counts)
    if rest[0] < 0 and not is_difference:
        raise KernlensError(
            f"{source.name}: its rows add up to more than its total, as they do with "
            "--inclusive=yes. Print it without that, or give the raw file."
        )
    if any(rest):
        dump.costs[Place(UNKNOWN, UNKNOWN, _NOT_LISTED, UNKNOWN)] = rest
    dump.parts = [Part([*range(len(dump.events))], total, total, total)]
    profile = to_profile(dump, source, request)
    profile.format = "cg-annotate"
    if not stated:
        profile.incomplete = True
        text = "it has no PROGRAM TOTALS, so shares are of the rows that it lists."
        profile.caveats.append(Caveat.of("no-total", source.name, text))
    elif total[0] > 0 and rest[0] > _NOTABLE_SHARE * total[0]:
        text = "the table lists only {share:.0%} of its total. The rest is under [not listed]."
        share = listed[0] / total[0]
        profile.caveats.append(Caveat.of("rows-missing", source.name, text, share=share))
    return profile


def _plain(line: str) -> str:
    # In `char**` the stars are not emphasis.
    return "**".join(map(repair.clean, line[:_LONGEST_LINE].split("**"))).expandtabs()


def _read_opening(lines: Iterator[tuple[int, str]], dump: Dump) -> tuple[str, repair.Prefix, bool]:
    """Read up to the first table. Return the line of totals, and how the table is written."""
    total_line = ""
    shown: list[str] = []
    for _, line in lines:
        if _TOTALS in line:
            total_line = line
        elif fact := _FACT.search(line):
            if fact[1] == "Events shown":
                shown = fact[2].split()
            elif fact[1].endswith("cache"):
                dump.descriptions[fact[1]] = fact[2]
            else:
                dump.command = fact[2].partition(" (PID ")[0].strip()
                dump.callgrind = fact[1] == "Profiled target"
        elif "file" in line and (heading := _HEADING.search(line)):
            titles = [title.rstrip("_") for title in heading[1].split()]
            dump.events = list(dict.fromkeys(titles[-len(shown) :]))
            before = line[: heading.start()]
            prefix = repair.Prefix(before.rstrip() + " " if before.endswith(" ") else before)
            return total_line, prefix, heading[2] == "file:function"
    return total_line, repair.Prefix(""), True


def _read_rows(lines: Iterator[tuple[int, str]], dump: Dump, name: str, by_file: bool) -> None:
    """Since Valgrind 3.21, a file with several functions has its total, and then a row for each."""
    outer, started = None, False
    for number, line in lines:
        if _RULE.fullmatch(line) and started:
            break
        line = line.strip()
        nested = not line.startswith(("<", ">"))
        if not (row := _cells(line.lstrip("<> "), len(dump.events))) or not row[1]:
            if re.match(r"[<> ]*\d[\d,]*(?: +[(\d]|$)", line):
                dump.losses.add(name, number, "a row is cut short")
            continue
        counts, label = row
        started = True
        if label.startswith(("< ", "> ")):  # a caller or a callee, from --tree
            continue
        label = label.removeprefix("* ").strip()
        if label.endswith(":"):
            outer = label
            continue
        outer = outer if nested else None
        place = _place(f"{outer or ''}{label}", by_file)
        dump.costs[place] = added(dump.costs.get(place, []), counts)
        if len(dump.costs) > limits.DISTINCT_SITES:
            raise KernlensError(
                f"{name}: it has more than {limits.DISTINCT_SITES:,} functions. Raise --threshold."
            )


def _cells(line: str, width: int) -> tuple[Counts, str] | None:
    counts, end = [], 0
    for _ in range(width):
        if not (cell := _CELL.match(line, end)):
            return None
        counts.append(0 if cell[1] == "." else int(cell[1].replace(",", "")))
        end = cell.end()
    return counts, line[end:].strip()


def _place(label: str, by_file: bool) -> Place:
    library = UNKNOWN
    if found := _LIBRARY.search(label):
        label, library = label[: found.start()], found[1]
    colons = [colon.start() for colon in _COLON.finditer(label)]
    if not colons:
        return Place(library, UNKNOWN, label, UNKNOWN)
    at = colons[0 if by_file else -1]
    file, function = (label[:at], label[at + 1 :])[:: 1 if by_file else -1]
    function = re.sub(r"'\d+$", "", function)  # the depth of a recursion
    return Place(library, file, function, file)
