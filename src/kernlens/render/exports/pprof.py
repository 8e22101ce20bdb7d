"""pprof's gzipped profile.proto, with a sample type for each metric.

Field numbers are those of https://github.com/google/pprof/blob/main/proto/profile.proto.
"""

import gzip
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import BinaryIO, NamedTuple, TypeAlias, TypeVar

from kernlens.analysis.grouping import members
from kernlens.analysis.selection import Selection
from kernlens.model.costs import Basis, Metric
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Site
from kernlens.render import stacks
from kernlens.render.exports.wire import nested, number, packed, text

_CALLS = Metric("calls", "count", Basis.TIMED)
_Key = TypeVar("_Key", bound=Hashable)


class _Frame(NamedTuple):
    name: str
    file: str = ""
    line: int = 0


_Weights: TypeAlias = dict[tuple[_Frame, ...], float]


class _Numbered(dict[_Key, int]):
    """Gives each new key the next number, from 1."""

    def __missing__(self, key: _Key) -> int:
        self[key] = len(self) + 1
        return len(self)


def write(profile: Profile, selection: Selection, out: BinaryIO) -> list[str]:
    columns = {metric: _weights(profile, selection, metric) for metric in profile.metrics}
    if recorded := stacks.call_stacks(profile, selection):
        columns[profile.metric] = {tuple(map(_Frame, s)): n for s, n in recorded.items()}
    elif profile.calls is not None:
        columns[profile.metric], columns[_CALLS] = defaultdict(int), defaultdict(int)
        for origin, site, cost in members(profile, selection):
            frames = (*_callers(origin, site), *_frames(site))
            columns[profile.metric][frames] += profile.per_run(cost.total)
            columns[_CALLS][frames] += profile.per_run(cost.count)
    notes = stacks.notes_on(profile, selection)
    message = b"".join(_message(columns, [f"kernlens: {profile.label}", *notes]))
    out.write(gzip.compress(message, compresslevel=6, mtime=0))
    return notes


def _weights(profile: Profile, selection: Selection, metric: Metric) -> _Weights:
    """Put each site's cost on its source lines, and what they don't explain on the site."""
    costs = selection.costs(profile, metric)
    weights: _Weights = defaultdict(int)
    on_lines: dict[Site, float] = defaultdict(int)
    for run in profile.runs:
        for line, counts in run.lines.items():
            if counts[metric] and line.function in costs:
                leaf = _Frame(line.function.name, line.file or "", line.number)
                weights[*_frames(line.function)[:-1], leaf] += counts[metric]
                on_lines[line.function] += counts[metric]
    for site, cost in costs.items():
        if not math.isclose(cost.total, on_lines[site], rel_tol=1e-14):
            weights[_frames(site)] += cost.total - on_lines[site]
    return {frames: profile.per_run(total) for frames, total in weights.items()}


def _callers(origin: Origin, site: Site) -> Iterator[_Frame]:
    """The line's frame has its file and number, so that `pprof -list` shows the script."""
    for name in stacks.callers(origin, site):
        on_line = name == origin.line
        yield _Frame(name, origin.file or "", origin.number or 0) if on_line else _Frame(name)


def _frames(site: Site) -> tuple[_Frame, ...]:
    *groups, leaf = stacks.path_of(site)
    if isinstance(site, Function):
        return (*map(_Frame, groups), _Frame(leaf, site.file or ""))
    # pprof ranks by the innermost frame, which must therefore say what it is.
    return (*map(_Frame, groups), _Frame(f"{site.op} {leaf}"))


def _message(columns: dict[Metric, _Weights], comments: list[str]) -> Iterator[bytes]:
    strings: _Numbered[str] = _Numbered()
    locations: _Numbered[_Frame] = _Numbered()
    functions: _Numbered[tuple[str, str]] = _Numbered()
    samples = dict.fromkeys(frames for weights in columns.values() for frames in weights)
    names = [strings[metric.name.removesuffix("_ms")] for metric in columns]
    values = []
    for name, (metric, weights) in zip(names, columns.items(), strict=True):
        unit, factor = stacks.integer_unit(metric)
        yield nested(1, number(1, name), number(2, strings[unit]))  # sample_type
        values.append(list(stacks.rounded((weights.get(s, 0) for s in samples), factor)))
    for frames, row in zip(samples, zip(*values, strict=True), strict=True):
        yield nested(2, packed(1, (locations[f] for f in reversed(frames))), packed(2, row))
    # A mapping that has functions, files and lines keeps pprof from looking for a binary.
    yield nested(3, number(1, 1), number(7, True), number(8, True), number(9, True))
    for frame, location in locations.items():
        line = nested(4, number(1, functions[frame.name, frame.file]), number(2, frame.line))
        yield nested(4, number(1, location), number(2, 1), line)
    for (title, file), function in functions.items():
        source = number(4, strings[file]) if file else b""
        yield nested(5, number(1, function), number(2, strings[title]), source)
    yield packed(13, (strings[comment] for comment in comments))
    yield number(14, names[0])  # default_sample_type
    yield from (text(6, string) for string in ("", *strings))
