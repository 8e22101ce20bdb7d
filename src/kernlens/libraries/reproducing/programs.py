"""Frameworks whose ops become a `repro.py`. Replay runs the very program that `repro` writes."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from kernlens import machine, process
from kernlens.errors import KernlensError
from kernlens.libraries.reproducing import memory
from kernlens.libraries.reproducing.jobs import (
    GPU,
    Accuracy,
    Advance,
    Attempt,
    Job,
    Loaded,
    Outcome,
    Unsupported,
)
from kernlens.libraries.reproducing.reproducer import (
    Contents,
    Difference,
    Instruction,
    Reproducer,
    ShellCommand,
)
from kernlens.libraries.reproducing.setups import (
    Installation,
    Notices,
    Options,
    Setup,
    carried_variables,
    cause_of_death,
    hung,
    with_variables,
)
from kernlens.libraries.versions import Version
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel

# ONNX Runtime's telemetry starts on import, and can leave a file in the current folder.
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "ONEDNN_VERBOSE": "0", "MKL_VERBOSE": "0"}


@dataclass(frozen=True)
class Program:
    device: str
    on_gpu: bool
    threads: int | None
    bytes: int
    """Of its tensors."""
    assumptions: tuple[str, ...] = field(compare=False)

    def write(self, folder: Path, *, check: bool, suffix: str = "") -> None:
        """Write `repro.py` and what it reads. Raise Unsupported if there can be no check."""
        raise NotImplementedError


P = TypeVar("P", bound=Program)


def template(package: str | None, name: str, **parts: object) -> str:
    """Fill in each @NAME@, in one pass, so that no text in a part is taken for another."""
    text = resources.files(package or "").joinpath(name).read_text(encoding="utf-8")
    return re.sub("@([A-Z0-9_]+)@", lambda found: str(parts[found[1]]), text)


class ProgramReproducer(Reproducer[P]):
    module: str
    needs: str
    """What its program imports, in words."""
    device_word: str
    """What the program's argument is."""
    chosen_by = "--python"
    runs_whole_ops = True

    def named(self, options: Options, logged: Run, notices: Notices) -> list[Installation]:
        return list(map(_python, options.python))

    def default(self, logged: Run, notices: Notices) -> Installation:
        path = _trusted(logged)
        if logged.interpreter and path is None and logged.interpreter != sys.executable:
            notices.note(
                f"Using kernlens's own Python: the recording's, {logged.interpreter!r}, is gone or "
                "has not been used with kernlens here. If you trust it, name it with --python."
            )
        return Installation(path or sys.executable, Path(path or sys.executable), "installed")

    def ask(self, logged: Run, options: Options, script: str, *arguments: str) -> bytes:
        """Run a script in the Python that is most like the model's, and return what it prints."""
        named = self.named(options, logged, Notices())
        python = named[-1] if named and not _trusted(logged) else self.default(logged, Notices())
        return _ask(self, python, script, arguments)

    def attempt(self, setup: Setup, job: Job, advance: Advance) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="kernlens-") as name:
            folder = Path(name)
            tasks = [self._task(folder, number, job) for number in job.plans]
            given = {"module": self.module, "threads": self.threads(setup, job), "tasks": tasks}
            given |= {"timeout_s": job.timeout_s, "repeat": job.repeat, "check": job.check}
            (folder / "job.json").write_text(json.dumps(given), encoding="utf-8")
            (events := folder / "events").touch()
            words = setup.installation.path, "-B", Path(__file__).with_name("driver.py"), name
            ended = process.run(
                process.Command(tuple(map(str, words)), setup.environment() | _QUIET),
                show=False,
                stdin=b"",
                tick=lambda: advance(max(events.read_bytes().count(b"\n") - 1, 0)),
            )
            lines = events.read_text(encoding="utf-8").split("\n")[:-1]
        if not lines:
            raise self.unusable(setup.installation, ended)
        loaded, *results = map(json.loads, lines)
        if any(plan.on_gpu for plan in job.plans.values()):
            loaded["runtime"] = GPU
        outcomes = [_outcome(*pair, job) for pair in zip(job.plans, results, strict=False)]
        if len(outcomes) == len(tasks):
            return Attempt(Loaded(**loaded), outcomes)
        number = list(job.plans)[len(outcomes)]
        death = Outcome(number, "crashed", cause_of_death(ended, job.timeout_s))
        return Attempt(Loaded(**loaded), outcomes, death, hung(ended))

    def threads(self, setup: Setup, job: Job) -> int | None:
        """None leaves it to the framework."""
        return setup.threads

    def _task(self, folder: Path, number: int, job: Job) -> dict[str, Any]:
        plan: P = job.plans[number]
        task: dict[str, Any] = {"number": number, "device": plan.device}
        task["cold_under_ms"] = 0 if plan.on_gpu else job.cold_under_ms.get(number, 0)
        (folder / str(number)).mkdir()
        try:
            memory.require(0 if plan.on_gpu else 3 * plan.bytes)
            plan.write(folder / str(number), check=bool(job.check))
        except Unsupported as reason:
            return task | {"refused": str(reason)}
        if job.outputs:  # its mere presence makes the reproducer carry the check
            (job.outputs / f"{number}.npz").touch()
        return task

    def unusable(self, python: Installation, ended: process.Outcome) -> KernlensError:
        cause = ended.last_lines[-1] if ended.last_lines else f"it {ended.status}"
        return KernlensError(
            f"Cannot use {self.title} in {python.name}: {cause.rstrip('.')}. "
            f"Name a Python that has {self.needs} with --python."
        )

    def differences(self, kernel: Kernel, outcome: Outcome) -> Sequence[Difference] | None:
        return [] if outcome.status == "ok" else None

    def write(self, contents: Contents[P], target: Path) -> list[Instruction]:
        new, old = contents.new, contents.old
        plan, check = contents.plans[new.kernel], new.kernel in contents.references
        plan.write(target, check=check)
        commands = [_run_line(new.run, plan, "repro.py")]
        if old and contents.old_plan:
            contents.old_plan.write(target, check=False, suffix="-old")
            commands.append(f"{_run_line(old.run, contents.old_plan, 'repro-old.py')}  # as before")
        values = " It first checks the outputs, and exits 1 if one is wrong." if check else ""
        text = (
            f"The program needs only {self.needs}, and its argument is the {self.device_word}. "
            f"It prints the median time of a warm call.{values}"
        )
        return [Instruction(text, commands)]

    def commands(self, kernel: Kernel, profile: Profile) -> list[ShellCommand]:
        """The input itself carries the version, the variables and the threads."""
        source = profile.path or "INPUT"
        notes = () if profile.path else ("INPUT is the recording or trace of this page.",)
        rest = {"replay": [], "repro": ["-o", "bug"]}
        return [
            ShellCommand(
                name, shlex.join(["kernlens", name, source, "--kernel", kernel.id, *more]), notes
            )
            for name, more in rest.items()
        ]

    def between(self, older: Version, newer: Version) -> str:
        return (
            f"`pip index versions {self.module}` lists them. Install one in an environment of its "
            "own, and add its --python."
        )


