"""What an `isa` header means. Its wording differs between libraries, and between their versions."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Level(IntEnum):
    NOT_X86 = -1
    BEFORE_SSE4 = 0
    SSE4 = 1
    AVX = 2
    AVX2 = 3
    AVX512 = 4
    AMX = 5


class Isa(NamedTuple):
    level: Level
    vectors: frozenset[str] = frozenset()
    """The extensions of its vector instructions, such as `vnni`, `bf16`, `f16` and `avx10.2`."""
    tiles: frozenset[str] = frozenset()
    """The types that AMX has."""

    def computes_in(self, dtype: str) -> bool:
        """Whether it has instructions for `bf16` or `f16`."""
        return dtype in self.vectors | self.tiles or (dtype == "bf16" and self.level is Level.AMX)


_LEVELS = {
    Level.AMX: r"AMX",
    Level.AVX512: r"AVX[- ]?(512|10)|Extensions 512",
    Level.AVX2: r"AVX[- ]?2|Extensions 2",
    Level.AVX: r"AVX",
    Level.SSE4: r"SSE ?4",
    Level.BEFORE_SSE4: r"SSE ?\d|^Intel 64$",
}
_EXTENSIONS = {
    "vnni": r"DL Boost|VNNI",
    "bf16": r"bfloat16|BF16",
    "f16": r"(?<!b)float16|FP16",
    "f8": r"float8",
    "int8": r"8-bit",
    "er": r"AVX512ER",
    "4fmaps": r"4FMAPS",
    "bw": r"AVX512BW",
    "avx10.2": r"10\.2",
}
# AVX10.1 is the newer name of AVX-512 with these.
_IN_AVX10 = {"vnni", "bf16", "f16"}


@lru_cache(maxsize=64)
def parse(header: str | None) -> Isa:
    text = header or ""
    level = next((level for level, mark in _LEVELS.items() if re.search(mark, text)), None)
    if level is None:
        return Isa(Level.NOT_X86)
    before, _, after = text.partition("AMX")
    vectors = _extensions(before)
    if re.search(r"AVX ?10", before):
        vectors |= _IN_AVX10
    if "vnni" in vectors and level > Level.AVX2:
        vectors |= {"bw"}  # named only where it is the last extension
    return Isa(level, vectors, _extensions(after))


def same(baseline: str, candidate: str) -> bool:
    old, new = parse(baseline), parse(candidate)
    if old.level is new.level is Level.NOT_X86:
        return baseline.replace("(R)", "").lower() == candidate.replace("(R)", "").lower()
    return old == new


def dropped(baseline: str, candidate: str) -> bool | None:
    """Return None if neither is plainly the lesser."""
    old, new = parse(baseline), parse(candidate)
    if Level.NOT_X86 in (old.level, new.level) or old == new:
        return None
    if old.level != new.level:
        return new.level < old.level
    if _within(new, old):
        return True
    return False if _within(old, new) else None


def _within(lesser: Isa, greater: Isa) -> bool:
    return lesser.vectors <= greater.vectors and lesser.tiles <= greater.tiles


def _extensions(text: str) -> frozenset[str]:
    return frozenset(name for name, mark in _EXTENSIONS.items() if re.search(mark, text))
