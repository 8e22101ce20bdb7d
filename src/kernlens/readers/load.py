"""From paths to one Profile: files, globs, folders of ranks, and recordings."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.readers.devices import rocprof
from kernlens.readers.logs.read import NoRecords, read_log
from kernlens.readers.merge import as_ranks, as_runs
from kernlens.readers.own_output import is_own_output, kind_of
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.registry import FILE_FORMATS, FORMAT_NAMES, Format, format_named, module

STDIN = "-"
_MOST_BESIDE_A_LOG = 4
_NAMED = 5
_STAMPED_CALL = re.compile(rb"_verbose,(?:v\d+,)?\d+\.\d+,(?:primitive,)?exec,")


def label_of(path: str) -> str:
    return "stdin" if path == STDIN else Path(path).name or path


def load(paths: Sequence[str], label: str, request: Request) -> Profile:
    """Read each path as one launch of the same thing; a recording can hold several."""
    if request.format is not None and request.format not in FORMAT_NAMES:
        raise KernlensError(
            f"There is no format {request.format!r}. The formats are {', '.join(FORMAT_NAMES)}."
        )
    if request.delimiter == "":
        raise KernlensError("The delimiter is empty. Give the text that ends the warm-up.")
    profile = as_runs(_read_path(path, request) for path in paths)
    for part in (profile, *profile.companions):
        part.label = label
    return profile


def files_of(path: str) -> list[Path]:
    """Return every file that an INPUT stands for, a recording's own included. It never fails."""
    if path == STDIN:
        return []
    found = []
    for match in _matches(path):
        inside = [Path(parent, name) for parent, _, names in os.walk(match) for name in names]
        found += inside or [match]
    # A result that lies among the inputs is no input, so it can be written again.
    return [file for file in found if file == Path(path) or not is_own_output(file)]


def read_ranks(paths: Sequence[Path], request: Request) -> Profile:
    """Read the files of one launch. Those that can't be read are named in a warning."""
    if len(paths) == 1 and request.cluster is None:
        return read_file(paths[0], request)
    from kernlens.readers.ranks import read_each

    failed: list[KernlensError] = []

    def found(results: Iterable[Profile | KernlensError]) -> Iterable[Profile]:
        for done, result in enumerate(results, 1):
            if request.progress:
                request.progress(done, len(paths))
            if isinstance(result, Profile):
                yield result
            elif isinstance(result, NoRecords) or request.recorded is None:
                failed.append(result)
            else:
                raise result  # a launch that lacks a part can't stand beside the others
        if len(failed) == len(paths):
            first = next((error for error in failed if not isinstance(error, NoRecords)), failed[0])
            if len(paths) == 1:
                raise first
            raise KernlensError(f"None of {len(paths)} files can be read. The first: {first}")

    each = replace(request, progress=None, call_log=request.call_log or call_log_among(paths))
    try:
        profile = as_ranks(found(read_each(read_file, paths, each)))
    except BaseException:
        request.stop.set()  # or the other threads would read their files to the end
        raise
    _note_failures(profile, failed, len(paths))
    return profile


def _note_failures(profile: Profile, failed: Sequence[KernlensError], files: int) -> None:
    if empty := [error.name for error in failed if isinstance(error, NoRecords)]:
        names = ", ".join([*empty[:_NAMED], "..."] if len(empty) > _NAMED else empty)
        text = "No records in {skipped} of {files} files: {names}."
        profile.caveats.append(
            Caveat.of("no-records", None, text, skipped=len(empty), files=files, names=names)
        )
    broken = [str(error) for error in failed if not isinstance(error, NoRecords)]
    if len(broken) > _NAMED:
        broken[_NAMED:] = [f"{len(broken) - _NAMED} more files can't be read."]
    for reason in broken:
        text = "{reason} The other files are read without it."
        profile.caveats.append(Caveat.of("bad-rank", None, text, reason=reason))
    for part in (profile, *profile.companions):
        part.incomplete |= bool(broken)


def call_log_among(paths: Sequence[Path]) -> Path | None:
    """Return the one oneDNN log with timestamps among a few files: it gives samples shapes."""
    if not 1 < len(paths) <= _MOST_BESIDE_A_LOG:
        return None
    logs = []
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(KernlensError), Source(path, Request()) as source:
            if _STAMPED_CALL.search(source.head):
                logs.append(path)
    return logs[0] if len(logs) == 1 else None


