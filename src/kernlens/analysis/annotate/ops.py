"""Timed ops under the source lines that asked for them, in the form of a profile of functions."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from kernlens.analysis.selection import Selection
from kernlens.model.profile import Profile, Run, SourceLine
from kernlens.model.sites import Function

NO_LINE = Function("(on no line)")
NOT_SELECTED = Function("(not selected)")
"""It is never listed, but keeps shares those of the whole."""


def by_source_file(profile: Profile, selection: Selection, named: Collection[str]) -> Profile:
    """A probe knows a line's file and not its function, so each file stands for a function.

    An installed package's cost stands on the user's line that called it, unless the package's
    file is among the `named`.
    """
    metric, runs = profile.metric, []
    for run in profile.runs:
        runs.append(by_file := replace(run, costs={}, origins={}, lines={}))
        _add_costs(by_file, run, profile, selection, named)
    return replace(profile, metrics=[metric], runs=runs, companions=[])


def _add_costs(
    into: Run, run: Run, profile: Profile, selection: Selection, named: Collection[str]
) -> None:
    for origin, site, cost in run.by_origin(profile.metric):
        file, number = origin.file, origin.number
        if origin.caller and not any(name in _name(file or "") for name in named):
            file, number = origin.caller
        if not selection.accepts(site):
            function = NOT_SELECTED
        elif file and number:
            function = Function(_name(file), file=file)
            line = SourceLine(function, file, number)
            into.lines.setdefault(line, Counter()).update({profile.metric: cost.total})
        else:
            function = NO_LINE
        into.cost(profile.metric, function).add_bulk(cost.total, cost.count)


def installed_files(profile: Profile) -> list[str]:
    """Return the names of the packages' files that asked for ops, the costliest first."""
    costs = Counter[str]()
    for run in profile.runs:
        for origin, _, cost in run.by_origin(profile.metric):
            if origin.caller and origin.file:
                costs.update({_name(origin.file): cost.total})
    return [name for name, _ in costs.most_common()]


def _name(file: str) -> str:
    return file.rpartition("/")[2]
