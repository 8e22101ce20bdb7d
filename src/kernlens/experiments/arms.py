"""One of the programs in an experiment, and its launches so far."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from pathlib import Path

from kernlens.collectors.base import Options
from kernlens.collectors.job import Collector
from kernlens.collectors.recorder import LaunchFailed, Recorder
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.process import Command
from kernlens.readers.request import Request


@dataclass
class Arm:
    """Nothing is written before its first launch."""

    label: str
    title: str
    """What messages call it: "the old command"."""
    collector: Collector
    command: Command
    options: Options
    folder: Path
    request: Request = field(default_factory=Request)
    force: InitVar[bool] = False
    temporary: bool = False
    show: bool = True
    tell: InitVar[Callable[[str], None]] = lambda message: None

    def __post_init__(self, force: bool, tell: Callable[[str], None]) -> None:
        self.recorder = Recorder(
            self.folder,
            self.collector,
            self.command,
            self.options,
            force=force,
            show=self.show,
            temporary=self.temporary,
            tell=tell,
        )

    def launch(self, timeout: float | None) -> Profile:
        """Run the program once, from its start to its end."""
        try:
            self.recorder.launch(timeout=timeout)
        except KernlensError as error:
            raise self.failure(error, timeout) from error
        return self.read_last()

    def read_last(self) -> Profile:
        try:
            profile = self.recorder.read_last(self.request)
        except KernlensError as error:
            raise self.failure(error) from error
        for part in (profile, *profile.companions):
            part.label = self.label
        rename_files(profile, self.folder, self.title)
        profile.path = None if self.temporary else str(self.folder)
        return profile

    def failure(self, error: KernlensError, timeout: float | None = None) -> KernlensError:
        message = str(error).removeprefix(f"{self.folder}: ")
        if timeout and isinstance(error, LaunchFailed) and error.outcome.timed_out:
            message += f"\nOne launch outlasted --max-time {timeout:g}. Allow more time."
        number = max(len(self.recorder.entries), 1)
        title = f"The{self.title[3:]}" if self.title.startswith("the ") else self.title
        return KernlensError(f"{title}, launch {number}: {message}")


def rename_files(profile: Profile, folder: Path, name: str) -> None:
    """Let no warning name a file of the recording, which may be gone when the user looks."""

    def is_inside(value: object) -> bool:
        return isinstance(value, str | Path) and Path(value).is_relative_to(folder)

    for part in (profile, *profile.companions):
        part.caveats = [
            caveat._replace(
                place=name if is_inside(caveat.place) else caveat.place,
                values=tuple((key, name if is_inside(v) else v) for key, v in caveat.values),
            )
            for caveat in part.caveats
        ]
        part.losses.examples = [loss._replace(source=name) for loss in part.losses.examples]
