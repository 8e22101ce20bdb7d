"""The releases of benchdnn whose flags we can write."""

from typing import NamedTuple

from kernlens.errors import KernlensError
from kernlens.libraries import versions


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


OLDEST = Version(2, 0)
LAST_OF_2 = Version(2, 7)
NEWEST = Version(3, 13)


def parse_version(text: str | None) -> Version | None:
    """Flags change only with a minor release."""
    found = versions.parse_version(text)
    return Version(*found[:2]) if found else None


def parse_target(text: str) -> Version:
    """Read `3.4`, `v3.4.1` or `2.x`. A release after the newest that we know gets its flags."""
    series = {"2": LAST_OF_2, "3": NEWEST}.get(text.removeprefix("v").removesuffix(".x"))
    version = series or parse_version(text)
    if version is None or version < OLDEST or LAST_OF_2 < version < (3, 0):
        raise KernlensError(
            f"--target {text}: give a version, {OLDEST} to {LAST_OF_2} or 3.0 to {NEWEST}."
        )
    return min(version, NEWEST)


def target_for(log_version: str | None) -> Version:
    """Return a log's own version if that is 3.x, and else the newest."""
    version = parse_version(log_version)
    return version if version and (3, 0) <= version <= NEWEST else NEWEST
