"""What the name of an implementation says, in oneDNN and the libraries that are built on it."""

import re
from functools import lru_cache

# ref:any, ocl:ref, gemm:ref, bnorm_ref:any, conv:any+ref:any, OpenVINO's ref_any_FP32.
# ref_fused_convolution only chains other kernels, which it names after a +.
_REFERENCE = re.compile(r"(?<![a-z0-9])ref(?![a-z]|_fused)")
# The tuned RNN is named ref too, and zero_pad has no other implementation.
_ORDINARILY_REFERENCE = re.compile(r"rnn|lstm|gru|zero_pad", re.IGNORECASE)


@lru_cache(maxsize=1024)
def is_reference(op: str, impl: str | None) -> bool:
    return bool(_REFERENCE.search(impl or "")) and not _ORDINARILY_REFERENCE.search(op)
