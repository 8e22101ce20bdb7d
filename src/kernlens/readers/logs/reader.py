"""What the readers of log formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeAlias, TypeVar

from kernlens.model.profile import Profile
from kernlens.readers.logs.builder import ProfileBuilder
from kernlens.readers.logs.records import Assembler, Grammar, Stump
from kernlens.readers.request import Request

T = TypeVar("T")
Lines: TypeAlias = Sequence[tuple[int, str]]


class LogReader(ABC):
    """Is handed the lines of a file that no other format has taken, a batch at a time."""

    format: ClassVar[str]

    def __init__(self, source: str, request: Request) -> None:
        self.builder = ProfileBuilder(self.format, source, request)

    @property
    @abstractmethod
    def waiting(self) -> bool:
        """Whether it needs the next lines even if they hold no hint of its format."""

    @abstractmethod
    def feed(self, lines: Lines, *, final: bool = False) -> None: ...

    def restart(self) -> None:
        self.builder.restart()

    def finish(self) -> Profile | None:
        return self.builder.finish()


class RecordReader(LogReader, Generic[T]):
    """For a format whose records each start at a marker."""

    def __init__(self, source: str, request: Request, grammar: Grammar[T]) -> None:
        super().__init__(source, request)
        self.assembler = Assembler(grammar)

    @abstractmethod
    def take(self, number: int, record: T) -> None: ...

    def take_stump(self, number: int, stump: Stump) -> None:
        self.builder.lose(number, stump.reason)

    @property
    def waiting(self) -> bool:
        return self.assembler.waiting

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for number, record in self.assembler.feed(lines, final=final):
            if isinstance(record, Stump):
                self.take_stump(number, record)
            else:
                self.take(number, record)

    def finish(self) -> Profile | None:
        if doubts := self.assembler.doubts:
            more = f" (and {len(doubts) - 1:,} more)" * (len(doubts) > 1)
            self.builder.warn_once(
                "wrapped",
                f"line {doubts[0]}{more} seems wrapped inside its last number, so the digits on "
                "the next line were joined to it.",
            )
        return super().finish()
