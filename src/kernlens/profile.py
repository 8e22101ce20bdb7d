"""The one model that every reader produces and every analysis takes.

Costs are exclusive, so they add up to the total, and they merge, so memory follows the number of
distinct sites and not the size of the input.
"""

from __future__ import annotations

import hashlib
import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from kernlens.onednn import Primitive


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


class Detail(Flag):
    """What a reader keeps besides the costs. It can grow with the input, so it is asked for."""

    NONE = 0
    CALLS = auto()
    STACKS = auto()
    LINES = auto()
    ALL = CALLS | STACKS | LINES


def _short_id(text: str) -> str:
    # 40 bits: two of 200,000 kernels share an id in 2% of such logs; at 32 bits it is nearly all.
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()


@dataclass(frozen=True, slots=True)
class Kernel:
    """One timed operation. A field that its format does not print is None."""

    key: str
    """Every printed field but the times. It alone decides which calls are the same kernel."""
    op: str = field(compare=False)
    prop_kind: str | None = field(default=None, compare=False)
    shape: str | None = field(default=None, compare=False)
    impl: str | None = field(default=None, compare=False)
    device: str | None = field(default=None, compare=False)
    dtype: str | None = field(default=None, compare=False)
    layout: str | None = field(default=None, compare=False)
    fusion: str | None = field(default=None, compare=False)
    node: str | None = field(default=None, compare=False)
    """The name of its node or layer in the model."""
    flops: float | None = field(default=None, compare=False)
    """Floating-point operations in one call, for the ops that compute more than they move."""
    bytes_moved: float | None = field(default=None, compare=False)
    line: str | None = field(default=None, compare=False)
    """Its first record in the log, mended, from the marker to the time."""
    primitive: Primitive | None = field(default=None, compare=False, repr=False)

    @property
    def id(self) -> str:
        return _short_id(self.key)


@dataclass(frozen=True, slots=True)
class Function:
    """Code that was sampled or simulated. A helper is one site for each op that called it."""

    name: str
    library: str | None = None
    file: str | None = None
    kind: Literal["kernel", "overhead"] = "overhead"
    op: str | None = None
    """For a kernel, the op that it computes; for overhead, its category, if known."""
    kernel: Kernel | None = None
    """The logged call during which it was sampled."""

    @property
    def id(self) -> str:
        # Paths are left out: they differ between builds of the same code.
        return _short_id(self.name)


Site: TypeAlias = Kernel | Function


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

    count: int = 0
    """Calls, or samples in a sampled profile; 0 where the source gives neither."""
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

    def add_bulk(self, total: float, count: int = 0) -> None:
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


@dataclass(slots=True)
class Calls:
    """Single calls in logged order, as columns: `kernels[index[i]]` took `duration_ms[i]`."""

    kernels: list[Kernel] = field(default_factory=list)
    index: array[int] = field(default_factory=lambda: array("i"))
    duration_ms: array[float] = field(default_factory=lambda: array("d"))
    """Exclusive, like every cost."""
    start_ms: array[float] = field(default_factory=lambda: array("d"))
    """NaN where the log has no timestamp."""
    span_ms: array[float] | None = None
    """For events that nest: the duration with the children included."""
    thread: array[int] | None = None


class SourceLine(NamedTuple):
    function: Function
    file: str | None
    """Not always the function's own file: code is inlined from headers."""
    number: int


class Dispatch(NamedTuple):
    """The library's own reason for passing over an implementation."""

    op: str
    impl: str | None
    shape: str | None
    reason: str


