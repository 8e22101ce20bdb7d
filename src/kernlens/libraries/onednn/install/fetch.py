"""Runs py-rattler, in a process of its own: its threads can't be stopped by Ctrl-C.

With a folder alone it prints the versions on offer. With a version and a target too, it installs
into the folder's `prefix`, and prints how many bytes have come of how many.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import rattler

_CHANNELS = ["conda-forge"]
# The other builds need TBB, SYCL or a thread pool from the caller.
_OPENMP_BUILD = "omp*"


async def _list(folder: Path) -> None:
    found = await rattler.Gateway(cache_dir=folder).query(
        _CHANNELS, [rattler.Subdir.current()], [f"onednn 3.* {_OPENMP_BUILD}"], recursive=False
    )
    print(*(record.version for records in found for record in records))


async def _install(folder: Path, version: str, target: str) -> None:
    records = await rattler.solve(
        _CHANNELS,
        [f"onednn =={version} {_OPENMP_BUILD}"],
        gateway=rattler.Gateway(cache_dir=folder / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=folder / "prefix",
        alternative_target_prefix=target,
        cache_dir=folder / "packages",
        execute_link_scripts=False,
        show_progress=False,
        reporter=_reporter(sum(record.size or 0 for record in records)),
    )


def _reporter(total_bytes: int) -> Any:
    received: list[int] = []

    def start(self: object, cache_entry: int) -> int:
        received.append(0)
        return len(received) - 1

    def advance(self: object, download: int, so_far: int, total: int | None) -> None:
        received[download] = so_far
        print(f"{sum(received)}/{total_bytes}.", flush=True)

    methods = {"on_download_start": start, "on_download_progress": advance}
    return type("Reporter", (rattler.InstallerReporter,), methods)()


if __name__ == "__main__":
    name, *wanted = sys.argv[1:]
    try:
        asyncio.run(_install(Path(name), *wanted) if wanted else _list(Path(name)))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(" ".join(str(error).rpartition("Caused by:")[2].split()).rstrip("."))
    # A thread of rattler's that calls into Python while it shuts down crashes the process.
    sys.stdout.flush()
    os._exit(0)
