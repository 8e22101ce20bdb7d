"""The files through which a worker and its parent talk.

A worker appends each event to a file as it happens, so a crash loses nothing that came before.
"""

from dataclasses import dataclass

from kernlens.libraries.reproducing.jobs import Loaded, Outcome

JOB_FILE = "job"
EVENTS_FILE = "events"
BUSY_FILE = "busy"
"""Eight bytes that both processes map: the number of the plan in hand."""


@dataclass(frozen=True)
class NotLoaded:
    reason: str | None
    """None if the file loads, but exports no oneDNN."""


@dataclass(frozen=True)
class Partial:
    """What is known of a plan, should the worker die before it is done."""

    so_far: Outcome


Event = Loaded | NotLoaded | Partial | Outcome
