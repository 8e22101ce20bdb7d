"""Timed ops under the source lines that asked for them, in the form of a profile of functions."""

from collections import Counter
from dataclasses import replace

from kernlens.analysis.selection import Selection
from kernlens.model.profile import Profile, Run, SourceLine
from kernlens.model.sites import Function

NO_LINE = Function("(on no line)")
NOT_SELECTED = Function("(not selected)")
"""It is never listed, but keeps shares those of the whole."""


def by_source_file(profile: Profile, selection: Selection) -> Profile:
    """A probe knows a line's file and not its function, so each file stands for a function."""
    metric, runs = profile.metric, []
    for run in profile.runs:
        runs.append(by_file := replace(run, costs={}, origins={}, lines={}))
        _add_costs(by_file, run, profile, selection)
    return replace(profile, metrics=[metric], runs=runs, companions=[])


def _add_costs(into: Run, run: Run, profile: Profile, selection: Selection) -> None:
    for origin, site, cost in run.by_origin(profile.metric):
        if not selection.accepts(site):
            function = NOT_SELECTED
        elif origin.file and origin.number:
            function = Function(origin.file.rpartition("/")[2], file=origin.file)
            line = SourceLine(function, origin.file, origin.number)
            into.lines.setdefault(line, Counter()).update({profile.metric: cost.total})
        else:
            function = NO_LINE
        into.cost(profile.metric, function).add_bulk(cost.total, cost.count)
