"""run.json, the index of a recording. It may come from a stranger, so all of it is checked.

Within a format version, fields are only added: a reader ignores those that it doesn't know, and
gives a default to those that are absent. docs/recordings.md is the specification.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec

from kernlens import limits
from kernlens.errors import KernlensError

NAME = "run.json"
FORMAT_VERSION = 1
_MAX_BYTES = 64 << 20
_PART = r"(?!\.\.?(/|\Z))[^/\\:\x00-\x1f\ud800-\udfff]+"

Time: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1e15)]
ExitCode: TypeAlias = Annotated[int, msgspec.Meta(ge=-(1 << 32), le=1 << 32)]
InnerPath: TypeAlias = Annotated[str, msgspec.Meta(pattern=rf"\A{_PART}(/{_PART})*\Z")]


@dataclass
class RunRecord:
    """One launch. Paths are relative to the recording's folder, with forward slashes."""

    collector: str | None = None
    command: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    state: str = "running"
    """running, finished, interrupted or timed-out. It stays `running` if the recorder dies."""
    exit_code: ExitCode | None = None
    started_ms: Time | None = None
    wall_ms: Time | None = None
    user_ms: Time | None = None
    system_ms: Time | None = None
    delimiter: str | None = None
    delimiter_ms: Time | None = None
    """When the program printed the delimiter. Like `started_ms`, it counts from the epoch."""
    last_output_ms: Time | None = None
    format: str | None = None
    """Of the outputs; None for a log, which can hold several formats."""
    outputs: list[InnerPath] = field(default_factory=list)
    """The files that hold the costs; several are the processes of one job."""
    side_files: dict[str, list[InnerPath]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """From the collector to its reader."""
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    warning_kinds: dict[str, str] = field(default_factory=dict)
    """By the warning's text."""
    machine: str | None = None

    def __post_init__(self) -> None:
        if not _shallow(self.details):
            raise ValueError('Its "details" are nested too deeply')

    @property
    def complete(self) -> bool:
        return self.state == "finished" and self.exit_code == 0


def _shallow(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        nested = (item for item in level if isinstance(item, list | dict))
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return True
    return False


def dump(entries: list[RunRecord], created_by: str) -> bytes:
    index = {
        "format_version": FORMAT_VERSION,
        "created_by": created_by,
        "launches": [asdict(entry) for entry in entries],
    }
    return json.dumps(index, indent=2).encode() + b"\n"


def load(folder: Path) -> list[RunRecord]:
    index = _index(folder)
    if (version := index["format_version"]) > FORMAT_VERSION:
        raise KernlensError(
            f"{folder}: this recording has format version {version}, but this kernlens reads up "
            f"to version {FORMAT_VERSION}. Upgrade kernlens to a newer release."
        )
    launches = index.get("launches")
    if not isinstance(launches, list):
        raise _damaged(folder, '"launches" is not a list of objects')
    return [_entry(folder, number, given) for number, given in enumerate(launches, 1)]


def is_ours(folder: Path) -> bool:
    """Say whether the folder is a recording of any version. Other tools write a run.json too."""
    try:
        return "launches" in _index(folder)
    except KernlensError:
        return False


def file_in(folder: Path, name: str) -> Path | None:
    """Return a plain file of the recording, or None if it is absent."""
    path = folder / name
    try:
        inside = path.resolve().is_relative_to(folder.resolve())
        if inside and not path.exists():
            return None
        if inside and path.is_file():
            return path
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise KernlensError(f"{path}: cannot read it: {cause}.") from error
    raise KernlensError(
        f"{path} {'is not a plain file' if inside else 'links to a file outside the recording'}, "
        "so it is not read. Copy the real file into the folder."
    )


def _index(folder: Path) -> dict[str, Any]:
    path = file_in(folder, NAME) or folder / NAME
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise KernlensError(f"{path}: cannot read it: {error.strerror}.") from error
    if len(data) > _MAX_BYTES:
        raise _damaged(folder, f"it is larger than {_MAX_BYTES >> 20} MiB")
    try:
        index = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"it is not valid JSON ({error})") from error
    version = index.get("format_version") if isinstance(index, dict) else None
    if type(version) is not int or version < 1:
        raise _damaged(folder, 'it has no whole number as "format_version", as kernlens writes')
    return dict(index)


def _entry(folder: Path, number: int, given: object) -> RunRecord:
    try:
        return msgspec.convert(given, RunRecord)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        name = re.match(r"\w*", where)
        part = f'"{name[0]}" of launch {number}' if name and name[0] else f"launch {number}"
        if "matching regex" in problem:
            problem = "Expected paths inside the folder"
        raise _damaged(folder, f"{part} is not valid. {problem}") from error


def _damaged(folder: Path, cause: str) -> KernlensError:
    return KernlensError(
        f"{folder / NAME}: {cause}. Get a fresh copy, or name the logs in the folder directly."
    )
