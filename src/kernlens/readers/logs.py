"""Reads the formats that are lines among a program's other output."""

from kernlens.errors import KernlensError
from kernlens.profile import Profile
from kernlens.readers.request import Request
from kernlens.readers.source import Source


class NoRecords(KernlensError):
    """The input is in no format that we know, which differs from being in one but broken."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name

    def __str__(self) -> str:
        return ": ".join(self.args)


def read_log(source: Source, request: Request) -> Profile:
    raise NoRecords(source.name, "the log reader lands in a few minutes")
