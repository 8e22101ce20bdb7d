from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output, single_line
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail
from kernlens.render.document import Code
from kernlens.units import counted

if TYPE_CHECKING:
    from kernlens.libraries.onednn.benchdnn.script import Script
    from kernlens.libraries.onednn.benchdnn.verify import Benchdnn


@click.command("benchdnn")
@options.inputs
@options.selection
@options.top
@click.option(
    "--target",
    metavar="VERSION",
    help="Write the flags of this benchdnn. [default: the log's, if 3.x, else the newest]",
)
@click.option(
    "--mode",
    type=click.Choice(["C", "P"], case_sensitive=False),
    metavar="C|P",
    help="Make benchdnn check correctness (its default) or measure performance.",
)
@click.option(
    "--batch",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write one batch file for each driver, and print how to run them.",
)
@click.option("--force", is_flag=True, help="With --batch, replace files in DIR.")
@click.option("--sequence", is_flag=True, help="Keep every call, in its logged order.")
@click.option("--verify", is_flag=True, help="Run each command, and compare the line it prints.")
@click.option(
    "--benchdnn",
    "program",
    metavar="PATH",
    help="The benchdnn for --verify. [default: $BENCHDNN, then the one on PATH]",
)
@options.output_format
def command(
    inputs: Inputs,
    selection: Selection,
    top: int | None,
    target: str | None,
    mode: str | None,
    batch: Path | None,
    force: bool,
    sequence: bool,
    verify: bool,
    program: str | None,
    output_format: str,
) -> None:
    """Write benchdnn commands that reproduce a log's kernels.

    INPUT is a oneDNN log of any version, a recording, or one verbose line in quotes. Each distinct
    kernel gives one command. Comments above it say what had to be assumed, and what benchdnn
    cannot reproduce exactly. With --verify, exits 1 if a command prints another line or crashes.

    \b
    Example:
      kernlens benchdnn run.log --top 3 --mode P
      kernlens benchdnn run.log --batch cases --target 3.4
    """
    from kernlens.libraries.onednn.benchdnn import parse_target, target_for
    from kernlens.libraries.onednn.benchdnn.batch import write_batches
    from kernlens.libraries.onednn.benchdnn.script import write_script

    if program and not verify:
        raise KernlensError("--benchdnn names the program that --verify runs. Add --verify.")
    version = parse_target(target) if target is not None else None
    benchdnn = _find_benchdnn(program) if verify else None
    if benchdnn and benchdnn.version and not version:
        version = parse_target(str(benchdnn.version))
    profile = single_line.load_one(inputs, Detail.CALLS if sequence else Detail.NONE)
    script = write_script(
        profile,
        version or target_for(profile.runs[0].version),
        selection=selection,
        top=top,
        mode=mode and mode.upper(),
        sequence=sequence,
    )
    if version is None and script.target < (3, 2):  # later versions refuse its --cfg
        output.note(f"These flags are for benchdnn {script.target}, like the log. See --target.")
    translated = script.skipped < len(script.distinct)
    how_to_run = write_batches(script, batch, force=force) if batch and translated else []
    as_lines = output_format == "table"
    if benchdnn:
        _verify(script, benchdnn, show=as_lines)
    if not as_lines:
        output.emit(output_format, script, lambda: [Code(how_to_run or list(script.lines()))])
    elif not (benchdnn or batch):
        output.write_lines(script.lines())
    elif not benchdnn:
        skipped = (entry for entry in script.distinct if entry.skipped)
        output.write_lines(line for entry in skipped for line in script.lines_of(entry))
    if as_lines:
        output.write_lines(how_to_run)
    _conclude(script, sequence, len(how_to_run))


def _find_benchdnn(program: str | None) -> Benchdnn:
    from kernlens.libraries.onednn.benchdnn.verify import Benchdnn

    return Benchdnn.find(program)


def _verify(script: Script, benchdnn: Benchdnn, *, show: bool) -> None:
    for entry in script.distinct:
        if show:
            output.write_lines(script.lines_of(entry))
        if entry.translation:
            result = benchdnn.verify(entry.translation, script.conditions.variables)
            script.verifications[entry.kernel] = result
            if show:
                output.write_lines([f"# verify: {result}"])


def _conclude(script: Script, sequence: bool, batch_files: int) -> None:
    kernels = counted(len(script.distinct), "kernel")
    if script.skipped == len(script.distinct):
        raise KernlensError(f"No kernel can be translated: {script.distinct[0].skipped}.")
    if script.skipped:
        output.warn(f"{script.skipped:,} of {kernels} skipped. A `# skipped` line says why.")
    if sequence and batch_files > 1:
        output.warn(
            f"The calls span {batch_files} batch files, since benchdnn takes one driver a process, "
            "so their order is kept only within each. `kernlens replay --sequence` runs them all "
            "in one process."
        )
    elif sequence and not batch_files:
        output.warn(
            "Each command is a process of its own. For a fault that needs two calls in a row, "
            "add --batch DIR, or use `kernlens replay --sequence`."
        )
    if counts := Counter(result.status for result in script.verifications.values()):
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        output.note(
            f"Ran {counted(counts.total(), 'command')} for benchdnn {script.target}: {tally}."
        )
        if counts["differs"] or counts["crashed"]:
            raise click.exceptions.Exit(1)
