"""The union of some stretches of time."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Times: TypeAlias = NDArray[np.float64]


class Union:
    def __init__(self, start: Times, end: Times) -> None:
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.maximum.accumulate(end[order])
        opens = np.ones(len(start), dtype=bool)
        opens[1:] = start[1:] > reach[:-1]
        self.start: Times = start[opens]
        self.end: Times = reach[np.roll(opens, -1)]
        self.opener = order[opens]
        """Which of the given stretches begins each of the union's."""

    @property
    def length(self) -> float:
        return float((self.end - self.start).sum())

    def within(self, start: Times, end: Times) -> Times:
        """Return how much of each given stretch the union covers."""
        return self._before(end) - self._before(start)

    def _before(self, time: Times) -> Times:
        if not len(self.start):
            return np.zeros(len(time))
        lengths = self.end - self.start
        last = np.maximum(np.searchsorted(self.start, time, side="right") - 1, 0)
        covered: Times = (np.cumsum(lengths) - lengths)[last]
        return covered + np.clip(time - self.start[last], 0, lengths[last])
