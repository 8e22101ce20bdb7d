import click

from kernlens.analysis.selection import Selection
from kernlens.analysis.stat import stat
from kernlens.cli import following, options, output
from kernlens.cli.inputs import Inputs
from kernlens.render.views.stat import blocks


@click.command("stat")
@options.inputs
@options.selection
@options.top
@options.output_format
def command(inputs: Inputs, selection: Selection, top: int | None, output_format: str) -> None:
    """List each kernel with the spread of its calls.

    Kernels come in order of first appearance, with their calls, the average, fastest and slowest
    call, and the relative standard deviation (rsd).

    \b
    Example:
      kernlens stat run.log --delimiter '### END OF WARMUP ###' --op convolution
    """
    profiles = inputs.load()
    result = stat(profiles, selection, top)
    commands = following.report(profiles, inputs.flags)
    output.emit(output_format, result, lambda: blocks(result), commands)
