"""The smallest pieces of a verbose line, which several of its fields share."""

import re
from typing import TypeAlias

Dims: TypeAlias = tuple[int, ...]

RUNTIME = -1
"""A dimension that is given only at execution, printed as `*`."""

CACHED = 4096
"""Entries in each cache of parsed fields. Kernels differ far more in their problems."""

# The lengths keep every product of sizes within a float, and every integer within int()'s limit.
INTEGER = r"[0-9]{1,19}"
DIMS = rf"(?:{INTEGER}|\*)(?:x(?:{INTEGER}|\*)){{0,11}}"
NUMBER = r"-?(?:[0-9]{1,40}(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,3})?|inf|nan)"

is_dims = re.compile(DIMS).fullmatch
is_number = re.compile(NUMBER).fullmatch
is_name = re.compile(r"[a-z][a-z0-9_]*").fullmatch
is_value = re.compile(r"(?:[A-Za-z0-9_:+*=/-]|\.(?!\.))*").fullmatch
"""What a field that we don't know may hold: no space, no quote, no dots of an elision."""


class MalformedLine(ValueError):
    """The text is not a whole, well-formed record."""


class Incomplete(ValueError):
    """The line leaves out something that no assumption could stand in for."""


def malformed(what: str, text: str) -> MalformedLine:
    return MalformedLine(f"not {what}: {text[:80]!r}")


def parse_integer(text: str) -> int:
    digits = text.removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise malformed("an integer", text)
    return int(text)


def parse_number(text: str) -> float:
    if not is_number(text):
        raise malformed("a number", text)
    # One NaN object, so that tuples which hold it still compare equal.
    return _NAN if text.endswith("nan") else float(text)


_NAN = float("nan")


def format_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def parse_dims(text: str) -> Dims:
    """Read text that is known to match DIMS."""
    return tuple(map(int, text.replace("*", "-1").split("x")))


def format_dims(dims: Dims) -> str:
    return "x".join("*" if size == RUNTIME else str(size) for size in dims)
