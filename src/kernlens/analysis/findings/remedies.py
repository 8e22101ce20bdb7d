"""The ids of the remedies of `tune` that findings name."""

CHANNELS_LAST = "channels-last"
COMPILE = "compile"
DENORMALS = "denormals"
FLOAT32 = "float32"
INFERENCE_MODE = "inference-mode"
ISA = "isa"
LOADER_WORKERS = "loader-workers"
OMP_PASSIVE = "omp-passive"
ONEDNN = "onednn"
PACK_WEIGHTS = "pack-weights"
PRIMITIVE_CACHE = "primitive-cache"
THREADS = "threads"

LOWER_PRECISION = (FLOAT32,)
"""`tune` tries these only with --tolerance."""
