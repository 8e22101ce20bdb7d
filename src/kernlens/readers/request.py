"""What the caller wants from a reader."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernlens.model.profile import Detail


@dataclass(frozen=True)
class Request:
    format: str | None = None
    delimiter: str | None = None
    detail: Detail = Detail.NONE
    kernel_patterns: tuple[re.Pattern[str], ...] = ()
    progress: Callable[[int, int | None], None] | None = None
    """Called with the bytes read so far and, if known, the bytes in all."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, the input counts as ended."""
    call_log: Path | None = None
    """A oneDNN log with timestamps, given beside samples that may be of the same process."""
    jobs: int | None = None
    """How many processes read a job's files; 0 for as many as pay. None starts none: a new process
    imports the caller's script again, which only a caller that asks can be ready for."""
    cluster: str | None = None
    """The address of a Dask scheduler whose workers read the files."""
    recorded: Mapping[str, Any] | None = None
    """For a file in a recording, its launch's entry in run.json. It may come from a stranger."""
