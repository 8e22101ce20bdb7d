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

# Each is the `command` of the module with its name. It is imported only when it runs, so --help
# takes its words from here.
_QUESTIONS = {
    "Where does the time go?": {
        "profile": "Run a PyTorch or ONNX Runtime script: time by layer, line and op.",
        "summary": "Show the same for a recording, a trace, a log or CPU samples.",
        "annotate": "Show the cost beside each source line.",
        "stat": "List each kernel with the spread of its calls.",
        "record": "Run any program under a profiler of your choice, and save it.",
        "onnx": "Run an ONNX model, or two, with no script.",
    },
    "Did it get slower, and where?": {
        "ab": "Run two commands, and test the difference against noise.",
        "compare": "Say what changed between two recordings, traces or logs.",
    },
    "What makes it faster?": {
        "tune": "Try settings on the unedited script, and prove the best.",
    },
    "Is it slow outside the model too?": {
        "repro": "Write the op to blame as a small program, with a bug report.",
        "replay": "Time ops alone, on several versions; check their results.",
        "benchdnn": "Write benchdnn commands for logged oneDNN kernels.",
    },
    "How do I share it?": {
        "report": "Write one HTML page that works offline.",
        "export": "Convert for Perfetto, pprof, flame graphs or Parquet.",
    },
    "What works on this machine?": {
        "doctor": "Try each outside tool, and say how to get the missing ones.",
    },
}
_COULD_NOT = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _QUESTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(
            f"kernlens.cli.commands.{cmd_name}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for question, commands in _QUESTIONS.items():
            formatter.write(f"\n{question}\n")
            with formatter.indentation():
                formatter.write_dl([(f"{name:8}", does) for name, does in commands.items()])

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
    """Find what slows a neural network, prove a change, fix it, or reproduce it.

    \b
    Example:
      kernlens profile -- python infer.py
      kernlens ab --with auto 'python old.py' 'python new.py'
      kernlens tune -- python infer.py
    """


def main() -> NoReturn:
    output.open_streams()
    # A profile is many small objects that all stay, and the default walks them again and again.
    gc.set_threshold(2_000_000)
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
