"""What an `isa` header means. Its wording has changed with the library's version."""

import re

_LEVELS = (r"SSE4", r"AVX", r"AVX2", r"AVX[- ]?(512|10)", r"AMX")
_EXTENSIONS = re.compile(r"DL Boost|b?float(?:8|16)|AVX512ER|4FMAPS|AVX512BW|10\.2|8-bit")
# AVX10.1 is the newer name of AVX-512 with these.
_IN_AVX10 = {"DL Boost", "bfloat16", "float16"}


def same(baseline: str, candidate: str) -> bool:
    return _meaning(baseline) == _meaning(candidate)


def dropped(baseline: str, candidate: str) -> bool | None:
    """Return None if neither is plainly the lesser."""
    (old_level, old), (new_level, new) = _meaning(baseline), _meaning(candidate)
    if min(old_level, new_level) < 0:
        return None
    if old_level != new_level:
        return new_level < old_level
    return new < old if new < old or old < new else None


def _meaning(isa: str) -> tuple[int, set[str]]:
    level = max((n for n, mark in enumerate(_LEVELS) if re.search(mark, isa)), default=-1)
    if level < 0:
        return level, {isa.replace("(R)", "").lower()}
    vectors, _, tiles = isa.partition("AMX")
    found = set(_EXTENSIONS.findall(vectors))
    if re.search(r"AVX ?10", vectors):
        found |= _IN_AVX10
    if "DL Boost" in found and level > _LEVELS.index("AVX2"):
        found.add("AVX512BW")  # named only where it is the last extension
    return level, found | {f"AMX {name}" for name in _EXTENSIONS.findall(tiles)}
