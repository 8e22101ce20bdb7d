"""A verbose line in the place of an INPUT, for the commands that reproduce kernels."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import MARKER, parse_line
from kernlens.model.profile import Detail, Profile

_FEWEST_COMMAS = 5  # those of a 0.x line without its marker and its time
_OPENINGS = ("onednn_verbose,exec,", "mkldnn_verbose,exec,", "onednn_verbose,", "mkldnn_verbose,")


def is_line(argument: str) -> bool:
    looks_like_one = MARKER.search(argument) or argument.count(",") >= _FEWEST_COMMAS
    return bool(looks_like_one) and not os.path.lexists(argument)


def load_one(inputs: Inputs, detail: Detail = Detail.NONE) -> Profile:
    """Read the one input, or the lines that were given in its place."""
    if inputs.labelled or not inputs.paths or not all(map(is_line, inputs.paths)):
        return inputs.load_one(detail)
    # Through a file, a line gets all the mending that a log does.
    with tempfile.TemporaryDirectory(prefix="kernlens-") as folder:
        path = Path(folder, "line")
        path.write_bytes(os.fsencode("".join(f"{_completed(text)}\n" for text in inputs.paths)))
        try:
            return replace(replace(inputs, paths=(str(path),)).load_one(detail), path=None)
        except KernlensError as error:
            raise KernlensError(
                f"{inputs.paths[0][:60]!r} is neither a file nor a whole verbose line of a "
                "primitive's execution. Put quotes around the line, and copy it to its end."
            ) from error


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
