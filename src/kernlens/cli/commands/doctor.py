import click

from kernlens.cli import options, output


@click.command("doctor")
@options.output_format
def command(output_format: str) -> None:
    """Say which tools work here, and how to get the others.

    Each is tried as the current user. Reading logs needs none of the tools, so a missing one is
    not an error.

    \b
    Example:
      kernlens doctor
    """
    from kernlens.doctor import examine
    from kernlens.render.views.doctor import blocks

    with output.progress("Trying each tool") as advance:
        checkup = examine(advance)
    output.emit(output_format, checkup, lambda: blocks(checkup))