def read_file(path: Path | None, request: Request) -> Profile:
    if path is not None and _is_experiment(path):
        from kernlens.readers.samples import gprofng

        return gprofng.read_experiment(path, request)
    with Source(path, request) as source:
        if request.format is None and (kind := kind_of(source.head)):
            raise NoRecords(source.name, f"it is {kind}, not a log. Name what it was made from.")
        if (entry := _file_format(source, request)) is None:
            profile = read_log(source, request)
        elif request.delimiter is not None:
            raise KernlensError(
                f"{source.name}: --delimiter cuts a log at a line that the program printed, "
                f"but a {entry.name} file has no such lines. Leave it out."
            )
        else:
            profile = module(entry.reader).read(source, request)
        profile.caveats[:0] = source.caveats
        for part in (profile, *profile.companions):
            part.incomplete |= bool(source.caveats)
            for run in part.runs:
                run.conditions.warmed_up |= request.delimiter is not None
        for run in profile.runs:
            run.written_at = run.written_at or source.modified_at
        return profile


def _read_path(path: str, request: Request) -> Profile:
    if path == STDIN:
        return read_file(None, request)
    if _is_pattern(path):
        if not (matches := _matches(path)):
            raise KernlensError(f"{path}: no file matches this pattern.")
        if all(map(_is_recording, matches)):
            return as_runs(_read_folder(match, request) for match in matches)
        return read_ranks(_inputs_among(path, matches), request)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        return _read_folder(Path(path), request)
    return read_ranks([Path(path)], request)


def _is_pattern(path: str) -> bool:
    return not os.path.lexists(path) and glob.has_magic(path)


def _matches(path: str) -> list[Path]:
    if not _is_pattern(path):
        return [Path(path)]
    return sorted(map(Path, glob.glob(path, recursive=True)))  # noqa: PTH207


def _read_folder(folder: Path, request: Request) -> Profile:
    if _is_recording(folder):
        from kernlens.readers import recording

        return recording.read(folder, request, read_ranks)
    return read_ranks(_inputs_among(str(folder), [folder]), request)


def _inputs_among(name: str, paths: Sequence[Path]) -> list[Path]:
    found = [rank for path in paths for rank in _ranks(path)]
    if not (inputs := [path for path in found if not is_own_output(path)]):
        raise KernlensError(
            f"{name}: it holds only what kernlens wrote, such as {found[0]}. "
            "Name a log or a recording."
        )
    return [path for path in inputs if not rocprof.repeats(path, inputs)]


def _ranks(path: Path) -> list[Path]:
    """Return the files under a path. Launchers such as torchrun give each rank its own folder."""
    if not path.is_dir() or _is_experiment(path):
        return [path]
    found = []
    for entry in sorted(_entries(path)):
        inner = entry.relative_to(path).parts
        if _is_recording(entry):
            raise KernlensError(
                f"{path} holds a recording, {entry}, which is not a rank of a job. Name that one."
            )
        hidden = entry.name.startswith(".")
        in_experiment = any(part.endswith(".er") for part in inner[:-1])
        if (entry.is_file() or _is_experiment(entry)) and not hidden and not in_experiment:
            found.append(entry)
    if not found:
        raise KernlensError(f"{path}: the folder is empty. Name a log or a recording.")
    return found


def _entries(folder: Path) -> Iterable[Path]:
    """Unlike `rglob`, refuse a folder that can't be listed: its ranks would go missing."""

    def refuse(error: OSError) -> None:
        raise KernlensError(f"{error.filename}: cannot read it: {error.strerror}.") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in folders + files)


def _is_recording(path: Path) -> bool:
    return os.path.isfile(path / "run.json")  # noqa: PTH113


def _is_experiment(path: Path) -> bool:
    return os.path.isfile(path / "log.xml")  # noqa: PTH113


def _file_format(source: Source, request: Request) -> Format | None:
    if request.format is not None:
        return next((entry for entry in FILE_FORMATS if entry.name == request.format), None)
    if source.name.endswith((".nsys-rep", ".qdrep")):  # whatever a later version starts with
        return format_named("nsys")
    for entry in FILE_FORMATS:
        hinted = any(hint in source.head for hint in entry.hints)
        if hinted and module(entry.reader).detect(source.head):
            return entry
    return None
