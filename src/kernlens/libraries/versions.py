"""A library's version, as a log or a user writes it."""

import re
from typing import NamedTuple

_NUMBERS = re.compile(r"v?([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?(?![0-9])")


class Version(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return ".".join(map(str, self))


def parse_version(text: str | None, *, whole: bool = False) -> Version | None:
    """Read `3.4`, `v3.4.1` or, unless the numbers must be the `whole` text, `2.13.0+cpu`."""
    found = (_NUMBERS.fullmatch if whole else _NUMBERS.match)(text or "")
    return Version(*map(int, found.groups("0"))) if found else None
