"""What `record` and `profile` share: launching a program, and showing what it left."""

import os
import re
import shutil
import time
from pathlib import Path

from kernlens import machine
from kernlens.analysis.summary import SummaryOptions, mean_of
from kernlens.cli import output
from kernlens.cli.collecting import Tool
from kernlens.cli.commands.summary import show
from kernlens.cli.inputs import Inputs
from kernlens.collectors.recorder import Recorder
from kernlens.libraries import peak
from kernlens.model.profile import Profile
from kernlens.process import Command
from kernlens.readers.load import STDIN
from kernlens.readers.request import Request
from kernlens.units import percent

_SPARE_RECORDINGS = 10
_SPARE_NAME = re.compile(r"\d{8}-\d{6}-\d+")
_DAY_SECONDS = 86_400


def spare_folder() -> Path:
    """Return a new folder's path in the user's cache. Older ones make room after a day."""
    parent = machine.cache_folder() / "recordings"
    earlier = sorted(path for path in parent.glob("*") if _SPARE_NAME.fullmatch(path.name))
    yesterday = time.strftime("%Y%m%d-%H%M%S", time.localtime(time.time() - _DAY_SECONDS))
    for path in earlier[:-_SPARE_RECORDINGS]:
        if path.name < yesterday:
            shutil.rmtree(path, ignore_errors=True)
    return parent / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def record(folder: Path, tool: Tool, words: tuple[str, ...], launches: int, force: bool) -> None:
    # One word that is not a program is a whole line in quotes, as `ab` takes it.
    quoted = len(words) == 1 and " " in words[0] and not os.path.lexists(words[0])
    program = Command.parse(words[0]) if quoted else Command.of(words)
    recorder = Recorder(
        folder, tool.collector, program, tool.options, force=force, tell=output.note
    )
    for notice in recorder.notices:
        output.warn(notice)
    try:
        for number in range(1, launches + 1):
            if launches > 1:
                output.note(f"Launch {number} of {launches}")
            recorder.launch()
            if number == 1 and launches > 1:  # fail now, not after them all
                recorder.read_last(Request(delimiter=tool.options.delimiter))
    except KeyboardInterrupt:
        if recorder.entries:
            output.note(f"What was recorded is kept in {folder}.")
        raise
    output.note(f"Saved in {folder}.")


def show_recording(
    folder: Path,
    output_format: str,
    chosen: SummaryOptions,
    delimiter: str | None = None,
    kernel_patterns: tuple[re.Pattern[str], ...] = (),
) -> None:
    path = f"./{folder}" if str(folder) == STDIN else str(folder)
    inputs = Inputs((path,), delimiter=delimiter, kernel_patterns=kernel_patterns)
    profile = inputs.load_one()
    if profile.runs[0].steps:
        peak.measured()
    elif advice := partial_view(profile):
        output.warn(advice)
    show([profile], output_format, chosen, flags=inputs.flags)


def partial_view(profile: Profile) -> str | None:
    """Say so if a oneDNN log holds under half of its run."""
    wall_ms = mean_of(profile, "wall_ms")
    if profile.format != "onednn" or profile.runs[0].steps or not wall_ms:
        return None
    share = (profile.total_ms or 0) / wall_ms
    if share >= 0.5:
        return None
    return (
        f"The oneDNN log holds only {percent(share)} of the run. For a PyTorch or ONNX Runtime "
        "script, --with auto sees every op, by layer and line."
    )
