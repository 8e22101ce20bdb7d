"""The `kernlens` command: finds the subcommand, and turns errors into exit codes."""

import gc
import importlib
import signal
import sys
from types import FrameType
from typing import NoReturn

import click

from kernlens.cli import output
from kernlens.errors import KernlensError

# Each is the `command` of the module with its name, imported only when it runs.
_STEPS = {
    "Collect": ("record", "onnx", "doctor"),
    "Find": ("summary", "stat", "annotate"),
    "Prove": ("compare", "ab"),
    "Reproduce": ("benchdnn", "replay", "repro"),
    "Share": ("report", "export"),
}
_COULD_NOT = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _STEPS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(
            f"kernlens.cli.commands.{cmd_name}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for step, names in _STEPS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(step):
                formatter.write_dl([(f"{n:8}", c.get_short_help_str(68)) for n, c in commands if c])

    def invoke(self, ctx: click.Context) -> object:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:  # click's own exit 1 would mean that a check failed
            output.note("Interrupted.")
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kernlens", message="kernlens %(version)s")
def cli() -> None:
    """Find the kernel that slows a neural network, prove the change, and reproduce it.

    \b
    Example:
      kernlens record -o old -- python infer.py
      kernlens record -o new -- python infer.py
      kernlens compare old new
    """


def main() -> NoReturn:
    output.open_streams()
    # Profiles are many small objects with no cycles; the default walks them again and again.
    gc.set_threshold(200_000, 100, 100)
    for number in signal.Signals:
        # Under nohup, SIGHUP stays ignored.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        cli.main(prog_name="kernlens")
    except KernlensError as problem:
        output.error(str(problem))
    except MemoryError:
        output.error("Out of memory. Use a smaller input, or a machine with more memory.")
    except OSError as problem:
        output.discard()
        where = f"{problem.filename}: " if problem.filename else ""
        output.error(f"{where}{problem.strerror or problem}.")
    finally:
        gc.freeze()  # or all of it is walked once more at exit
    sys.exit(_COULD_NOT)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    """Stop as for Ctrl-C, so that children end and drafts are removed."""
    raise KeyboardInterrupt
