"""Saves each sample's source line while the binaries are still there, for `annotate`."""

import os
from collections import Counter
from pathlib import Path

from kernlens import process
from kernlens.collectors.job import Job
from kernlens.model.symbol_rules import INTERPRETER, judge
from kernlens.process import Command
from kernlens.readers.samples import perf_data

_LEAST_SHARE = 0.01
_SECONDS = 120
_SECTION_NAMES_BYTES = 1 << 17


def save(job: Job, data: Path) -> None:
    """Looking up lines is slow, so only libraries that have them, and that matter, are asked."""
    if not (libraries := _worth_asking(data)):
        return
    listing = job.folder / "lines.txt"
    command = perf_data.lines_command(data)
    command = Command((*command.argv, "--dsos", ",".join(libraries)), command.env)
    with listing.open("xb") as file:
        outcome = process.run(command, show=False, stdout=file.write, stdin=b"", timeout=_SECONDS)
    if outcome.ok:
        job.add_side_file("source_lines", job.pack(listing))
    else:
        listing.unlink()
        job.warn("no-lines", f"There are no source lines: perf script {outcome.status}.")


def _worth_asking(data: Path) -> list[str]:
    with process.stream(perf_data.libraries_command(data)) as tool:
        counts = Counter(line.partition(b"(")[2].rstrip()[:-1] for line in tool.stdout)
    least = _LEAST_SHARE * counts.total()
    paths = [Path(os.fsdecode(path)) for path, count in counts.items() if count >= least]
    # An interpreter's own lines say nothing about the script that it ran.
    paths = [path for path in paths if judge("", path.name).op != INTERPRETER]
    return [str(path) for path in paths if "," not in str(path) and _has_lines(path)]


def _has_lines(library: Path) -> bool:
    """A linker puts the table of section names at the end of the file."""
    try:
        with library.open("rb") as file:
            file.seek(max(library.stat().st_size - _SECTION_NAMES_BYTES, 0))
            return b"debug_line\0" in file.read()
    except OSError:
        return False
