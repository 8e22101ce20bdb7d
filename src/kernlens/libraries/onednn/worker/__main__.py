"""Carry out the job in the folder that the command line names, on the library that follows."""

import pickle
import resource
import signal
import sys
from pathlib import Path

from kernlens.libraries.onednn.worker import messages
from kernlens.libraries.onednn.worker.dnnl import Dnnl
from kernlens.libraries.onednn.worker.messages import NotLoaded
from kernlens.libraries.onednn.worker.session import Session
from kernlens.libraries.reproducing.jobs import Job, Loaded


def main(folder: Path, library: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    job: Job = pickle.loads((folder / messages.JOB_FILE).read_bytes())
    session = Session(folder, job.timeout_s)
    try:
        session.dnnl = Dnnl(library)
    except OSError as error:
        return session.send(NotLoaded(str(error).removeprefix(f"{library}: ")))
    except AttributeError:
        return session.send(NotLoaded(None))
    if not session.dnnl.usable:
        return session.send(Loaded(session.dnnl.version))
    # Not before now: NumPy loads the system's libstdc++, which may be too old for the library.
    from kernlens.libraries.onednn.worker import jobs

    return jobs.carry_out(session, job)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
    signal.alarm(1)  # a library's own clean-up can hang, and every result is written
