"""Figures for a whole side of a comparison: its total, steps, wall time and devices."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from kernlens.analysis.compare.rows import ratio_of
from kernlens.analysis.significance import judge
from kernlens.model.costs import Metric
from kernlens.model.devices import Idle
from kernlens.model.profile import Profile, Run
from kernlens.units import amount

COMMUNICATION = "exposed communication"
_REASONS = {
    COMMUNICATION: "communication that nothing overlaps",
    Idle.LAUNCH: "the host to launch kernels",
    Idle.SYNC: "the host after a synchronisation",
    Idle.LATENCY: "kernels to start",
    Idle.UNKNOWN: "something that the input does not show",
}


class StepTimes(NamedTuple):
    """Means over the launches."""

    measured: float
    median_ms: float
    p95_ms: float | None
    cold: bool

    @classmethod
    def of(cls, profile: Profile) -> "StepTimes | None":
        found = [run.steps for run in profile.runs if run.steps]
        if len(found) < len(profile.runs):
            return None
        tails = [steps.p95_ms for steps in found if steps.p95_ms is not None]
        return cls(
            profile.per_run(sum(steps.count for steps in found)),
            fmean(steps.median_ms for steps in found),
            fmean(tails) if tails else None,
            any(steps.cold for steps in found),
        )


class Side(NamedTuple):
    label: str
    format: str
    metric: Metric
    launches: int
    total: float
    scale: float = 1
    """What its costs were multiplied by, to match the shorter run."""
    incomplete: bool = False
    untimed: bool = False
    steps: StepTimes | None = None
    on_device: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "launches": self.launches,
            "total": self.total,
            "format": self.format,
            "basis": self.metric.basis.value,
            "scale": self.scale,
            "steps": self.steps._asdict() if self.steps else None,
        }


class Wall(NamedTuple):
    """Wall time of a mean launch, in ms: from the delimiter if it was recorded with one."""

    baseline: float
    candidate: float
    interval: tuple[float, float] | None
    explained: float | None
    """The kernels' difference as a share of this one; None if this one may be noise."""

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline

    def to_dict(self) -> dict[str, Any]:
        interval = list(self.interval) if self.interval else None
        return self._asdict() | {"interval": interval, "ratio": self.ratio}


def wall_times(baseline: Profile, candidate: Profile, difference: float | None) -> Wall | None:
    """`difference` is that of the kernels, if it is in the same milliseconds."""
    before, after = ([run.wall_ms or 0 for run in p.runs] for p in (baseline, candidate))
    if min(*before, *after) <= 0:
        return None
    old, new, interval = fmean(before), fmean(after), _interval(before, after)
    if difference is None or interval is None or interval[0] <= 1 <= interval[1]:
        return Wall(old, new, interval, None)
    return Wall(old, new, interval, difference / (new - old))


class DeviceTime(NamedTuple):
    """How a side's mean device spent a mean launch."""

    name: str
    span_ms: float
    busy_ms: float
    exposed_communication_ms: float
    idle: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        idle = [{"cause": cause, "ms": ms} for cause, ms in self.idle.items()]
        return self._asdict() | {"idle": idle}


class DeviceTimes(NamedTuple):
    baseline: DeviceTime
    candidate: DeviceTime
    interval: tuple[float, float] | None
    """For the ratio of the spans."""

    @property
    def ratio(self) -> float:
        return self.candidate.span_ms / self.baseline.span_ms

    @property
    def difference(self) -> float:
        return self.candidate.span_ms - self.baseline.span_ms

    @property
    def waits(self) -> dict[str, tuple[float, float]]:
        """Each side's time without computing, by cause. What moved with the span comes first."""
        old, new = (
            {**side.idle, COMMUNICATION: side.exposed_communication_ms}
            for side in (self.baseline, self.candidate)
        )
        both = {cause: (old.get(cause, 0.0), new.get(cause, 0.0)) for cause in old | new}
        causes = sorted(both, key=lambda c: (both[c][0] - both[c][1]) * (self.difference or 1))
        return {cause: both[cause] for cause in causes if any(both[cause])}

    @property
    def is_about_waiting(self) -> bool:
        """Whether waiting, and not computing, makes most of the difference in the span."""
        old, new = (s.busy_ms - s.exposed_communication_ms for s in (self.baseline, self.candidate))
        return bool(self.difference) and (new - old) / self.difference < 0.5

    def sentence(self) -> str:
        old, new = (side.span_ms - side.busy_ms for side in (self.baseline, self.candidate))
        cause, (was, now) = next(iter(self.waits.items()), ("", (old, new)))
        why = f", chiefly for {_REASONS.get(cause, cause)}" if cause else ""
        how = "longer" if self.difference > 0 else "less"
        return f"The device waits {how}{why}: {amount(was)} -> {amount(now)} ms."

    def to_dict(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline.to_dict(),
            "candidate": self.candidate.to_dict(),
            "span_ratio": self.ratio,
            "interval": list(self.interval) if self.interval else None,
        }


def device_times(
    baseline: Profile, candidate: Profile, scales: tuple[float, float]
) -> DeviceTimes | None:
    profiles = baseline, candidate
    if not all(run.devices for profile in profiles for run in profile.runs):
        return None
    before, after = (
        [scale * fmean(device.span_ms for device in run.devices) for run in profile.runs]
        for profile, scale in zip(profiles, scales, strict=True)
    )
    if min(*before, *after) <= 0:
        return None
    old, new = (_mean_device(p.runs, scale) for p, scale in zip(profiles, scales, strict=True))
    return DeviceTimes(old, new, _interval(before, after))


def _mean_device(runs: Sequence[Run], scale: float) -> DeviceTime:
    devices = [device for run in runs for device in run.devices]
    idle: dict[str, float] = defaultdict(float)
    for device in devices:
        for cause, ms in device.idle.items():
            idle[cause] += scale * ms / len(devices)
    return DeviceTime(
        " | ".join(dict.fromkeys(device.name for device in devices)),
        scale * fmean(device.span_ms for device in devices),
        scale * fmean(device.busy_ms for device in devices),
        scale * fmean(device.exposed_communication_ms for device in devices),
        dict(idle),
    )


def _interval(before: Sequence[float], after: Sequence[float]) -> tuple[float, float] | None:
    if min(len(before), len(after)) < 2:
        return None
    (judgement,) = judge([(before, after)])
    return judgement.covering(ratio_of(fmean(before), fmean(after))).interval
