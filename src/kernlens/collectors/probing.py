"""Puts the probes into a program's Python processes, and gathers what they save."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kernlens import machine
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job, TryInstead
from kernlens.collectors.onednn import verbose
from kernlens.collectors.window import Sampling, Window
from kernlens.errors import KernlensError
from kernlens.process import Command
from kernlens.readers.probe import saved
from kernlens.readers.probe.loops import Loop, main_loops
from kernlens.readers.probe.saved import FORMATS
from kernlens.readers.request import Request
from kernlens.readers.source import Source

_STARTUP = Path(__file__).parent / "probes" / "startup"
_TITLES = {"torch": "PyTorch", "ort": "ONNX Runtime"}
_LIBRARY_CALL = re.compile(rb"_verbose,[^\n]{0,40}exec,|MKL_VERBOSE \w+\(")


class NoModel(KernlensError):
    """The program imported a framework, but took no step."""


class Probes:
    takes = frozenset({"step", "steps", "extensions", "trace"})

    def __init__(self, name: str, *frameworks: str) -> None:
        self.name, self._frameworks = name, frameworks

    def check(self) -> ToolCheck:
        return ToolCheck(True, "uses the framework's own profiler, so it needs no tool")

    def notices(self, options: Options) -> Sequence[str]:
        return ()

    def collect(self, job: Job) -> None:
        falls_back = self.name == "auto" and not (job.options.step or job.options.extensions)
        command = job.command
        if falls_back:
            command = verbose(command).with_env({"MKL_VERBOSE": "1"})
        given = job.command.environment()
        logs = [name for name in command.env if name.endswith("_VERBOSE") and name not in given]
        with _until_ended(job):
            job.run(probed(command, job.folder, job.options, self._frameworks, logs))
        job.entry.environment = {k: v for k, v in job.entry.environment.items() if k not in logs}
        processes = gather(job)
        if job.entry.outputs:
            return
        if falls_back and not processes and _has_library_calls(job.log):
            job.add_output(job.log)
            job.warn(
                "no-framework",
                "The program uses neither PyTorch nor ONNX Runtime, so this is what its libraries "
                "logged. `kernlens record --with sampler` sees all of it.",
            )
        elif falls_back and not processes and job.outcome and job.outcome.ok:
            raise TryInstead(
                "sampler",
                "The program uses neither PyTorch nor ONNX Runtime, and no library logged a call, "
                "so it is run again under a sampler.",
            )
        else:
            raise (NoModel if processes else KernlensError)(self._why_no_steps(job, processes))

    def _why_no_steps(self, job: Job, processes: Sequence[saved.Process]) -> str:
        used = dict.fromkeys(_TITLES[name] for one in processes for name in one.frameworks)
        if notes := [text for one in processes for text in one.notes.values()]:
            return f"No step was recorded. {notes[0]}"
        if not used:
            wanted = " or ".join(_TITLES[name] for name in self._frameworks)
            return (
                f"No Python process of the program imported {wanted}. A probe needs Python 3.9 or "
                "later, started without -E, -I or -S, and with the PYTHONPATH that kernlens sets. "
                "Any program can be profiled with `kernlens record --with sampler`."
            )
        if job.options.step:
            return (
                f"The program never called {job.options.step}. --step takes a function, such as "
                "train_step or Trainer.step, or a module's class or path."
            )
        return (
            f"The program imported {' and '.join(used)} but never called a model. If a plain "
            "function does the work, name it with --step FUNCTION. Any program can be profiled "
            "with `kernlens record --with sampler`."
        )


class InSteps:
    """A sampler that keeps only what a model's steps took, if the program has any."""

    def __init__(self, sampler: Sampling) -> None:
        self._sampler = sampler
        self.name, self.takes = sampler.name, sampler.takes | {"step", "steps"}

    def check(self) -> ToolCheck:
        return self._sampler.check()

    def notices(self, options: Options) -> Sequence[str]:
        return self._sampler.notices(options)

    def collect(self, job: Job, window: Window | None = None) -> None:
        if window is None:
            job.command = probed(job.command, job.folder, replace(job.options, trace=False))
        try:
            with _until_ended(job):
                self._sampler.collect(job, window or (lambda: _window(job)))
        finally:
            take_saved(job.folder)


