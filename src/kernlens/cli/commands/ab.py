from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import EARLY_ROUNDS, balanced_order
from kernlens.cli import collecting, options, output
from kernlens.cli.comparing import Comparing, comparing
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.merge import as_runs
from kernlens.readers.request import Request
from kernlens.render.views.warnings import warnings_of
from kernlens.units import amount, count

if TYPE_CHECKING:
    from kernlens.collectors.recorder import Recorder

_LABELS = ("old", "new")
_DEFAULT_LAUNCHES = 10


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
        trial = _Trial(recorders, request, comparing, comparing.options(selection))
        try:
            comparison = trial.run(launches, max_time)
        except KeyboardInterrupt:
            trial.report_interrupted()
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


class _Trial:
    """The rounds so far. A round is one launch of each command; only whole ones are compared."""

    def __init__(
        self, recorders: list[Recorder], request: Request, shown: Comparing, rules: CompareOptions
    ) -> None:
        self._recorders, self._request, self._shown, self._rules = recorders, request, shown, rules
        self._sides: list[Profile] = []
        self._warned: set[str] = set()
        self._rounds = 0

    def run(self, launches: int | None, max_time: float | None) -> Comparison:
        from kernlens.experiments.stopping import early_result

        planned = launches or _DEFAULT_LAUNCHES
        started = time.monotonic()
        for order in balanced_order(2, planned):
            spent = time.monotonic() - started
            if max_time and self._rounds >= 2 and spent + spent / self._rounds > max_time:
                return self._compare(
                    f"--max-time left room for {self._rounds} of {planned} rounds."
                )
            self._round(order, planned, max_time)
            if self._rounds == 1:
                self._compare()  # a bad --metric or selection fails now, not after every round
            if launches is None and self._rounds in EARLY_ROUNDS:
                old, new, notes = self._shown.warmed(*self._sides)
                if clear := early_result(old, new, self._rules):
                    stop = f"Stopped after {self._rounds} of {planned} rounds: the result is clear."
                    clear.notes[:0] = [stop, *notes]
                    return clear
        return self._compare()

    def report_interrupted(self) -> None:
        if self._rounds >= 2:
            self._rules = replace(self._rules, fail_on=None)
            self._shown.report(self._compare(f"Interrupted after {self._rounds} rounds."))

    def _round(self, order: list[int], planned: int, max_time: float | None) -> None:
        launched = {side: self._launch(side, max_time) for side in order}
        profiles = [launched[0], launched[1]]
        costs = ", ".join(f"{profile.label} {_cost(profile)}" for profile in profiles)
        if self._sides:
            profiles = [as_runs(both) for both in zip(self._sides, profiles, strict=True)]
        self._sides = profiles
        self._rounds += 1
        output.note(f"Round {self._rounds} of {planned}: {costs}")

    def _launch(self, side: int, max_time: float | None) -> Profile:
        from kernlens.collectors.recorder import LaunchFailed

        recorder, label = self._recorders[side], _LABELS[side]
        try:
            recorder.launch(timeout=max_time)
            profile = recorder.read_last(self._request)
        except KernlensError as error:
            message = str(error).removeprefix(f"{recorder.folder}: ")
            if isinstance(error, LaunchFailed) and error.outcome.timed_out:
                message += f"\nOne launch outlasted --max-time {max_time:g}. Allow more time."
            raise KernlensError(
                f"The {label} command, launch {self._rounds + 1}: {message}"
            ) from error
        for part in (profile, *profile.companions):
            part.label = label
        for warning in warnings_of(profile):
            self._warn_once(warning, side)
        return profile

    def _warn_once(self, warning: str, side: int) -> None:
        # The file may be gone by the time the user looks, and each launch has its own figures.
        folder = re.escape(str(self._recorders[side].folder))
        warning = re.sub(rf"{folder}/launch-\d+/[^\s:]*", f"the {_LABELS[side]} command", warning)
        if (gist := re.sub(r"[\d.,]+", "", warning)) not in self._warned:
            self._warned.add(gist)
            output.warn(warning)

    def _compare(self, *remarks: str) -> Comparison:
        from kernlens.analysis.compare.build import compare

        old, new, notes = self._shown.warmed(*self._sides)
        comparison = compare(old, new, self._rules)
        comparison.notes[:0] = [*remarks, *notes]
        return comparison


def _cost(profile: Profile) -> str:
    if profile.total_ms is not None:
        return f"{amount(profile.total_ms)} ms"
    return f"{count(profile.total(profile.metric))} {profile.metric.name}"
