"""oneDNN builds from conda-forge, through py-rattler: no conda installation is needed."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from kernlens.errors import KernlensError

Version: TypeAlias = tuple[int, int, int]
Progress: TypeAlias = Callable[[float, float | None], None]

_CHANNELS = ["conda-forge"]
# The other builds need TBB, SYCL or a thread pool from the caller.
_OPENMP_BUILD = "omp*"


def parse_version(text: str) -> Version | None:
    match = re.fullmatch(r"v?([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?", text)
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


def versions_on_offer() -> list[Version]:
    """Return the 3.x releases that have an OpenMP build for this machine, oldest first."""

    async def query(rattler: Any, cache: str) -> Any:
        return await rattler.Gateway(cache_dir=cache).query(
            _CHANNELS, [rattler.Subdir.current()], [f"onednn 3.* {_OPENMP_BUILD}"], recursive=False
        )

    with tempfile.TemporaryDirectory(prefix="kernlens-", ignore_cleanup_errors=True) as cache:
        found = _run("list the oneDNN versions on", lambda rattler: query(rattler, cache))
    versions = {parse_version(str(record.version)) for records in found for record in records}
    return sorted(version for version in versions if version)


def install(version: Version, target: Path, done: Callable[[], bool], progress: Progress) -> None:
    """Make `target` a prefix that holds the version. It appears whole or not at all."""

    async def fetch(rattler: Any) -> None:
        records = await rattler.solve(
            _CHANNELS,
            [f"onednn =={version_text(version)} {_OPENMP_BUILD}"],
            gateway=rattler.Gateway(cache_dir=draft / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            target_prefix=draft / "prefix",
            alternative_target_prefix=target,
            cache_dir=draft / "packages",
            execute_link_scripts=False,
            show_progress=False,
            reporter=_reporter(rattler, sum(record.size or 0 for record in records), progress),
        )

    draft = target.with_name(f".{target.name}.partial")
    try:
        with _locked(target.with_name(f".{target.name}.lock")):
            if done():  # by another run, while this one waited
                return
            shutil.rmtree(draft, ignore_errors=True)  # left by a run that was killed
            try:
                _run(f"fetch oneDNN {version_text(version)} from", fetch)
                shutil.rmtree(target, ignore_errors=True)
                (draft / "prefix").rename(target)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise KernlensError(
            f"{target}: cannot write it: {error.strerror or error}. "
            "Set XDG_CACHE_HOME to another folder."
        ) from error


def _run(step: str, work: Callable[[Any], Any]) -> Any:
    import asyncio

    try:
        import rattler
    except ImportError as error:
        raise KernlensError(
            "Fetching oneDNN needs py-rattler. Run `pip install 'kernlens[replay]'`, "
            "or give the path of a libdnnl with --lib."
        ) from error
    try:
        return asyncio.run(work(rattler))
    except KeyboardInterrupt:
        # Its threads work on, and one that ends while Python shuts down prints a Rust backtrace.
        atexit.register(os._exit, 130)
        raise
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).rpartition("Caused by:")[2].split()).rstrip(".")
        raise KernlensError(
            f"Could not {step} conda-forge: {cause}. "
            "Check the network, or give the path of a libdnnl with --lib."
        ) from error


def _reporter(rattler: Any, total_bytes: int, progress: Progress) -> Any:
    received: list[int] = []

    def start(self: object, cache_entry: int) -> int:
        received.append(0)
        return len(received) - 1

    def advance(self: object, download: int, so_far: int, total: int | None) -> None:
        received[download] = so_far
        progress(sum(received), total_bytes or None)

    methods = {"on_download_start": start, "on_download_progress": advance}
    return type("Reporter", (rattler.InstallerReporter,), methods)()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    if sys.platform == "win32":
        raise KernlensError("Replay needs Linux or macOS. Use `kernlens benchdnn` instead.")
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # the system releases it however the process ends
        yield
