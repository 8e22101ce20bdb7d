"""The file that `report` or `export` writes, or `-` for standard output."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.files import require_not_input, whole_file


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
        inputs.protect()
        require_not_input(path)


def opened(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if str(path) == "-" else whole_file(path)
