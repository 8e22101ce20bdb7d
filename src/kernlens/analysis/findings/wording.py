"""The phrases that the rules share."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import TypeAlias

from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import RunCosts, Stakes, stake
from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel, Role
from kernlens.units import amount, counted

Places: TypeAlias = Iterable[tuple[Origin, float]]
"""Origins, each with its milliseconds at stake."""

_NAMED = 3
# A layer or a line far cheaper than the worst one would only distract from it.
_NAMED_SHARE = 0.2


def finding(
    costs: RunCosts,
    id: str,
    stakes: Stakes,
    evidence: str,
    cause: str,
    advice: str,
    remedy: str | None = None,
    places: Places | None = None,
) -> Finding:
    """Without `places`, a kernel's stake is shared out among its origins as its cost is."""
    first = heapq.nlargest(_NAMED, stakes, key=itemgetter(1))
    ids = tuple(k.id for k, _ in first if k.role is not Role.OVERHEAD or k in costs.kernels)
    places = list(places_of(costs, stakes) if places is None else places)
    layers = _foremost((origin.layer, time) for origin, time in places)
    lines = _foremost((origin.line, time) for origin, time in places)
    return Finding(id, stake(stakes), evidence, cause, advice, ids, layers, lines, remedy)


def places_of(costs: RunCosts, stakes: Stakes) -> Places:
    if not costs.run.origins:
        return
    at_stake = dict(stakes)
    for origin, sites in costs.run.origins.items():
        for site, cost in sites.items():
            if isinstance(site, Kernel) and site in at_stake:
                whole = costs.kernels.get(site, cost).total
                yield origin, at_stake[site] * cost.total / whole if whole else 0


def _foremost(named: Iterable[tuple[str | None, float]]) -> tuple[str, ...]:
    sums: dict[str, float] = defaultdict(float)
    for name, time in named:
        if name is not None:
            sums[name] += time
    first = heapq.nlargest(_NAMED, sums, key=sums.__getitem__)
    return tuple(name for name in first if sums[name] >= _NAMED_SHARE * sums[first[0]])


def worst(stakes: Stakes) -> Kernel:
    return max(stakes, key=itemgetter(1))[0]


def named(kernel: Kernel) -> str:
    what = " ".join(filter(None, (kernel.op, kernel.node or kernel.shape)))
    return f"{kernel.id} ({what})"


def ms(value: float) -> str:
    return f"{amount(value)} ms"


def share(costs: RunCosts, stakes: Stakes) -> str:
    """Return "12.5 ms (40% of the time)"."""
    time = stake(stakes)
    return f"{ms(time)} ({time / costs.whole:.0%} of {'a step' if costs.run.steps else 'the time'})"


def calls(costs: RunCosts, number: float) -> str:
    return counted(round(number), "call") + (" a step" if costs.run.steps else "")


def layer(origin: Origin) -> str:
    return origin.layer or "the model itself"


def by_kernel(parts: Iterable[tuple[Origin, Kernel, float]]) -> tuple[Stakes, Places]:
    """Take stakes that are known by origin, and return them by kernel and by origin."""
    sums: dict[Kernel, float] = defaultdict(float)
    places = []
    for origin, kernel, time in parts:
        sums[kernel] += time
        places.append((origin, time))
    return list(sums.items()), places


def share_and_worst(costs: RunCosts, stakes: Stakes) -> str:
    return f"{share(costs, stakes)}, most in {named(worst(stakes))}"


def setting(costs: RunCosts, *names: str) -> str | None:
    """Return the first of the variables that a recording shows as set, with its value."""
    environment = costs.run.environment
    return next((f"{name}={environment[name]}" for name in names if environment.get(name)), None)
