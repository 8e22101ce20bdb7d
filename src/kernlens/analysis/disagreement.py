"""A simulated and a sampled run of one program, function by function, and where they disagree.

Only shares are compared: a run under Valgrind is usually a shorter one.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.analysis.simulated import meaning
from kernlens.model.costs import Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function
from kernlens.model.symbols import UNKNOWN, plain_name

STALL_EVENTS = ("D1mr", "DLmr", "Bcm")
_RATIO = 1.5
_SMALLEST_GAP = 0.04
_SMALLEST_MISS_GAP = 0.25
_STANDARD_ERRORS = 2
# An event rarer than one in a thousand instructions can't account for much of the time.
_RARE = 0.001


class Disagreement(NamedTuple):
    function: str
    message: str


@dataclass
class SideBySide:
    instructions: Metric
    stalls: list[Metric]
    time: Metric
    totals: dict[Metric, float]
    functions: dict[str, Counter[Metric]]
    """By the name that a sampler gives, so overloads and clones are pooled. Costliest first."""
    pooled: dict[str, int]
    """The names that stand for several of the simulated functions, and for how many."""
    samples: int
    notes: list[str]

    def share(self, name: str, metric: Metric) -> float:
        total = self.totals[metric]
        return self.functions[name][metric] / total if total else 0.0

    @property
    def disagreements(self) -> list[Disagreement]:
        return [
            Disagreement(name, message)
            for name, costs in self.functions.items()
            if costs[self.instructions] and name != UNKNOWN
            for message in self._remarks(name)
        ]

    def _remarks(self, name: str) -> Iterator[str]:
        time, work = self.share(name, self.time), self.share(name, self.instructions)
        frequent = [
            m for m in self.stalls if self.totals[m] > _RARE * self.totals[self.instructions]
        ]
        worst = max(frequent, key=lambda metric: self.share(name, metric), default=None)
        missed = self.share(name, worst) if worst else 0.0
        misses = worst and f"{missed:.0%} of the {meaning(worst.name)} ({worst.name})"
        shares = f"{name} has {work:.0%} of the instructions but {time:.0%} of the time."
        if self._exceeds(time, work, _SMALLEST_GAP):
            if missed > _RATIO * work and missed > _SMALLEST_GAP:
                yield f"{shares} It has {misses}, a likely cause."
            else:
                yield (
                    f"{shares} The simulation doesn't show why: look for slow instructions, "
                    "long dependency chains or waiting."
                )
        elif self._exceeds(work, time, _SMALLEST_GAP):
            yield f"{shares} Its instruction count overstates what it costs."
        elif self._exceeds(missed, time, _SMALLEST_MISS_GAP):
            yield f"{name} has {misses} but {time:.0%} of the time. They overstate what it costs."

    def _exceeds(self, large: float, small: float, gap: float) -> bool:
        """Is the difference large, and beyond what drawing so few samples could make?"""
        middle = min(max((large + small) / 2, 0), 1)
        error = math.sqrt(middle * (1 - middle) / self.samples) if self.samples else 0
        return large > _RATIO * small and large - small > max(gap, _STANDARD_ERRORS * error)


def shared_name(function: Function) -> str:
    """Return the name under which both kinds of tool know a function."""
    if function.name.startswith((UNKNOWN, "???", "0x")):
        return UNKNOWN
    return plain_name(function.name)


def side_by_side(
    simulated: Profile, sampled: Profile, selection: Selection | None = None
) -> SideBySide:
    stalls = [metric for metric in simulated.metrics if metric.name in STALL_EVENTS]
    owners = {**dict.fromkeys([simulated.metric, *stalls], simulated), sampled.metric: sampled}
    names = {
        site: shared_name(site)
        for profile in (simulated, sampled)
        for site in profile.pooled()
        if isinstance(site, Function)
    }
    functions: dict[str, Counter[Metric]] = {}
    for metric, profile in owners.items():
        for site, cost in profile.pooled(metric).items():
            if site in names:
                costs = functions.setdefault(names[site], Counter())
                costs.update({metric: profile.per_run(cost.total)})
    members = Counter(names[site] for site in simulated.pooled() if site in names)
    result = SideBySide(
        instructions=simulated.metric,
        stalls=stalls,
        time=sampled.metric,
        totals={metric: profile.total(metric) for metric, profile in owners.items()},
        functions=functions,
        pooled={name: count for name, count in members.items() if count > 1 and name != UNKNOWN},
        samples=round(sum(cost.count for cost in sampled.pooled().values())),
        notes=[],
    )
    common = sum(result.share(name, sampled.metric) for name in members if name != UNKNOWN)
    result.notes += _notes(simulated, sampled, common)
    wanted = {name for site, name in names.items() if not selection or selection.accepts(site)}

    def weight(name: str) -> tuple[float, str]:
        return -max(result.share(name, result.time), result.share(name, result.instructions)), name

    result.functions = {name: functions[name] for name in sorted(wanted, key=weight)}
    return result


def _notes(simulated: Profile, sampled: Profile, common: float) -> Iterator[str]:
    if common < 0.5:
        yield (
            f"Only {common:.0%} of the sampled time is in named functions that also ran under "
            "Valgrind. These may be different programs, or a library chose other kernels: "
            "Valgrind has no AVX-512, AMX or SVE."
        )
    commands = [profile.runs[0].command for profile in (simulated, sampled)]
    if None not in commands and commands[0] != commands[1]:
        yield (
            f"The commands differ ({commands[0]}; {commands[1]}). "
            "Start-up has a larger share of the shorter run."
        )
