"""One launch of a library: a worker, started again after each kernel that kills it."""

import os
import pickle
import signal
import struct
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.install import libraries
from kernlens.libraries.onednn.install.libraries import Library
from kernlens.libraries.onednn.worker import messages
from kernlens.libraries.onednn.worker.messages import Job, Loaded, NotLoaded, Outcome, Partial
from kernlens.model.profile import Run

_NOBODY = -1


@dataclass(frozen=True)
class Setup:
    """A library, and how it is to run."""

    library: Library
    threads: int | None = None
    isa: str | None = None

    @classmethod
    def like(
        cls, logged: Run, library: Library, threads: int | None = None, isa: str | None = None
    ) -> "Setup":
        """Use as many threads as the log did, unless the user says otherwise or cores are short."""
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        if not (threads or os.environ.get("OMP_NUM_THREADS")) and (logged.threads or 0) <= cores:
            threads = logged.threads
        return cls(library, threads, isa)

    def environment(self) -> dict[str, str]:
        variables = {
            "ONEDNN_VERBOSE": "0",
            "ONEDNN_VERBOSE_TIMESTAMP": "0",
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin beside the kernel
        }
        if self.threads:
            variables["OMP_NUM_THREADS"] = str(self.threads)
        if self.isa:
            variables["ONEDNN_MAX_CPU_ISA"] = self.isa.upper()
        folder = self.library.path.parent
        if (driver := folder / "libintelocl.so").exists():
            # Intel's SYCL build has no run path, and finds no CPU device unless told where.
            paths = filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH")))
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(paths)
            variables["OCL_ICD_FILENAMES"] = os.environ.get("OCL_ICD_FILENAMES", str(driver))
        return variables


@dataclass
class _Run:
    loaded: Loaded
    outcomes: list[Outcome]
    death: Outcome | None
    """The plan that the worker died on."""
    hung: bool


def launch(setup: Setup, job: Job, advance: Callable[[int], None]) -> tuple[Loaded, list[Outcome]]:
    """Return an outcome for each plan, or each call of the sequence, in order.

    `advance` is told how many are done.
    """
    if job.sequence is not None:
        return _launch_sequence(setup, job, job.sequence)
    done: list[Outcome] = []

    def report(count: int) -> None:
        advance(len(done) + count)

    while True:
        left = dict(list(job.plans.items())[len(done) :])
        run = _run(setup, replace(job, plans=left), report)
        done += run.outcomes
        # An earlier kernel may have broken the heap, so only a fresh worker's death is blamed.
        if run.death and (run.hung or not run.outcomes):
            done.append(run.death)
        if len(done) == len(job.plans):
            return run.loaded, done


def _launch_sequence(
    setup: Setup, job: Job, order: tuple[int, ...]
) -> tuple[Loaded, list[Outcome]]:
    dead: dict[int, Outcome] = {}
    while True:
        plans = {number: plan for number, plan in job.plans.items() if number not in dead}
        left = tuple(number for number in order if number in plans)
        run = _run(setup, replace(job, plans=plans, sequence=left), lambda count: None)
        if run.death is None:
            outcomes = iter(run.outcomes)
            return run.loaded, [dead.get(number) or next(outcomes) for number in order]
        dead[run.death.number] = run.death


def _run(setup: Setup, job: Job, advance: Callable[[int], None]) -> _Run:
    events: list[messages.Event] = []
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory(prefix="kernlens-") as name:
        folder = Path(name)
        (folder / messages.JOB_FILE).write_bytes(pickle.dumps(job))
        (folder / messages.BUSY_FILE).write_bytes(struct.pack("q", _NOBODY))
        with (folder / messages.EVENTS_FILE).open("w+b") as file:

            def read_events() -> None:
                while True:
                    place = file.tell()
                    try:
                        event = pickle.load(file)
                    except (EOFError, pickle.UnpicklingError):  # none yet, or half of one
                        file.seek(place)
                        return advance(len(outcomes))
                    (outcomes if isinstance(event, Outcome) else events).append(event)

            # -P keeps the current folder, which may hold a stranger's files, off the import path.
            words = sys.executable, "-P", "-m", "kernlens.libraries.onednn.worker", name
            command = process.Command(words, setup.environment())
            ended = process.run(command, show=False, stdin=b"", tick=read_events)
            read_events()
        (busy,) = struct.unpack("q", (folder / messages.BUSY_FILE).read_bytes())
    loaded = _loaded(setup.library, events, ended)
    if len(outcomes) == len(job.plans if job.sequence is None else job.sequence):
        return _Run(loaded, outcomes, None, hung=False)
    number = busy if busy in job.plans else next(iter(job.plans))
    partial = [e.so_far for e in events if isinstance(e, Partial) and e.so_far.number == number]
    hung = ended.exit_code == -signal.SIGALRM
    death = partial[-1] if partial else Outcome(number)
    death.status = "out-of-bounds" if death.violations else "crashed"
    death.message = _cause(ended, job.timeout_s if hung else None)
    return _Run(loaded, outcomes, death, hung)


def _loaded(library: Library, events: list[messages.Event], ended: process.Outcome) -> Loaded:
    first = events[0] if events else NotLoaded(ended.describe("the process that loaded it"))
    if not isinstance(first, Loaded):
        reason = first.reason.rstrip(".") if isinstance(first, NotLoaded) else ""
        raise KernlensError(
            f"--lib {library.name}: cannot use it: {reason}. "
            "Give the path of a libdnnl for this machine, or a version such as 3.12.1."
        )
    if first.version.partition(".")[0] != "3":
        raise libraries.too_old(library.name, first.version)
    return first


def _cause(ended: process.Outcome, timeout_s: int | None) -> str:
    if timeout_s:
        return f"it hung: a call took over {timeout_s} s (see --timeout)"
    said = f": {ended.last_lines[-1]}" if ended.last_lines else ""
    return f"its process {ended.status}{said}"
