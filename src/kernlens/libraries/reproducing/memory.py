"""How much memory a problem may take."""

import os
import re
import resource
from pathlib import Path

from kernlens import limits
from kernlens.libraries.reproducing.jobs import Unsupported

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SHARE = 0.9


def require(needed: int) -> None:
    """Refuse early: the system grants memory that it lacks, and then kills some process."""
    if needed < 16 << 20:
        return
    free = _available()
    if needed > free * _SHARE:
        raise Unsupported(
            f"it is too large: it needs {_gib(needed)} of memory, and {_gib(free)} is free"
        )
    if needed > limits.REPLAY_TENSOR_BYTES:
        raise Unsupported(
            f"it is too large: it needs {_gib(needed)} of memory, "
            f"and the limit is {_gib(limits.REPLAY_TENSOR_BYTES)}"
        )


def _available() -> int:
    bounds = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if free := _kib("/proc/meminfo", "MemAvailable"):
        bounds.append(free)
    for path in _CGROUP_LIMITS:
        if (limit := _read(path).strip()).isdigit():
            bounds.append(int(limit) - _kib("/proc/self/status", "VmRSS"))
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        bounds.append(address_space - _kib("/proc/self/status", "VmSize"))
    return max(min(bounds), 0)


def _kib(path: str, field: str) -> int:
    match = re.search(rf"^{field}:\s*(\d+) kB", _read(path), re.MULTILINE)
    return int(match[1]) << 10 if match else 0


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _gib(size: int) -> str:
    return f"{size / (1 << 30):,.1f} GiB"
