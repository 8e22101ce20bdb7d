"""The causes of slowness that oneDNN's log shows. They hold for ZenDNN, which is built on it."""

from kernlens.analysis.findings.run_costs import Rule
from kernlens.libraries.onednn.findings import creation, dispatch, instructions, tensors

RULES: dict[str, Rule] = {
    "reference-fallback": dispatch.reference_fallback,
    "gemm-convolution": dispatch.gemm_convolution,
    "thread-count": tensors.thread_count,
    "reorder-overhead": tensors.reorder_overhead,
    "denormals": tensors.denormal_numbers,
    "isa-limit": instructions.isa_limit,
    "emulated-dtype": instructions.emulated_dtype,
    "creation-overhead": creation.creation_overhead,
    "shape-churn": creation.shape_churn,
}
