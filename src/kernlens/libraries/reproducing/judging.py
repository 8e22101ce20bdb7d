"""Each library's time against that of the one before it, by the rules of `compare` and `ab`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.analysis.compare.verdicts import passed
from kernlens.analysis.significance import Verdict, judge
from kernlens.libraries.reproducing.jobs import Loaded
from kernlens.libraries.reproducing.result import Change, Result, Row
from kernlens.libraries.versions import parse_version


def chain(libraries: Sequence[Loaded]) -> list[int]:
    """Return the order of comparison: of two, as given; of more, from the oldest version."""
    places = range(len(libraries))
    if len(libraries) < 3:
        return list(places)
    return sorted(places, key=lambda place: parse_version(libraries[place].version) or ())


def judge_rows(rows: Sequence[Row], order: Sequence[int], risk: float) -> list[Change]:
    """Set each result's change, and return them all."""
    replicated, changes = [], []
    for against, old, new in _pairs(rows, order):
        ratio = (new.time_ms or 0) / (old.time_ms or 1)
        new.change = Change(against, ratio, _by_threshold(old, new))
        changes.append(new.change)
        if min(len(old.launches_ms), len(new.launches_ms)) > 1:
            replicated.append((new.change, (old.launches_ms, new.launches_ms)))
    judgements = judge([samples for _, samples in replicated], risk)
    for (change, _), judgement in zip(replicated, judgements, strict=True):
        change.verdict = judgement.verdict
        change.interval = judgement.covering(change.ratio).interval
    return changes


def _pairs(rows: Sequence[Row], order: Sequence[int]) -> Iterator[tuple[int, Result, Result]]:
    for row in rows:
        timed = [place for place in order if row.results[place].time_ms]
        for before, after in pairwise(timed):
            yield before, row.results[before], row.results[after]


def _by_threshold(old: Result, new: Result) -> Verdict:
    thresh = CompareOptions().thresh
    typical = passed(old.time_ms or 0, new.time_ms or 0, thresh)
    fastest = passed(old.best_ms or 0, new.best_ms or 0, thresh)
    return typical if typical is fastest else Verdict.INCONCLUSIVE
