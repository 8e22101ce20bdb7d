"""Finding the source files that a profile names, and telling whether they are still the same."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Literal, NamedTuple

from kernlens import source_code
from kernlens.errors import KernlensError
from kernlens.model.profile import Run

_WIDEST_LINE = 500
_DEEPEST = 40

Status = Literal["ok", "missing", "changed", "newer"]


@dataclass(frozen=True)
class SourceSearch:
    """Where to look, in this order, before the path that the profile gives."""

    files: tuple[Path, ...] = ()
    """Each stands for the recorded file whose path ends most like its own."""
    mappings: tuple[tuple[str, str], ...] = ()
    folders: tuple[Path, ...] = ()


class SourceFile(NamedTuple):
    recorded: str
    path: Path | None
    status: Status
    note: str | None
    """A sentence for the user, unless the status is "ok"."""
    lines: Sequence[str] = ()

    def text(self, number: int) -> str | None:
        if not 0 < number <= len(self.lines):
            return None
        line = self.lines[number - 1].rstrip()
        return f"{line[:_WIDEST_LINE]}..." if len(line) > _WIDEST_LINE else line


class Sources:
    def __init__(
        self, search: SourceSearch, last_lines: dict[str, int], launches: Sequence[Run]
    ) -> None:
        """`last_lines` has each recorded file, with the last of its lines that has a cost."""
        self._search, self._last_lines = search, last_lines
        self.named = {_stands_for(path, last_lines): path for path in search.files}
        self._launches = [
            (run.written_at, {normal(k): v for k, v in run.source_digests.items()})
            for run in launches
        ]
        self._files: dict[str, SourceFile] = {}

    def get(self, recorded: str) -> SourceFile:
        if recorded not in self._files:
            self._files[recorded] = self._open(recorded)
        return self._files[recorded]

    def _open(self, recorded: str) -> SourceFile:
        path = self.named.get(recorded) or next(filter(_exists, self._candidates(recorded)), None)
        if path is None:
            note = f"{recorded} was not found. Say where it is with --source-dir or --path-map."
            return SourceFile(recorded, None, "missing", note)
        try:
            if recorded not in self.named and not source_code.looks_like_source(path):
                raise KernlensError("its name is not that of source code; give it as a SOURCE")
            content = source_code.read(path)
        except KernlensError as reason:
            return SourceFile(recorded, None, "missing", f"{path} is not shown: {reason}.")
        # Not splitlines: a compiler doesn't count a form feed as a line end.
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        lines = text.removesuffix("\n").split("\n")
        return SourceFile(recorded, path, *self._age(recorded, path, content, len(lines)), lines)

    def _age(
        self, recorded: str, path: Path, content: bytes, length: int
    ) -> tuple[Status, str | None]:
        wrong = "Counts may stand beside the wrong lines."
        if (last := self._last_lines[recorded]) > length:
            return "changed", (
                f"{path} has changed since the run: it has {length:,} lines, but line {last:,} "
                f"has a cost. {wrong}"
            )
        digests = {known[recorded] for _, known in self._launches if recorded in known}
        if digests - {source_code.digest(content)}:
            return "changed", f"{path} has changed since the run. {wrong}"
        unchecked = [at for at, known in self._launches if at and recorded not in known]
        if unchecked and path.stat().st_mtime > min(unchecked):
            return "newer", f"{path} is newer than the run, so it may have changed. {wrong}"
        return "ok", None

    def _candidates(self, recorded: str) -> Iterator[Path]:
        for old, new in sorted(self._search.mappings, key=lambda pair: -len(pair[0])):
            prefix = normal(old).rstrip("/")
            if prefix == "." and not recorded.startswith("/"):
                yield Path(new, recorded)
            elif recorded == prefix or recorded.startswith(f"{prefix}/"):
                yield Path(new, recorded[len(prefix) :].lstrip("/"))
        parts = _parts(recorded)
        for start in range(len(parts)):
            for folder in self._search.folders:
                path = folder.joinpath(*parts[start:])
                # With --source-dir a, a/util.c must not stand in for b/util.c as well.
                if _exists(path) and recorded in _most_like(path, self._last_lines):
                    yield path
        # On Windows, to look at //host/share is to connect to that host.
        if not recorded.startswith("//"):
            yield Path(recorded)


def normal(recorded: str) -> str:
    """Spell a path one way: tools differ over `./` and `a/../b`."""
    return posixpath.normpath(recorded.replace("\\", "/"))


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - unlike Path.exists, it never raises


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if not re.fullmatch(r"\.{0,2}|[A-Za-z]:", part)]
    return parts[-_DEEPEST:]


def _most_like(path: Path, recorded: Iterable[str]) -> list[str]:
    """Return the recorded files whose paths end most like this one."""
    own = _parts(normal(str(path.absolute())))[::-1]

    def likeness(name: str) -> int:
        return sum(takewhile(bool, map(eq, own, reversed(_parts(name)))))

    scores = {name: likeness(name) for name in recorded if name.endswith(path.name)}
    best = max(scores.values(), default=0)
    return [name for name, score in scores.items() if score == best > 0]


def _stands_for(path: Path, recorded: Iterable[str]) -> str:
    if not (matches := _most_like(path, recorded)):
        raise KernlensError(
            f"{path}: the profile has no lines of a file named {path.name}. Check that it was "
            "built with -g and that its code ran, or leave it out to see the files that did."
        )
    if len(matches) > 1:
        raise KernlensError(
            f"{path} could be {matches[0]} or {matches[1]}. Use --path-map OLD=NEW instead."
        )
    return matches[0]
