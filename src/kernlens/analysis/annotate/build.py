"""Putting the costs of ops, of samples, or of a simulation beside the source."""

import posixpath
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from kernlens.analysis import disagreement, simulated
from kernlens.analysis.annotate.annotation import AnnotatedFunction, Annotation, Line, Listing
from kernlens.analysis.annotate.ops import NO_LINE, NOT_SELECTED, by_source_file
from kernlens.analysis.annotate.sources import SourceFile, Sources, SourceSearch, normal
from kernlens.analysis.grouping import has_origins, is_device_work
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function
from kernlens.model.symbols import plain_name

DEFAULT_THRESHOLD = 0.1
_ROUNDING = 1e-9


@dataclass(frozen=True)
class AnnotateOptions:
    search: SourceSearch = field(default_factory=SourceSearch)
    context: int = 3
    functions: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    show: tuple[str, ...] = ()
    sort: str | None = None
    top: int | None = None
    threshold: float | None = None
    """In percent. The default is 0.1, or 0 if functions or files were asked for by name."""


@dataclass
class _Gathered:
    function: Function
    members: set[Function] = field(default_factory=set)
    costs: Counter[Metric] = field(default_factory=Counter)
    files: dict[str, dict[int, Counter[Metric]]] = field(default_factory=dict)


def annotate(profiles: Sequence[Profile], options: AnnotateOptions | None = None) -> Annotation:
    """Take one profile read with Detail.LINES, or a simulated and a sampled one."""
    options = options or AnnotateOptions()
    options.selection.require_match(*(p for main in profiles for p in (main, *main.companions)))
    by_name = bool(options.functions or options.selection or options.search.files)
    profiles = _usable(profiles, options)
    if profiles[0].metric.basis is Basis.TIMED:  # it has been selected from, op by op
        options = replace(options, selection=Selection())
    totals = {metric: p.total(metric) for p in profiles for metric in p.metrics}
    shown, rank = _columns(profiles, options)
    entries = _gather(profiles)
    users: dict[str, Counter[int]] = {}
    for entry in entries:
        for file, lines in entry.files.items():
            users.setdefault(file, Counter()).update(lines.keys())
    last_lines = {file: max(numbers) for file, numbers in users.items()}
    runs = [run for profile in profiles for run in profile.runs]
    sources = Sources(options.search, last_lines, runs)
    asked = _asked_for(entries, options)
    if sources.named:
        asked = [entry for entry in asked if sources.named.keys() & entry.files]
    if not asked:
        raise KernlensError("No function is in all that was asked for. Ask for less.")
    asked.sort(key=lambda e: (e.function == NO_LINE, -e.costs[rank], -e.costs[profiles[0].metric]))
    default = 0 if by_name else DEFAULT_THRESHOLD
    least = (default if options.threshold is None else options.threshold) / 100
    # Beside a sampler, what is large in only one of the two is just what the user is after.
    judges = [rank, profiles[0].metric] if len(profiles) > 1 else [rank]
    kept = [t for t in asked if any(abs(t.costs[m]) >= least * abs(totals[m]) for m in judges)]
    functions = [_annotated(t, sources, users, rank, options.context) for t in kept[: options.top]]
    result = Annotation(profiles, totals, shown, rank, functions, len(asked) - len(functions))
    if len(profiles) > 1:
        both = result.side_by_side = disagreement.side_by_side(profiles[0], profiles[1])
        if by_name:
            names = {entry.function.name for entry in asked}
            both.functions = {name: c for name, c in both.functions.items() if name in names}
    return result


def _usable(given: Sequence[Profile], options: AnnotateOptions) -> list[Profile]:
    """Return the profiles of functions, the simulated one first."""
    profiles = []
    for main in given:
        every = (main, *main.companions)
        parts = [p for p in every if p.metric.basis is not Basis.TIMED]
        # On a GPU the kernels' time is what a line costs; the host only launches them.
        by_line = sorted(
            (p for p in every if has_origins(p, "line")),
            key=lambda p: not is_device_work(p),
        )
        if by_line and len(given) == 1:
            named = [*options.functions, *(path.name for path in options.search.files)]
            return [by_source_file(by_line[0], options.selection, named)]
        if not parts:
            raise KernlensError(
                f"{main.label} ({main.format}) times whole kernels and has no source lines. "
                "Use `kernlens profile` on a PyTorch script, or `kernlens record` with "
                "cachegrind or perf on a compiled program."
            )
        profiles += parts
    labels = " and ".join(profile.label for profile in profiles)
    if len({profile.metric.basis for profile in profiles}) < len(profiles):
        raise KernlensError(
            f"annotate takes one input, or a simulated and a sampled one, but got {labels}. "
            "For the difference between two runs, use `kernlens compare`."
        )
    if not any(run.lines for profile in profiles for run in profile.runs):
        raise KernlensError(
            f"There are no source lines in {labels}. Build the program with -g, and use "
            "`kernlens record` with cachegrind, callgrind or perf. If this is a printed report, "
            "give the raw file that it was printed from."
        )
    return sorted(profiles, key=lambda profile: profile.metric.basis is Basis.SAMPLED)


