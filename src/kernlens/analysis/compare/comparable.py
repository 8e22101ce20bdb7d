"""What two inputs have in common: a format, a metric, and facts about the run."""

from collections.abc import Iterator
from typing import NamedTuple

from kernlens.analysis.compare.comparison import Change
from kernlens.analysis.compare.matching import ELSEWHERE, op_of
from kernlens.errors import KernlensError
from kernlens.model import isa
from kernlens.model.costs import Basis, Metric
from kernlens.model.profile import Profile

_SAMPLERS = frozenset({"perf", "gprofng"})
# Formats that name the same work alike.
_FAMILIES = (
    frozenset({"onednn", "zendnn"}),
    frozenset({"torch-trace", "torch-table"}),
    frozenset({"torch-trace-gpu", "torch-table-gpu"}),
    frozenset({"cachegrind", "callgrind"}),
    _SAMPLERS,
)
_RUN_FACTS = ("version", "isa", "threads", "runtime", "processes")


class Measured(NamedTuple):
    profile: Profile
    metric: Metric


def comparable(
    baseline: Profile, candidate: Profile, metric: str | None
) -> tuple[Measured, Measured, list[str]]:
    """Return the part of each input to compare, and notes on it. Refuse a senseless pair."""
    old, new = _shared_parts(baseline, candidate)
    first, second = Measured(old, _metric(old, metric)), Measured(new, _metric(new, metric))
    for profile, chosen in (first, second):
        launches = profile.runs
        for number, run in enumerate(launches, 1):
            if not run.costs.get(chosen) and chosen.basis is not Basis.SIMULATED:
                which = f"Launch {number} of " * (len(launches) > 1)
                raise KernlensError(
                    f"{which}{profile.label} has no {chosen.name} data, so there is nothing to "
                    "compare. Record it again, or leave it out."
                )
    notes = [*_left_out(baseline, old), *_left_out(candidate, new)]
    if first.metric.basis is not second.metric.basis:
        _require_shared_ops(old, new)
        notes.append(
            f"The bases differ: {_basis_of(first)}, and {_basis_of(second)}. They are compared "
            "by op, and the ratios mean something only if both runs did the same work."
        )
    elif first.metric != second.metric:
        raise KernlensError(
            f"{old.label} measures {first.metric.name} and {new.label} measures "
            f"{second.metric.name}. Choose one that both have with --metric."
        )
    return first, second, notes + list(_other_caches(first, second))


def run_facts(baseline: Profile, candidate: Profile) -> tuple[list[Change], dict[str, str]]:
    """Return the facts about the run that changed, and those that did not. Unknown is neither."""
    changes, same = [], {}
    for name in _RUN_FACTS:
        old, new = _fact(baseline, name), _fact(candidate, name)
        if old is None or new is None:
            continue
        if isa.same(str(old), str(new)) if name == "isa" else str(old).lower() == str(new).lower():
            same[name] = str(new)
        else:
            changes.append(Change(name, old, new))
    # Only a recording knows its environment, and a variable that it lacks was not set.
    if all(profile.runs[0].command for profile in (baseline, candidate)):
        before, after = baseline.runs[0].environment, candidate.runs[0].environment
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                changes.append(Change(name, before.get(name), after.get(name)))
    return changes, same


def _fact(profile: Profile, name: str) -> str | int | None:
    values = {getattr(run, name) for run in profile.runs} - {None}
    return " | ".join(sorted(map(str, values))) if len(values) > 1 else next(iter(values), None)


def _shared_parts(baseline: Profile, candidate: Profile) -> tuple[Profile, Profile]:
    pairs = [
        (old, new)
        for old in (baseline, *baseline.companions)
        for new in (candidate, *candidate.companions)
    ]
    for fits in (_same_format, _same_family, _vulkan_and_sampled):
        for old, new in pairs:
            if fits({old.format, new.format}):
                return old, new
    raise KernlensError(
        f"{baseline.label} is {baseline.format} and {candidate.label} is {candidate.format}: "
        "they measure different things, so their difference would mean nothing. Record both "
        "with one tool, or see them side by side with `kernlens summary`."
    )


def _same_format(formats: set[str]) -> bool:
    return len(formats) == 1


def _same_family(formats: set[str]) -> bool:
    return any(formats <= family for family in _FAMILIES)


def _vulkan_and_sampled(formats: set[str]) -> bool:
    return "ggml-vulkan" in formats and bool(formats & _SAMPLERS)


def _require_shared_ops(baseline: Profile, candidate: Profile) -> None:
    old, new = ({op_of(site) for site in profile.pooled()} for profile in (baseline, candidate))
    if not (old & new) - {ELSEWHERE}:
        raise KernlensError(
            f"{baseline.label} ({baseline.format}) and {candidate.label} ({candidate.format}) "
            "have no op in common. A ggml-vulkan log compares only with a sampled profile of ggml."
        )


def _metric(profile: Profile, name: str | None) -> Metric:
    if profile.metric.basis is Basis.SIMULATED:
        from kernlens.analysis.simulated import metric_named

        if name is None and any(metric.name == "Ir" for metric in profile.metrics):
            name = "Ir"
        return metric_named(profile, name or profile.metric.name)
    for metric in profile.metrics:
        if name in (None, metric.name):
            return metric
    names = ", ".join(metric.name for metric in profile.metrics)
    raise KernlensError(f"--metric {name}: {profile.label} has only {names}.")


def _left_out(given: Profile, used: Profile) -> Iterator[str]:
    for part in (given, *given.companions):
        if part is not used:
            yield (
                f"Left out: the {part.format} records of {given.label} "
                f"({part.total_ms or 0:,.1f} ms). Only {used.format} is compared; "
                f"`--from {part.format}` compares those."
            )


def _basis_of(side: Measured) -> str:
    timed = side.metric.basis is Basis.TIMED
    return f"{side.profile.label} is {'timed on the GPU' if timed else 'sampled CPU time'}"


def _other_caches(baseline: Measured, candidate: Measured) -> Iterator[str]:
    if not baseline.metric.name.endswith(("mr", "mw")):  # valgrind's read and write misses
        return
    old, new = (side.profile.runs[0].facts for side in (baseline, candidate))
    for name in sorted(old.keys() & new.keys()):
        if name.endswith("cache") and old[name] != new[name]:
            yield f"The {name} differs ({old[name]}; {new[name]}), which alone can change misses."
