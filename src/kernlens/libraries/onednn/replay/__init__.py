"""Running logged primitives on a libdnnl, and judging what it did."""
