"""From benchdnn commands and batch files back to verbose lines, which the rest of kernlens takes.

Such a line names no implementation and no time, and leaves `any` layouts open.
"""

import itertools
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.libraries.onednn.benchdnn.reading.drivers import DRIVERS, line_of
from kernlens.libraries.onednn.benchdnn.reading.settings import Unreadable
from kernlens.libraries.onednn.verbose.line import MARKER

MOST_PROBLEMS = 20_000
_LARGEST_FILE = 8 << 20
_DEEPEST = 16
_PROGRAM = re.compile(r"(\S*/)?benchdnn(\.exe)?")
_ASSIGNMENT = re.compile(r"[A-Z_][A-Z0-9_]*=.*")
_PROBLEM = re.compile(r"(g|mb|ic|l|sic)[0-9]+_?[a-z]{1,3}[0-9]\S*|[0-9]+(x[0-9]+)+([:_n]\S*)?")
_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass
class Reading:
    lines: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each problem that gave no line, with the reason."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that stood before a command."""
    files: list[Path] = field(default_factory=list)
    _driver: str | None = None
    _flags: dict[str, str] = field(default_factory=dict)

    def add(self, text: str, file: Path | None = None, depth: int = 0) -> None:
        for words in _commands(text):
            while words and _ASSIGNMENT.fullmatch(words[0]):
                name, _, self.variables[name] = words.pop(0).partition("=")
            if words and _PROGRAM.fullmatch(words[0]):
                self._driver, self._flags = None, {}
                del words[0]
            for word in words:
                self._take(word, file, depth)

    def add_file(self, path: Path, depth: int = 0) -> None:
        if depth > _DEEPEST or len(self.files) > MOST_PROBLEMS:
            raise KernlensError(f"{path}: its --batch files include each other without end.")
        if (text := _text_of(path)) is None:
            raise KernlensError(f"{path}: there is no such batch file, or it is over 8 MB.")
        self.files.append(path)
        self.add(text, path, depth)

    def _take(self, word: str, file: Path | None, depth: int) -> None:
        name, _, value = word.removeprefix("--").partition("=")
        if not word.startswith("-"):
            self._add_problem(word, file)
        elif name in DRIVERS and not value:
            self._driver = name
        elif name == "reset":
            self._flags = {name: value for name, value in self._flags.items() if name == "engine"}
        elif name == "batch":
            beside = file.parent / value if file else Path(value)
            self.add_file(beside if beside.exists() else Path(value), depth + 1)
        elif not re.fullmatch(r"-v[0-9]+", word):
            self._flags[name] = value

    def _add_problem(self, problem: str, file: Path | None) -> None:
        driver = self._driver or _driver_of(self.files[-1:] + self.files[:1])
        if driver is None:
            batch = shlex.quote(f"benchdnn --matmul --batch={file}") if file else None
            raise KernlensError(
                f"{file}: a batch file does not name its driver. Give the command, as in {batch}."
                if file
                else f"The benchdnn command needs one of the drivers --{', --'.join(DRIVERS)}."
            )
        choices = [value.split(",") for value in self._flags.values()]
        if len(self.lines) + len(self.skipped) + math.prod(map(len, choices)) > MOST_PROBLEMS:
            raise KernlensError(f"benchdnn would run over {MOST_PROBLEMS:,} problems. Give fewer.")
        for values in itertools.product(*choices):
            try:
                self.lines.append(
                    line_of(driver, dict(zip(self._flags, values, strict=True)), problem)
                )
            except Unreadable as reason:
                self.skipped.append(f"--{driver} {problem}: {reason}")


def is_command(text: str) -> bool:
    """Whether it starts as a command or a batch file does, and is no log."""
    if any(MARKER.search(_COMMENT.sub("", line)) for line in text.splitlines()):
        return False
    words = next(_commands(text), [])
    first = next(itertools.dropwhile(_ASSIGNMENT.fullmatch, words), "")
    return bool(
        _PROGRAM.fullmatch(first) or re.match("--[a-z]", first) or _PROBLEM.fullmatch(first)
    )


def is_batch(path: Path) -> bool:
    return is_command(_text_of(path, 1 << 16) or "") and is_command(_text_of(path) or "")


def _text_of(path: Path, most: int = _LARGEST_FILE) -> str | None:
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            return None
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(most)
    except OSError:
        return None


def _commands(text: str) -> Iterator[list[str]]:
    """No word holds a space, so quotes are only dropped. So is a shell's prompt."""
    for line in re.sub(r"\\\r?\n\s*", "", text).splitlines():
        if words := re.sub("['\"]", "", _COMMENT.sub("", line)).strip().removeprefix("$ ").split():
            yield words


def _driver_of(files: list[Path]) -> str | None:
    """Ours are named after their driver, and so are benchdnn's own or their folders."""
    for path in files:
        for word in (*re.split("[-_.]", path.name), path.absolute().parent.name):
            if word in DRIVERS:
                return word
    return None