_answers: dict[tuple[Path, str, tuple[str, ...]], bytes] = {}


def _ask(
    asker: ProgramReproducer[Any], python: Installation, script: str, arguments: tuple[str, ...]
) -> bytes:
    if (key := (python.path, script, arguments)) not in _answers:
        printed = bytearray()
        command = process.Command((str(python.path), "-c", script, *arguments), _QUIET)
        # `-c` imports from the current folder, and the user's may hold a stranger's files.
        with tempfile.TemporaryDirectory(prefix="kernlens-") as empty:
            ended = process.run(
                command, show=False, stdout=printed.extend, stdin=b"", cwd=Path(empty)
            )
        if not ended.ok:
            raise asker.unusable(python, ended)
        _answers[key] = bytes(printed)
    return _answers[key]


def _trusted(logged: Run) -> str | None:
    """A recording may name any program, so only one that this user has profiled is run."""
    path = logged.interpreter
    return path if path and machine.is_remembered(path) and os.access(path, os.X_OK) else None


def _python(name: str) -> Installation:
    path = Path(name).expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else os.path.expanduser(name))  # noqa: PTH111
    if found is None:
        raise KernlensError(
            f"--python {name}: no such program. Give the path of a Python, or of its environment."
        )
    return Installation(name, Path(found).absolute(), "given")


def _outcome(number: int, result: Any, job: Job) -> Outcome:
    if isinstance(result, str):  # in a check, the op may still be timed
        way_out = "; --engine cpu tries it on the CPU" if job.plans[number].on_gpu else ""
        return Outcome(number, "ok" if job.check else "unsupported", result + way_out)
    if accuracy := result.pop("accuracy", None):
        return Outcome(number, accuracy=Accuracy(**accuracy))
    return replace(Outcome(number), **result)


def _run_line(logged: Run, plan: Program, name: str) -> str:
    return with_variables(carried_variables(logged), shlex.join(["python", name, plan.device]))
