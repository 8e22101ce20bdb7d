"""What Valgrind's events mean, which flag records each, and the rates that follow from them."""

from collections.abc import Mapping
from typing import NamedTuple

from kernlens.errors import KernlensError
from kernlens.model.costs import Metric
from kernlens.model.profile import Profile

CAVEAT = "Simulated counts are not time: no prefetching, pipelining, threads or OS work."


class Event(NamedTuple):
    meaning: str
    flag: str | None = None
    """Valgrind's flag that records it."""


class Rate(NamedTuple):
    event: str
    per: str


_CACHE, _BRANCH = "--cache-sim=yes", "--branch-sim=yes"
_WRITE_BACK, _USE = "--tool=callgrind --simulate-wb=yes", "--tool=callgrind --cacheuse=yes"
_SYSTEM = "--tool=callgrind --collect-systime=nsec"
_AS_RECORD_DOES = ", as `kernlens record --with cachegrind` does"

EVENTS = {
    "Ir": Event("instructions executed"),
    "I1mr": Event("first-level instruction cache misses", _CACHE),
    "ILmr": Event("last-level instruction cache misses", _CACHE),
    "Dr": Event("data reads", _CACHE),
    "D1mr": Event("first-level data cache read misses", _CACHE),
    "DLmr": Event("last-level data cache read misses", _CACHE),
    "Dw": Event("data writes", _CACHE),
    "D1mw": Event("first-level data cache write misses", _CACHE),
    "DLmw": Event("last-level data cache write misses", _CACHE),
    "Bc": Event("conditional branches executed", _BRANCH),
    "Bcm": Event("mispredicted conditional branches", _BRANCH),
    "Bi": Event("indirect branches executed", _BRANCH),
    "Bim": Event("mispredicted indirect branches", _BRANCH),
    "ILdmr": Event("instruction misses that wrote back a dirty line", _WRITE_BACK),
    "DLdmr": Event("read misses that wrote back a dirty line", _WRITE_BACK),
    "DLdmw": Event("write misses that wrote back a dirty line", _WRITE_BACK),
    "AcCost1": Event("first-level cost of lines that were seldom reused", _USE),
    "SpLoss1": Event("bytes loaded into the first level and never used", _USE),
    "AcCost2": Event("last-level cost of lines that were seldom reused", _USE),
    "SpLoss2": Event("bytes loaded into the last level and never used", _USE),
    "Ge": Event("global bus events: atomic instructions", "--tool=callgrind --collect-bus=yes"),
    "sysCount": Event("system calls", _SYSTEM),
    "sysTime": Event("elapsed time in system calls", _SYSTEM),
    "sysCpuTime": Event("CPU time in system calls", _SYSTEM),
}
# Old versions called the last level L2.
_RENAMED = {"I2mr": "ILmr", "D2mr": "DLmr", "D2mw": "DLmw"}

# As in Valgrind's own report, a last-level rate is a share of all accesses, not of L1's misses.
RATES = {
    "i1_miss_rate": Rate("I1mr", "Ir"),
    "ll_instruction_miss_rate": Rate("ILmr", "Ir"),
    "d1_read_miss_rate": Rate("D1mr", "Dr"),
    "d1_write_miss_rate": Rate("D1mw", "Dw"),
    "ll_read_miss_rate": Rate("DLmr", "Dr"),
    "ll_write_miss_rate": Rate("DLmw", "Dw"),
    "conditional_mispredict_rate": Rate("Bcm", "Bc"),
    "indirect_mispredict_rate": Rate("Bim", "Bi"),
}


def current_name(event: str) -> str:
    return _RENAMED.get(event, event)


def meaning(event: str) -> str | None:
    """Return an event in words. Other programs write this format with events of their own."""
    known = EVENTS.get(current_name(event))
    return known.meaning if known else None


def rates(totals: Mapping[str, float]) -> dict[str, float | None]:
    """Return each rate as a fraction; None where it wasn't recorded or nothing could miss."""
    counts = {current_name(event): total for event, total in totals.items()}
    return {
        name: counts[event] / counts[per] if event in counts and counts.get(per) else None
        for name, (event, per) in RATES.items()
    }


def metric_named(profile: Profile, name: str) -> Metric:
    for metric in profile.metrics:
        if metric.name == name:
            return metric
    raise not_recorded(profile, name)


def not_recorded(profile: Profile, name: str) -> KernlensError:
    recorded = [metric.name for metric in profile.metrics]
    has = f"It has {', '.join(recorded)}."
    for event in recorded:
        if name.lower() in (event.lower(), current_name(event).lower()):
            return KernlensError(f"{profile.label} has no event {name}. Write it as {event}.")
    for event, (words, flag) in EVENTS.items():
        if flag and event.lower() == current_name(name).lower():
            ours = _AS_RECORD_DOES if flag in (_CACHE, _BRANCH) else ""
            return KernlensError(
                f"{event} ({words}) was not recorded in {profile.label}. "
                f"Run valgrind with {flag}{ours}. {has}"
            )
    return KernlensError(f"{profile.label} has no event {name}. {has}")
