"""Nsight Systems' SQLite export: CUDA work, the calls that launched it, and NVTX ranges as ops.

The export also holds the user's whole environment, in tables that are never read here.
"""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.request import Request
from kernlens.readers.source import Source

FORMAT = "nsys"
_DATABASE = b"SQLite format 3\0"
_REPORT = b"NVIDIA Tegra Profiler Report"


def detect(head: bytes) -> bool:
    return head.startswith((_DATABASE, _REPORT))


def read(source: Source, request: Request) -> Profile:
    if not source.head.startswith(_DATABASE):
        raise not_exported(source)
    import sqlite3

    from kernlens.readers.devices.nsys_tables import Export
    from kernlens.readers.timeline.nesting import Spans
    from kernlens.readers.timeline.reduce import reduce

    try:
        with (
            _as_file(source) as path,
            contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db,
        ):
            export = Export(db, source.name)
            timeline, setup = export.read()
    except (sqlite3.Error, TypeError, OverflowError) as error:
        raise KernlensError(
            f"{source.name}: its database is damaged ({error}). Export it again."
        ) from error
    reduced = reduce(Spans(timeline), setup, request.detail, rates=False)
    if (profile := reduced.as_profile(FORMAT, request.format)) is None:
        raise NoRecords(
            source.name,
            "it holds no CUDA work and no NVTX range. Record with `nsys profile -t cuda,nvtx`.",
        )
    profile.caveats = export.caveats
    return profile


def not_exported(source: Source) -> NoRecords:
    report = source.path or Path("report.nsys-rep")
    export = shlex.join(["nsys", "export", "--type", "sqlite", str(report)])
    return NoRecords(
        source.name,
        f"only Nsight Systems reads its own reports. Run `{export}`, then name the "
        f"{report.stem}.sqlite that it writes.",
    )


@contextlib.contextmanager
def _as_file(source: Source) -> Iterator[Path]:
    """SQLite must seek, so what is piped or compressed is copied first."""
    if source.path and source.path.is_file() and not source.compressed:
        yield source.path.resolve()
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.sqlite")
        with path.open("wb") as copy:
            copy.writelines(source.chunks())
        yield path
