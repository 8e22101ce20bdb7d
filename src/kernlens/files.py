"""Output that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kernlens.errors import KernlensError


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only if the block ends well."""
    with _writing(path):
        if path.exists() and not path.is_file():  # a device or a pipe can't be replaced
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        draft = _draft_beside(target)
        try:
            with draft.open("xb") as file:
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
        draft.mkdir(parents=True)
        try:
            yield draft
            if target.exists():
                for entry in draft.iterdir():
                    entry.replace(target / entry.name)
            else:
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KernlensError(f"{path}: cannot write it: {error.strerror or error}.") from error
