"""Numbers as people read them. They are defined in `analysis`, whose sentences hold some too."""

from kernlens.analysis.numbers import MISSING, amount, count, counted, percent, ratio

__all__ = ["MISSING", "amount", "count", "counted", "percent", "ratio"]
