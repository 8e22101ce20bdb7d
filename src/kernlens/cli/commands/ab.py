from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import collecting, options, output
from kernlens.cli.comparing import Comparing, comparing
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.request import Request
from kernlens.render.views.warnings import warnings_of
from kernlens.units import amount, count

if TYPE_CHECKING:
    from kernlens.experiments.rounds import Rounds

_LABELS = ("old", "new")


@click.command("ab")
@click.argument("old", metavar="'OLD CMD'")
@click.argument("new", metavar="'NEW CMD'")
@click.option(
    "--launches",
    type=click.IntRange(2, 100_000),
    metavar="N",
    help="Launch each command exactly N times. [default: 10, or fewer once the result is clear]",
)
@click.option(
    "--max-time",
    type=options.Number(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="After two rounds, start none that would end later than this.",
)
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
    folder: Path | None,
    force: bool,
    tool: collecting.Tool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    selection: Selection,
    comparing: Comparing,
) -> None:
    """Launch two commands in turn, and test the difference against noise.

    Each command is one quoted argument. It runs without a shell, and can start with VAR=value
    words. The order is balanced, so that a machine that drifts treats both alike.

    \b
    Example:
      kernlens ab 'python run.py' 'python run.py --bf16' -d 'END OF WARMUP'
      kernlens ab 'old/bench' 'new/bench' --warmup auto --fail-on 10
      kernlens ab --with sampler -o runs './cnn 100' './cnn_fixed 100'
    """
    from kernlens.collectors.recorder import Recorder
    from kernlens.experiments.arms import Arm
    from kernlens.experiments.trial import Trial
    from kernlens.process import Command

    commands = [Command.parse(text) for text in (old, new)]
    delimiter = tool.options.delimiter
    request = Request(
        delimiter=delimiter, detail=comparing.detail(delimiter), kernel_patterns=kernel_patterns
    )
    with _workplace(folder) as root:
        recorders = [
            Recorder(
                root / label,
                tool.collector,
                program,
                tool.options,
                force=force,
                temporary=not folder,
            )
            for label, program in zip(_LABELS, commands, strict=True)
        ]
        for notice in recorders[0].notices:
            output.warn(notice)
        arms = [
            Arm(label, f"the {label} command", recorder, request)
            for label, recorder in zip(_LABELS, recorders, strict=True)
        ]
        trial = Trial(arms, comparing.options(selection), comparing.warmed, _Progress())
        try:
            comparison = trial.run(launches, max_time)
        except KeyboardInterrupt:
            if partial := trial.so_far():
                comparing.report(partial)
            raise
        finally:
            if folder and any(recorder.entries for recorder in recorders):
                output.note(f"The recordings are in {folder}.")
    comparing.report(comparison)


@contextmanager
def _workplace(folder: Path | None) -> Iterator[Path]:
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="kernlens-ab-") as temporary:
            yield Path(temporary)
    elif folder.is_file():
        raise KernlensError(f"{folder} is a file, not a folder. Choose another name.")
    else:
        yield folder


class _Progress:
    def __init__(self) -> None:
        self._warned: set[tuple[str, str]] = set()

    def round_done(self, rounds: Rounds, launched: Sequence[Profile]) -> None:
        for profile in launched:
            self._warn_once(profile)
        costs = ", ".join(f"{profile.label} {_cost(profile)}" for profile in launched)
        output.note(f"Round {rounds.number} of {rounds.planned}: {costs}")

    def _warn_once(self, profile: Profile) -> None:
        """Every launch has the same warnings, each with figures of its own."""
        kinds = []
        for part in (profile, *profile.companions):
            kinds += [(caveat.place or "", caveat.template) for caveat in part.caveats]
            kinds += [(part.label, "losses")] if part.losses.count else []
        for kind, warning in zip(kinds, warnings_of(profile), strict=True):
            if kind not in self._warned:
                self._warned.add(kind)
                output.warn(warning)


def _cost(profile: Profile) -> str:
    if profile.total_ms is not None:
        return f"{amount(profile.total_ms)} ms"
    return f"{count(profile.total(profile.metric))} {profile.metric.name}"
