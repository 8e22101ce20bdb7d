"""The three ways in which a log can be read."""

from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from unittest.mock import patch

from kernlens.errors import KernlensError
from kernlens.model.profile import Detail
from kernlens.readers import source
from kernlens.readers.load import load
from kernlens.readers.logs import read, scanner
from kernlens.readers.request import Request

WAYS = ["line by line", "compiled scanner", "Python scanner"]


@contextmanager
def reading(way, block_bytes=2000):
    """Read even a short log as a long one is read, in many blocks."""
    with ExitStack() as stack:
        if way != "line by line":
            stack.enter_context(patch.object(read, "SCANNED_FROM_BYTES", 0))
            stack.enter_context(
                patch.multiple(source, HEAD_BYTES=block_bytes, BLOCK_BYTES=block_bytes)
            )
        if way == "Python scanner":
            stack.enter_context(patch.object(scanner, "Scanner", scanner.PythonScanner))
        yield


def outcome(path, way, block_bytes=2000):
    """Return all that was read, in a form that can be compared."""
    try:
        with reading(way, block_bytes):
            profile = load([str(path)], "run", Request(detail=Detail.CALLS))
    except KernlensError as error:
        return str(error)
    (run,) = profile.runs
    costs = [
        (metric, repr(astuple(k)), c.count, f"{c.total:.9g}", c.first.total, c.best, c.worst)
        for metric, table in run.costs.items()
        for k, c in table.items()
    ]
    calls = [(c.kernels, c.index, c.duration_ms, c.start_ms.tobytes()) for c in run.calls]
    return costs, calls, profile.losses, profile.warnings, profile.incomplete


def costs(path, format):
    """Return the same for a file of samples or events."""
    try:
        profile = load([str(path)], "run", Request(format))
    except KernlensError as error:
        return str(error)
    found = {
        (part.format, metric, site): (cost.count, f"{cost.total:.7g}")
        for part in (profile, *profile.companions)
        for metric, table in part.runs[0].costs.items()
        for site, cost in table.items()
    }
    return found, profile.losses.count, profile.incomplete
