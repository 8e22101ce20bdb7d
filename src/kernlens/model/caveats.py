"""What a reader lost or doubted, which the user should see with any result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple


class Caveat(NamedTuple):
    """A warning. Its parts stay apart, so that it can be counted once or given another place."""

    kind: str
    place: str | None
    """The input that it is about, if it is about one."""
    template: str
    values: tuple[tuple[str, object], ...] = ()

    @classmethod
    def of(cls, kind: str, place: object, template: str, /, **values: object) -> Caveat:
        """`template` is filled in as by `str.format`; with no values, it is plain text."""
        return cls(kind, None if place is None else str(place), template, tuple(values.items()))

    def __str__(self) -> str:
        text = self.template.format(**dict(self.values)) if self.values else self.template
        return text if self.place is None else f"{self.place}: {text}"


class Loss(NamedTuple):
    source: str
    line: int
    reason: str


@dataclass(slots=True)
class Losses:
    """Records that could not be recovered: how many, and where the first few are."""

    count: int = 0
    examples: list[Loss] = field(default_factory=list)

    KEPT = 5

    def add(self, source: str, line: int, reason: str) -> None:
        self.merge(Losses(1, [Loss(source, line, reason)]))

    def merge(self, other: Losses) -> None:
        self.count += other.count
        self.examples += other.examples[: self.KEPT - len(self.examples)]
