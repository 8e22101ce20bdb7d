"""One launch, as its collector sees it: a command to run, and a folder to fill."""

import gzip
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernlens import process, source_code
from kernlens.collectors import environment
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.output import Log, without_records
from kernlens.errors import KernlensError
from kernlens.files import whole_file
from kernlens.process import Command, Outcome
from kernlens.process.group import Group
from kernlens.readers.manifest import RunRecord


class TryInstead(Exception):
    """The program ended well, and only another collector can see its work."""

    def __init__(self, collector: str, reason: str) -> None:
        super().__init__(reason)
        self.collector = collector


@dataclass
class Job:
    command: Command
    options: Options
    folder: Path
    """Absolute, and empty at first."""
    entry: RunRecord
    """The collector sets `format`, and may add `details` and `facts`."""
    save: Callable[[], None]
    show: bool = True
    timeout: float | None = None
    started: Callable[[Group], object] | None = None
    enough: Callable[[], bool] = field(default=lambda: False)
    """Once it is true, the program is ended, and that counts as ending well."""
    outcome: Outcome | None = field(default=None, init=False)

    @property
    def log(self) -> Path:
        """All that the program printed, compressed."""
        return self.folder / "output.log.gz"

    def run(self, command: Command) -> Outcome:
        """Run the command. Even after Ctrl-C this returns, so that the output can be kept."""
        entry = self.entry
        entry.environment = environment.relevant(command.environment())
        with self.log.open("xb") as file, closing(Log(file, self.options.delimiter)) as log:
            self.save()
            try:
                self.outcome = process.run(
                    command,
                    show=self.show,
                    output=log.write,
                    visible=without_records,
                    tick=log.tick,
                    timeout=self.timeout,
                    started=self.started,
                    enough=self.enough,
                )
            except process.Interrupted as interruption:
                self.outcome = interruption.outcome
        outcome = self.outcome
        entry.exit_code, entry.last_output_ms = outcome.exit_code, log.last_output_ms
        for name in ("started_ms", "wall_ms", "user_ms", "system_ms"):
            setattr(entry, name, round(getattr(outcome, name), 3))
        if log.delimiter_ms is not None:
            entry.delimiter, entry.delimiter_ms = self.options.delimiter, log.delimiter_ms
        if outcome.left_running:
            self.warn(
                "left-running",
                "The program exited while processes that it had started were still running, so "
                "their work is cut short. Make it wait for them.",
            )
        return outcome

    def warn(self, kind: str, text: str) -> None:
        self.entry.warnings.append(text)
        self.entry.warning_kinds[text] = kind

    def keep_digests(self, files: Iterable[str]) -> None:
        """Note the source files as they were when the program ran, so that an edit shows."""
        digests = self.entry.details.setdefault("source_digests", {})
        for file in files:
            path = Path(file)
            with suppress(KernlensError, OSError, ValueError):
                unchanged = path.stat().st_mtime * 1000 <= (self.entry.started_ms or 0)
                if unchanged and source_code.looks_like_source(path):
                    digests[file] = source_code.digest(source_code.read(path))

    def add_output(self, path: Path) -> None:
        """Name a file in `folder` that holds costs. Named before `run`, it survives our death."""
        self.entry.outputs.append(self._name(path))

    def add_side_file(self, role: str, path: Path) -> None:
        self.entry.side_files.setdefault(role, []).append(self._name(path))

    def pack(self, path: Path) -> Path:
        """Compress a file into `folder`, and return the result. An original in `folder` goes."""
        packed = self.folder / f"{path.name}.gz"
        with (
            path.open("rb") as plain,
            whole_file(packed) as file,
            gzip.GzipFile("", "wb", 3, file, mtime=0) as stream,
        ):
            shutil.copyfileobj(plain, stream, 1 << 20)
        if path.parent == self.folder:
            path.unlink()
        return packed

    def _name(self, path: Path) -> str:
        return f"{self.folder.name}/{path.relative_to(self.folder).as_posix()}"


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

    def collect(self, job: Job) -> None:
        """Call `job.run` once, and name what it left, whether or not the program ended well."""
