"""`--warmup auto`: find the passes of a program's loop in its calls, and cut the first ones."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from kernlens.errors import KernlensError
from kernlens.model.calls import Calls
from kernlens.model.costs import Basis, Cost
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Site
from kernlens.units import amount, counted

# A pass is still warming up while it takes this much longer than those of the later half.
_SLOWER = 1.25
_LOOPING_SHARE = 0.9
_ANCHORS_TRIED = 5


def cut_warmup(profiles: Sequence[Profile]) -> tuple[list[Profile], str]:
    """Cut the same number of passes from every launch, so that no side gains by the choice.

    The profiles need Detail.CALLS. Returns the cut ones, and a sentence on what was cut.
    """
    for profile in profiles:
        if profile.metric.basis is not Basis.TIMED or not all(x.calls for x in profile.runs):
            raise KernlensError(
                f"--warmup auto needs single calls in their order, and {profile.label} "
                f"({profile.format}) has none. Leave it out."
            )
    logs = [calls for profile in profiles for run in profile.runs for calls in run.calls]
    starts = {id(calls): _pass_starts(calls) for calls in logs}
    fewest = min(map(len, starts.values()))
    if fewest < 2:
        return list(profiles), (
            "Warm-up: nothing was cut, because the calls don't repeat in passes. Run more "
            "iterations, or print a line after the warm-up and name it with --delimiter."
        )
    slow = [_slow_passes(calls, starts[id(calls)]) for calls in logs]
    passes = min(statistics.median_low(slow), fewest // 2)
    cuts = {key: found[passes] for key, found in starts.items()}
    cut = [
        replace(profile, runs=[_cut(profile, run, cuts) for run in profile.runs])
        for profile in profiles
    ]
    amounts = " and ".join(
        f"{counted((whole.calls or 0) - (rest.calls or 0), 'call')} "
        f"({amount((whole.total_ms or 0) - (rest.total_ms or 0))} ms) of {whole.label}"
        for whole, rest in zip(profiles, cut, strict=True)
    )
    first = "pass" if passes == 1 else f"{passes} passes"
    return cut, f"Warm-up: cut the first {first} of each launch, with its set-up: {amounts}."


def _pass_starts(calls: Calls) -> list[int]:
    """Return where each pass begins; nothing if the calls show no loop."""
    counts = Counter(calls.index)
    passes = _pass_count(counts)
    if passes < 2:
        return []
    # The first kernel of the loop marks its passes. One from the set-up may have a count that
    # fits by chance, but then its calls are not evenly spread.
    anchors = [kernel for kernel, count in counts.items() if not count % passes]
    first = anchors[:_ANCHORS_TRIED]
    first += [kernel for kernel, _ in counts.most_common(_ANCHORS_TRIED) if kernel in anchors]
    for anchor in first:
        places = [place for place, kernel in enumerate(calls.index) if kernel == anchor]
        starts = places[:: counts[anchor] // passes]
        sizes = [end - start for start, end in pairwise([*starts, len(calls.index)])]
        if min(sizes) * passes * 2 > len(calls.index) - starts[0]:
            return starts
    return []


def _pass_count(counts: Counter[int]) -> int:
    """Return the number that divides the counts of all repeated kernels, or of nearly all calls."""
    calls_by_count: Counter[int] = Counter()
    for count in counts.values():
        if count > 1:
            calls_by_count[count] += count
    divisor, covered = 0, 0
    for count, calls in calls_by_count.most_common():
        narrower = math.gcd(divisor, count)
        if narrower > 1:
            divisor, covered = narrower, covered + calls
    enough = covered >= _LOOPING_SHARE * calls_by_count.total() and covered * 2 > counts.total()
    return divisor if enough else 0


def _slow_passes(calls: Calls, starts: list[int]) -> int:
    """Count the first pass, and the slow ones that follow it."""
    times = [sum(calls.duration_ms[a:b]) for a, b in pairwise([*starts, len(calls.index)])]
    half = len(times) // 2
    steady = statistics.median(times[half:])
    return next((n for n in range(1, half) if times[n] <= _SLOWER * steady), half)


def _cut(profile: Profile, run: Run, cuts: dict[int, int]) -> Run:
    costs: dict[Site, Cost] = {}
    for calls in run.calls:
        start = cuts[id(calls)]
        found = [Cost() for _ in calls.kernels]
        for kernel, duration in zip(calls.index[start:], calls.duration_ms[start:], strict=True):
            found[kernel].add_call(duration)
        for site, cost in zip(calls.kernels, found, strict=True):
            if cost.count:
                costs.setdefault(site, Cost()).merge(cost)
    return replace(run, costs=run.costs | {profile.metric: costs}, calls=[])
