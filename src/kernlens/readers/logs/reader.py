"""What the readers of log formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from kernlens.model.profile import Profile
from kernlens.readers.logs.builder import ProfileBuilder
from kernlens.readers.logs.records import Assembler, DamagedRecord, Grammar
from kernlens.readers.request import Request

T = TypeVar("T")
Lines: TypeAlias = Sequence[tuple[int, str]]


class Scanned(NamedTuple):
    others: list[tuple[int, bytes]]
    """The lines that are still to be read, with their numbers."""
    line_count: int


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

    def scan(self, block: bytes, first_line: int) -> Scanned | None:
        """Book a block's undamaged records in bulk, if the format has a way to."""
        return None

    def ends_unfinished(self, number: int, text: str) -> None:
        """Is told, after the last batch, of a last line that has no line end."""
        return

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

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        self.builder.lose(number, damaged.reason)

    @property
    def waiting(self) -> bool:
        return self.assembler.waiting

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        for number, record in self.assembler.feed(lines, final=final):
            if isinstance(record, DamagedRecord):
                self.take_damaged(number, record)
            else:
                self.take(number, record)

    def finish(self) -> Profile | None:
        if doubts := self.assembler.doubts:
            self.builder.warn_once(
                "wrapped",
                "line {line}{more} seems wrapped inside its last number, so the digits on the next "
                "line were joined to it.",
                line=doubts[0],
                more=f" (and {len(doubts) - 1:,} more)" if doubts[1:] else "",
            )
        return super().finish()
