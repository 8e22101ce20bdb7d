"""What a sampled run shows by the names of its functions."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from kernlens.analysis.findings import remedies, threads, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.model.costs import Metric
from kernlens.model.profile import Run
from kernlens.model.sites import Function
from kernlens.model.symbol_rules import WAITING

_OPENMP = re.compile(r"lib(gomp|iomp5|omp)\b")
_NAMED = 3


class Functions(NamedTuple):
    """Some of a run's functions, each with its cost."""

    costs: dict[Function, float]
    share: float
    ms: float | None

    @property
    def worst(self) -> Function:
        return max(self.costs, key=self.costs.__getitem__)

    @property
    def ids(self) -> tuple[str, ...]:
        first = heapq.nlargest(_NAMED, self.costs, key=self.costs.__getitem__)
        return tuple(dict.fromkeys(function.id for function in first))

    @property
    def amount(self) -> str:
        share = f"{self.share:.0%} of the samples"
        return share if self.ms is None else f"{wording.ms(self.ms)} ({share})"


class SampledCosts:
    def __init__(self, run: Run, metric: Metric) -> None:
        self.run = run
        self._costs = run.costs.get(metric, {})
        self._in_ms = metric.unit == "ms"
        self.total = run.total(metric)
        samples = sum(cost.count for cost in self._costs.values())
        self.is_telling = self.total > 0 and not 0 < samples < thresholds.SAMPLES

    def functions(self, wanted: Callable[[Function], object]) -> Functions:
        costs = {
            site: cost.total
            for site, cost in self._costs.items()
            if isinstance(site, Function) and wanted(site)
        }
        total = sum(costs.values())
        return Functions(costs, total / self.total, total if self._in_ms else None)


SampledRule: TypeAlias = Callable[[SampledCosts], Finding | None]


def thread_waiting(costs: SampledCosts) -> Finding | None:
    """A thread that sleeps gets no samples, so these are all spinning, or on their way to it."""
    waiting = costs.functions(lambda site: site.kind != "kernel" and site.op == WAITING)
    if waiting.share < thresholds.WAITING_SHARE or costs.run.threads == 1:
        return None
    if len(_busy_runtimes(costs)) > 1:
        return None
    advice = "Use fewer threads, at most one for each physical core that is free."
    openmp = _OPENMP.match(waiting.worst.library or "")
    spins = openmp and not threads.waits_passively(costs.run)
    return Finding(
        "thread-waiting",
        waiting.ms,
        f"Threads that wait for each other take {waiting.amount}, most in {waiting.worst.name}.",
        "There are more threads than the work or the free cores can keep busy. This is CPU time: "
        "the wall time may gain less.",
        f"{advice} Also try OMP_WAIT_POLICY=PASSIVE." if spins else advice,
        waiting.ids,
        remedy=remedies.THREADS,
    )


def openmp_runtimes(costs: SampledCosts) -> Finding | None:
    if len(runtimes := _busy_runtimes(costs)) < 2:
        return None
    inside = costs.functions(lambda site: site.library in runtimes)
    evidence = f"Both {' and '.join(runtimes)} are at work, for {inside.amount}."
    return threads.two_runtimes(costs.run, inside.ms, evidence, inside.ids)


def _busy_runtimes(costs: SampledCosts) -> list[str]:
    totals: dict[str, float] = defaultdict(float)
    for site, cost in costs.functions(lambda site: _OPENMP.match(site.library or "")).costs.items():
        totals[site.library or ""] += cost
    least = thresholds.SECOND_RUNTIME_SHARE * costs.total
    return sorted(library for library, total in totals.items() if total >= least)


RULES: dict[str, SampledRule] = {
    "thread-waiting": thread_waiting,
    "openmp-runtimes": openmp_runtimes,
}
