"""One launch, as its collector sees it: a command to run, and a folder to fill."""

import gzip
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from kernlens import process
from kernlens.collectors import environment
from kernlens.collectors.base import Options
from kernlens.collectors.output import Log, without_records
from kernlens.files import whole_file
from kernlens.process import Command, Outcome
from kernlens.readers.manifest import RunRecord


@dataclass
class Job:
    command: Command
    options: Options
    folder: Path
    """Absolute, and empty at first."""
    entry: RunRecord
    """The collector sets `format`, and may add `details`, `facts` and `warnings`."""
    save: Callable[[], None]
    show: bool = True
    timeout: float | None = None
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
            entry.warnings.append(
                "The program exited while processes that it had started were still running, so "
                "their work is cut short. Make it wait for them."
            )
        return outcome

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
