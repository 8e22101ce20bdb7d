"""Bounds on input, far above what real workloads produce. Past one, the input is refused."""

LINE_BYTES = 64 << 20
JSON_DEPTH = 200
DISTINCT_SITES = 2_000_000
REPLAY_TENSOR_BYTES = 64 << 30
