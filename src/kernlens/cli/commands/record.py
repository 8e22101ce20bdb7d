import re
from pathlib import Path

import click

from kernlens.analysis.summary import SummaryOptions
from kernlens.cli import collecting, options


@click.command("record", context_settings={"allow_interspersed_args": False})
@collecting.folder(required=True)
@collecting.force
@collecting.launches
@collecting.tool
@options.kernel_patterns
@options.grouping
@options.output_format
@collecting.words
def command(
    folder: Path,
    force: bool,
    launches: int,
    tool: collecting.Tool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    grouping: SummaryOptions,
    output_format: str,
    words: tuple[str, ...],
) -> None:
    """Run a program under a profiler, save it, and show the summary.

    CMD runs without a shell, and can start with VAR=value words. Its own output goes to standard
    error. DIR is then an INPUT for every other command.

    \b
    Example:
      kernlens record --with auto -o old -- python infer.py
      kernlens record -o new --launches 5 -d 'END OF WARMUP' -- python infer.py
      kernlens record --with sampler -o sampled -- ./cnn 100
    """
    from kernlens.cli.recording import record, show_recording

    record(folder, tool, words, launches, force)
    show_recording(folder, output_format, grouping, tool.options.delimiter, kernel_patterns)
