"""Which libdnnl to run: a path, an installed one, or a version kept in the user's cache.

Nothing here loads a library. Only a child process does that.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kernlens import machine
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.install import conda
from kernlens.libraries.reproducing.setups import Installation, Notices
from kernlens.libraries.versions import Version, parse_version

_FILE_NAMES = ("libdnnl.so.3", "libdnnl.3.dylib", "libdnnl.so", "libdnnl.dylib", "libdnnl.so.[0-9]")
_SYSTEM_FOLDERS = ("/usr/local", "/opt/homebrew", "/usr")


Library = Installation
NEAREST = "nearest:"
BUILT_IN = (
    "A framework such as TensorFlow or PyTorch builds oneDNN into itself, and that copy can't be "
    "loaded alone."
)


def known() -> list[Installation]:
    """Return the oneDNN 3.x libraries that `replay` can use without the network."""
    return [*_installed(), *_cached().values()]


def cache_folder() -> Path:
    return machine.cache_folder() / "onednn"


def resolve(name: str, notices: Notices, logged: str | None = None) -> Installation:
    """Return the library that a `--lib` value names, fetching it if it is a new version."""
    if name.startswith(NEAREST) and parse_version(name.removeprefix(NEAREST)):
        return _nearest_release(name.removeprefix(NEAREST), notices)
    version = parse_version(name, whole=True)
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return Installation(name, path, "given")
    if path.is_dir() and (found := _library_in(path)):
        return Installation(name, found, "given")
    if version is None and path.is_dir():
        raise KernlensError(
            f"--lib {name}: the folder holds no libdnnl. {BUILT_IN} {way_out(logged)}"
        )
    if version is None:
        raise KernlensError(
            f"--lib {name}: no such file. Give the path of a libdnnl, or a version such as 3.12.1."
        )
    if version < (3, 0, 0):
        raise too_old(name, str(version))
    if version not in _cached():
        offered = conda.versions_on_offer()
        if version not in offered:
            raise KernlensError(
                f"--lib {name}: conda-forge has no such oneDNN. It offers "
                f"{', '.join(map(str, offered)) or 'none for this machine'}. "
                "For another version, give the path of its libdnnl."
            )
        _fetch(version, notices)
    return Installation(name, _cached()[version].path, "cached", str(version))


def choose(logged: str | None, notices: Notices) -> Installation:
    """Return an installed library, or else the one nearest to the version that wrote the log."""
    if installed := _installed():
        notices.note(f"Using the installed {installed[0].path}. Choose another with --lib.")
        return installed[0]
    return _nearest_release(logged, notices)


def way_out(logged: str | None) -> str:
    """Name the release to use in place of a library that can't be."""
    wanted, versions = parse_version(logged), list(_cached())
    if wanted and wanted not in versions:
        with suppress(KernlensError):
            versions += conda.versions_on_offer()
    if not (wanted and versions):
        return "Give the path of a libdnnl for this machine, or a version such as 3.12.1."
    return f"The nearest release to the log's {logged} is --lib {nearest(wanted, versions)}."


def name_for(logged: str | None) -> str | None:
    """Return a value for `--lib` that gives a log's version, or else the nearest release."""
    if (version := parse_version(logged)) is None:
        return None
    return f"{NEAREST}{version}"


def _nearest_release(logged: str | None, notices: Notices) -> Installation:
    wanted = parse_version(logged)
    versions = list(_cached())
    if wanted not in versions:
        try:
            versions += conda.versions_on_offer()
        except KernlensError:
            if not versions:
                raise
    if not versions:
        raise KernlensError(
            "No libdnnl is installed, and conda-forge has no oneDNN 3.x for this machine. "
            "Give the path of one with --lib."
        )
    version = nearest(wanted, versions)
    if wanted is None:
        why = "the newest, since the log names no version"
    else:
        why = "the log's version" if version == wanted else f"the nearest to the log's {logged}"
    reason = f"{BUILT_IN} " if wanted not in (None, version) else ""
    notices.note(f"{reason}Using oneDNN {version}, {why}. Choose another with --lib.")
    if version not in _cached():
        _fetch(version, notices)
    return _cached()[version]


def nearest(wanted: Version | None, versions: Iterable[Version]) -> Version:
    """Return the closest release, the newer of two as close; with nothing wanted, the newest."""
    newest_first = sorted(versions, reverse=True)
    if wanted is None:
        return newest_first[0]

    def number(version: Version) -> int:
        return (version[0] * 1000 + version[1]) * 1000 + version[2]

    return min(newest_first, key=lambda version: abs(number(version) - number(wanted)))


def too_old(name: str, version: str) -> KernlensError:
    return KernlensError(
        f"--lib {name}: replay needs oneDNN 3.x, and {version} has another API. "
        "Run the commands from `kernlens benchdnn` with a benchdnn of that version."
    )


def _fetch(version: Version, notices: Notices) -> None:
    target = cache_folder() / str(version)
    notices.note(f"Fetching oneDNN {version} from conda-forge into {target}.")
    conda.install(version, target, lambda: _library_in(target) is not None, notices.progress)
    if _library_in(target) is None:
        raise KernlensError(f"{target}: the package holds no libdnnl. Give a path with --lib.")


def _cached() -> dict[Version, Installation]:
    found = {}
    for folder in cache_folder().glob("[0-9]*"):
        if (version := parse_version(folder.name, whole=True)) and (path := _library_in(folder)):
            found[version] = Installation(folder.name, path, "cached", folder.name)
    return dict(sorted(found.items()))


def _installed() -> list[Installation]:
    found: dict[Path, Installation] = {}
    for folder in _search_folders():
        if path := _library_in(folder):
            numbers = re.search(r"\.(3(\.\d+)*)(\.dylib)?$", path.resolve().name)
            if numbers:
                library = Installation(str(path), path, "installed", numbers[1])
                found.setdefault(path.resolve(), library)
    return list(found.values())


def _search_folders() -> Iterator[Path]:
    names = [os.environ.get("DNNLROOT"), *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    names += [sys.prefix, os.environ.get("CONDA_PREFIX"), *_SYSTEM_FOLDERS]
    # A relative entry would load whatever lies in the current folder, such as a recording.
    yield from (Path(name) for name in names if name and Path(name).is_absolute())
    yield from Path("/usr/lib").glob("*-linux-gnu")


def _library_in(folder: Path) -> Path | None:
    """Look in a folder of libraries, an installation prefix or a CMake build folder."""
    for inner in ("", "lib", "lib64", "src"):
        for pattern in _FILE_NAMES:
            for path in sorted((folder / inner).glob(pattern), reverse=True):
                if path.is_file():
                    return path
    return None
