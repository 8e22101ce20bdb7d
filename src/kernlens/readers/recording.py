"""A recording: run.json beside each launch's tool output. Reading one never runs anything."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile, Run
from kernlens.readers import manifest, turns
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.manifest import RunRecord
from kernlens.readers.merge import as_runs
from kernlens.readers.request import Request
from kernlens.registry import FILE_FORMATS, FORMAT_NAMES

ReadRanks: TypeAlias = Callable[[Sequence[Path], Request], Profile]


def read(folder: Path, request: Request, read_ranks: ReadRanks) -> Profile:
    entries = dict(enumerate(manifest.load(folder), 1))
    if not entries:
        raise KernlensError(f"{folder}: the recording has no launches. Record it again.")
    # A launch that was cut short did less work, so beside whole ones it would pass for a gain.
    used = {number: entry for number, entry in entries.items() if entry.complete} or entries
    profile = as_runs(
        read_run(folder, number, entry, request, read_ranks) for number, entry in used.items()
    )
    for number, entry in entries.items():
        if not entry.complete:
            fate = "this is only what it holds" if number in used else "it is left out"
            profile.caveats.append(
                Caveat.of(
                    "unfinished-launch",
                    folder,
                    "launch {number} {ending}, so {fate}.",
                    number=number,
                    ending=_ending(entry),
                    fate=fate,
                )
            )
    return profile


def read_run(
    folder: Path, number: int, entry: RunRecord, request: Request, read_ranks: ReadRanks
) -> Profile:
    try:
        inner = _request_for(folder, entry, request)
        profile = read_ranks(_outputs(folder, number, entry), inner)
    except KernlensError as error:
        if entry.complete and isinstance(error, NoRecords) and entry.collector == "onednn":
            raise KernlensError(
                f"{folder}: the program printed no oneDNN records, so it probably does not use "
                "oneDNN for this work, or hides its standard output. `--with auto` sees every op "
                "of a PyTorch or ONNX Runtime script. Any program can be profiled with "
                "`kernlens record --with sampler`."
            ) from error
        if entry.complete:
            raise
        raise KernlensError(f"{folder}: launch {number} {_ending(entry)}. {error}") from error
    for part in (profile, *profile.companions):
        part.incomplete |= not entry.complete
        part.runs[0].side_files = inner.recorded["side_files"] if inner.recorded else {}
        _describe(part.runs[0], entry, request.delimiter or entry.delimiter)
    turns.apply(profile, entry.details)
    profile.caveats += [
        Caveat(entry.warning_kinds.get(text, "recorded"), None, text) for text in entry.warnings
    ]
    if entry.delimiter and request.delimiter is None:
        profile.caveats.append(
            Caveat.of(
                "recorded-delimiter",
                None,
                "{folder} was recorded with --delimiter {delimiter!r}, so what came before "
                "that line is left out.",
                folder=folder,
                delimiter=entry.delimiter,
            )
        )
    return profile


def _outputs(folder: Path, number: int, entry: RunRecord) -> list[Path]:
    if not entry.outputs:
        cause = entry.warnings[-1] if entry.warnings else "Record again."
        raise KernlensError(f"{folder}: the tool saved nothing for launch {number}. {cause}")
    paths = []
    for name in dict.fromkeys(entry.outputs):
        if (path := manifest.file_in(folder, name)) is None:
            raise KernlensError(f"{folder / name} is missing. Copy the whole recording.")
        paths.append(path)
    return paths


def _request_for(folder: Path, entry: RunRecord, request: Request) -> Request:
    if entry.format is not None and entry.format not in FORMAT_NAMES:
        raise KernlensError(
            f"{folder}: this kernlens has no reader for its format, {entry.format!r}. "
            "Upgrade kernlens to a newer release."
        )
    delimiter = request.delimiter or entry.delimiter
    cut_at_ms = entry.delimiter_ms if delimiter and delimiter == entry.delimiter else None
    if cut_at_ms is not None and any(entry.format == known.name for known in FILE_FORMATS):
        delimiter = None  # such a file has no lines of the program, so its reader cuts by time
    recorded: dict[str, Any] = asdict(entry) | {
        "cut_at_ms": cut_at_ms,
        "side_files": {
            role: [path for name in names if (path := manifest.file_in(folder, name))]
            for role, names in entry.side_files.items()
        },
    }
    return replace(
        request, format=request.format or entry.format, delimiter=delimiter, recorded=recorded
    )


def _describe(run: Run, entry: RunRecord, delimiter: str | None) -> None:
    run.command = entry.command or run.command
    run.environment = dict(entry.environment)
    run.facts |= entry.facts
    run.machine = entry.machine
    if isinstance(digests := entry.details.get("source_digests"), dict):
        run.source_digests |= {file: str(digest) for file, digest in digests.items()}
    if entry.started_ms:  # copying a folder changes the times of its files
        run.written_at = entry.started_ms / 1000
    if entry.wall_ms is None or run.steps:
        return
    if "window_end_ms" in entry.details:  # `wall_ms` is then the window's
        run.wall_ms = entry.wall_ms
        return
    if delimiter == entry.delimiter and entry.delimiter_ms and entry.started_ms:
        exit_ms = entry.started_ms + entry.wall_ms
        run.wall_ms = max(exit_ms - entry.delimiter_ms, 0) or None
        run.facts["wall time"] = "from the delimiter to the exit"
        # Python can take a second to shut down, which would pass for work outside the kernels.
        silent_ms = exit_ms - (entry.last_output_ms or exit_ms)
        if run.wall_ms and silent_ms > max(0.1 * run.wall_ms, 50):
            run.facts["wall time"] += f", which came {silent_ms:,.0f} ms after the last output"
        return
    run.wall_ms = entry.wall_ms
    if delimiter:
        run.facts["wall time"] = "of the whole run, warm-up included"
    elif run.cpu_ms is None and entry.user_ms is not None:
        run.cpu_ms = entry.user_ms + (entry.system_ms or 0)


def _ending(entry: RunRecord) -> str:
    if entry.state == "finished" and entry.exit_code is not None:
        code = entry.exit_code
        return f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
    endings = {"interrupted": "was interrupted", "timed-out": "ran out of time"}
    return endings.get(entry.state, "was interrupted or is still running")
