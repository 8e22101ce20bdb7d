"""How each input's devices spent their time: the split of each span, and a timeline."""

from collections.abc import Sequence
from typing import Any

from kernlens.analysis.grouping import is_device_work
from kernlens.model.devices import Device
from kernlens.model.profile import Profile
from kernlens.render.html import timeline
from kernlens.render.html.assets import short

_BARS = 1_024
_TIMELINES = 8


def part_with_devices(profile: Profile) -> Profile | None:
    """A trace's host half has the devices too, but not their kernels."""
    parts = [part for part in (profile, *profile.companions) if part.runs[0].devices]
    return next(filter(is_device_work, parts), parts[0] if parts else None)


def data_of(profile: Profile, slices: int) -> dict[str, Any]:
    devices = profile.runs[0].devices
    titled = [(_title(device, devices), device) for device in devices]
    bars, drawn = _extremes(titled, _BARS), _extremes(titled, _TIMELINES)
    notes = [f"This is the first of {len(profile.runs)} launches."] if len(profile.runs) > 1 else []
    for what, kept in (("bars", bars), ("timeline", drawn)):
        if len(kept) < len(devices):
            notes.append(
                f"Of {len(devices):,} devices, the {len(kept):,} in the {what} are those that "
                "spent the least and the most time in communication."
            )
    return {
        "label": profile.label,
        "bars": [
            {"title": title, "span": short(device.span_ms), "parts": _split(device)}
            for title, device in bars
        ],
        "timeline": timeline.data_of(drawn, slices),
        "note": " ".join(notes),
    }


def _split(device: Device) -> list[tuple[str, float | None]]:
    parts = {
        timeline.COMPUTE: device.compute_ms,
        timeline.COPIES: device.exposed_copy_ms,
        timeline.COMMUNICATION: device.exposed_communication_ms,
    } | {timeline.idle(cause): ms for cause, ms in device.idle.items()}
    return [(name, short(ms)) for name, ms in parts.items() if ms > 0]


def _title(device: Device, devices: Sequence[Device]) -> str:
    if len(devices) == 1:
        return device.name
    alone = device.rank is not None and sum(other.rank == device.rank for other in devices) == 1
    rank = [] if device.rank is None else [f"rank {device.rank}"]
    return ", ".join(rank if alone else [*rank, f"device {device.index}"])


def _extremes(titled: list[tuple[str, Device]], limit: int) -> list[tuple[str, Device]]:
    """The others wait for a straggler inside their communication kernels, so it has the least."""
    if len(titled) <= limit:
        return titled
    order = sorted(range(len(titled)), key=lambda at: titled[at][1].communication_ms)
    return [titled[at] for at in sorted(order[: limit // 2] + order[-limit // 2 :])]
