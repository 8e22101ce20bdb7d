"""What kernlens remembers about this machine: its peak rates, and what the user has run on it."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernlens.errors import KernlensError
from kernlens.files import whole_file

_INTEGERS = {"s8": "int8", "u8": "int8"}


class Roofline(NamedTuple):
    ms: float
    """The least time that the work could take."""
    bound: str
    """`arithmetic` or `memory`."""


class Peak(NamedTuple):
    gflop_per_s: dict[str, float]
    """Of one core, by type: `f32`, `f64`, and `bf16` or `int8` once oneDNN has measured them."""
    gb_per_s: list[tuple[int, float]]
    """Of one core, by the most bytes that the data may have, from the smallest cache to memory."""
    memory_gb_per_s: float
    """Of all cores together."""
    cores: int

    def arithmetic(self, dtype: str | None, threads: int | None) -> float | None:
        """Return GFLOP/s for a kernel's `dtype`, whose first part decides; None if not measured."""
        first, *others = re.split("[:,]", dtype or "f32")
        if first not in _INTEGERS and not _INTEGERS.keys().isdisjoint(others):
            return None  # one kernel quantises the floats, and another widens the weights
        rate = self.gflop_per_s.get(_INTEGERS.get(first, first))
        return rate and rate * self._cores(threads)

    def bandwidth(self, size: float, threads: int | None) -> float:
        """Return GB/s for data of this size, if it stays in whichever cache can hold it."""
        cores = self._cores(threads)
        for most, rate in self.gb_per_s[:-1]:
            if size <= most * cores:
                return rate * cores
        one = self.gb_per_s[-1][1]
        return min(one * cores, max(one, self.memory_gb_per_s))

    def roofline(
        self,
        flops: float | None,
        size: float | None,
        dtype: str | None,
        threads: int | None,
        among: float = 0,
    ) -> Roofline | None:
        """Take the work of one call. Without `threads`, all cores count.

        `among` is all the data that passes through the caches before the call comes again.
        """
        bandwidth = self.bandwidth(max(size or 0, among), threads)
        limits = [Roofline(size / bandwidth / 1e6, "memory")] if size else []
        if flops:
            if (rate := self.arithmetic(dtype, threads)) is None:
                return None
            limits.append(Roofline(flops / rate / 1e6, "arithmetic"))
        return max(limits, default=None)

    def _cores(self, threads: int | None) -> int:
        return min(threads or self.cores, self.cores)


def cache_folder() -> Path:
    from platformdirs.unix import Unix  # on macOS too, where released versions keep their cache

    return Unix("kernlens").user_cache_path.absolute()


def processor() -> str:
    return _cpu_fact("model name") or platform.processor() or "an unnamed CPU"


def cpu_flags() -> str:
    return _cpu_fact("flags") or _cpu_fact("Features") or ""


def computes_in_bf16() -> bool:
    return "bf16" in cpu_flags()


def identity() -> str:
    """Return a digest that is equal for machines of one kind, and names neither host nor user."""
    facts = processor(), *map(_cpu_fact, ("model", "flags", "Features")), os.cpu_count()
    return _digest(repr(facts))[:16]


def peak(of: str | None = None) -> Peak | None:
    """Return the cached peak. With `of`, an `identity()`, only if that is this machine's."""
    if of not in (None, identity()):
        return None
    try:
        saved = json.loads(_peak_file().read_bytes())
        found = Peak(
            {name: float(rate) for name, rate in saved["gflop_per_s"].items()},
            [(int(size), float(rate)) for size, rate in saved["gb_per_s"]],
            float(saved["memory_gb_per_s"]),
            int(saved["cores"]),
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    rates = *found.gflop_per_s.values(), *dict(found.gb_per_s).values(), found.cores
    return found if found.gb_per_s and all(rate > 0 for rate in rates) else None


def keep_peak(found: Peak) -> None:
    _keep(_peak_file(), json.dumps(found._asdict(), indent=2))


def remember(*paths: str) -> None:
    """Note interpreters and models that the user's own command has just used."""
    for path in paths:
        _keep(_mark(path), "")


def is_remembered(path: str) -> bool:
    """Whether a path in a recording, which may be a stranger's, is one that the user has used."""
    return os.path.exists(_mark(path))  # noqa: PTH110 - unlike Path.exists, it never raises


def _keep(path: Path, text: str) -> None:
    """A cache that can't be written costs a measurement or a flag later, and no result."""
    with suppress(OSError, KernlensError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as file:
            file.write(text.encode())


def _peak_file() -> Path:
    return cache_folder() / f"peak-{identity()}.json"


def _mark(path: str) -> Path:
    return cache_folder() / "used" / _digest(path)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _cpu_fact(name: str) -> str | None:
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            key, _, value = line.partition(":")
            if key.strip() == name:
                return value.strip()
    return None
