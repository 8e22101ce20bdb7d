from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output, running, single_line
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail

if TYPE_CHECKING:
    from kernlens.libraries.onednn.replay import Replay


@click.command("replay")
@options.inputs
@options.selection
@options.top
@running.options
@click.option("--sequence", is_flag=True, help="Run every call, in its logged order.")
@options.output_format
def command(
    inputs: Inputs,
    selection: Selection,
    top: int | None,
    run: running.Running,
    sequence: bool,
    output_format: str,
) -> None:
    """Run logged kernels directly on one or more oneDNN libraries.

    INPUT is a oneDNN log of any version, a recording, or one verbose line in quotes. Each kernel is
    timed warm, and the line that the library prints is compared with the logged one. With several
    --lib, each is judged against the one before it. With --check-bounds, exits 1 if a kernel leaves
    its buffers or crashes, or if the libraries' outputs differ.

    \b
    Example:
      kernlens replay run.log --top 5 --lib 3.12.1 --lib 3.13.4
      kernlens replay run.log --op matmul --check-bounds
    """
    from kernlens.libraries.onednn.kernels import workload
    from kernlens.libraries.onednn.replay import Arm, Setup
    from kernlens.render.views.replay import blocks

    profile = single_line.load_one(inputs, Detail.CALLS if sequence else Detail.NONE)
    work = workload(profile, selection, top, sequence=sequence)
    if sequence:
        running.warn_of_several_processes(profile)
    libraries = run.libraries() or [run.default_library(work.run.version)]
    arms = [Arm(Setup.like(work.run, library, run.threads, run.isa)) for library in libraries]
    result = run.replay(work, arms)
    output.emit(output_format, result, lambda: blocks(result))
    _conclude(result, shown=output_format in ("table", "markdown"))


def _conclude(result: Replay, *, shown: bool) -> None:
    if result.check_failed:
        raise click.exceptions.Exit(1)
    skipped = [found for found in result.results if found.status == "unsupported"]
    if result.checked_bounds and len(skipped) == len(result.results):
        raise KernlensError(f"No kernel could be checked: {skipped[0].message}.")
    if skipped and not shown:
        output.warn(
            f"{len(skipped):,} of {len(result.results):,} results are unsupported. "
            f"The first: {skipped[0].message}."
        )
