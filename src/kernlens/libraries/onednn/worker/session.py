"""A worker's link to the library and to its parent."""

import mmap
import pickle
import signal
from pathlib import Path

from kernlens.libraries.onednn.worker import messages
from kernlens.libraries.onednn.worker.dnnl import Dnnl
from kernlens.libraries.onednn.worker.log import Log


class Session:
    dnnl: Dnnl

    def __init__(self, folder: Path, timeout_s: int) -> None:
        self._timeout_s = timeout_s
        self._events = (folder / messages.EVENTS_FILE).open("ab", buffering=0)
        with (folder / messages.BUSY_FILE).open("r+b") as file:
            self._busy = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self.log = Log()
        # Its default action ends the process, even while the library never returns to Python.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.alarm(timeout_s)

    def busy_with(self, number: int) -> None:
        """Note which plan is to blame if the process now dies, and restart its time."""
        self._busy[0] = number
        signal.alarm(self._timeout_s)

    def send(self, event: messages.Event) -> None:
        self._events.write(pickle.dumps(event))
