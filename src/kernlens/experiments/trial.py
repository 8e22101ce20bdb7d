"""Two programs against each other, until the difference is clear or the rounds are spent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kernlens.analysis.compare.build import compare
from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.experiments.arms import Arm
from kernlens.experiments.rounds import FEWEST, Rounds
from kernlens.experiments.stopping import early_result
from kernlens.model.profile import Profile
from kernlens.readers.merge import as_runs

_ROUNDS = 10


class Watcher(Protocol):
    def round_done(self, rounds: Rounds, launched: Sequence[Profile]) -> None: ...


@dataclass
class Trial:
    """A round is one launch of each arm. Only whole rounds are compared."""

    arms: Sequence[Arm]
    options: CompareOptions
    warmed: Callable[[Profile, Profile], tuple[Profile, Profile, list[str]]]
    """Cuts the warm-up from both sides, and says what it cut."""
    watcher: Watcher
    _sides: list[Profile] = field(default_factory=list, init=False)

    def run(self, launches: int | None, max_time: float | None) -> Comparison:
        rounds = Rounds(len(self.arms), launches or _ROUNDS, max_time)
        for order in rounds:
            launched = {side: self.arms[side].launch(max_time) for side in order}
            self._add([launched[side] for side in sorted(launched)], rounds)
            if rounds.number == 1:
                self._compare()  # a bad --metric or selection fails now, not after every round
            if launches is None and rounds.may_stop:
                old, new, notes = self.warmed(*self._sides)
                if clear := early_result(old, new, self.options):
                    clear.notes[:0] = [
                        f"Stopped after {rounds.number} of {rounds.planned} rounds: "
                        "the result is clear.",
                        *notes,
                    ]
                    return clear
        if rounds.out_of_time:
            return self._compare(
                f"--max-time left room for {rounds.number} of {rounds.planned} rounds."
            )
        return self._compare()

    def so_far(self) -> Comparison | None:
        """Return what an interrupted trial has shown. It passes no gate."""
        done = len(self._sides[0].runs) if self._sides else 0
        if done < FEWEST:
            return None
        self.options = replace(self.options, fail_on=None)
        return self._compare(f"Interrupted after {done} rounds.")

    def _add(self, launched: list[Profile], rounds: Rounds) -> None:
        self.watcher.round_done(rounds, launched)
        if self._sides:
            launched = [as_runs(both) for both in zip(self._sides, launched, strict=True)]
        self._sides = launched

    def _compare(self, *remarks: str) -> Comparison:
        old, new, notes = self.warmed(*self._sides)
        comparison = compare(old, new, self.options)
        comparison.notes[:0] = [*remarks, *notes]
        return comparison