def _columns(profiles: list[Profile], options: AnnotateOptions) -> tuple[list[Metric], Metric]:
    first, last = profiles[0], profiles[-1]
    recorded = {metric.name: metric for profile in profiles for metric in profile.metrics}
    for name in filter(None, (*options.show, options.sort)):
        if name not in recorded:
            raise simulated.not_recorded(first, name)
    shown = [recorded[name] for name in options.show]
    rank = recorded[options.sort] if options.sort else next(iter(shown), last.metric)
    if not shown:
        shown = [first.metric, *filter(None, [recorded.get("D1mr")])]
    sampled = [] if first is last else [last.metric]
    return list(dict.fromkeys([*shown, rank, *sampled])), rank


def _gather(profiles: list[Profile]) -> list[_Gathered]:
    entries: dict[Hashable, _Gathered] = {}

    @cache
    def entry_of(function: Function) -> _Gathered:
        key: Hashable = function.name, function.library, function.file
        named = function
        if len(profiles) > 1:
            key = disagreement.shared_name(function)
            named = replace(function, name=key)
        entry = entries.setdefault(key, _Gathered(named))
        entry.members.add(function)
        return entry

    for profile in profiles:
        for metric in profile.metrics:
            for site, cost in profile.pooled(metric).items():
                if isinstance(site, Function) and cost.total and site != NOT_SELECTED:
                    entry_of(site).costs.update({metric: profile.per_run(cost.total)})
        _add_lines(profile, entry_of)
    return list(entries.values())


def _add_lines(profile: Profile, entry_of: Callable[[Function], _Gathered]) -> None:
    sums: dict[tuple[Function, str], dict[int, Counter[Metric]]] = {}
    for run in profile.runs:
        for (function, file, number), costs in run.lines.items():
            if file and number > 0:
                sums.setdefault((function, file), {}).setdefault(number, Counter()).update(costs)
    earlier = {function: list(entry_of(function).files) for function, _ in sums}
    for (function, file), lines in sums.items():
        name = normal(file)
        if profile.metric.basis is Basis.SAMPLED:
            name = _counterpart(name, earlier[function])
        into = entry_of(function).files.setdefault(name, {})
        for number, costs in lines.items():
            means = {metric: profile.per_run(cost) for metric, cost in costs.items()}
            into.setdefault(number, Counter()).update(means)


def _counterpart(file: str, known: list[str]) -> str:
    """Take a function's file of the same name as the same file, built in another folder."""
    alike = [other for other in known if posixpath.basename(other) == posixpath.basename(file)]
    return alike[0] if len(alike) == 1 else file


def _asked_for(entries: list[_Gathered], options: AnnotateOptions) -> list[_Gathered]:
    selected = [t for t in entries if any(map(options.selection.accepts, t.members))]
    if not options.functions:
        return selected
    chosen: dict[int, _Gathered] = {}
    for name in options.functions:
        holders = [t for t in selected if any(name in f.name or name == f.id for f in t.members)]
        exact = [
            entry
            for entry in holders
            if any(name in (f.name, f.id, plain_name(f.name)) for f in entry.members)
        ]
        if not holders:
            raise KernlensError(
                f"No function that ran has {name!r} in its name. If it was inlined, its lines are "
                "under its caller: give its file as a SOURCE. `kernlens summary` lists the names."
            )
        chosen |= {id(entry): entry for entry in exact or holders}
    return list(chosen.values())


def _annotated(
    entry: _Gathered, sources: Sources, users: dict[str, Counter[int]], rank: Metric, context: int
) -> AnnotatedFunction:
    files = [file for file in entry.files if not sources.named or file in sources.named]
    unplaced, unlisted = entry.costs.copy(), Counter[Metric]()
    for file, lines in entry.files.items():
        for costs in lines.values():
            unplaced.subtract(costs)
            if file not in files:
                unlisted.update(costs)
    files.sort(key=lambda file: -sum(costs[rank] for costs in entry.files[file].values()))
    return AnnotatedFunction(
        entry.function,
        entry.costs,
        [_listing(sources.get(file), entry.files[file], users[file], context) for file in files],
        {m: cost for m, cost in unplaced.items() if abs(cost) > _noise(entry.costs[m])},
        unlisted,
    )


def _noise(total: float) -> float:
    return 0 if isinstance(total, int) else abs(total) * _ROUNDING


def _listing(
    source: SourceFile, costs: dict[int, Counter[Metric]], users: Counter[int], context: int
) -> Listing:
    """`users` says how many functions have a cost on each line of the file."""
    numbers = set(costs)
    reached = 0
    for number in sorted(costs):
        start = max(number - context, reached + 1)
        reached = min(number + context, len(source.lines))
        numbers.update(range(start, reached + 1))
    lines = [
        Line(number, source.text(number), costs.get(number, {}), users[number] > (number in costs))
        for number in sorted(numbers)
    ]
    return Listing(source, lines)
