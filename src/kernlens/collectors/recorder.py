"""Adds launches to a recording, one at a time. After each step, the folder opens."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from pathlib import Path

from kernlens import collectors, machine
from kernlens.collectors import environment
from kernlens.collectors.base import Options
from kernlens.collectors.job import Collector, Job, TryInstead
from kernlens.errors import KernlensError
from kernlens.files import whole_file
from kernlens.model.profile import Profile
from kernlens.process import Command, Interrupted, Outcome
from kernlens.process.group import Group
from kernlens.readers import manifest, recording
from kernlens.readers.load import read_ranks
from kernlens.readers.manifest import RunRecord
from kernlens.readers.request import Request

_OURS = re.compile(r"launch-\d+|\.replacement-[0-9a-f]+")


class LaunchFailed(KernlensError):
    """The program ran, but did not end well. What it recorded is saved."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome


class Recorder:
    def __init__(
        self,
        folder: Path,
        collector: Collector,
        command: Command,
        options: Options = Options(),  # noqa: B008 - it is frozen
        *,
        force: bool = False,
        show: bool = True,
        temporary: bool = False,
        tell: Callable[[str], None] = lambda message: None,
    ) -> None:
        """Check that the recording can be made. Nothing is written before the first launch.

        With `temporary`, messages don't promise that the folder is kept. `tell` hears of a
        change of collector.
        """
        _check_options(collector, options)
        self._replacing = _check_folder(folder, force)
        command.program()
        if not (probe := collector.check()).works:
            remedy = f" To get it: {probe.remedy}" if probe.remedy else ""
            raise KernlensError(
                f"Cannot record with {collector.name}: {probe.detail.rstrip('.')}.{remedy}"
            )
        self.notices = collector.notices(options)
        """For the user, before the first launch."""
        self.folder = folder
        self.entries: list[RunRecord] = []
        self._collector, self._command, self._options = collector, command, options
        self._show, self._temporary, self._tell = show, temporary, tell
        self._existed = folder.exists()

    def launch(
        self,
        timeout: float | None = None,
        started: Callable[[Group], object] | None = None,
        options: Options | None = None,
    ) -> Outcome:
        """Run the program once more. Once the launch is saved, raise if it did not end well."""
        # An old recording stays whole until there is something to put in its place.
        root = self.folder / f".replacement-{os.urandom(4).hex()}" if self._replacing else None
        job = self._job(root or self.folder, timeout)
        job.started, job.options = started, options or job.options
        try:
            outcome = self._collect(job)
            if root and (outcome.ok or self._readable(root, job.entry)):
                _replace(self.folder, root)
                self._replacing = False
        except TryInstead as other:
            self.change_to(collectors.collector(other.collector), str(other))
            return self.launch(timeout, started)
        except OSError as error:
            raise KernlensError(
                f"{self.folder}: cannot write the recording: {error.strerror or error}. "
                "Choose a folder that you can write to, on a disk with room."
            ) from error
        finally:
            if root:
                shutil.rmtree(root, ignore_errors=True)
            if self._replacing:
                self.entries.clear()
        if outcome.interrupted:
            raise Interrupted(outcome)
        if not outcome.ok:
            raise LaunchFailed(outcome.describe(self._command.argv[0]) + self._kept(), outcome)
        return outcome

    def read(self, request: Request) -> Profile:
        """Read every launch so far."""
        return recording.read(self.folder, request, read_ranks)

    def read_last(self, request: Request) -> Profile:
        number = len(self.entries)
        return recording.read_run(self.folder, number, self.entries[-1], request, read_ranks)

    def save(self) -> None:
        """Write run.json again, after a change to `entries`."""
        self._save(self.folder)

    def discard_last(self) -> None:
        shutil.rmtree(self.folder / f"launch-{len(self.entries)}", ignore_errors=True)
        self.entries.pop()
        self.save()

    def _save(self, root: Path) -> None:
        with whole_file(root / manifest.NAME) as file:
            file.write(manifest.dump(self.entries, f"kernlens {version('kernlens')}"))

    def change_to(self, collector: Collector, reason: str) -> None:
        if not (tool := collector.check()).works:
            remedy = f" To get one: {tool.remedy}" if tool.remedy else ""
            raise KernlensError(
                "The program uses neither PyTorch nor ONNX Runtime, no library logged a call, and "
                f"no {collector.name} works here: {tool.detail.rstrip('.')}.{remedy}"
            )
        self._collector, self._options = collector, Options()
        for message in (reason, *collector.notices(self._options)):
            self._tell(message)

    def _job(self, root: Path, timeout: float | None) -> Job:
        shown = Command(self._command.argv, environment.relevant(self._command.env))
        entry = RunRecord(
            collector=self._collector.name, command=str(shown), machine=machine.identity()
        )
        self.entries.append(entry)
        save = partial(self._save, root)
        folder = root.absolute() / f"launch-{len(self.entries)}"
        return Job(self._command, self._options, folder, entry, save, self._show, timeout)

    def _collect(self, job: Job) -> Outcome:
        try:
            job.folder.mkdir(parents=True)
        except OSError:
            self.entries.pop()  # the folder, if there is one, is another recorder's
            raise
        try:
            self._collector.collect(job)
        except TryInstead:
            self._withdraw(job)
            raise
        except KernlensError as error:
            if job.outcome is None:
                self._withdraw(job)
                raise
            job.warn("not-collected", str(error))
            if job.outcome.ok:  # else the program's own failure is the cause, and says more
                _finish(job)
                raise
        return _finish(job)

    def _withdraw(self, job: Job) -> None:
        """Leave no trace of a launch that never started."""
        self.entries.pop()
        shutil.rmtree(job.folder, ignore_errors=True)
        if self.entries:
            job.save()
            return
        (job.folder.parent / manifest.NAME).unlink(missing_ok=True)
        if not self._existed:
            self.folder.rmdir()

    def _readable(self, root: Path, entry: RunRecord) -> bool:
        try:
            recording.read_run(root, 1, entry, Request(), read_ranks)
        except KernlensError:
            return False
        return True

    def _kept(self) -> str:
        if self._replacing:
            return f"\nIt recorded nothing, so {self.folder} still holds the old recording."
        if self._temporary:
            return ""
        what = "What it recorded" if self.entries[-1].outputs else "It recorded nothing. Its output"
        return f"\n{what} is kept in {self.folder}."


