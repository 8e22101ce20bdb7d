"""The instruction sets to which oneDNN can be limited."""

import re

# Each name for ONEDNN_MAX_CPU_ISA, and what the log's header says of it; the most specific first.
_HEADERS = {
    "avx10_2_512_amx_2": r"AVX ?10\.2.*AMX",
    "avx10_2_512": r"AVX ?10\.2",
    "avx512_core_amx_fp16": "AMX with.* float16",
    "avx512_core_amx": "AMX",
    "avx512_core_fp16": r"AVX-512 with float16|AVX ?10\.1",
    "avx512_core_bf16": "AVX-512.*bfloat16",
    "avx512_core_vnni": "AVX-512.*(Boost|VNNI)",
    "avx512_core": "AVX-512",
    "avx2_vnni_2": "AVX2.*float16",
    "avx2_vnni": "AVX2.*Boost",
    "avx2": "AVX2",
    "avx": "AVX",
    "sse41": r"SSE4\.[12]",
}
NAMES = tuple(reversed(_HEADERS))


def name_of(header: str | None) -> str | None:
    """Return the value for `--isa` that a header such as "Intel AVX2" stands for."""
    return next((name for name, text in _HEADERS.items() if re.search(text, header or "")), None)
