"""The library's own verbose output, which it writes to this process's standard output."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from kernlens.libraries.onednn.worker.dnnl import Dnnl

_STDOUT = 1
# Internal calls that pad a buffer with zeros are logged too.
_EXEC_LINE = re.compile(r"onednn_verbose,(?:v\d+,)?(?:primitive,)?exec,[^,\n]+,(?!zero_pad).*")


class Log:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - open until the exit
        os.dup2(self._file.fileno(), _STDOUT)

    def take(self) -> str:
        self._file.seek(0)
        text = self._file.readall().decode(errors="replace")
        self._file.seek(0)
        self._file.truncate()
        return text

    @contextmanager
    def calls(self, dnnl: Dnnl) -> Iterator[list[str]]:
        """Turn the log on. When the block ends, the list holds a line for each execution."""
        lines: list[str] = []
        dnnl.c.dnnl_set_verbose(1)
        try:
            yield lines
        finally:
            dnnl.c.dnnl_set_verbose(0)
            lines += _EXEC_LINE.findall(self.take())


def logged_ms(line: str) -> float:
    return float(line.rpartition(",")[2])
