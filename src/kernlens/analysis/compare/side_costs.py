"""One side of a comparison: its costs in the compared metric, in all and launch by launch."""

from collections.abc import Sequence
from functools import cached_property

from kernlens.analysis.compare.comparable import Measured
from kernlens.analysis.compare.comparison import Amount, Side
from kernlens.analysis.compare.run_length import Counts, run_length
from kernlens.model.costs import Basis, Cost
from kernlens.model.sites import Site

_NOTHING = Cost()


class SideCosts:
    def __init__(self, measured: Measured) -> None:
        self.profile, self.metric = measured
        self.basis = self.metric.basis
        self.costs = self.profile.pooled(self.metric)
        if self.basis is Basis.SIMULATED:  # a function that ran with no miss was not removed
            self.costs = dict.fromkeys(self.profile.pooled(), _NOTHING) | self.costs
        self.tables = [run.costs.get(self.metric, {}) for run in self.profile.runs]

    def costliest_first(self) -> list[Site]:
        return [site for site, _ in sorted(self.costs.items(), key=lambda item: -item[1].total)]

    def calls(self, sites: Sequence[Site]) -> float:
        return self.profile.per_run(sum(self.costs[site].count for site in sites))

    def amount(self, sites: Sequence[Site]) -> Amount:
        costs, per_run = [self.costs[site] for site in sites], self.profile.per_run
        cost = costs[0] if len(costs) == 1 else Cost.pooled(costs)
        if self.basis is not Basis.TIMED:
            return Amount(None, per_run(cost.total))
        return Amount(per_run(cost.count), per_run(cost.total), cost.best)

    def side(self, total: float, scale: float) -> Side:
        profile, launches = self.profile, len(self.tables)
        return Side(
            profile.label, profile.format, self.metric, launches, total, scale, profile.incomplete
        )

    def sample(self, sites: Sequence[Site], mean: float) -> list[float]:
        """Return the cost in each launch, as if all were equally long, scaled to this mean."""
        if len(sites) == 1:
            costs = [table.get(sites[0], _NOTHING) for table in self.tables]
        else:
            costs = [Cost.pooled(table.get(s, _NOTHING) for s in sites) for table in self.tables]
        values = [cost.total for cost in costs]
        if self._lengths and len({cost.count for cost in costs}) > 1:
            values = [value / length for value, length in zip(values, self._lengths, strict=True)]
        scale = mean * len(values) / total if (total := sum(values)) else 0
        return [value * scale for value in values]

    @cached_property
    def _lengths(self) -> list[float] | None:
        """How long each launch ran, next to the first: some programs run for a set time."""
        calls = {sum(cost.count for cost in table.values()) for table in self.tables}
        if self.basis is not Basis.TIMED or len(calls) == 1:
            return None
        return [_length(self.tables[0], table) for table in self.tables]


def _length(first: dict[Site, Cost], other: dict[Site, Cost]) -> float:
    counts = [
        Counts(cost.count, other.get(site, _NOTHING).count, site.op == "reorder")
        for site, cost in first.items()
    ]
    return run_length(counts).factor
