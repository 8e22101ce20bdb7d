"""The kernels of a profile that the user wants to run again."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.libraries.reproducing import reproducer_of
from kernlens.libraries.reproducing.reproducer import Reproducer
from kernlens.libraries.reproducing.setups import Options
from kernlens.model.costs import Cost
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel, Role

MOST_CALLS = 100_000


class Call(NamedTuple):
    number: int
    """The place of its kernel among the distinct ones."""
    logged_ms: float | None


@dataclass(frozen=True)
class Workload:
    reproducer: Reproducer[Any]
    profile: Profile
    kernels: dict[Kernel, Cost]
    """A framework's ops from the costliest; others in order of first appearance."""
    total_ms: float
    """Of all the profile's ops, selected or not."""
    sequence: list[Call] | None = None

    @property
    def run(self) -> Run:
        return self.profile.runs[0]

    @property
    def calls(self) -> list[Call]:
        """One for each row of a result: every call of a sequence, or else each kernel once."""
        if self.sequence is not None:
            return self.sequence
        return [Call(n, warm_ms(self.profile, kernel)) for n, kernel in enumerate(self.kernels)]


def call_cost(profile: Profile, kernel: Kernel) -> Cost:
    """Return what a rerun is compared with: the kernel's time with all that it calls."""
    tables = (
        run.launched or run.inclusive or run.costs.get(profile.metric, {}) for run in profile.runs
    )
    return Cost.pooled(table[kernel] for table in tables if kernel in table)


def warm_ms(profile: Profile, kernel: Kernel) -> float | None:
    """Return the mean call, without the first if there are others: that one is cold."""
    cost = call_cost(profile, kernel)
    return (cost.later.mean if cost.later.count else cost.mean) or None


def origins_of(profile: Profile, kernel: Kernel) -> list[Origin]:
    """Return who asked for a kernel, from the costliest."""
    totals: Counter[Origin] = Counter()
    for run in profile.runs:
        for origin, costs in run.origins.items():
            if kernel in costs:
                totals[origin] += costs[kernel].total  # type: ignore[assignment]
    return [origin for origin, _ in totals.most_common()]


def parts_of(profile: Profile) -> list[tuple[Profile, Reproducer[Any]]]:
    """Return each part of an input whose kernels can be run again, and what runs them."""
    parts = (profile, *profile.companions)
    found = ((part, next(filter(None, map(reproducer_of, part.pooled())), None)) for part in parts)
    return [(part, reproducer) for part, reproducer in found if reproducer]


def workload(
    profile: Profile, selection: Selection, options: Options, top: int | None = None
) -> Workload:
    """A sequence needs a profile that was read with Detail.CALLS. It is that of one process."""
    profile, reproducer = _part(profile, selection, options)
    selection.require_match(profile)
    every = _costs(profile)
    selected = selection.costs(profile)
    costs = {kernel: cost for kernel, cost in every.items() if kernel in selected}
    if not costs:
        raise KernlensError(
            f"What {selection} matches in {profile.label} is no work that can be run again. "
            "Select an op: `kernlens stat` lists them."
        )
    by_cost = dict(sorted(costs.items(), key=lambda pair: -pair[1].total)[:top])
    costs = by_cost if reproducer.runs_whole_ops else {k: costs[k] for k in costs if k in by_cost}
    total = sum(cost.total for cost in every.values())
    if not options.sequence:
        return Workload(reproducer, profile, costs, total)
    logs = (calls for run in profile.runs for calls in run.calls)
    calls = next((calls for calls in logs if not costs.keys().isdisjoint(calls.kernels)), None)
    if calls is None:
        raise KernlensError(f"{profile.label} has no calls to put in order. Leave out --sequence.")
    wanted = [kernel in costs for kernel in calls.kernels]
    if (count := sum(wanted[index] for index in calls.index)) > MOST_CALLS:
        raise KernlensError(
            f"{profile.label} has {count:,} calls, and --sequence takes up to {MOST_CALLS:,}. "
            "Select fewer kernels, or cut the log to one iteration."
        )
    numbers: dict[Kernel, int] = {}
    order = [
        Call(numbers.setdefault(calls.kernels[index], len(numbers)), duration or None)
        for index, duration in zip(calls.index, calls.duration_ms, strict=True)
        if wanted[index]
    ]
    return Workload(reproducer, profile, {k: costs[k] for k in numbers}, total, order)


def _costs(profile: Profile) -> dict[Kernel, Cost]:
    """Return the ops with their own time; where they launch work on a device, with that work's."""
    costs: dict[Kernel, Cost] = {}
    for run in profile.runs:
        for site, cost in (run.launched or run.costs.get(profile.metric, {})).items():
            if isinstance(site, Kernel) and site.role not in (Role.OVERHEAD, Role.WAITING):
                costs.setdefault(site, Cost()).merge(cost)
    return costs


def _part(
    profile: Profile, selection: Selection, options: Options
) -> tuple[Profile, Reproducer[Any]]:
    """Of an input with ops and the kernels under them, take what the flags are about."""
    parts = parts_of(profile)
    if not parts:
        raise KernlensError(
            f"{profile.label} ({profile.format}) holds no execution of a oneDNN primitive, and no "
            "PyTorch op or ONNX node with its shapes. Only those can be run again. "
            "Record them with `kernlens profile -o DIR -- COMMAND`."
        )
    fitting = [pair for pair in parts if options.particular <= pair[1].flags]
    if not fitting:
        reproducer = min(
            (pair[1] for pair in parts), key=lambda r: len(options.particular - r.flags)
        )
        raise KernlensError(
            f"{min(options.particular - reproducer.flags)} does not apply to the "
            f"{reproducer.title} kernels of {profile.label}. They take "
            f"{', '.join(sorted(reproducer.flags))}."
        )
    return next((pair for pair in fitting if selection.costs(pair[0])), fitting[0])
