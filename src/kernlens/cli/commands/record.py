import os
import re
from pathlib import Path

import click

from kernlens.analysis.summary import SummaryOptions
from kernlens.cli import collecting, options, output
from kernlens.cli.inputs import Inputs
from kernlens.readers.load import STDIN
from kernlens.readers.request import Request


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    metavar="DIR",
    help="The folder for the recording.",
)
@collecting.force
@click.option(
    "--launches",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run the program N times, so that compare can tell a change from noise. [default: 1]",
)
@collecting.tool
@options.kernel_patterns
@options.top
@options.output_format
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    folder: Path,
    force: bool,
    launches: int,
    tool: collecting.Tool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    top: int | None,
    output_format: str,
    words: tuple[str, ...],
) -> None:
    """Run a program under a profiler, save it, and show the summary.

    CMD runs without a shell, and can start with VAR=value words. Its own output goes to standard
    error. DIR is then an INPUT for every other command.

    \b
    Example:
      kernlens record -o old -- python infer.py
      kernlens record -o new --launches 5 -d 'END OF WARMUP' -- python infer.py
      kernlens record --with sampler -o sampled -- ./cnn 100
    """
    from kernlens.cli.commands.summary import show
    from kernlens.collectors.recorder import Recorder
    from kernlens.process import Command

    # One word that is not a program is a whole line in quotes, as `ab` takes it.
    quoted = len(words) == 1 and " " in words[0] and not os.path.lexists(words[0])
    program = Command.parse(words[0]) if quoted else Command.of(words)
    recorder = Recorder(folder, tool.collector, program, tool.options, force=force)
    delimiter = tool.options.delimiter
    for notice in recorder.notices:
        output.warn(notice)
    try:
        for number in range(1, launches + 1):
            if launches > 1:
                output.note(f"Launch {number} of {launches}")
            recorder.launch()
            if number == 1 and launches > 1:
                recorder.read_last(Request(delimiter=delimiter))  # fail now, not after them all
    except KeyboardInterrupt:
        if recorder.entries:
            output.note(f"What was recorded is kept in {folder}.")
        raise
    output.note(f"Saved in {folder}.")
    path = f"./{folder}" if str(folder) == STDIN else str(folder)
    inputs = Inputs((path,), delimiter=delimiter, kernel_patterns=kernel_patterns)
    show([inputs.load_one()], output_format, SummaryOptions(top=top))
