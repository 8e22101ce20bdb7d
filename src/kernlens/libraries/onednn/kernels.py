"""The kernels of a profile that the user wants to run again."""

from dataclasses import dataclass
from typing import NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.costs import Cost
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel

MOST_CALLS = 100_000


class Call(NamedTuple):
    number: int
    """The place of its kernel among the distinct ones."""
    logged_ms: float | None


@dataclass(frozen=True)
class Workload:
    kernels: dict[Kernel, Cost]
    """In order of first appearance."""
    run: Run
    sequence: list[Call] | None = None

    @property
    def calls(self) -> list[Call]:
        """One for each row of a result: every call of a sequence, or else each kernel once."""
        if self.sequence is not None:
            return self.sequence
        return [Call(number, warm_ms(cost)) for number, cost in enumerate(self.kernels.values())]


def warm_ms(cost: Cost) -> float | None:
    """Return the mean call, without the first if there are others: that one is cold."""
    return (cost.later.mean if cost.later.count else cost.mean) or None


def primitives_of(profile: Profile) -> Profile:
    """Return the part of an input that holds oneDNN's primitives."""
    for part in (profile, *profile.companions):
        if any(map(primitive_of, part.pooled())):
            return part
    raise KernlensError(
        f"{profile.label} ({profile.format}) holds no execution of a oneDNN primitive, and only "
        "those can be run again. Get their log with `kernlens record -o DIR -- COMMAND`."
    )


def workload(
    profile: Profile, selection: Selection, top: int | None = None, *, sequence: bool = False
) -> Workload:
    """A sequence needs a profile that was read with Detail.CALLS. It is that of one process."""
    profile = primitives_of(profile)
    selection.require_match(profile)
    costs = {k: cost for k, cost in selection.costs(profile).items() if isinstance(k, Kernel)}
    if top is not None:
        kept = set(sorted(costs, key=lambda kernel: -costs[kernel].total)[:top])
        costs = {kernel: cost for kernel, cost in costs.items() if kernel in kept}
    if not sequence:
        return Workload(costs, profile.runs[0])
    logs = (calls for run in profile.runs for calls in run.calls)
    calls = next(calls for calls in logs if not costs.keys().isdisjoint(calls.kernels))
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
    return Workload({kernel: costs[kernel] for kernel in numbers}, profile.runs[0], order)
