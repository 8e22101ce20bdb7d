"""What is measured, and how much of it a site cost. Costs are exclusive, and they merge."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Basis(StrEnum):
    """How a number was obtained. Numbers on different bases are never added."""

    TIMED = "timed"
    SAMPLED = "sampled"
    SIMULATED = "simulated"


class Metric(NamedTuple):
    name: str
    unit: str
    basis: Basis


EXEC_TIME = Metric("exec_ms", "ms", Basis.TIMED)
CREATE_TIME = Metric("create_ms", "ms", Basis.TIMED)
CPU_TIME = Metric("cpu_ms", "ms", Basis.SAMPLED)


@dataclass(slots=True)
class Spread:
    """The distribution of some single calls."""

    count: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    squares: float = 0.0
    """The sum of squared distances from the mean."""

    @property
    def mean(self) -> float:
        return self.total / self.count

    def add(self, value: float) -> None:
        if self.count:
            gap = value - self.total / self.count
            self.squares += gap * gap * self.count / (self.count + 1)
        self.count += 1
        self.total += value
        if value < self.low:
            self.low = value
        if value > self.high:
            self.high = value

    def merge(self, other: Spread) -> None:
        if self.count and other.count:
            gap = other.mean - self.mean
            self.squares += gap * gap * self.count * other.count / (self.count + other.count)
        self.squares += other.squares
        self.count += other.count
        self.total += other.total
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)


@dataclass(slots=True)
class Cost:
    """What one site cost, in one metric."""

    count: float = 0
    """Calls, or samples; 0 where the source gives neither. A mean step's can be a fraction."""
    total: float = 0
    first: Spread = field(default_factory=Spread)
    """The first call in each input file. With `later`, empty if calls are not timed singly."""
    later: Spread = field(default_factory=Spread)

    @classmethod
    def pooled(cls, costs: Iterable[Cost]) -> Cost:
        pool = cls()
        for cost in costs:
            pool.merge(cost)
        return pool

    def add_call(self, value: float) -> None:
        (self.later if self.first.count else self.first).add(value)
        self.count += 1
        self.total += value

    def add_bulk(self, total: float, count: float = 0) -> None:
        """Add cost whose single calls are unknown: a table row, samples, simulated events."""
        self.count += count
        self.total += total

    def merge(self, other: Cost) -> None:
        self.count += other.count
        self.total += other.total
        self.first.merge(other.first)
        self.later.merge(other.later)

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None

    @property
    def best(self) -> float | None:
        return min(self.first.low, self.later.low) if self._timed_singly else None

    @property
    def worst(self) -> float | None:
        return max(self.first.high, self.later.high) if self._timed_singly else None

    @property
    def stdev(self) -> float | None:
        if not self._timed_singly or self.count < 2:
            return None
        both = Spread()
        both.merge(self.first)
        both.merge(self.later)
        return math.sqrt(both.squares / (self.count - 1))

    @property
    def _timed_singly(self) -> bool:
        return 0 < self.count == self.first.count + self.later.count
