"""Screening: one launch of each of several candidates, by turns beside one of the program."""

import itertools
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernlens.collectors.base import Options
from kernlens.collectors.job import Collector
from kernlens.collectors.recorder import LaunchFailed
from kernlens.errors import KernlensError
from kernlens.experiments import outputs
from kernlens.experiments.arms import Arm
from kernlens.experiments.tuning.checking import OutputCheck
from kernlens.experiments.tuning.recipe import Recipe
from kernlens.experiments.tuning.remedies import REMEDIES
from kernlens.experiments.tuning.remedy import Option, Trait
from kernlens.experiments.tuning.result import Attempt, Status
from kernlens.experiments.turns.match import Match, Rules
from kernlens.process import Command

SMALLEST_GAIN = 0.98
NO_TIME = "no time was left: raise --max-time"

_LAUNCH_LUCK = 0.01
_TURNS = (4, 14)
_PRECISE = 1.03
"""An interval this narrow can rank winners. A turn costs far less than a launch."""
# Compiled code settles only after a call with each kind of shape.
_OPENING = 3
_NOTABLE_SECONDS = 0.2
_PATIENCE = 6
_LEAST_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Candidate:
    options: Sequence[Option] = ()

    @property
    def ordered(self) -> list[Option]:
        return sorted(self.options, key=lambda one: list(REMEDIES).index(one.remedy.id))

    @property
    def id(self) -> str:
        return "+".join(one.id for one in self.options)

    @property
    def recipe(self) -> Recipe:
        return Recipe.joined(one.recipe for one in self.ordered)

    def has(self, trait: Trait) -> list[bool]:
        return [trait in one.remedy.traits for one in self.options]

    def attempt(self, status: Status = "ok", reason: str | None = None) -> Attempt:
        title = "; ".join(one.remedy.title for one in self.options)
        return Attempt(self.id, title, status=status, reason=reason)


@dataclass
class Subject:
    """The program to tune, from which arms are made."""

    collector: Collector
    command: Command
    step: str | None
    timeout: float | None
    scratch: Path
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count, init=False)

    def arm(
        self, candidate: Candidate, folder: Path | None = None, **extensions: object
    ) -> tuple[Arm, Path]:
        """Return it with the folder for its outputs. Without `folder`, no recording is kept."""
        own = self.scratch / str(next(self._numbers))
        recipe = candidate.recipe
        extensions |= outputs.settings(own / "outputs", seed=True)
        if recipe.code:
            extensions["remedy"] = {"code": recipe.code, "folder": str(self.scratch)}
        # Hashes order sets, and so can order a program's inputs.
        seed = {"PYTHONHASHSEED": self.command.environment().get("PYTHONHASHSEED", "0")}
        arm = Arm(
            "new" if candidate.options else "old",
            f"the program with {candidate.id}" if candidate.options else "the program",
            self.collector,
            self.command.with_env(seed | dict(recipe.environment)),
            Options(step=self.step, extensions=extensions),
            folder or own / "recording",
            temporary=True,
            show=False,
        )
        return arm, own / "outputs"


class Scores(Protocol):
    def starting(self, candidate: Candidate) -> None: ...

    def done(self, candidate: Candidate, attempt: Attempt) -> None: ...


@dataclass
class Heat:
    subject: Subject
    candidates: Sequence[Candidate]
    check: OutputCheck
    deadline: float
    """By `time.monotonic()`. No candidate starts after it."""
    most_steps: int | None
    """For a turn, so that a short program gives several."""
    scores: Scores

    def run(self) -> None:
        made = [self.subject.arm(one) for one in (Candidate(), *self.candidates)]
        self._saved = [saved for _, saved in made]
        self._open = set(range(1, len(made)))
        rules = Rules(_OPENING, traced=range(0), timeout=self.subject.timeout)
        with Match([arm for arm, _ in made], rules, self._failed) as self._match:
            self._start()
            while self._match.can_go_on:
                self._match.turn(self.most_steps)
                for side in sorted(self._open):
                    if self._match.turns >= _TURNS[0] and self._is_settled(side):
                        self._finish(side)
            for side in sorted(self._open):
                self._finish(side)

    def _start(self) -> None:
        match = self._match
        match.open(0)
        self.check.add_own(self._saved[0])
        usual = match.players[0].opening_seconds
        for side, candidate in enumerate(self.candidates, 1):
            left = self.deadline - time.monotonic()
            if left < usual:
                self._settle(side, candidate.attempt("skipped", NO_TIME))
                continue
            self.scores.starting(candidate)
            patience = max(_PATIENCE * usual, _LEAST_PATIENCE_SECONDS)
            if any(candidate.has(Trait.PREPARES)):
                patience = max(patience, left)
            match.open(side, patience)

    def _is_settled(self, side: int) -> bool:
        """More turns are only for a gain that is possible, and not yet measured well."""
        paired = self._match.paired(side, threads_may_differ=True)
        late = time.monotonic() > self.deadline
        if paired is None or late or self._match.turns >= _TURNS[1]:
            return True
        low, high = paired.interval()
        return low > SMALLEST_GAIN or paired.ratio > 1.02 or high / low < _PRECISE

    def _finish(self, side: int) -> None:
        candidate, players = self.candidates[side - 1], self._match.players
        paired = self._match.paired(side, threads_may_differ=True)
        if paired is None:
            self._settle(side, candidate.attempt("failed", "It took too few steps."))
            return
        attempt = candidate.attempt()
        attempt.ratio = paired.ratio
        attempt.interval = low, high = paired.interval(_LAUNCH_LUCK)
        attempt.verdict = "better" if high < 1 else "worse" if low > 1 else "inconclusive"
        extra = players[side].opening_seconds - players[0].opening_seconds
        attempt.one_off_s = one_off(candidate, extra, paired.compiling_ms)
        harmless = all(candidate.has(Trait.HARMLESS))
        attempt.max_error, attempt.reason = self.check.judge(self._saved[side], harmless)
        attempt.status = "differs" if attempt.reason else "ok"
        self._settle(side, attempt)

    def _failed(self, side: int, error: KernlensError) -> None:
        self._settle(side, self.candidates[side - 1].attempt("failed", reason_of(error)))

    def _settle(self, side: int, attempt: Attempt) -> None:
        self._open.discard(side)
        self._match.players[side].close()
        shutil.rmtree(self._saved[side].parent, ignore_errors=True)
        self.scores.done(self.candidates[side - 1], attempt)


def one_off(candidate: Candidate, later_s: float, compiling_ms: Sequence[float]) -> float | None:
    """Start-up is noisy, so a difference counts only where a remedy has work to do then."""
    seconds = later_s + (compiling_ms[1] - compiling_ms[0]) / 1000
    return seconds if any(candidate.has(Trait.PREPARES)) and seconds > _NOTABLE_SECONDS else None


def reason_of(error: KernlensError) -> str:
    cause = error.__cause__
    if not isinstance(cause, LaunchFailed):
        return str(cause or error)
    lines = cause.outcome.last_lines
    last = next((line for line in reversed(lines) if "Error" in line), lines[-1] if lines else "")
    return f"It {cause.outcome.status}{f': {last.strip()[:300]}' if last else '.'}"
