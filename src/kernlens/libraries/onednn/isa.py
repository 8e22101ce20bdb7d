"""The instruction sets to which oneDNN can be limited."""

from kernlens.model.isa import Level, parse

# Each name for ONEDNN_MAX_CPU_ISA, least first: its level, and what its vectors and tiles add.
_LIMITS: dict[str, tuple[Level, set[str], set[str]]] = {
    "sse41": (Level.SSE4, set(), set()),
    "avx": (Level.AVX, set(), set()),
    "avx2": (Level.AVX2, set(), set()),
    "avx2_vnni": (Level.AVX2, {"vnni"}, set()),
    "avx2_vnni_2": (Level.AVX2, {"f16"}, set()),
    "avx512_core": (Level.AVX512, set(), set()),
    "avx512_core_vnni": (Level.AVX512, {"vnni"}, set()),
    "avx512_core_bf16": (Level.AVX512, {"bf16"}, set()),
    "avx512_core_fp16": (Level.AVX512, {"f16"}, set()),
    "avx512_core_amx": (Level.AMX, set(), set()),
    "avx512_core_amx_fp16": (Level.AMX, set(), {"f16"}),
    "avx10_2_512": (Level.AVX512, {"avx10.2"}, set()),
    "avx10_2_512_amx_2": (Level.AMX, {"avx10.2"}, set()),
}
NAMES = tuple(_LIMITS)


def name_of(header: str | None) -> str | None:
    """Return the value for `--isa` that a header such as "Intel AVX2" stands for."""
    isa = parse(header)
    for name, (level, vectors, tiles) in reversed(_LIMITS.items()):
        if level is isa.level and vectors <= isa.vectors and tiles <= isa.tiles:
            return name
    return None
