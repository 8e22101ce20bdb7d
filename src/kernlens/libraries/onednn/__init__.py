"""oneDNN: its log, its findings, and running its kernels outside their model."""
