"""Raw Cachegrind and Callgrind files. Simulated, so they have counts of events and no times."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis, Cost, Metric, Spread
from kernlens.model.profile import Detail, Profile, Run, SourceLine
from kernlens.model.sites import Function
from kernlens.model.symbols import JIT_LIBRARY, function_of
from kernlens.readers import perf_map
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.valgrind.callgrind_format import (
    HEADER_KEYS,
    UNKNOWN,
    Counts,
    Dump,
    Part,
    Place,
    added,
    parse,
)

_UNITS = {"Ir": "instructions", "Dr": "reads", "Dw": "writes", "Bc": "branches", "Bi": "branches"}
_PACKED = (".gz", ".zst", ".xz", ".bz2")
_MISSES = re.compile(r"[ID][12L]d?m[rw]")
_FIRST_WORD = re.compile(rb"(?:^|[\r\n])[ \t]*([^#\s][^:\r\n]{0,20})")
_CACHE = re.compile(r"([0-9]{1,12}) B, ([0-9]+) B, (direct-mapped|[0-9]+-way)")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_TRANSLATION_UNIT = re.compile(r"\.(?:c|cc|cp|cpp|cxx|c\+\+|cu|m|mm|s|asm|f|f[0-9]{2}|for)$", re.I)
# Shared by all costs, which would otherwise be three times the size. Nothing adds a call to it.
_NO_CALLS = Spread()


def detect(head: bytes) -> bool:
    if not re.search(rb"(?:^|[\r\n])[ \t]*events:", head):
        return False
    first = _FIRST_WORD.search(head)
    # Under a title, it takes a function to tell it from a program's own output.
    return bool(first and first[1] in HEADER_KEYS) or bool(re.search(rb"[\r\n][ \t]*fn=", head))


def read(source: Source, request: Request) -> Profile:
    return to_profile(parse(source, keep_lines=Detail.LINES in request.detail), source, request)


def to_profile(dump: Dump, source: Source, request: Request) -> Profile:
    metrics = [Metric(name, _unit(name), Basis.SIMULATED) for name in dump.events]
    main = next((metric for metric in metrics if metric.name == "Ir"), metrics[0])
    caveats = [
        Caveat.of("doubtful-totals", source.name, "{doubt}", doubt=doubt)
        for doubt in dict.fromkeys(_doubts(dump))
    ]
    run = Run(
        costs={metric: {} for metric in metrics},
        command=dump.command or None,
        version=(dump.creator or "").partition("callgrind-")[2] or None,
        processes=max(len(dump.pids), 1),
        facts=dict(_caches(dump)),
        source_digests=_source_digests(request),
    )
    jit = perf_map.PerfMap()
    if any(map(_is_jit, dump.costs)) and (path := _map_path(source, dump, request)):
        try:
            jit = perf_map.read(path)
            run.facts["JIT names"] = f"from {path}"
        except KernlensError as problem:
            caveats.append(
                Caveat.of(
                    "no-jit-names",
                    None,
                    "JIT code keeps its bare addresses. {problem}",
                    problem=problem,
                )
            )
    function_at = _namer(dump, metrics.index(main), jit, request)
    _add_costs(run, dump, function_at, main)
    _add_lines(run, dump, function_at)
    name = "callgrind" if dump.callgrind else "cachegrind"
    ordered = list(dict.fromkeys([main, *metrics]))
    cut = any(_is_cut(dump, part) for part in dump.parts)
    return Profile("", name, ordered, [run], dump.losses, caveats, incomplete=cut)


def _unit(event: str) -> str:
    if event in ("Bcm", "Bim"):
        return "mispredictions"
    return "misses" if _MISSES.fullmatch(event) else _UNITS.get(event, "events")


def _add_costs(
    run: Run, dump: Dump, function_at: Callable[[Place], Function], main: Metric
) -> None:
    totals: dict[Function, Counts] = {}
    for place, counts in dump.costs.items():
        function = function_at(place)
        totals[function] = added(totals[function], counts) if function in totals else counts
    for function, counts in totals.items():
        for (metric, costs), count in zip_longest(run.costs.items(), counts):
            if count or metric is main:
                costs[function] = Cost(0, count or 0, _NO_CALLS, _NO_CALLS)


def _add_lines(run: Run, dump: Dump, function_at: Callable[[Place], Function]) -> None:
    metrics = list(run.costs)
    while dump.lines:
        place, lines = dump.lines.popitem()
        function, file = function_at(place), _known(place.file)
        for number, counts in lines.items():
            # Line 0 stands for code that the compiler gave no line.
            if file and number > 0 and any(counts):
                line = run.lines.setdefault(SourceLine(function, file, number), Counter())
                line.update({m: count for m, count in zip(metrics, counts, strict=False) if count})


def _namer(
    dump: Dump, main_column: int, jit: perf_map.PerfMap, request: Request
) -> Callable[[Place], Function]:
    homes = _homes(dump, main_column)

    @cache
    def named(name: str, library: str, file: str) -> Function:
        function = function_of(name, _known(library), _known(file), request.kernel_patterns)
        # Valgrind's own name keeps overloads and clones apart, as cg_annotate does.
        return function if function.name == name else replace(function, name=name)

    def function_at(place: Place) -> Function:
        if jit and _is_jit(place) and (name := jit.name_at(int(place.function, 16))):
            return named(name, JIT_LIBRARY, UNKNOWN)
        return named(place.function, place.library, homes.get(place, place.home))

    return function_at


def _homes(dump: Dump, column: int) -> dict[Place, str]:
    """Return the file of the function that each place belongs to, where it has several files.

    Cachegrind lists inlined code under its header, just as it lists two static functions of one
    name under their files. Only several .c-like files, or a nameless one, show the second case.
    Callgrind lists a function under the file of its first instruction, which may be inlined too.
    """
    functions: dict[Hashable, list[Place]] = {}
    for place in dump.costs:
        if not dump.callgrind and place.function != UNKNOWN:
            functions.setdefault(place.function, []).append(place)
        elif dump.callgrind and not _is_unit(place.home):
            functions.setdefault((place.library, place.home, place.function), []).append(place)
    homes: dict[Place, str] = {}
    for places in functions.values():
        if len(places) > 1 and len(units := [p for p in places if _is_unit(p.file)]) <= 1:
            home = max(units or places, key=lambda place: dump.costs[place][column : column + 1])
            homes |= dict.fromkeys(places, home.file)
    return homes


def _is_unit(file: str) -> bool:
    return file == UNKNOWN or bool(_TRANSLATION_UNIT.search(file))


def _known(name: str) -> str | None:
    return None if name == UNKNOWN else name


def _is_jit(place: Place) -> bool:
    """In a library without symbols, an address is an offset, which no perf map describes."""
    return place.library == UNKNOWN and bool(_ADDRESS.fullmatch(place.function))


def _map_path(source: Source, dump: Dump, request: Request) -> Path | None:
    by_pid = [f"perf-{pid}.map" for pid in dump.pids] if len(dump.pids) == 1 else []
    if request.recorded is not None:  # it has its own copies, and process ids come round again
        kept: list[Path] = request.recorded["side_files"].get("perf_map", [])
        return next((path for path in kept if path.stem in by_pid), None)
    paths: list[Path] = []
    if source.path:
        own = source.path.with_suffix("") if source.path.suffix in _PACKED else source.path
        names = [*by_pid, f"{own.name}.map"]
        if own.suffix == ".out":
            names.append(f"{own.stem}.map")
        paths += [own.with_name(name + end) for name in names for end in ("", ".gz")]
    paths += [Path("/tmp", name) for name in by_pid]
    return next(filter(os.path.isfile, paths), None)


def _source_digests(request: Request) -> dict[str, str]:
    digests = request.recorded["details"].get("source_digests") if request.recorded else None
    if not isinstance(digests, dict):
        return {}
    return {file: digest for file, digest in digests.items() if isinstance(digest, str)}


def _caches(dump: Dump) -> Iterator[tuple[str, str]]:
    # Old versions describe the caches even when they don't simulate them.
    if not any(map(_MISSES.fullmatch, dump.events)):
        return
    for level in ("I1", "D1", "L2", "LL"):
        if found := _CACHE.match(dump.descriptions.get(f"{level} cache", "")):
            size = int(found[1])
            text = f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"
            yield f"simulated {level} cache", f"{text}, {found[3]}, {found[2]} B lines"


def _closing_total(dump: Dump, part: Part) -> Counts | None:
    return part.totals if dump.callgrind else part.summary


def _is_cut(dump: Dump, part: Part) -> bool:
    return dump.ends_with_total and _closing_total(dump, part) is None


def _doubts(dump: Dump) -> Iterable[str]:
    for number, part in enumerate(dump.parts, 1):
        subject = "it" if len(dump.parts) == 1 else f"part {number}"
        events = [dump.events[column] for column in part.columns]
        # Callgrind's `summary:` is a header, which is 0 after --instr-atstart=no and may be more
        # than the rows hold.
        header = part.summary if dump.callgrind and any(part.summary or ()) else None
        if _is_cut(dump, part):
            yield (
                f"{subject} ends before its total, so it was truncated. These are only the "
                "counts that it holds."
            )
        elif gap := _first_gap(events, part.counted, _closing_total(dump, part)):
            yield (
                f"{subject} is damaged or was edited: its rows do not add up to its own total "
                f"({gap}). The rows are used."
            )
        elif gap := _first_gap(events[:1], part.counted, header, tolerance=0.01):
            yield f"the rows of {subject} do not add up to its summary ({gap}). The rows are used."
        if len(events) < len(dump.events):
            yield "its parts recorded different events, so some totals cover only some parts."
    if not dump.costs:
        yield "it holds no counts. Was instrumentation or collection off for the whole run?"
    if dump.undefined_names:
        yield (
            f"{dump.undefined_names:,} compressed names are used but never defined, so they are "
            "shown as numbers. Lines are missing from the file."
        )


def _first_gap(
    events: list[str], counted: Counts, stated: Counts | None, tolerance: float = 0
) -> str | None:
    if stated is None:
        return None
    pairs = zip_longest(counted, stated, fillvalue=0)
    for event, (rows, total) in zip(events, pairs, strict=False):
        if rows != total and abs(rows - total) > tolerance * abs(rows):
            return f"{event}: {rows:,} in the rows, {total:,} stated"
    return None
