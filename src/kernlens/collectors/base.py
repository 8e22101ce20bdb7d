"""What a collector is, and what it can be asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from kernlens.collectors.job import Job


@dataclass(frozen=True)
class Options:
    """Each is named as its flag. Left at its default, the choice is the collector's."""

    delimiter: str | None = None
    events: tuple[str, ...] = ()
    rate: int | None = None
    """Samples a second."""
    call_graph: str | None = None
    """none, fp or dwarf."""
    cache_sim: bool | None = None
    branch_sim: bool | None = None
    tool_arg: tuple[str, ...] = ()
    """More words for the tool's own command line."""


class ToolCheck(NamedTuple):
    """Whether a tool really works here, for this user."""

    works: bool
    detail: str
    """Its version and limits, or why it doesn't work: "not installed"."""
    remedy: str | None = None
    """A command that installs or enables it."""


class Collector(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def takes(self) -> frozenset[str]:
        """The fields of Options that it acts on. The others are refused."""

    def check(self) -> ToolCheck:
        """Try the tool, on something trivial."""

    def notices(self, options: Options) -> Sequence[str]:
        """Return what the user should know before the run, or refuse the options."""

    def collect(self, job: "Job") -> None:
        """Call `job.run` once, and name what it left, whether or not the program ended well."""
