"""One worker process: its job goes in through a folder, and its events come back."""

import os
import pickle
import struct
import sys
import tempfile
from pathlib import Path

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.install import libraries
from kernlens.libraries.onednn.worker import messages
from kernlens.libraries.onednn.worker.messages import NotLoaded, Partial
from kernlens.libraries.reproducing.jobs import Advance, Attempt, Job, Loaded, Outcome
from kernlens.libraries.reproducing.setups import Setup, cause_of_death, hung

_NOBODY = -1


def attempt(setup: Setup, job: Job, advance: Advance) -> Attempt:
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
            command = process.Command((*words, str(setup.installation.path)), _environment(setup))
            ended = process.run(command, show=False, stdin=b"", tick=read_events)
            read_events()
        (busy,) = struct.unpack("q", (folder / messages.BUSY_FILE).read_bytes())
    loaded = _loaded(setup, events, ended)
    if len(outcomes) == len(job.plans if job.sequence is None else job.sequence):
        return Attempt(loaded, outcomes)
    number = busy if busy in job.plans else next(iter(job.plans))
    partial = [e.so_far for e in events if isinstance(e, Partial) and e.so_far.number == number]
    death = partial[-1] if partial else Outcome(number)
    death.status = "out-of-bounds" if death.violations else "crashed"
    death.message = cause_of_death(ended, job.timeout_s)
    return Attempt(loaded, outcomes, death, hung(ended))


def _environment(setup: Setup) -> dict[str, str]:
    variables = setup.environment() | {
        "ONEDNN_VERBOSE": "0",
        "ONEDNN_VERBOSE_TIMESTAMP": "0",
        "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin beside the kernel
    }
    folder = setup.installation.path.parent
    if (driver := folder / "libintelocl.so").exists():
        # Intel's SYCL build has no run path, and finds no CPU device unless told where.
        paths = filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH")))
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(paths)
        variables["OCL_ICD_FILENAMES"] = os.environ.get("OCL_ICD_FILENAMES", str(driver))
    return variables


def _loaded(setup: Setup, events: list[messages.Event], ended: process.Outcome) -> Loaded:
    name = setup.installation.name
    first = events[0] if events else NotLoaded(ended.describe("the process that loaded it"))
    if not isinstance(first, Loaded):
        reason = first.reason if isinstance(first, NotLoaded) else None
        raise KernlensError(
            f"--lib {name}: cannot use it: {(reason or 'it is not oneDNN').rstrip('.')}. "
            f"{libraries.BUILT_IN} {libraries.way_out(setup.logged_version)}"
        )
    if first.version.partition(".")[0] != "3":
        raise libraries.too_old(name, first.version)
    return first
