"""The one launcher. A child runs in its own process group, which never outlives the call."""

from kernlens.process.command import Command, Word
from kernlens.process.launcher import Sink, run
from kernlens.process.outcome import Interrupted, Outcome
from kernlens.process.tools import Captured, Streamed, capture, stream

__all__ = [
    "Captured",
    "Command",
    "Interrupted",
    "Outcome",
    "Sink",
    "Streamed",
    "Word",
    "capture",
    "run",
    "stream",
]
