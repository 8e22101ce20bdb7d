"""The causes of slowness that samples of ggml's functions show."""

import re

from kernlens.analysis.findings import thresholds
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.samples import SampledCosts, SampledRule

_GENERIC = re.compile(r"(ggml_|(de)?quantize_row_)\w+_generic(?:\.|$)")


def reference_fallback(costs: SampledCosts) -> Finding | None:
    generic = costs.functions(lambda function: _GENERIC.match(function.name))
    if generic.share < thresholds.REFERENCE_SHARE:
        return None
    name = generic.worst.name
    advice = (
        "Build it for this processor (GGML_NATIVE=ON, or GGML_CPU_ALL_VARIANTS=ON), or use "
        "another quantisation, such as Q4_0 or Q8_0."
    )
    if re.match(r"ggml_(vec_dot|gem[mv])_q[48]_0", name):
        advice = "Build it for this processor (GGML_NATIVE=ON, or GGML_CPU_ALL_VARIANTS=ON)."
    if name.startswith(("ggml_gemm", "ggml_gemv")):
        advice += " These routines are for repacked weights, so also try llama.cpp's --no-repack."
    return Finding(
        "reference-fallback",
        generic.ms,
        f"ggml's plain C routines take {generic.amount}, most in {name}.",
        "This build has no vector routine for that quantisation on this processor.",
        advice,
        generic.ids,
    )


RULES: dict[str, SampledRule] = {"reference-fallback": reference_fallback}
