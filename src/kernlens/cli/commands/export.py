"""`kernlens export`."""

import importlib
from pathlib import Path

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output
from kernlens.cli.destination import opened, require_usable
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.render.exports import EXPORTS


@click.command("export")
@options.inputs
@click.option(
    "--to", "target", type=click.Choice(list(EXPORTS)), required=True, help="The format to write."
)
@click.option(
    "-o",
    "--output",
    "path",
    metavar="FILE",
    type=click.Path(allow_dash=True, readable=False, path_type=Path),
    default="-",
    help="Where to write. [default: standard output]",
)
@click.option(
    "--part",
    metavar="FORMAT",
    help="Of an input with several formats in it, the one to write. [default: the main one]",
)
@options.selection
def command(
    inputs: Inputs, target: str, path: Path, part: str | None, selection: Selection
) -> None:
    """Write a profile for Perfetto, pprof, flame graphs or data frames.

    \b
    Example:
      kernlens export run.log --to perfetto -o run.pftrace
      kernlens export run.log --to folded | flamegraph.pl > run.svg
    """
    export = EXPORTS[target]
    require_usable(path, inputs, fit_for_terminal=not export.binary)
    main = inputs.load_one(export.detail)
    parts = {found.format: found for found in (main, *main.companions)}
    if (profile := parts.get(part or main.format)) is None:
        raise KernlensError(f"--part {part}: {main.label} holds only {' and '.join(parts)}.")
    if selection and not selection.costs(profile):
        for name, other in parts.items():
            if selection.costs(other):
                raise KernlensError(
                    f"In {main.label}, only the {name} records match {selection}. "
                    f"Export them with --part {name}."
                )
    selection.require_match(profile)
    writer = importlib.import_module(f"kernlens.render.exports.{target}")
    with opened(path) as out:
        notes = writer.write(profile, selection, out)
    for other in () if part else main.companions:
        output.warn(
            f"{profile.label} also holds {other.format} records, which are left out. "
            f"Export them with --part {other.format}."
        )
    if str(path) != "-":
        notes.insert(0, f"Wrote {path}.")
    if notes:
        output.note(" ".join(notes))
