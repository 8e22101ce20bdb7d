"""Output that appears whole or not at all, and never in the place of an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kernlens.errors import KernlensError

# By device and inode, so that links and other spellings of a path count too.
_inputs: set[tuple[int, int]] = set()


def protect(inputs: Iterable[Path | int]) -> None:
    """From now on, refuse to replace these files, each a path or a descriptor."""
    _inputs.update(filter(None, map(_identity, inputs)))


def require_not_input(path: Path) -> None:
    if path.is_file() and _identity(path) in _inputs:
        raise KernlensError(f"{path} is an input, and would be lost. Choose another name.")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only if the block ends well."""
    with _writing(path):
        require_not_input(path)
        if path.exists() and not path.is_file():  # a device or a pipe can't be replaced
            with suppress(BrokenPipeError), path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        draft = _draft_beside(target)
        try:
            with draft.open("xb") as file:
                _keep_access(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path, *, force: bool = False) -> Iterator[Path]:
    """Yield an empty folder whose files move to `path` only if the block ends well.

    With `force` they replace files of the same name; other files in `path` are left alone.
    """
    with _writing(path):
        if path.exists() and not path.is_dir():
            raise KernlensError(f"{path} is a file, not a folder. Choose another name.")
        if path.exists() and any(path.iterdir()) and not force:
            raise KernlensError(f"{path} is not empty. Choose another folder, or pass --force.")
        target = path.resolve()
        draft = _draft_beside(target / "files" if target.exists() else target)
        try:
            draft.mkdir(parents=True)
            yield draft
            if target.exists():
                _move_files(draft, path)
            else:
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _move_files(draft: Path, folder: Path) -> None:
    moves = {new: folder / new.relative_to(draft) for new in draft.rglob("*") if not new.is_dir()}
    for old in moves.values():
        require_not_input(old)
        if old.is_dir():
            raise KernlensError(f"{old} is a folder, where a file belongs. Move it away.")
    for new, old in moves.items():
        old.parent.mkdir(parents=True, exist_ok=True)
        _keep_access(old, new)
        new.replace(old)


def _keep_access(old: Path, new: Path) -> None:
    """A private file stays private. Only root may give a file away."""
    if old.exists():
        shutil.copymode(old, new)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(new, old.stat().st_uid, old.stat().st_gid)


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 - it takes a descriptor too
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KernlensError(f"{path}: cannot write it: {error.strerror or error}.") from error