def _window(job: Job) -> tuple[float, float] | None:
    loops, _ = main_loops([process for _, process in take_saved(job.folder)])
    if not loops:
        if job.options.step or job.options.steps:
            job.warn("no-steps", "The program took no step, so this is the whole run.")
        return None
    # One call may be a small part of the program's work, and only the user can say.
    if loops[0].phase.count == 1 and not job.options.step:
        return None
    phase = loops[0].phase
    job.entry.facts["steps"] = f"{max(phase.count - 1, 1):,} of {phase.name}"
    starts, ends = zip(*(loop.phase.window_ms for loop in loops), strict=True)
    return min(starts), max(ends)


def probed(
    command: Command,
    folder: Path,
    options: Options,
    frameworks: Sequence[str] = tuple(FORMATS),
    log_variables: Sequence[str] = (),
) -> Command:
    """Return the command with probes that save into `folder`, which must be absolute.

    A probe removes `log_variables` from the environment when a framework is imported.
    """
    settings = {
        "folder": str(folder),
        "frameworks": frameworks,
        "step": options.step,
        "steps": options.steps,
        "trace": options.trace,
        "extensions": options.extensions or {},
        "log_variables": log_variables,
    }
    path = filter(None, (str(_STARTUP), command.environment().get("PYTHONPATH")))
    return command.with_env(
        {"PYTHONPATH": os.pathsep.join(path), "KERNLENS_PROBE": json.dumps(settings)}
    )


@contextmanager
def _until_ended(job: Job) -> Iterator[None]:
    ended = job.folder / "ended"  # by a probe, once it has all the steps that were asked for
    job.enough = ended.exists
    try:
        yield
    finally:
        ended.unlink(missing_ok=True)


def take_saved(folder: Path) -> list[tuple[bytes, saved.Process]]:
    """Remove all that the probes left in a folder, and return each process's part."""
    found = []
    for path in sorted(folder.glob("probe-*")):
        if path.suffix == ".json":
            text = path.read_bytes()
            found += [(text, process) for process in saved.processes(str(path), [text])]
        path.unlink()
    return found


def gather(job: Job) -> list[saved.Process]:
    """Join the probes' files into the launch's output, if they hold a step."""
    for timeline in sorted(job.folder.glob("probe-*.timeline")):
        path = timeline.rename(job.folder / f"timeline-{timeline.stem.partition('-')[2]}.json")
        job.add_side_file(saved.TIMELINE, job.pack(path))
    found = take_saved(job.folder)
    processes = [process for _, process in found]
    loops, _ = main_loops(processes)
    if loops:
        path = job.folder / "probe.jsonl"
        path.write_bytes(b"".join(text + b"\n" for text, process in found if process.phases))
        job.entry.format = FORMATS[loops[0].phase.framework]
        job.entry.collector = loops[0].phase.framework
        job.add_output(job.pack(path))
        _note_what_ran(job, loops[0])
    return processes


def _note_what_ran(job: Job, loop: Loop) -> None:
    graphs = loop.framework.graphs
    machine.remember(*filter(None, (loop.process.interpreter, *(graph.path for graph in graphs))))
    files = {place.file for trace in loop.phase.traces for place in trace.places if place.file}
    job.keep_digests(sorted(files))


def _has_library_calls(log: Path) -> bool:
    with Source(log, Request()) as source:
        return any(_LIBRARY_CALL.search(block) for block in source.blocks())


TORCH = Probes("torch", "torch")
ORT = Probes("ort", "ort")
AUTO = Probes("auto", "torch", "ort")
