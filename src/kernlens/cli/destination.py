"""The file that `report` or `export` writes, or `-` for standard output."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.files import whole_file


def require_usable(path: Path, inputs: Inputs, *, fit_for_terminal: bool) -> None:
    """Refuse a destination now, and not after a long read or from a pipe that is then spent."""
    if str(path) == "-":
        if sys.stdout.isatty() and not fit_for_terminal:
            raise KernlensError("This output is not for a terminal. Name a file with -o FILE.")
    elif path.is_dir():
        raise KernlensError(f"{path} is a folder. Name a file with -o FILE.")
    elif not path.parent.is_dir():
        raise KernlensError(f"{path}: there is no folder {path.parent}. Create it first.")
    elif path.is_file():
        given = (Path(name) for names in inputs.by_label().values() for name in names)
        if any(source.exists() and source.samefile(path) for source in given):
            raise KernlensError(f"{path} is an input, and would be lost. Choose another name.")


def opened(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if str(path) == "-" else whole_file(path)
