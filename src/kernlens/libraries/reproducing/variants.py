"""What the same work would cost with another layout, type or number of threads."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from kernlens.experiments.rounds import Rounds
from kernlens.libraries.reproducing.jobs import Job, Loaded, Outcome, carry_out
from kernlens.libraries.reproducing.reproducer import Plan, Reproducer
from kernlens.libraries.reproducing.result import Variant
from kernlens.libraries.reproducing.setups import Progress, Setup, cores
from kernlens.model.sites import Kernel
from kernlens.units import counted

_LAUNCHES = 3
_AS_LOGGED = "as logged"
_Key = tuple[int, str]
"""The number of a kernel, and the name of a variant."""


@dataclass(frozen=True)
class Trial:
    reproducer: Reproducer[Any]
    setup: Setup
    loaded: Loaded
    job: Job

    def run(
        self, work: dict[int, tuple[Kernel, Plan]], launches: int | None, progress: Progress
    ) -> dict[int, list[Variant]]:
        """Time each variant right after its kernel as logged, so that noise falls on both."""
        arms = self._arms(work)
        timed: dict[_Key, list[Outcome]] = {key: [] for _, plans in arms for key in plans}
        rounds = Rounds(len(arms), launches or (1 if self.job.repeat else _LAUNCHES))
        for order in rounds:
            for setup, plans in (arms[place] for place in order):
                live = [key for key in plans if all(o.status == "ok" for o in timed[key])]
                job = replace(self.job, plans=dict(enumerate(plans[key] for key in live)))
                _, outcomes = carry_out(
                    partial(self.reproducer.attempt, setup), job, lambda _: None
                )
                for key, outcome in zip(live, outcomes, strict=True):
                    timed[key].append(outcome)
            progress(rounds.number, rounds.planned)
        found: dict[int, list[Variant]] = {number: [] for number in work}
        for (number, name), outcomes in timed.items():
            if name != _AS_LOGGED:
                found[number].append(_variant(name, outcomes, timed[number, _AS_LOGGED]))
        return found

    def _arms(self, work: dict[int, tuple[Kernel, Plan]]) -> list[tuple[Setup, dict[_Key, Plan]]]:
        """The number of threads is fixed for a process, so each other number is an arm."""
        here: dict[_Key, Plan] = {}
        for number, (kernel, plan) in work.items():
            here[number, _AS_LOGGED] = plan
            for name, other in self.reproducer.variants(kernel, plan, self.loaded).items():
                if other not in (known for (n, _), known in here.items() if n == number):
                    here[number, name] = other
        arms = [(self.setup, here)]
        for threads in sorted({1, max(cores() // 2, 1), cores()} - {self.loaded.threads}):
            name = counted(threads, "thread")
            plans = {(number, name): plan for number, (_, plan) in work.items()}
            arms.append((replace(self.setup, threads=threads), plans))
        return arms


def _variant(name: str, outcomes: list[Outcome], logged: list[Outcome]) -> Variant:
    if failed := next((o for o in (*outcomes, *logged) if not o.time_ms), None):
        return Variant(name, None, None, None, failed.message)
    ratios = (
        (new.time_ms or 0) / (old.time_ms or 1) for new, old in zip(outcomes, logged, strict=True)
    )
    busy = "threads waited for a core" if all(o.disturbed for o in outcomes) else None
    times = (outcome.time_ms or 0 for outcome in outcomes)
    return Variant(name, median(times), median(ratios), outcomes[0].verbose, busy)
