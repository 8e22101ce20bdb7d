"""oneDNN builds from conda-forge, through py-rattler: no conda installation is needed."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.libraries.reproducing.setups import Progress
from kernlens.libraries.versions import Version, parse_version


def versions_on_offer() -> list[Version]:
    """Return the 3.x releases that have an OpenMP build for this machine, oldest first."""
    printed = bytearray()
    with tempfile.TemporaryDirectory(prefix="kernlens-", ignore_cleanup_errors=True) as cache:
        _run("list the oneDNN versions on", printed.extend, cache)
    return sorted(filter(None, {parse_version(x, whole=True) for x in printed.decode().split()}))


def install(version: Version, target: Path, done: Callable[[], bool], progress: Progress) -> None:
    """Make `target` a prefix that holds the version. It appears whole or not at all."""
    from filelock import FileLock

    def show(printed: bytes) -> None:
        for so_far, total in re.findall(rb"\n(\d+)/(\d+)\.", printed)[-1:]:
            progress(int(so_far), int(total) or None)

    draft = target.with_name(f".{target.name}.partial")
    try:
        with FileLock(target.with_name(f".{target.name}.lock")):
            if done():  # by another run, while this one waited
                return
            shutil.rmtree(draft, ignore_errors=True)  # left by a run that was killed
            try:
                _run(f"fetch oneDNN {version} from", show, draft, version, target)
                shutil.rmtree(target, ignore_errors=True)
                (draft / "prefix").rename(target)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise KernlensError(
            f"{target}: cannot write it: {error.strerror or error}. "
            "Set XDG_CACHE_HOME to another folder."
        ) from error


def _run(step: str, stdout: process.Sink, *arguments: object) -> None:
    if sys.platform == "win32":
        raise KernlensError("Replay needs Linux or macOS. Use `kernlens benchdnn` instead.")
    if find_spec("rattler") is None:
        raise KernlensError(
            "Fetching oneDNN needs py-rattler. Run `pip install 'kernlens[replay]'`, "
            "or give the path of a libdnnl with --lib."
        )
    words = sys.executable, "-P", "-m", f"{__package__}.fetch", *map(str, arguments)
    ended = process.run(process.Command(words), show=False, stdout=stdout, stdin=b"")
    if not ended.ok:
        cause = ended.last_lines[-1] if ended.last_lines else f"its process {ended.status}"
        raise KernlensError(
            f"Could not {step} conda-forge: {cause}. "
            "Check the network, or give the path of a libdnnl with --lib."
        )
