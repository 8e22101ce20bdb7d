"""Numbers and durations as logs print them, with a decimal point or a decimal comma."""

import re

NUMBER = r"[0-9]{1,15}(?:[.,][0-9]{1,20})?(?:[eE][+-]?[0-9]{1,2})?"
DURATION = rf"{NUMBER}\s?(?:[nuµμm]s|s)"

_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ms": 1.0, "s": 1e3}
_PARTS = re.compile(rf"(-?{NUMBER})\s?(.+)")


def number(text: str) -> float:
    return float(text.replace(",", "."))


def milliseconds(duration: str) -> float:
    """Convert text that DURATION matches."""
    parts = _PARTS.fullmatch(duration)
    if parts is None:
        raise ValueError(f"{duration!r} is not a duration")
    return number(parts[1]) * _MILLISECONDS[parts[2]]
