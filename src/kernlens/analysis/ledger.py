"""One side of a comparison: its costs in the compared metric, in all and launch by launch."""

from collections.abc import Sequence

from kernlens.analysis.comparable import Measured
from kernlens.analysis.comparison import Amount, Side
from kernlens.analysis.run_length import Counts, run_length
from kernlens.profile import Basis, Cost, Site


class Ledger:
    def __init__(self, measured: Measured) -> None:
        self.profile, self.metric = measured
        self.basis = self.metric.basis
        self.costs = self.profile.pooled(self.metric)
        if self.basis is Basis.SIMULATED:  # a function that ran with no miss was not removed
            self.costs = dict.fromkeys(self.profile.pooled(), Cost()) | self.costs
        self.tables = [launch.costs.get(self.metric, {}) for launch in self.profile.launches]

    def costliest_first(self) -> list[Site]:
        return [site for site, _ in sorted(self.costs.items(), key=lambda item: -item[1].total)]

    def cost(self, sites: Sequence[Site]) -> Cost:
        if len(sites) == 1:
            return self.costs[sites[0]]
        return Cost.pooled(self.costs[site] for site in sites)

    def calls(self, sites: Sequence[Site]) -> float:
        return self.profile.per_launch(self.cost(sites).count)

    def amount(self, sites: Sequence[Site]) -> Amount:
        cost, per_launch = self.cost(sites), self.profile.per_launch
        if self.basis is not Basis.TIMED:
            return Amount(None, per_launch(cost.total))
        return Amount(per_launch(cost.count), per_launch(cost.total), cost.best)

    def side(self, total: float, scale: float) -> Side:
        profile = self.profile
        return Side(profile.label, profile.format, self.metric, len(self.tables), total, scale)

    def lengths(self) -> list[float]:
        """Return how long each launch ran, next to the first; some programs run for a set time."""
        if self.basis is not Basis.TIMED:
            return [1.0] * len(self.tables)
        return [
            run_length(
                [
                    Counts(cost.count, table[site].count, site.op == "reorder")
                    for site, cost in self.tables[0].items()
                    if site in table
                ]
            ).factor
            for table in self.tables
        ]

    def sample(self, sites: Sequence[Site], mean: float, lengths: list[float]) -> list[float]:
        """Return the cost in each launch, as if all were as long as the mean one."""
        costs = [[table[site] for site in sites if site in table] for table in self.tables]
        values = [sum(cost.total for cost in found) for found in costs]
        if len({sum(cost.count for cost in found) for found in costs}) > 1:
            values = [value / length for value, length in zip(values, lengths, strict=True)]
        scale = mean * len(values) / total if (total := sum(values)) else 0
        return [value * scale for value in values]
