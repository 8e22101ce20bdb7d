"""The one loop of rounds: every arm runs once a round, in an order that cancels drift."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernlens.analysis.significance import EARLY_ROUNDS, balanced_order

FEWEST = 2
"""With fewer rounds, noise can't be measured."""


@dataclass
class Rounds:
    """Iterate over it for each round's order of the arms, and leave the loop to stop early."""

    arms: int
    planned: int
    max_time: float | None = None
    """In seconds. After the fewest rounds, none starts that would end later."""
    looks: tuple[int, ...] = EARLY_ROUNDS
    """The rounds after which it may stop. Each look is a chance for a false alarm."""
    fewest: int = FEWEST
    number: int = field(default=0, init=False)
    """Of the round in hand, from 1; after the loop, of the last."""
    out_of_time: bool = field(default=False, init=False)
    _started: float = field(default=0.0, init=False)

    def __iter__(self) -> Iterator[list[int]]:
        self._started = time.monotonic()
        for order in balanced_order(self.arms, self.planned):
            if self.max_time and self.number >= self.fewest:
                self.out_of_time = (self.number + 1) * self.seconds_each > self.max_time
                if self.out_of_time:
                    return
            self.number += 1
            yield order

    @property
    def may_stop(self) -> bool:
        """Whether to look at the result, at a stricter risk, once this round is done."""
        return self.number in self.looks and self.number < self.planned

    @property
    def seconds_each(self) -> float:
        return (time.monotonic() - self._started) / self.number
