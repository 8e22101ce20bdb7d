"""A verbose line, a benchdnn command or a batch file in the place of an INPUT."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kernlens import files
from kernlens.cli import output
from kernlens.cli.inputs import Inputs, warn_about
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import MARKER, parse_line
from kernlens.model.profile import Detail, Profile
from kernlens.readers.load import load
from kernlens.readers.request import Request

_FEWEST_COMMAS = 5  # those of a 0.x line without its marker and its time
_OPENINGS = ("onednn_verbose,exec,", "mkldnn_verbose,exec,", "onednn_verbose,", "mkldnn_verbose,")


def is_line(argument: str) -> bool:
    looks_like_one = MARKER.search(argument) or argument.count(",") >= _FEWEST_COMMAS
    return bool(looks_like_one) and not os.path.lexists(argument)


def is_benchdnn(argument: str) -> bool:
    from kernlens.libraries.onednn.benchdnn.reading import is_batch, is_command

    if os.path.lexists(argument):
        return is_batch(Path(argument))
    return len(argument.split()) > 1 and is_command(argument)


def are_kernels(inputs: Inputs) -> bool:
    """Whether the arguments are kernels of one input, and not a profile each."""
    given = () if inputs.labelled else inputs.paths
    return bool(given) and (all(map(is_line, given)) or all(map(is_benchdnn, given)))


def load_one(inputs: Inputs, detail: Detail = Detail.NONE) -> Profile:
    """Read the one input, or the kernels that were given in its place."""
    if not are_kernels(inputs):
        return inputs.load_one(detail)
    if is_benchdnn(inputs.paths[0]):
        return _load_benchdnn(inputs, detail)
    try:
        return _load_lines(map(_completed, inputs.paths), inputs, detail)
    except KernlensError as error:
        raise KernlensError(
            f"{inputs.paths[0][:60]!r} is neither a file nor a whole verbose line of a "
            "primitive's execution. Put quotes around the line, and copy it to its end."
        ) from error


def _load_lines(lines: Iterable[str], inputs: Inputs, detail: Detail) -> Profile:
    """Through a file, a line gets all the repairs that a log does."""
    with tempfile.TemporaryDirectory(prefix="kernlens-") as folder:
        path = Path(folder, "line")
        path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
        profile = load([str(path)], "line", Request(format=inputs.format, detail=detail))
    warn_about([replace(profile, caveats=[x for x in profile.caveats if x.kind != "no-timings"])])
    return profile


def _load_benchdnn(inputs: Inputs, detail: Detail) -> Profile:
    from kernlens.libraries.onednn.benchdnn.reading import Reading

    readings = []
    for argument in inputs.paths:
        readings.append(reading := Reading())
        if os.path.lexists(argument):
            reading.add_file(Path(argument))
        else:
            reading.add(argument)
        files.protect(reading.files)
    lines = [line for reading in readings for line in reading.lines]
    skipped = [reason for reading in readings for reason in reading.skipped]
    if not lines:
        raise KernlensError(
            f"Cannot read benchdnn {skipped[0]}."
            if skipped
            else "benchdnn was given no problem, such as 2x3:3x4."
        )
    if skipped:
        total = len(lines) + len(skipped)
        output.warn(
            f"{len(skipped):,} of {total:,} problems are left out. The first: {skipped[0]}."
        )
    profile = _load_lines(lines, inputs, detail)
    run, variables = profile.runs[0], readings[0].variables
    run.environment |= variables
    if (threads := variables.get("OMP_NUM_THREADS", "")).isdecimal():
        run.threads = int(threads[:4]) or None
    return profile


def _completed(text: str) -> str:
    """Supply the marker or the time, which people leave out, and take a creation as a call."""
    found = MARKER.search(text)
    starts = [text[found.start() :]] if found else [opening + text for opening in _OPENINGS]
    for candidate in (start.strip() + end for start in starts for end in ("", ",0")):
        try:
            line = parse_line(candidate)
        except MalformedLine:
            continue
        if line.primitive and "\n" not in candidate:
            return line.text.replace(f",{line.operation},", ",exec,", 1)
    return text
