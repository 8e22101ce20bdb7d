"""Numbers as people read them. JSON and CSV keep the full values."""

import math

MISSING = "-"


def count(value: float | None) -> str:
    if value is None:
        return MISSING
    # A mean step's calls can miss a whole number by a rounding error.
    return f"{value:,.0f}" if abs(value - round(value)) < 1e-6 else f"{value:,.1f}"


def amount(value: float | None) -> str:
    """Return at least three significant digits, with no exponent unless the value is tiny."""
    if value is None:
        return MISSING
    size = abs(value)
    if size == 0 or not math.isfinite(size):
        return f"{value:g}"
    if size < 1e-4:
        return f"{value:.2e}"
    decimals = max(2 - math.floor(math.log10(size)), 1 if size < 1e5 else 0)
    return f"{value:,.{decimals}f}"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return MISSING
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def ratio(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.2f}x" if 0.1 <= value < 100 else f"{amount(value)}x"


def counted(value: float, noun: str, plural: str | None = None) -> str:
    return f"{count(value)} {noun if value == 1 else plural or noun + 's'}"
