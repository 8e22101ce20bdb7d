from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import judge
from kernlens.cli import collecting, options, output
from kernlens.cli.comparing import Comparing, comparing, following
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile, Run
from kernlens.readers.request import Request
from kernlens.render.views.warnings import warnings_of
from kernlens.units import amount, count

if TYPE_CHECKING:
    from kernlens.experiments.rounds import Rounds
    from kernlens.experiments.trial import Trial

LABELS = ("old", "new")

timeout = click.option(
    "--timeout",
    type=options.Number(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Take a longer start or turn for a hang. [default: 300 for a start, 60 for a turn]",
)
max_time = click.option(
    "--max-time",
    type=options.Number(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="After two rounds, start none that would end later than this. By turns, also go on "
    "until then if the result is not clear.",
)


@click.command("ab")
@click.argument("old", metavar="'OLD CMD'")
@click.argument("new", metavar="'NEW CMD'")
@click.option(
    "--launches",
    type=click.IntRange(2, 100_000),
    metavar="N",
    help="Launch each command exactly N times. [default: 10, or 13 by turns; fewer once the "
    "result is clear]",
)
@max_time
@click.option(
    "--turns/--no-turns",
    default=True,
    help="With torch, ort or auto: run both at once and alternate their steps, which needs "
    "memory for both. [default: turns]",
)
@timeout
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Keep the recordings, as DIR/old and DIR/new.",
)
@collecting.force
@collecting.tool
@options.kernel_patterns
@options.selection
@comparing
def command(
    old: str,
    new: str,
    launches: int | None,
    max_time: float | None,
    turns: bool,
    timeout: float | None,
    folder: Path | None,
    force: bool,
    tool: collecting.Tool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    selection: Selection,
    comparing: Comparing,
) -> None:
    """Run two commands against each other, and test the difference against noise.

    Each command is one quoted argument. It runs without a shell, and can start with VAR=value
    words. With --with auto, two PyTorch or ONNX Runtime scripts take turns, a few steps at a time,
    which shows far smaller changes than whole launches do, and names the layer.

    \b
    Example:
      kernlens ab --with auto 'python old.py' 'python new.py' --fail-on 3
      kernlens ab 'python run.py' 'python run.py --bf16' -d 'END OF WARMUP'
      kernlens ab --with sampler -o runs './cnn 100' './cnn_fixed 100'
    """
    from kernlens.experiments.arms import Arm
    from kernlens.experiments.trial import Trial
    from kernlens.experiments.turns.pairs import Pairs
    from kernlens.process import Command

    commands = [Command.parse(text) for text in (old, new)]
    delimiter = tool.options.delimiter
    request = Request(
        delimiter=delimiter, detail=comparing.detail(delimiter), kernel_patterns=kernel_patterns
    )
    has_steps = "extensions" in tool.collector.takes
    if timeout and not (turns and has_steps):
        raise KernlensError("--timeout is about turns. To limit whole launches, use --max-time.")
    progress = Progress()
    with workplace(folder) as root:
        arms = [
            Arm(
                label,
                f"the {label} command",
                tool.collector,
                program,
                tool.options,
                root / label,
                request,
                force,
                temporary=not folder,
                tell=progress.tell,
            )
            for label, program in zip(LABELS, commands, strict=True)
        ]
        for notice in arms[0].recorder.notices:
            output.warn(notice)
        pairs = Pairs(arms, tool.options.steps, timeout) if turns and has_steps else None
        trial = Trial(arms, comparing.options(selection), progress, pairs, comparing.warmed)
        decide(trial, launches, max_time, comparing)


def decide(
    trial: Trial,
    launches: int | None,
    max_time: float | None,
    comparing: Comparing,
    complete: Callable[[Comparison], None] = lambda comparison: None,
) -> None:
    """Run a trial and print its result, or after Ctrl-C the result so far."""
    try:
        comparison = trial.run(launches, max_time)
    except KeyboardInterrupt:
        if partial := trial.so_far():
            complete(partial)
            comparing.report(partial)
        raise
    finally:
        if any(arm.recorder.entries and not arm.temporary for arm in trial.arms):
            output.note(f"The recordings are in {trial.arms[0].folder.parent}.")
    complete(comparison)
    old, new = trial.sides
    comparing.report(comparison, following(comparison, old, new))


@contextmanager
def workplace(folder: Path | None) -> Iterator[Path]:
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="kernlens-ab-") as temporary:
            yield Path(temporary)
    elif folder.is_file():
        raise KernlensError(f"{folder} is a file, not a folder. Choose another name.")
    else:
        yield folder


class Progress:
    def __init__(self) -> None:
        self._said: set[object] = {""}

    def tell(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            output.note(message)

    def round_done(self, rounds: Rounds, sides: Sequence[Profile]) -> None:
        from kernlens.cli.recording import partial_view

        for profile in sides:
            self._warn_once(profile)
        if rounds.number == 1 and (advice := partial_view(sides[0])):
            output.warn(advice)
        costs = ", ".join(f"{side.label} {_cost(side, side.runs[-1])}" for side in sides)
        steps = sides[0].runs[-1].steps
        if not (steps and steps.pair):
            output.note(f"Round {rounds.number} of {rounds.planned}: {costs}")
            return
        if rounds.number > 1:
            old, new = ([run.total(side.metric) for run in side.runs] for side in sides)
            (found,) = judge([(old, new)], paired=True)
            costs += ". So far {:.3f}x ({:.3f} to {:.3f})".format(found.ratio, *found.interval)
        output.note(f"Round {rounds.number}: {costs}")

    def _warn_once(self, profile: Profile) -> None:
        """Every launch has the same warnings, each with figures of its own."""
        kinds = []
        for part in (profile, *profile.companions):
            kinds += [(caveat.place or "", caveat.template) for caveat in part.caveats]
            kinds += [(part.label, "losses")] if part.losses.count else []
        for kind, warning in zip(kinds, warnings_of(profile), strict=True):
            if kind not in self._said:
                self._said.add(kind)
                output.warn(warning)


def _cost(profile: Profile, run: Run) -> str:
    total = run.total(profile.metric)
    if profile.metric.unit == "ms":
        return f"{amount(total)} ms"
    return f"{count(total)} {profile.metric.name}"
