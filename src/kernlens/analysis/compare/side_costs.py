"""One side of a comparison: its costs in the compared metric, in all and launch by launch."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from kernlens.analysis.compare.comparable import Measured
from kernlens.analysis.compare.rows import Amount
from kernlens.analysis.compare.run_length import Counts, moves_data, run_length
from kernlens.analysis.compare.sides import Side, StepTimes
from kernlens.analysis.grouping import is_device_work
from kernlens.model.costs import Basis, Cost
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Kernel, Site

_NOTHING = Cost()


class SideCosts:
    def __init__(self, measured: Measured) -> None:
        self.profile, self.metric = measured
        self.basis = self.metric.basis
        self.steps = StepTimes.of(self.profile)
        self.on_device = is_device_work(self.profile)
        self.costs = self.profile.pooled(self.metric)
        if self.basis is Basis.SIMULATED:  # a function that ran with no miss was not removed
            self.costs = dict.fromkeys(self.profile.pooled(), _NOTHING) | self.costs
        self._is_timed = self.basis is Basis.TIMED
        self.tables = [run.costs.get(self.metric, {}) for run in self.profile.runs]

    @cached_property
    def total(self) -> float:
        return self.profile.total(self.metric)

    def costliest_first(self) -> list[Site]:
        return [site for site, _ in sorted(self.costs.items(), key=lambda item: -item[1].total)]

    @cached_property
    def nodes(self) -> dict[str, str]:
        """Return the op of each node of a graph, in the order in which they ran."""
        return {s.node: s.op for s in self.costs if isinstance(s, Kernel) and s.node}

    def calls(self, sites: Sequence[Site]) -> float:
        return self.profile.per_run(sum(self.costs[site].count for site in sites))

    def amount(self, sites: Sequence[Site]) -> Amount:
        floor = None
        if len(sites) == 1:
            cost = self.costs[sites[0]]
        else:
            costs = [self.costs[site] for site in sites]
            cost = Cost.pooled(costs)
            if cost.best is not None:
                floor = sum((each.best or 0) * each.count for each in costs) / cost.count
        count, total = cost.count, cost.total
        if len(self.tables) > 1:
            count, total = self.profile.per_run(count), self.profile.per_run(total)
        return Amount(count, total, cost.best, floor) if self._is_timed else Amount(None, total)

    def side(self, total: float, scale: float) -> Side:
        profile = self.profile
        untimed = self.basis is Basis.TIMED and not any(c.total for c in self.costs.values())
        about = profile.label, profile.format, self.metric, len(self.tables)
        return Side(*about, total, scale, profile.incomplete, untimed, self.steps, self.on_device)

    def by_origin(self) -> Iterator[tuple[int, Origin, Site, Cost]]:
        """Yield every cost, after the number of its launch. A graph's node is its own layer."""
        for number, run in enumerate(self.profile.runs):
            if run.origins and self.metric == self.profile.metric:
                yield from ((number, *member) for member in run.by_origin(self.metric))
                continue
            for site, cost in self.tables[number].items():
                node = site.node if isinstance(site, Kernel) else None
                yield number, Origin(node, site.op) if node else NO_ORIGIN, site, cost

    def sample(self, sites: Sequence[Site], mean: float) -> list[float]:
        """Return the cost in each launch, as if all were equally long, scaled to this mean."""
        if len(sites) == 1:
            costs = [table.get(sites[0], _NOTHING) for table in self.tables]
        else:
            costs = [Cost.pooled(table.get(s, _NOTHING) for s in sites) for table in self.tables]
        return self.evened(costs, mean)

    def evened(self, costs: Sequence[Cost], mean: float) -> list[float]:
        values = [cost.total for cost in costs]
        if self.lengths and len({cost.count for cost in costs}) > 1:
            values = [value / length for value, length in zip(values, self.lengths, strict=True)]
        scale = mean * len(values) / total if (total := sum(values)) else 0
        return [value * scale for value in values]

    @cached_property
    def lengths(self) -> list[float] | None:
        """How long each launch ran, next to the first: some programs run for a set time."""
        if self.basis is not Basis.TIMED or self.steps or len(self.tables) == 1:
            return None
        if len({sum(cost.count for cost in table.values()) for table in self.tables}) == 1:
            return None
        lengths = [_length(self.tables[0], table) for table in self.tables]
        return lengths if len(set(lengths)) > 1 else None


def _length(first: dict[Site, Cost], other: dict[Site, Cost]) -> float:
    counts = [
        Counts(cost.count, other.get(site, _NOTHING).count, moves_data(site))
        for site, cost in first.items()
    ]
    return run_length(counts).factor
