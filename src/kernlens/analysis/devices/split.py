"""Where a device's span went, and what limits it."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from kernlens.model.devices import Device, Idle

COMPUTE, COPIES, COMMUNICATION = "compute", "exposed copies", "exposed communication"
LIMITING_SHARE = 0.25
"""The part of the span from which a loss is called the limit."""


class Limit(StrEnum):
    DEVICE = "device"
    HOST = "host"
    INPUT = "input"
    COMMUNICATION = "communication"
    COPIES = "copies"
    UNKNOWN = "unknown"


class Split(NamedTuple):
    """A mean device. Its busy parts and its idle ones add up to the span."""

    span_ms: float
    busy: dict[str, float]
    idle: dict[str, float]
    """The longest first."""

    @classmethod
    def of(cls, devices: Sequence[Device]) -> "Split":
        busy: Counter[str] = Counter()
        idle: Counter[str] = Counter()
        for device in devices:
            parts = (device.compute_ms, device.exposed_communication_ms, device.exposed_copy_ms)
            busy.update(dict(zip((COMPUTE, COMMUNICATION, COPIES), parts, strict=True)))
            idle.update(device.idle)
        count = len(devices)
        return cls(
            sum(device.span_ms for device in devices) / count,
            {part: ms / count for part, ms in busy.items()},
            {cause: ms / count for cause, ms in idle.most_common()},
        )

    def share(self, ms: float) -> float:
        return ms / self.span_ms if self.span_ms else 0.0

    def idle_ms(self, *causes: Idle) -> float:
        return sum(self.idle.get(cause, 0.0) for cause in causes)

    @property
    def limit(self) -> tuple[Limit, float]:
        """Return the largest loss with its ms; if none is large, the device with its own time."""
        losses = {
            Limit.HOST: self.idle_ms(Idle.LAUNCH, Idle.SYNC),
            Limit.INPUT: self.idle_ms(Idle.INPUT),
            Limit.COMMUNICATION: self.busy[COMMUNICATION],
            Limit.COPIES: self.busy[COPIES],
            Limit.UNKNOWN: self.idle_ms(Idle.UNKNOWN),
        }
        limit, ms = max(losses.items(), key=lambda loss: loss[1])
        lost = sum(losses.values())
        if self.share(ms) >= LIMITING_SHARE or self.share(lost) > 0.5:
            return limit, ms
        return Limit.DEVICE, self.busy[COMPUTE]
