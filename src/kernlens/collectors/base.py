"""What a collector can be asked for, and what it says of its tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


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
    step: str | None = None
    steps: int | None = None
    trace: bool = True
    """Without it, probes only time the steps. This and `extensions` have no flag."""
    extensions: Mapping[str, Any] | None = None
    """Modules of `probes` to load into the program, each with its settings."""


class ToolCheck(NamedTuple):
    """Whether a tool really works here, for this user."""

    works: bool
    detail: str
    """Its version and limits, or why it doesn't work: "not installed"."""
    remedy: str | None = None
    """A command that installs or enables it."""
