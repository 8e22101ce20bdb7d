"""The one model that every reader produces and every analysis takes.

Costs are exclusive, so they add up to the total, and they merge, so memory follows the number of
distinct sites and not the size of the input.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path
from typing import NamedTuple

from kernlens.model.calls import Calls
from kernlens.model.caveats import Caveat, Losses
from kernlens.model.conditions import Conditions
from kernlens.model.costs import Basis, Cost, Metric
from kernlens.model.devices import Device
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Function, Kernel, Site
from kernlens.model.steps import Steps


class Detail(Flag):
    """What a reader keeps besides the costs. It can grow with the input, so it is asked for."""

    NONE = 0
    CALLS = auto()
    STACKS = auto()
    LINES = auto()
    ALL = CALLS | STACKS | LINES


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
class Run:
    """One run of the program; the ranks of a job are one launch. Unknown facts are None."""

    costs: dict[Metric, dict[Site, Cost]] = field(default_factory=dict)
    """Sites stand in order of first appearance."""
    origins: dict[Origin, dict[Site, Cost]] = field(default_factory=dict)
    """The main metric again, by who asked for it: all of it, or empty if the input doesn't say."""
    steps: Steps | None = None
    conditions: Conditions = field(default_factory=Conditions)
    devices: list[Device] = field(default_factory=list)
    command: str | None = None
    interpreter: str | None = None
    """The Python that ran the model. A recording may come from a stranger."""
    machine: str | None = None
    """The `machine.identity()` of where it was recorded."""
    models: list[tuple[str, str]] = field(default_factory=list)
    """For each ONNX Runtime session: its model's path, and its `GraphOptimizationLevel`."""
    side_files: dict[str, list[Path]] = field(default_factory=dict)
    """For a launch of a recording: its other files, by role."""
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
    inclusive: dict[Site, Cost] = field(default_factory=dict)
    """For ops that nest: their time with the ops inside them."""
    launched: dict[Site, Cost] = field(default_factory=dict)
    """For host ops: the device time of the kernels that each launched itself."""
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

    def cost_from(self, origin: Origin, site: Site) -> Cost:
        """Return the part of a site's main cost that has this origin, to add to."""
        costs = self.origins.setdefault(origin, {})
        if (cost := costs.get(site)) is None:
            cost = costs[site] = Cost()
        return cost

    def by_origin(self, main: Metric) -> Iterator[tuple[Origin, Site, Cost]]:
        """Yield the whole of the main metric, with origins where the input has them."""
        for origin, costs in (self.origins or {NO_ORIGIN: self.costs.get(main, {})}).items():
            for site, cost in costs.items():
                yield origin, site, cost

    def total(self, metric: Metric) -> float:
        return sum(cost.total for cost in self.costs.get(metric, {}).values())

    def add_rank(self, other: Run, main: Metric) -> None:
        """Take in another process of the same job."""
        if other.origins and not self.origins:
            for site, cost in self.costs.get(main, {}).items():
                self.cost_from(NO_ORIGIN, site).merge(cost)
        if self.origins or other.origins:
            for origin, site, cost in other.by_origin(main):
                self.cost_from(origin, site).merge(cost)
        self.devices += other.devices
        self.conditions.merge(other.conditions)
        for metric, costs in other.costs.items():
            for site, cost in costs.items():
                self.cost(metric, site).merge(cost)
        for name in ("partitions", "inclusive", "launched"):
            for site, cost in getattr(other, name).items():
                getattr(self, name).setdefault(site, Cost()).merge(cost)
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


@dataclass(slots=True, repr=False, eq=False)
class Profile:
    """Where the cost of one or more launches went.

    Only `label`, `format`, `calls` and `total_ms` are public.
    """

    label: str
    format: str
    metrics: list[Metric]
    """The first is the main one."""
    runs: list[Run]
    losses: Losses = field(default_factory=Losses)
    caveats: list[Caveat] = field(default_factory=list)
    incomplete: bool = False
    """The input was cut short, so a lower total than another's proves nothing."""
    companions: list[Profile] = field(default_factory=list)
    """Other formats found in the same input. They may overlap this one, so they stay apart."""
    path: str | None = None
    """What names it in a later command; None if it came from a pipe or is not kept."""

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
        tables = (run.costs.get(self.metric, {}) for run in self.runs)
        return self.per_run(sum(cost.count for costs in tables for cost in costs.values()))

    @property
    def total_ms(self) -> float | None:
        """Execution time, or sampled CPU time, of a mean launch; None for simulated profiles."""
        return float(self.total(self.metric)) if self.metric.unit == "ms" else None

    @property
    def warnings(self) -> list[str]:
        return [str(caveat) for caveat in self.caveats]

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    def total(self, metric: Metric) -> float:
        return self.per_run(sum(run.total(metric) for run in self.runs))

    def per_run(self, amount: float) -> float:
        """Divide a sum over all launches by their number; a whole count stays an int."""
        count = len(self.runs)
        return amount // count if isinstance(amount, int) and not amount % count else amount / count

    def pooled(self, metric: Metric | None = None) -> dict[Site, Cost]:
        """Return each site's cost over all launches together. Don't change the result."""
        tables = [run.costs.get(metric or self.metric, {}) for run in self.runs]
        if len(tables) == 1:
            return tables[0]
        sites = dict.fromkeys(site for costs in tables for site in costs)
        return {site: Cost.pooled(c[site] for c in tables if site in c) for site in sites}
