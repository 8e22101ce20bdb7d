"""What two inputs have in common: a format, a metric, and facts about the run."""

from collections.abc import Iterator
from typing import NamedTuple

from kernlens import registry
from kernlens.analysis.compare.matching import ELSEWHERE, op_of
from kernlens.analysis.compare.rows import Change
from kernlens.analysis.grouping import is_device_work
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model import isa
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis, Metric
from kernlens.model.profile import Profile

_RUN_FACTS = ("version", "isa", "threads", "runtime", "processes")


class Measured(NamedTuple):
    profile: Profile
    metric: Metric


def comparable(
    baseline: Profile, candidate: Profile, metric: str | None, selection: Selection
) -> tuple[Measured, Measured, list[Caveat]]:
    """Return the part of each input to compare, and notes on it. Refuse a senseless pair."""
    old, new = _shared_parts(baseline, candidate, selection)
    first, second = Measured(old, _metric(old, metric)), Measured(new, _metric(new, metric))
    for profile, chosen in (first, second):
        launches = profile.runs
        for number, run in enumerate(launches, 1):
            if not run.costs.get(chosen) and chosen.basis is not Basis.SIMULATED:
                which = f"Launch {number} of " if len(launches) > 1 else ""
                raise KernlensError(
                    f"{which}{profile.label} has no {chosen.name} data, so there is nothing to "
                    "compare. Record it again, or leave it out."
                )
    notes = list(_left_out((baseline, old), (candidate, new)))
    if first.metric.basis is not second.metric.basis:
        _require_shared_ops(old, new)
        template = (
            "The bases differ: {old}, and {new}. They are compared by op, and the ratios mean "
            "something only if both runs did the same work."
        )
        notes.append(
            Caveat.of("bases", None, template, old=_basis_of(first), new=_basis_of(second))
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
    was, now = (profile.runs[0].conditions.onednn_enabled for profile in (baseline, candidate))
    if None not in (was, now) and was != now:
        changes.append(Change("mkldnn", *("on" if on else "off" for on in (was, now))))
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


def _shared_parts(
    baseline: Profile, candidate: Profile, selection: Selection
) -> tuple[Profile, Profile]:
    pairs = [
        (old, new)
        for old in (baseline, *baseline.companions)
        for new in (candidate, *candidate.companions)
    ]
    is_chosen = selection and any(map(selection.accepts, candidate.pooled()))
    if not is_chosen and not (baseline.runs[0].steps and candidate.runs[0].steps):
        # The host's ops only launch a device's work and wait for it.
        pairs.sort(key=lambda pair: not all(map(is_device_work, pair)))
    for fits in (_same_format, _same_family, _same_ops):
        for old, new in pairs:
            if fits(registry.format_named(old.format), registry.format_named(new.format)):
                return old, new
    raise KernlensError(
        f"{baseline.label} is {baseline.format} and {candidate.label} is {candidate.format}: "
        "they measure different things, so their difference would mean nothing. Record both "
        "with one tool, or see them side by side with `kernlens summary`."
    )


def _same_format(old: registry.Format, new: registry.Format) -> bool:
    return old == new


def _same_family(old: registry.Format, new: registry.Format) -> bool:
    return old.family is not None and old.family == new.family


def _same_ops(old: registry.Format, new: registry.Format) -> bool:
    return any(a.family and a.family == b.compares_by_op_with for a, b in ((old, new), (new, old)))


def _require_shared_ops(baseline: Profile, candidate: Profile) -> None:
    old, new = ({op_of(site) for site in profile.pooled()} for profile in (baseline, candidate))
    if not (old & new) - {ELSEWHERE}:
        raise KernlensError(
            f"{baseline.label} ({baseline.format}) and {candidate.label} ({candidate.format}) "
            "have no op in common. A timed log compares only with samples of the same library."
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


def _left_out(*sides: tuple[Profile, Profile]) -> Iterator[Caveat]:
    """Each side is an input and the part of it that is compared."""
    others: dict[tuple[str, str], list[str]] = {}
    for given, used in sides:
        if used is given and given.runs[0].steps:  # the rest is another view of the same step
            continue
        for part in (part for part in (given, *given.companions) if part is not used):
            size = f"{given.label} ({part.total_ms or 0:,.1f} ms)"
            others.setdefault((part.format, used.format), []).append(size)
    for (other, compared), sizes in others.items():
        yield Caveat.of(
            "left-out",
            None,
            "Left out: the {other} records of {sizes}. Only {compared} is compared; "
            "`--from {other}` compares those.",
            other=other,
            sizes=" and ".join(sizes),
            compared=compared,
        )


def _basis_of(side: Measured) -> str:
    timed = side.metric.basis is Basis.TIMED
    return f"{side.profile.label} is {'timed on the GPU' if timed else 'sampled CPU time'}"


def _other_caches(baseline: Measured, candidate: Measured) -> Iterator[Caveat]:
    if not baseline.metric.name.endswith(("mr", "mw")):  # valgrind's read and write misses
        return
    old, new = (side.profile.runs[0].facts for side in (baseline, candidate))
    for name in sorted(old.keys() & new.keys()):
        if name.endswith("cache") and old[name] != new[name]:
            template = "The {name} differs ({old}; {new}), which alone can change misses."
            yield Caveat.of("caches", None, template, name=name, old=old[name], new=new[name])
