"""How each input's devices spent their time: the split of each span, and a timeline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kernlens.analysis.devices import ranks
from kernlens.analysis.devices.report import devices_of
from kernlens.analysis.devices.split import Split
from kernlens.analysis.grouping import has_origins, is_device_work
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.devices import Device
from kernlens.model.profile import Profile
from kernlens.render.document import Block
from kernlens.render.html import timeline
from kernlens.render.html.assets import short
from kernlens.render.views import devices as view
from kernlens.render.views.summary_table import table

_BARS = 1_024
_TIMELINES = 8
_RANK_ROWS, _OP_ROWS, _SPEED_ROWS = 16, 10, 8


def part_with_devices(profile: Profile) -> Profile | None:
    """A trace's host half has the devices too, but not their kernels."""
    parts = [part for part in (profile, *profile.companions) if part.runs[0].devices]
    return next(filter(is_device_work, parts), parts[0] if parts else None)


def data_of(profile: Profile, slices: int) -> dict[str, Any]:
    """The bars are of a mean launch, and the timeline of the first."""
    mean, first = devices_of(profile), ranks.in_order(profile.runs[0].devices)
    bars, drawn = _titled(mean, _BARS), _titled(first, _TIMELINES)
    launches = len(profile.runs)
    notes = [f"The timeline is of the first of {launches} launches."] if launches > 1 else []
    for what, kept in (("bars", bars), ("timeline", drawn)):
        if len(kept) < len(first):
            notes.append(
                f"Of {len(first):,} devices, the {len(kept):,} in the {what} are those that spent "
                "the least and the most time in communication, and the straggler if there is one."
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


def blocks(summary: ProfileSummary) -> Iterator[Block]:
    """Yield the terminal's tables, with more rows."""
    profile, devices = summary.profile, devices_of(summary.profile)
    yield view.split_table(devices)
    if len(devices) > 1:
        yield from view.rank_blocks(devices, _RANK_ROWS)
    if summary.all_rows and has_origins(profile, "host_op"):
        by_op = replace(summary.options, by=("host_op",), top=_OP_ROWS)
        yield table([summary.regrouped(by_op)], by_op)
    yield from view.speed_blocks(profile, summary.options.device_peak, _SPEED_ROWS)


def _split(device: Device) -> list[tuple[str, float | None]]:
    split = Split.of([device])
    parts = split.busy | {timeline.idle(cause): ms for cause, ms in split.idle.items()}
    return [(name, short(ms)) for name, ms in parts.items() if ms > 1e-9]


def _titled(devices: Sequence[Device], limit: int) -> list[tuple[str, Device]]:
    if len(devices) == 1:
        return [(devices[0].name, devices[0])]
    slowest = (found := ranks.straggler(devices)) and found.device
    by_wait = sorted(devices, key=lambda one: (one is not slowest, one.communication_ms))
    kept = set(map(id, by_wait[: limit // 2] + by_wait[-limit // 2 :]))
    return [
        (ranks.name_of(one, devices) + (" (straggler)" if one is slowest else ""), one)
        for one in devices
        if id(one) in kept
    ]
