"""A profile's devices as JSON."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from kernlens.analysis.devices import ranks
from kernlens.analysis.devices.split import Split
from kernlens.model.devices import Device, Stake
from kernlens.model.profile import Profile

_FIGURES = (
    "kernels",
    "kernel_ms",
    "span_ms",
    "busy_ms",
    "exposed_communication_ms",
    "communication_ms",
    "copy_ms",
    "exposed_copy_ms",
)


def devices_of(profile: Profile) -> list[Device]:
    """Return the devices of a mean launch, by rank. If launches differ in them, of the first."""
    launches = [ranks.in_order(run.devices) for run in profile.runs]
    if len({len(devices) for devices in launches}) > 1 or len(launches) == 1:
        return launches[0]
    return [_mean(same) for same in zip(*launches, strict=True)]


def to_dicts(profile: Profile) -> list[dict[str, Any]]:
    devices = devices_of(profile)
    slowest = ranks.straggler(devices)
    return [_to_dict(one, slowest is not None and one is slowest.device) for one in devices]


def _to_dict(device: Device, straggles: bool) -> dict[str, Any]:
    split = Split.of([device])
    return {
        "name": device.name,
        "rank": device.rank,
        "index": device.index,
        "file": device.source,
        **{name: getattr(device, name) for name in _FIGURES},
        "idle": [{"cause": cause, "ms": ms} for cause, ms in split.idle.items()],
        "limit": str(split.limit[0]),
        "straggler": straggles,
        "synchronisations": list(map(_sync, device.syncs)),
    }


def _sync(stake: Stake) -> dict[str, Any]:
    where = {name: getattr(stake.origin, name) for name in ("host_op", "layer", "line")}
    return {"op": stake.kernel.op, **where, "calls": stake.calls, "idle_ms": stake.ms}


def _mean(same: tuple[Device, ...]) -> Device:
    figures: dict[str, Any] = {name: fmean(getattr(d, name) for d in same) for name in _FIGURES}
    figures["kernels"] = round(figures["kernels"])
    return replace(same[0], idle=Split.of(same).idle, **figures)
