"""Carry out the job in the folder that is named on the command line."""

import os
import pickle
import resource
import sys
from pathlib import Path

from kernlens.libraries.onednn.worker import messages
from kernlens.libraries.onednn.worker.dnnl import Dnnl
from kernlens.libraries.onednn.worker.messages import Job, Loaded, NotLoaded
from kernlens.libraries.onednn.worker.session import Session


def main(folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    job: Job = pickle.loads((folder / messages.JOB_FILE).read_bytes())
    session = Session(folder, job.timeout_s)
    try:
        session.dnnl = Dnnl(job.library)
    except OSError as error:
        return session.send(NotLoaded(str(error).removeprefix(f"{job.library}: ")))
    except AttributeError:
        return session.send(NotLoaded("it is not oneDNN"))
    if not session.dnnl.usable:
        return session.send(Loaded(session.dnnl.version))
    # Not before now: NumPy loads the system's libstdc++, which may be too old for the library.
    from kernlens.libraries.onednn.worker import jobs

    return jobs.carry_out(session, job)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # a library's own clean-up can hang or crash, and every result is written
