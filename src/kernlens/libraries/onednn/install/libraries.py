"""Which libdnnl to run: a path, an installed one, or a version kept in the user's cache.

Nothing here loads a library. Only a child process does that.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernlens.errors import KernlensError
from kernlens.libraries.onednn.install import conda
from kernlens.libraries.onednn.install.conda import Progress, Version, parse_version, version_text

_FILE_NAMES = ("libdnnl.so.3", "libdnnl.3.dylib", "libdnnl.so", "libdnnl.dylib", "libdnnl.so.[0-9]")
_SYSTEM_FOLDERS = ("/usr/local", "/opt/homebrew", "/usr")


@dataclass(frozen=True)
class Library:
    name: str
    """As the user gave it."""
    path: Path
    origin: Literal["given", "installed", "cached"]
    version: str | None = None
    """As far as its files tell; an installed library's may lack the patch number."""


@dataclass(frozen=True)
class Notices:
    """Where a slow step tells the user what it does."""

    note: Callable[[str], None] = lambda message: None
    progress: Progress = lambda done, total: None


def known() -> list[Library]:
    """Return the oneDNN 3.x libraries that `replay` can use without the network."""
    return [*_installed(), *_cached().values()]


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).absolute() / "kernlens" / "onednn"


def resolve(name: str, notices: Notices) -> Library:
    """Return the library that a `--lib` value names, fetching it if it is a new version."""
    version = parse_version(name)
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return Library(name, path, "given")
    if path.is_dir() and (found := _library_in(path)):
        return Library(name, found, "given")
    if version is None:
        problem = "the folder holds no libdnnl" if path.is_dir() else "no such file"
        raise KernlensError(
            f"--lib {name}: {problem}. Give the path of a libdnnl, or a version such as 3.12.1."
        )
    if version < (3, 0, 0):
        raise too_old(name, version_text(version))
    if version not in _cached():
        offered = conda.versions_on_offer()
        if version not in offered:
            raise KernlensError(
                f"--lib {name}: conda-forge has no such oneDNN. It offers "
                f"{', '.join(map(version_text, offered)) or 'none for this machine'}. "
                "For another version, give the path of its libdnnl."
            )
        _fetch(version, notices)
    return Library(name, _cached()[version].path, "cached", version_text(version))


def choose(logged: str | None, notices: Notices) -> Library:
    """Return an installed library, or else the one nearest to the version that wrote the log."""
    if installed := _installed():
        notices.note(f"Using the installed {installed[0].path}. Choose another with --lib.")
        return installed[0]
    wanted = parse_version(logged or "")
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
    notices.note(f"Using oneDNN {version_text(version)}, {why}. Choose another with --lib.")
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
    target = cache_folder() / version_text(version)
    notices.note(f"Fetching oneDNN {version_text(version)} from conda-forge into {target}.")
    conda.install(version, target, lambda: _library_in(target) is not None, notices.progress)
    if _library_in(target) is None:
        raise KernlensError(f"{target}: the package holds no libdnnl. Give a path with --lib.")


def _cached() -> dict[Version, Library]:
    found = {}
    for folder in cache_folder().glob("[0-9]*"):
        if (version := parse_version(folder.name)) and (path := _library_in(folder)):
            found[version] = Library(folder.name, path, "cached", folder.name)
    return dict(sorted(found.items()))


def _installed() -> list[Library]:
    found: dict[Path, Library] = {}
    for folder in _search_folders():
        if path := _library_in(folder):
            numbers = re.search(r"\.(3(\.\d+)*)(\.dylib)?$", path.resolve().name)
            if numbers:
                library = Library(str(path), path, "installed", numbers[1])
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
