from pathlib import Path

import click

from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import SummaryOptions
from kernlens.cli import collecting, options


@click.command("profile", context_settings={"allow_interspersed_args": False})
@collecting.folder(required=False)
@collecting.force
@collecting.launches
@collecting.step
@collecting.steps
@options.grouping
@options.selection
@options.output_format
@collecting.words
def command(
    folder: Path | None,
    force: bool,
    launches: int,
    step: str | None,
    steps: int | None,
    grouping: SummaryOptions,
    selection: Selection,
    output_format: str,
    words: tuple[str, ...],
) -> None:
    """Show where a model's step goes, by layer, op and line.

    It runs CMD, which needs no edit, and sees each PyTorch model and ONNX Runtime session in it.
    Any other program gets its libraries' logs, or a sampler. CMD runs without a shell, and can
    start with VAR=value words. Its own output goes to standard error.

    \b
    Example:
      kernlens profile -- python infer.py
      kernlens profile --steps 50 -o runs/new -- python train.py
      kernlens profile --step answer --by line -- python serve.py
    """
    from dataclasses import replace

    from kernlens.cli.recording import record, show_recording, spare_folder
    from kernlens.collectors import collector
    from kernlens.collectors.base import Options

    tool = collecting.Tool(collector("auto"), Options(step=step, steps=steps))
    folder = folder or spare_folder()
    record(folder, tool, words, launches, force)
    show_recording(folder, output_format, replace(grouping, selection=selection))
