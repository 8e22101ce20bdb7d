"""The environment variables that a recording keeps. Recordings are shared; secrets must not be."""

import re
from collections.abc import Mapping

_FAMILIES = (
    "ONEDNN_", "DNNL_", "MKLDNN_", "ZENDNN_", "MKL_", "OMP_", "KMP_", "GOMP_", "TBB_", "OPENBLAS_",
    "BLIS_", "GGML_", "MALLOC_",
)  # fmt: skip
_NAMES = frozenset((
    "ATEN_CPU_CAPABILITY", "CUDA_VISIBLE_DEVICES", "GLIBC_TUNABLES", "GOTO_NUM_THREADS",
    "LD_LIBRARY_PATH", "LD_PRELOAD", "LRU_CACHE_CAPACITY", "NUMEXPR_NUM_THREADS", "N_THREADS",
    "ONEAPI_DEVICE_SELECTOR", "PYTHONHASHSEED", "PYTHONMALLOC", "PYTHONUNBUFFERED",
    "TF_ENABLE_ONEDNN_OPTS", "TF_NUM_INTEROP_THREADS", "TF_NUM_INTRAOP_THREADS",
    "TF_ONEDNN_ASSUME_FROZEN_WEIGHTS", "THP_MEM_ALLOC_ENABLE", "TORCH_MKLDNN_MATMUL_MIN_DIM",
    "TORCH_MKLDNN_MATMUL_MIN_SIZE", "VECLIB_MAXIMUM_THREADS", "XLA_FLAGS", "ZE_AFFINITY_MASK",
))  # fmt: skip
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|LICENSE|KEY")


def relevant(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: variables[name]
        for name in sorted(variables)
        if name in _NAMES or (name.startswith(_FAMILIES) and not _SECRET.search(name))
    }