@dataclass(slots=True)
class Launch:
    """One run of the program; the ranks of a job are one launch. Unknown facts are None."""

    costs: dict[Metric, dict[Site, Cost]] = field(default_factory=dict)
    """Sites stand in order of first appearance."""
    command: str | None = None
    version: str | None = None
    isa: str | None = None
    threads: int | None = None
    runtime: str | None = None
    processes: int = 1
    wall_ms: float | None = None
    cpu_ms: float | None = None
    written_at: float | None = None
    """When the profile was made, in Unix time."""
    source_digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each source file as it was then, by path."""
    environment: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    """More about the run, ready to show: {"simulated LL cache": "32 MiB, 16-way"}."""
    cache_misses: Counter[Kernel] = field(default_factory=Counter)
    dispatches: list[Dispatch] = field(default_factory=list)
    partitions: dict[Site, Cost] = field(default_factory=dict)
    """Graph partitions. They contain the kernels, so they are never added to them."""
    calls: list[Calls] = field(default_factory=list)
    """With Detail.CALLS, one for each input file."""
    stacks: Counter[tuple[str, ...]] = field(default_factory=Counter)
    """With Detail.STACKS: the main metric by stack, outermost frame first."""
    lines: dict[SourceLine, Counter[Metric]] = field(default_factory=dict)
    """With Detail.LINES."""

    def cost(self, metric: Metric, site: Site) -> Cost:
        """Return the cost of a site, to add to."""
        costs = self.costs.setdefault(metric, {})
        if (cost := costs.get(site)) is None:
            cost = costs[site] = Cost()
        return cost

    def total(self, metric: Metric) -> float:
        return sum(cost.total for cost in self.costs.get(metric, {}).values())

    def add_rank(self, other: Launch) -> None:
        """Take in another process of the same job."""
        for metric, costs in other.costs.items():
            for site, cost in costs.items():
                self.cost(metric, site).merge(cost)
        for site, cost in other.partitions.items():
            self.partitions.setdefault(site, Cost()).merge(cost)
        for line, counts in other.lines.items():
            self.lines.setdefault(line, Counter()).update(counts)
        for name in ("command", "version", "isa", "threads", "runtime", "wall_ms", "cpu_ms"):
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))
        self.written_at = min(filter(None, (self.written_at, other.written_at)), default=None)
        self.source_digests |= other.source_digests
        self.processes += other.processes
        self.facts = other.facts | self.facts
        self.cache_misses.update(other.cache_misses)
        self.dispatches = list(dict.fromkeys(self.dispatches + other.dispatches))
        self.calls += other.calls
        self.stacks.update(other.stacks)


class Loss(NamedTuple):
    source: str
    line: int
    reason: str


@dataclass(slots=True)
class Losses:
    """Records that could not be recovered: how many, and where the first few are."""

    count: int = 0
    examples: list[Loss] = field(default_factory=list)

    KEPT = 5

    def add(self, source: str, line: int, reason: str) -> None:
        self.merge(Losses(1, [Loss(source, line, reason)]))

    def merge(self, other: Losses) -> None:
        self.count += other.count
        self.examples += other.examples[: self.KEPT - len(self.examples)]


@dataclass(slots=True, repr=False, eq=False)
class Profile:
    """Where the cost of one or more launches went.

    Only `label`, `format`, `calls` and `total_ms` are public.
    """

    label: str
    format: str
    metrics: list[Metric]
    """The first is the main one."""
    launches: list[Launch]
    losses: Losses = field(default_factory=Losses)
    warnings: list[str] = field(default_factory=list)
    """Whole sentences about the data, which the user should see with any result."""
    incomplete: bool = False
    """The input was cut short, so a lower total than another's proves nothing."""
    companions: list[Profile] = field(default_factory=list)
    """Other formats found in the same input. They may overlap this one, so they stay apart."""

    def __repr__(self) -> str:
        return (
            f"Profile(label={self.label!r}, format={self.format!r}, "
            f"calls={self.calls}, total_ms={self.total_ms})"
        )

    @property
    def calls(self) -> float | None:
        """Executions in a mean launch; None for sampled and simulated profiles."""
        if self.metric.basis is not Basis.TIMED:
            return None
        tables = (launch.costs.get(self.metric, {}) for launch in self.launches)
        return self.per_launch(sum(cost.count for costs in tables for cost in costs.values()))

    @property
    def total_ms(self) -> float | None:
        """Execution time, or sampled CPU time, of a mean launch; None for simulated profiles."""
        return float(self.total(self.metric)) if self.metric.unit == "ms" else None

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    def total(self, metric: Metric) -> float:
        return self.per_launch(sum(launch.total(metric) for launch in self.launches))

    def per_launch(self, amount: float) -> float:
        """Divide a sum over all launches by their number; a whole count stays an int."""
        count = len(self.launches)
        return amount // count if isinstance(amount, int) and not amount % count else amount / count

    def pooled(self, metric: Metric | None = None) -> dict[Site, Cost]:
        """Return each site's cost over all launches together. Don't change the result."""
        tables = [launch.costs.get(metric or self.metric, {}) for launch in self.launches]
        if len(tables) == 1:
            return tables[0]
        sites = dict.fromkeys(site for costs in tables for site in costs)
        return {site: Cost.pooled(c[site] for c in tables if site in c) for site in sites}
