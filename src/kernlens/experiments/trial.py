"""Two programs against each other, until the difference is clear or the rounds are spent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kernlens.analysis.compare.build import compare
from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.analysis.significance import EARLY_LOOK, FINAL_BY_TURNS, Risk, Verdict
from kernlens.collectors import collector
from kernlens.collectors.probing import AUTO, NoModel
from kernlens.errors import KernlensError
from kernlens.experiments import stopping
from kernlens.experiments.arms import Arm
from kernlens.experiments.rounds import FEWEST, Rounds
from kernlens.experiments.turns.pairs import NoTurns, Pairs
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.readers.merge import as_runs
from kernlens.units import counted

_ROUNDS = 10
_ROUNDS_BY_TURNS = 13
_MOST_BY_TURNS = 200
_FEWER_THREADS = (
    "The program's threads are short of cores, so they hold each other up, which hides small "
    "changes. For a clearer answer, use an idle machine, or give both sides one thread, as with "
    "OMP_NUM_THREADS=1 for PyTorch."
)


class Watcher(Protocol):
    def round_done(self, rounds: Rounds, sides: Sequence[Profile]) -> None:
        """`sides` hold every launch so far."""

    def tell(self, message: str) -> None:
        """A message is shown only once."""


@dataclass
class Trial:
    """A round is one launch of each arm. Only whole rounds are compared."""

    arms: Sequence[Arm]
    options: CompareOptions
    watcher: Watcher
    pairs: Pairs | None = None
    """With it, the launches of a round take turns, if they can."""
    warmed: Callable[[Profile, Profile], tuple[Profile, Profile, Sequence[Caveat | str]]] | None = (
        None
    )
    """Cuts the warm-up from both sides, and says what it cut."""
    sides: list[Profile] = field(default_factory=list, init=False)
    _remarks: list[str] = field(default_factory=list, init=False)

    def run(self, launches: int | None, max_time: float | None) -> Comparison:
        if self.pairs:
            planned = launches or (_MOST_BY_TURNS if max_time else _ROUNDS_BY_TURNS)
            looks = () if launches else stopping.LOOKS_BY_TURNS
            try:
                return self.play(Rounds(2, planned, max_time, looks), stopping.is_clear_by_turns)
            except NoTurns as why:
                self._give_up_turns(why)
        rounds = Rounds(2, launches or _ROUNDS, max_time)
        rounds = replace(rounds, looks=()) if launches else rounds
        return self.play(rounds, stopping.is_clear_by_launches)

    def play(self, rounds: Rounds, is_clear: Callable[[Comparison], bool]) -> Comparison:
        early, final = EARLY_LOOK, self.options.risk
        if self.pairs:
            early, final = stopping.EARLY_BY_TURNS, FINAL_BY_TURNS
        for order in rounds:
            self._add(self._round(order, rounds.max_time))
            self.watcher.round_done(rounds, self.sides)
            if self.pairs and self.pairs.crowded and not self.pairs.settings_differ:
                self.watcher.tell(_FEWER_THREADS)
            if rounds.number == 1:
                self._compare(final)  # a bad --metric or selection fails now, not at the end
            if rounds.may_stop:
                done = rounds.number if self.pairs else f"{rounds.number} of {rounds.planned}"
                found = self._compare(early, f"Stopped after {done} rounds: the result is clear.")
                if is_clear(found):
                    return found
        remarks = []
        if rounds.out_of_time and not (self.pairs and rounds.planned == _MOST_BY_TURNS):
            remarks = [f"--max-time left room for {rounds.number} of {rounds.planned} rounds."]
        comparison = self._compare(final, *remarks)
        if self.pairs and self.pairs.crowded and comparison.verdict is Verdict.INCONCLUSIVE:
            comparison.notes.append(_FEWER_THREADS)
        _say_time_needed(comparison, rounds.seconds_each, by_turns=bool(self.pairs))
        return comparison

    def so_far(self) -> Comparison | None:
        """Return what an interrupted trial has shown. It passes no gate."""
        done = len(self.sides[0].runs) if self.sides else 0
        if done < FEWEST:
            return None
        self.options = replace(self.options, fail_on=None)
        # The user chose this moment after seeing the figures, which makes it an early look.
        risk = stopping.EARLY_BY_TURNS if self.pairs else self.options.risk
        return self._compare(risk, f"Interrupted after {done} rounds.")

    def _round(self, order: Sequence[int], max_time: float | None) -> list[Profile]:
        if self.pairs:
            return self.pairs.round(order, max_time)
        launched = {side: self.arms[side].launch(max_time) for side in order}
        return [launched[side] for side in sorted(launched)]

    def _give_up_turns(self, why: NoTurns) -> None:
        self.pairs = None
        self._remarks.append(f"Whole launches are compared, since {why} to take turns with.")
        self.watcher.tell(self._remarks[-1])
        if not isinstance(why.cause, NoModel):
            return
        if self.arms[0].collector is not AUTO or self.arms[0].options.step:
            raise KernlensError(f"Cannot compare them: {why}. {why.cause}")
        for arm in self.arms:
            arm.recorder.change_to(collector("sampler"), "")
        self.watcher.tell("It calls no model, so it is sampled. --step FUNCTION gives it steps.")

    def _add(self, launched: list[Profile]) -> None:
        if self.sides:
            launched = [as_runs(both) for both in zip(self.sides, launched, strict=True)]
        self.sides = launched

    def _compare(self, risk: Risk, *remarks: str) -> Comparison:
        old, new = self.sides
        old, new, notes = self.warmed(old, new) if self.warmed else (old, new, ())
        comparison = compare(old, new, replace(self.options, risk=risk))
        turns = self.pairs.notes() if self.pairs else ()
        comparison.notes[:0] = [*remarks, *self._remarks, *turns, *notes]
        return comparison


def _say_time_needed(comparison: Comparison, seconds_each: float, by_turns: bool) -> None:
    needed = comparison.judgement.launches_needed if comparison.judgement else None
    if needed is None:
        return
    seconds = comparison.extra["seconds_needed"] = 10 * math.ceil(needed * seconds_each / 10)
    span = counted(seconds, "second") if seconds < 180 else f"{seconds / 60:,.0f} minutes"
    flag = f"--max-time {seconds}" if by_turns else f"--launches {needed}"
    comparison.notes.append(f"To tell, it would need about {span}: pass {flag}.")
