"""PyTorch: any op of a trace, as a program of its own."""
