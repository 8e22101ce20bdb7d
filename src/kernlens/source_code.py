"""A source file that a profile names. The name may come from a stranger, so it is not trusted."""

import hashlib
import os
import re
import stat
from pathlib import Path

from kernlens.errors import KernlensError

LARGEST_BYTES = 32 << 20
# The C++ standard library's headers, and Eigen's, have no suffix.
_SOURCE = re.compile(
    r"\.(?:c|cc|cp|cpp|cxx|c\+\+|cppm|h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tcc|tpp|txx|def|i|ii|s|asm"
    r"|m|mm|cu|cuh|cl|hip|ispc|f|for|f[0-9]{2}|rs|go|zig|d|swift|nim|jl|ml|hs|adb|ads|pas|mojo"
    r"|py|pyx|pxd|pxi|ll|mlir|y|yy|l|rl|(?:c|h|cpp)\.(?:in|src))$"
    r"|/include/(?:c\+\+|eigen3)/[^.]*(?:[0-9.]+/[^.]*)?$",
    re.IGNORECASE,
)


def looks_like_source(path: Path) -> bool:
    """Keep a profile from copying, say, a private key into a report that is then shared."""
    return bool(_SOURCE.search(Path(os.path.realpath(path)).as_posix()))


def read(path: Path) -> bytes:
    """Return a plain text file's bytes. The error's message is only the reason."""
    try:
        # Checked before opening: to open a pipe waits, and to open a device can set it going.
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise KernlensError("it is not a plain file")
        if status.st_size > LARGEST_BYTES:
            raise KernlensError(f"it is larger than {LARGEST_BYTES >> 20} MiB")
        with path.open("rb") as file:
            content = file.read(status.st_size)  # files in /proc claim 0 bytes, and may not end
    except (OSError, ValueError) as error:
        raise KernlensError(str(getattr(error, "strerror", None) or error).lower()) from error
    if b"\0" in content:
        raise KernlensError("it is not text")
    return content


def digest(content: bytes) -> str:
    """A checkout with other line ends is still the same source."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