def _finish(job: Job) -> Outcome:
    outcome = job.outcome
    assert outcome is not None, "a collector calls job.run"
    ended = "timed-out" if outcome.timed_out else "finished"
    job.entry.state = "interrupted" if outcome.interrupted else ended
    job.save()
    return outcome


def _check_options(collector: Collector, options: Options) -> None:
    for option in fields(options):
        if getattr(options, option.name) != option.default and option.name not in collector.takes:
            flag = "--" + option.name.replace("_", "-")
            raise KernlensError(
                f"{flag} does not apply to {collector.name}. "
                "Leave it out, or choose another tool with --with."
            )
    if options.delimiter == "":
        raise KernlensError("The delimiter is empty. Give the text that ends the warm-up.")


def _check_folder(folder: Path, force: bool) -> bool:
    """Say whether the folder holds a recording that may be replaced."""
    try:
        if not os.path.lexists(folder):
            return False
        if not folder.is_dir():
            raise KernlensError(f"{folder} is a file, not a folder. Choose another name.")
        if not any(folder.iterdir()):
            return False
    except OSError as error:
        raise KernlensError(f"{folder}: cannot use it: {error.strerror}.") from error
    if not manifest.is_ours(folder):
        raise KernlensError(
            f"{folder} is not empty and is not a recording, so not even --force replaces it. "
            "Choose a new or empty folder."
        )
    if not force:
        raise KernlensError(
            f"{folder} already holds a recording. Choose another folder, or pass --force."
        )
    return True


def _replace(folder: Path, replacement: Path) -> None:
    """Swap in a new recording. Files that the user put beside the old one stay."""
    old = replacement / "old"
    old.mkdir()
    for path in list(folder.iterdir()):
        if _OURS.fullmatch(path.name) and path != replacement:
            path.rename(old / path.name)
    for name in ("launch-1", manifest.NAME):
        (replacement / name).replace(folder / name)
