"""From the steps that two programs took in turns to one time for each. docs/ab.md says why."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernlens.analysis import student

_SLOW_START = 1.3
_MOSTLY = 0.9
_RARELY = 0.25
_CONTRADICTS = 1.5
"""In half-widths of the 95% interval: about three standard errors."""


class Timing(NamedTuple):
    number: int
    wall_ms: float
    own_ms: float | None
    """Less the time that its thread waited for a core, where the system says."""
    alone: bool
    """No other thread or process of the program worked."""
    compiled: bool
    turn: int = 0
    faults: int = 0


class Paired(NamedTuple):
    """The same steps of two programs, by the same clock."""

    old: list[float]
    new: list[float]
    turns: list[int]
    first: int
    """The number of the first step."""
    less_waiting: bool
    compiling_ms: tuple[float, float]
    """What each side spent in the steps that were left out because one side compiled."""

    @property
    def ratio(self) -> float:
        return math.fsum(self.new) / math.fsum(self.old)

    def interval(self, luck: float = 0) -> tuple[float, float]:
        """From the spread between turns, and `luck`: that between launches, which they miss."""
        excess = dict.fromkeys(self.turns, 0.0)
        old_total, new_total = math.fsum(self.old), math.fsum(self.new)
        for turn, old, new in zip(self.turns, self.old, self.new, strict=True):
            excess[turn] += new / new_total - old / old_total
        count = len(excess)
        if count < 2:
            return self.ratio / 2, self.ratio * 2
        error = statistics.stdev(excess.values()) * math.sqrt(count)
        factor = math.exp(math.hypot(student.quantile(0.975, count - 1) * error, 1.96 * luck))
        return self.ratio / factor, self.ratio * factor


def pair(old: Mapping[int, Timing], new: Mapping[int, Timing], alike: bool) -> Paired | None:
    """Return None if they have fewer than two steps in common.

    A program with several threads can wait for a core because of itself. So its waiting is taken
    out only if both sides' threads are `alike`, and wall time does not contradict the result.
    """
    both = [(old[number], new[number]) for number in sorted(old.keys() & new.keys())]
    compiling = [(a, b) for a, b in both if a.compiled or b.compiled]
    if len(compiling) > max(_RARELY * len(both), 1):  # then compiling is what a step costs
        compiling = []
    if compiling:
        both = [(a, b) for a, b in both if not (a.compiled or b.compiled)]
    if len(both) < 2:
        return None
    lost = sum(a.wall_ms for a, _ in compiling), sum(b.wall_ms for _, b in compiling)
    wall, own = (_by_clock(both, less_waiting, lost) for less_waiting in (False, True))
    if sum(a.alone and b.alone for a, b in both) >= _MOSTLY * len(both):
        return own
    if not (alike and all(a.own_ms and b.own_ms for a, b in both)):
        return wall
    doubt = math.log(wall.interval()[1] / wall.ratio)
    return own if abs(math.log(own.ratio / wall.ratio)) < _CONTRADICTS * doubt else wall


def _by_clock(
    both: Sequence[tuple[Timing, Timing]], less_waiting: bool, compiling_ms: tuple[float, float]
) -> Paired:
    old, new = (
        [(less_waiting and timing.own_ms) or timing.wall_ms for timing in side]
        for side in zip(*both, strict=True)
    )
    cut = max(_warmup(old), _warmup(new))
    turns = [timing.turn for timing, _ in both[cut:]]
    return Paired(old[cut:], new[cut:], turns, both[cut][0].number, less_waiting, compiling_ms)


def _warmup(times: Sequence[float]) -> int:
    limit, most = _SLOW_START * statistics.median(times), len(times) // 4
    return next((place for place, ms in enumerate(times[:most]) if ms < limit), most)
