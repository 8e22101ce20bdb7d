"""Intel oneMKL: the findings for its log."""
