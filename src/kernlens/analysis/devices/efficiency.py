"""The speed of matrix work on a device: an op's arithmetic over the time of its kernels."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kernlens.model.devices import Device, Work

Rates: TypeAlias = tuple[float | None, float | None]


class Peak(NamedTuple):
    tflop_per_s: float | None = None
    gb_per_s: float | None = None


# The makers' ratings for dense f16 and bf16 work, for the names that belong to one product only.
_RATED = {
    r"H100 80GB HBM3": Peak(989.4, 3350),
    r"NVIDIA H200$": Peak(989.4, 4800),
    r"A100-SXM4-40GB|A100-PCIE-40GB": Peak(312, 1555),
    r"A100-SXM4-80GB": Peak(312, 2039),
    r"V100-SXM2": Peak(125, 900),
    r"MI300X$": Peak(1307.4, 5300),
}
_RATED_TYPES = ("f16", "bf16")


class Speed(NamedTuple):
    work: Work
    peak: Peak

    @property
    def tflop_per_s(self) -> float:
        return self.work.flops / self.work.ms / 1e9

    @property
    def gb_per_s(self) -> float | None:
        return self.work.bytes_moved and self.work.bytes_moved / self.work.ms / 1e6

    @property
    def share_of_peak(self) -> float | None:
        """Of whichever peak is nearer: that of arithmetic, or that of memory."""
        rates = zip((self.tflop_per_s, self.gb_per_s), self.peak, strict=True)
        return max((rate / peak for rate, peak in rates if rate and peak), default=None)


def rated(devices: Sequence[Device]) -> Peak | None:
    """Return the maker's rating, if the devices are all of one known product."""
    if len(names := {device.name for device in devices}) != 1:
        return None
    (name,) = names
    return next((peak for product, peak in _RATED.items() if re.search(product, name)), None)


def speeds(devices: Sequence[Device], peak: Rates | None = None) -> list[Speed]:
    """Sum each op over the devices; the costliest first. The user's `peak` holds for any type."""
    sums: dict[str, Work] = {}
    for work in (work for device in devices for work in device.work):
        if (known := sums.setdefault(work.id, work)) is not work:
            sums[work.id] = known._replace(
                calls=known.calls + work.calls,
                ms=known.ms + work.ms,
                flops=known.flops + work.flops,
                bytes_moved=known.bytes_moved and known.bytes_moved + (work.bytes_moved or 0),
            )
    rating = rated(devices)
    return [
        Speed(work, Peak(*peak) if peak else rating if rating and _is_rated(work) else Peak())
        for work in sorted(sums.values(), key=lambda work: -work.ms)
    ]


def _is_rated(work: Work) -> bool:
    return (work.dtype or "").partition(":")[0] in _RATED_TYPES
