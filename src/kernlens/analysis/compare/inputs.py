"""Whether the two sides were given, and returned, tensors of the same shapes."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from kernlens.analysis.compare.rows import ComparisonRow, clipped
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel

_SHOWN = 2
_NEARLY_ALL = 0.9
_FEWEST_KERNELS = 3
_FIRST_TENSOR = re.compile(r", | -> ")
_NUMBERS = re.compile(r"(?<![A-Za-z\d])\d+(?:x\d+)*")


def other_inputs(old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]) -> Caveat | None:
    before, after = (_recorded(side.profile, "inputs") for side in (old, new))
    if not (before and after):
        return _by_kernels(old, new, kernels)
    shapes = [[tuple(_NUMBERS.findall(text)) for text in side] for side in (before, after)]
    if not _differ(*shapes):
        return None
    varies = ", and the candidate's keep changing" if len(after) > _SHOWN >= len(before) else ""
    return Caveat.of(
        "other-inputs",
        None,
        "The two sides had different input shapes{varies}: {old} against {new}.",
        varies=varies,
        old=_listed(before),
        new=_listed(after),
    )


def other_outputs(old: SideCosts, new: SideCosts) -> Iterator[Caveat]:
    before, after = (_recorded(side.profile, "outputs") for side in (old, new))
    if before and after and _differ(before, after):
        template = "The outputs differ in shape or type: {old} against {new}."
        yield Caveat.of("other-outputs", None, template, old=_listed(before), new=_listed(after))


def _recorded(profile: Profile, name: str) -> list[str]:
    found = (text for run in profile.runs if run.steps for text in getattr(run.steps, name))
    return list(dict.fromkeys(found))


def _differ(before: Sequence[object], after: Sequence[object]) -> bool:
    """Where both sides vary, the longer run has seen more shapes, so one in common is enough."""
    old, new = set(before), set(after)
    return old.isdisjoint(new) if min(len(old), len(new)) > 1 else old != new


def _listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _SHOWN:,} more" if len(texts) > _SHOWN else ""
    return "; ".join(map(clipped, texts[:_SHOWN])) + more


def _by_kernels(old: SideCosts, new: SideCosts, rows: Sequence[ComparisonRow]) -> Caveat | None:
    """A log does not name the model's inputs, but other ones change nearly every shape in it."""
    most_kept = (1 - _NEARLY_ALL) * sum(row.candidate.total for row in rows)
    kept = accumulate(row.candidate.total for row in rows if not _has_new_shape(row))
    if not most_kept or any(total >= most_kept for total in kept):
        return None
    before, after = _first_shapes(old), _first_shapes(new)
    ops = {op for op, _ in before} & {op for op, _ in after}
    if min(len(before), len(after)) < _FEWEST_KERNELS or not ops:
        return None
    shapes = {shape for _, shape in before}
    reshaped = [key for key in after if key[0] in ops and key[1] not in shapes]
    if sum(after[key] for key in reshaped) <= _NEARLY_ALL * sum(after.values()):
        return None
    op, shape = reshaped[0]
    return Caveat.of(
        "other-inputs",
        None,
        "The two sides seem to have had different input shapes, as nearly every kernel has "
        "another. The first {op} went from {old} to {new}.",
        op=op,
        old=clipped(next(found for name, found in before if name == op)),
        new=clipped(shape),
    )


def _has_new_shape(row: ComparisonRow) -> bool:
    if not row.changes:
        return not row.baseline_sites
    return any(change.field in ("shape", "op") for change in row.changes)


def _first_shapes(side: SideCosts) -> dict[tuple[str, str], float]:
    """Return the cost by op and shape of its first tensor, which a quantised twin shares."""
    found: dict[tuple[str, str], float] = {}
    if side.on_device:  # its shapes are grids
        return found
    for site, cost in side.costs.items():
        if isinstance(site, Kernel) and site.shape:
            shape = _FIRST_TENSOR.split(site.shape, 1)[0] if site.node else site.shape
            found[site.op, shape] = found.get((site.op, shape), 0) + cost.total
    return found
