"""This machine's caches, as Valgrind's flags. Its own detection goes wrong in virtual machines."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CPU_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_LARGEST = 2**31 - 1
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Cache(NamedTuple):
    size: int
    ways: int
    line: int

    def simulable(self) -> "Cache":
        """Valgrind needs a power of two of sets. Trading sets for ways keeps the size."""
        size = min(self.size, _LARGEST // 2)
        sets = 1 << (max(size // (self.ways * self.line), 1).bit_length() - 1)
        ways = round(size / (sets * self.line))
        return Cache(sets * ways * self.line, ways, self.line)


def flags(folder: Path = CPU_CACHES) -> dict[str, str]:
    """Return the flag for each of I1, D1 and LL that the system describes."""
    found = {}
    for level, kind, cache in sorted(_caches(folder)):
        name = {(1, "Instruction"): "I1", (1, "Data"): "D1"}.get((level, kind))
        if name := name or ("LL" if kind == "Unified" else None):
            found[name] = "--{}={},{},{}".format(name, *cache.simulable())
    return found


def _caches(folder: Path) -> Iterator[tuple[int, str, Cache]]:
    names = ("level", "type", "size", "ways_of_associativity", "coherency_line_size")
    for index in folder.glob("index*"):
        try:
            level, kind, size, ways, line = ((index / name).read_text().strip() for name in names)
            size_bytes = int(size.rstrip("KMG")) * _UNITS.get(size[-1], 1)
            # 0 ways means fully associative, which would take for ever to simulate.
            cache = Cache(size_bytes, int(ways) or 16, int(line))
            if cache.size > cache.line >= 16 and cache.line.bit_count() == 1:
                yield int(level), kind, cache
        except (OSError, ValueError):
            continue
