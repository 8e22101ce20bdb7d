"""Any profile as weighted stacks, which is what a flame graph and its file formats take."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from kernlens.analysis.grouping import is_device_work, members
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Metric
from kernlens.model.origins import Origin, layer_parts
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Site
from kernlens.render.views.describe import prop_kind

Stack: TypeAlias = tuple[str, ...]

MODEL = "(model)"
OTHER_CODE = "other code"
_LARGEST_INTEGER = 2**63 - 1


def stacks_of(profile: Profile, selection: Selection) -> dict[Stack, float]:
    """Return the main metric of a mean launch by stack: as recorded, else by origin and op."""
    if stacks := call_stacks(profile, selection):
        return stacks
    summed: dict[Stack, float] = defaultdict(int)
    for origin, site, cost in members(profile, selection):
        summed[*callers(origin, site), *path_of(site)] += cost.total
    return {stack: profile.per_run(total) for stack, total in summed.items()}


def call_stacks(profile: Profile, selection: Selection) -> dict[Stack, float]:
    """Return the recorded stacks, unless the origins say more, as those of device kernels do."""
    stacks = recorded_stacks(profile, selection)
    shallow = is_device_work(profile) or all(len(stack) < 2 for stack in stacks)
    return {} if shallow and any(run.origins for run in profile.runs) else stacks


def recorded_stacks(profile: Profile, selection: Selection) -> dict[Stack, float]:
    """Return a mean launch's call stacks. They hold names alone, so a selection has none."""
    pooled: Counter[Stack] = Counter()
    for run in () if selection else profile.runs:
        pooled.update(run.stacks)
    stacks = {stack or ("[no stack]",): profile.per_run(n) for stack, n in pooled.items()}
    total, covered = profile.total(profile.metric), sum(stacks.values())
    if stacks and total > covered and not math.isclose(total, covered):
        stacks[("[no stack]",)] = stacks.get(("[no stack]",), 0) + total - covered
    return stacks


def callers(origin: Origin, site: Site) -> Stack:
    """Return who asked for a site, outermost first: its layers, its line and its host op."""
    layers = () if origin.layer is None else (MODEL, *layer_parts(origin.layer))
    host_op = None if origin.host_op == site.op else origin.host_op
    return (*layers, *filter(None, (origin.line, host_op)))


def path_of(site: Site) -> Stack:
    """Return the groups that a site belongs to, widest first, and then the site."""
    if isinstance(site, Kernel):
        leaf = " ".join(filter(None, (site.node, site.shape, f"[{site.id}]")))
        return (*filter(None, (site.op, prop_kind(site.prop_kind), site.impl)), leaf)
    # Code that is neither a known kernel nor known overhead may well be the user's own kernel.
    group = "kernels" if site.kind == "kernel" else "overhead" if site.op else OTHER_CODE
    return (*filter(None, (group, site.op)), site.name)


def integer_unit(metric: Metric) -> tuple[str, int]:
    """Return the unit in which a metric is a whole number, and the factor that gets there."""
    return ("nanoseconds", 1_000_000) if metric.unit == "ms" else ("count", 1)


def rounded(values: Iterable[float], factor: int = 1) -> Iterator[int]:
    """Scale and round, carrying each remainder to the next value so that the sum stays right."""
    remainder: float = 0
    total = 0
    for value in values:
        exact = value * factor + remainder
        require_integer_range(total + exact)
        whole = round(exact) if value else 0
        remainder = exact - whole
        total += whole
        yield whole


def require_integer_range(value: float) -> None:
    if not abs(value) < _LARGEST_INTEGER:
        raise KernlensError(
            "The costs are too large for this format's 64-bit integers, so the input is probably "
            "damaged. `kernlens stat` shows each kernel's longest call."
        )


def require_no_negatives(stacks: dict[Stack, float], target: str) -> None:
    if any(value < 0 for value in stacks.values()):
        raise KernlensError(
            f"The input has negative counts, as the output of cg_diff does, and {target} can't "
            "show them. Use --to pprof or --to parquet."
        )


def notes_on(profile: Profile, selection: Selection) -> list[str]:
    """Say how `stacks_of` differs from what was recorded."""
    notes = []
    if len(profile.runs) > 1:
        notes.append(f"The values are the mean of {len(profile.runs)} launches.")
    if any(run.steps for run in profile.runs):
        notes.append("The values are those of one step.")
    if selection and any(run.stacks for run in profile.runs):
        notes.append("With a selection, call stacks are left out: costs are grouped by op.")
    if profile.metric.basis is Basis.SIMULATED:
        notes.append("The counts are simulated, and are not time.")
    return notes
