"""The devices of one job, and the one that the others wait for.

A collective ends for all its ranks together, so the rank whose kernel was shortest came last, and
the others' kernels were longer by their wait. That needs no common clock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from kernlens.model.devices import Device, Idle

_LEAST_SHARE = 0.05
# To be named, a rank causes this many times the waiting that the next one does. Failing that, it
# is last in most collectives, and has extra work that explains a part of the wait.
_CLEAR_FACTOR, _MOSTLY, _EXPLAINED = 2.0, 0.6, 0.3
_NAMED, _NAMED_SHARE = 3, 0.1
_OWN_DELAYS = (Idle.LAUNCH, Idle.SYNC, Idle.INPUT)


class Excess(NamedTuple):
    what: str
    ms: float
    is_idle: bool


class Straggler(NamedTuple):
    device: Device
    waited_ms: float
    """How long a typical other rank waited for it."""
    last_in: int
    collectives: int
    excess: list[Excess]
    """Where it spent more time than the other ranks, the most first."""


def in_order(devices: Sequence[Device]) -> list[Device]:
    return sorted(devices, key=lambda device: (device.rank is None, device.rank or 0))


def name_of(device: Device, devices: Sequence[Device]) -> str:
    """Say as much as tells a device from the others."""
    peers = [other for other in devices if other.rank == device.rank]
    words = [] if device.rank is None else [f"rank {device.rank}"]
    if any(other.source != device.source for other in peers):
        words.append(device.source)
    if not words or sum(other.source == device.source for other in peers) > 1:
        words.append(f"GPU {device.index}")
    return " ".join(words)


def straggler(devices: Sequence[Device]) -> Straggler | None:
    ranked = [(one.rank, one.index) for one in devices if one.rank is not None]
    if len(devices) < 2 or len(set(ranked)) < len(ranked):  # one rank at two times is no job
        return None
    caused: defaultdict[int, float] = defaultdict(float)
    last: Counter[int] = Counter()
    joined: Counter[int] = Counter()
    for members, times in _collectives(devices):
        shortest, *others = sorted(times)
        late = members[times.index(shortest)]
        caused[late] += median(others) - shortest
        last[late] += others[0] > shortest
        joined.update(members)
    if not caused:
        return None
    worst = max(caused, key=caused.__getitem__)
    device, waited = devices[worst], caused.pop(worst)
    if not waited > _LEAST_SHARE * device.span_ms:
        return None
    excess = _excess(device, [other for other in devices if other is not device])
    clear = waited >= _CLEAR_FACTOR * max(caused.values(), default=0)
    explained = sum(one.ms for one in excess) >= _EXPLAINED * waited
    if not clear and not (explained and last[worst] >= _MOSTLY * joined[worst]):
        return None
    return Straggler(device, waited, last[worst], joined[worst], excess)


def _collectives(devices: Sequence[Device]) -> Iterator[tuple[list[int], tuple[float, ...]]]:
    """Pair the n-th collective of a kind among the devices that ran equally many of them."""
    groups: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for place, device in enumerate(devices):
        for kind, times in device.collectives.items():
            groups[kind, len(times)].append(place)
    for (kind, _), members in groups.items():
        if len(members) > 1:
            for times_of_one in zip(*(devices[m].collectives[kind] for m in members), strict=True):
                yield members, times_of_one


def _excess(device: Device, others: Sequence[Device]) -> list[Excess]:
    found = [
        Excess(op, ms - median(other.by_op.get(op, 0.0) for other in others), is_idle=False)
        for op, ms in device.by_op.items()
    ]
    for cause in _OWN_DELAYS:
        usual = median(other.idle.get(cause, 0.0) for other in others)
        found.append(Excess(cause, device.idle.get(cause, 0.0) - usual, is_idle=True))
    found = sorted(found, key=lambda one: -one.ms)[:_NAMED]
    return [one for one in found if one.ms > max(_NAMED_SHARE * found[0].ms, 0)]
