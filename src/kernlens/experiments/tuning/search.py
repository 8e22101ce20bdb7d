"""Profile the program, screen the remedies, combine the winners, and confirm the best afresh."""

import math
import re
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.analysis.findings import find
from kernlens.analysis.significance import Verdict
from kernlens.errors import KernlensError
from kernlens.experiments import trial
from kernlens.experiments.rounds import Rounds
from kernlens.experiments.tuning.checking import OutputCheck
from kernlens.experiments.tuning.heats import (
    NO_TIME,
    SMALLEST_GAIN,
    Candidate,
    Heat,
    Subject,
    one_off,
    reason_of,
)
from kernlens.experiments.tuning.program import Facts, Program
from kernlens.experiments.tuning.remedies import REMEDIES, VARIABLES
from kernlens.experiments.tuning.remedy import Option, Trait, options_of
from kernlens.experiments.tuning.result import Attempt, Best, Status, Tuning
from kernlens.experiments.turns.match import Match, Rules
from kernlens.experiments.turns.pairs import NoTurns, Pairs
from kernlens.experiments.turns.timings import pair
from kernlens.units import amount, counted

_SURVEY_TURNS = 4
_MOST_IN_A_HEAT = 6
_MOST_COMBINED = 4
_CONFIRMING_ROUNDS = 8
_CONFIRMING_LOOKS = (3, 4, 5, 6)
_TURN_SECONDS = 4
"""Of a confirming round. A large gain needs half."""
_LARGE_GAIN = 0.8
_BUSY = 0.15
_STATUSES = ("ok", "differs", "failed", "skipped")


class Watcher(trial.Watcher, Protocol):
    def tried(self, attempt: Attempt) -> None: ...

    def starting(self, candidate: str) -> None: ...


@dataclass
class Search:
    subject: Subject
    remedies: Sequence[str]
    named: bool
    """Whether the user chose them."""
    tolerance: float | None
    max_time: float
    folder: Path
    kept: bool
    """Whether the recordings outlast the search, and so need their layers."""
    watcher: Watcher
    shown_command: str
    _tuning: Tuning | None = field(default=None, init=False)
    _tried: list[tuple[Candidate, Attempt]] = field(default_factory=list, init=False)
    _confirming: tuple[Candidate, trial.Trial, Path] | None = field(default=None, init=False)

    def run(self) -> Tuning:
        self._end = time.monotonic() + self.max_time
        tuning = self._tuning = self._survey()
        options = list(self._options(tuning))
        self.watcher.tell(
            f"A step takes {amount(tuning.baseline_ms)} ms. Trying "
            f"{counted(len(options), 'remedy', 'remedies')}."
        )
        self._screen([Candidate([one]) for one in options], share_for_later=0.2)
        for candidate in self._finalists():
            if self._confirm(candidate):
                break
        return self._finished(tuning)

    def so_far(self) -> Tuning | None:
        """Return what an interrupted search has shown."""
        if self._tuning is None:
            return None
        if self._confirming and (comparison := self._confirming[1].so_far()):
            self._conclude(comparison)
        self._tuning.complete = False
        self._tuning.notes.insert(0, "The search was interrupted.")
        return self._finished(self._tuning)

    def _survey(self) -> Tuning:
        file = self.subject.scratch / "facts.json"
        wanted = {"file": str(file), "variables": VARIABLES}
        arm, saved = self.subject.arm(Candidate(), self.folder / "profile", tuning_facts=wanted)
        with Match([arm], Rules(timeout=self.subject.timeout, deadline=self._end)) as match:
            (player,) = match.players
            match.open(0)
            while player.playing and match.turns < _SURVEY_TURNS:
                match.turn()
            match.end(0)
        if player.stepless:
            raise player.stepless
        steps = pair(player.timings, player.timings, alike=False)
        if steps is None:
            raise KernlensError(
                "The program has too few steps to time a remedy. Have it call its model 10 times "
                "or more, or name a function that it repeats with --step."
            )
        facts = msgspec.json.decode(file.read_bytes(), type=Facts) if file.exists() else Facts()
        self._program = Program(facts, arm.read_last(), self.subject.command.environment())
        self._check = OutputCheck(saved, self.tolerance)
        self._start_seconds = player.opening_seconds
        self._most_steps = max(max(player.timings) // 8, 1) if player.ran_out else None
        tuning = Tuning(self.shown_command, statistics.fmean(steps.old))
        if match.waiting_share > _BUSY and self._program.threads <= self._program.cpus:
            tuning.notes.append(
                f"The machine was busy: the program spent {match.waiting_share:.0%} of its time "
                "waiting for a core. On an idle one, other thread settings may win."
            )
        return tuning

    def _options(self, tuning: Tuning) -> Iterator[Option]:
        """What a finding points to comes first, in case time runs out."""
        pointed = {finding.remedy for finding in find(self._program.profile)}
        remedies = [REMEDIES[name] for name in self.remedies]
        remedies.sort(key=lambda one: (one.id not in pointed, Trait.LIKELY not in one.traits))
        for remedy in remedies:
            for option in options_of(remedy, self._program, self.tolerance):
                if isinstance(option, Option):
                    yield option
                elif self.named or remedy.framework in (None, *self._program.frameworks):
                    skipped = Attempt(remedy.id, remedy.title, status="skipped", reason=option)
                    tuning.trials.append(skipped)

    def _screen(self, candidates: Sequence[Candidate], share_for_later: float = 0) -> None:
        room = _free_memory() * 0.6 // max(self._program.facts.memory_bytes, 1) - 1
        heats = math.ceil(len(candidates) / max(min(room, _MOST_IN_A_HEAT), 1))
        size = math.ceil(len(candidates) / max(heats, 1))
        for place in range(heats):
            chosen = candidates[place * size : (place + 1) * size]
            deadline = self._end - self._reserve() - share_for_later * self.max_time
            if self._tried and time.monotonic() + 2 * self._start_seconds > deadline:
                self._tried += [(one, one.attempt("skipped", NO_TIME)) for one in chosen]
                continue
            # However short the time, the first heat tries something.
            deadline = deadline if self._tried else max(deadline, self._end - self.max_time / 2)
            Heat(self.subject, chosen, self._check, deadline, self._most_steps, self).run()

    def starting(self, candidate: Candidate) -> None:
        self.watcher.starting(candidate.id)

    def done(self, candidate: Candidate, attempt: Attempt) -> None:
        self._tried.append((candidate, attempt))
        self.watcher.tried(attempt)

    def _reserve(self) -> float:
        """Return the seconds to keep for confirming: three rounds. Caches shorten a compile."""
        prepares = max((attempt.one_off_s or 0 for _, attempt in self._winners()), default=0)
        each = 2 * self._start_seconds + _TURN_SECONDS + prepares / 3
        return min(3 * each, self.max_time / 2)

    def _winners(self) -> list[tuple[Candidate, Attempt]]:
        """A likely gain is enough, since only confirming makes a recommendation."""
        found = [
            (candidate, attempt)
            for candidate, attempt in self._tried
            if attempt.status == "ok" and attempt.ratio and attempt.interval
            if attempt.ratio < SMALLEST_GAIN and (attempt.interval[1] < 1.02 or attempt.ratio < 0.9)
        ]
        return sorted(found, key=lambda both: both[1].ratio or 1)

    def _finalists(self) -> list[Candidate]:
        """Return what to confirm, and what to fall back on if that fails or differs."""
        singles = [
            candidate.options[0]
            for candidate, attempt in self._winners()
            if attempt.verdict == "better"
        ]
        combined = list({one.id: one for one in _combinations(singles)}.values())
        if combined:
            self.watcher.tell("Combining the winners.")
            self._screen(combined[:_MOST_COMBINED])
        ranked = sorted(self._winners(), key=lambda both: _rank(*both))
        return [candidate for candidate, _ in ranked[:2]]

    def _confirm(self, candidate: Candidate) -> bool:
        """Say whether the search is over."""
        for side in ("old", "new"):
            shutil.rmtree(self.folder / side, ignore_errors=True)
        self.watcher.tell(f"Confirming {candidate.id} on fresh launches.")
        old, _ = self.subject.arm(Candidate(), self.folder / "old")
        new, saved = self.subject.arm(candidate, self.folder / "new")
        is_large = (self._attempt(candidate).ratio or 1) < _LARGE_GAIN
        pairs = Pairs(
            [old, new],
            timeout=self.subject.timeout,
            seconds=_TURN_SECONDS / 2 if is_large else _TURN_SECONDS,
            settings_differ=True,
            traces=self.kept,
        )
        test = trial.Trial([old, new], CompareOptions(), self.watcher, pairs)
        self._confirming = candidate, test, saved
        left = max(self._end - time.monotonic(), 1)
        try:
            rounds = Rounds(2, _CONFIRMING_ROUNDS, left, _CONFIRMING_LOOKS, fewest=3)
            over = self._conclude(test.play(rounds, _is_decided))
        except (KernlensError, NoTurns) as error:
            reason = reason_of(error) if isinstance(error, KernlensError) else f"{error}."
            self._rule_out(candidate, "failed", reason)
            over = False
        self._confirming = None
        return over or time.monotonic() > self._end

    def _conclude(self, comparison: Comparison) -> bool:
        assert self._tuning is not None and self._confirming is not None
        candidate, test, saved = self._confirming
        error, objection = self._check.judge(saved, all(candidate.has(Trait.HARMLESS)))
        if objection:
            self._rule_out(candidate, "differs", objection)
            return False
        ratio, interval = comparison.total_ratio, comparison.interval
        assert ratio and interval and test.pairs
        if comparison.verdict is not Verdict.BETTER or ratio > SMALLEST_GAIN:
            self._tuning.notes.append(
                f"{candidate.id} looked faster, but {comparison.baseline.launches} fresh pairs of "
                f"launches did not prove it: {1 / ratio:.2f}x "
                f"({1 / interval[1]:.2f} to {1 / interval[0]:.2f}x)."
            )
            return True
        later = statistics.median(new - old for old, new in test.pairs.opening_seconds)
        seconds = one_off(candidate, later, test.pairs.measured[-1].compiling_ms)
        recipe = candidate.recipe
        self._tuning.baseline_ms = comparison.baseline.total
        self._tuning.best = Best(
            ids=[one.id for one in candidate.options],
            ratio=ratio,
            interval=interval,
            max_error=error,
            environment=dict(recipe.environment),
            code=recipe.to_paste(self._program.facts),
            launches=comparison.baseline.launches,
            one_off_s=seconds,
            repaid_after_steps=math.ceil(1000 * (seconds or 0) / -comparison.difference) or None,
        )
        return True

    def _attempt(self, candidate: Candidate) -> Attempt:
        return next(attempt for one, attempt in self._tried if one is candidate)

    def _rule_out(self, candidate: Candidate, status: Status, reason: str) -> None:
        attempt = self._attempt(candidate)
        attempt.status, attempt.reason = status, f"While confirming: {reason}"

    def _finished(self, tuning: Tuning) -> Tuning:
        attempts = [attempt for _, attempt in self._tried]
        if any(attempt.ratio for attempt in attempts) and (note := self._check.note):
            tuning.notes.append(note)
        tuning.complete &= not any(attempt.reason == NO_TIME for attempt in attempts)
        tuning.trials = sorted(
            attempts + tuning.trials, key=lambda one: (_STATUSES.index(one.status), one.ratio or 1)
        )
        return tuning


def _rank(candidate: Candidate, attempt: Attempt) -> float:
    """Each further remedy must earn its place, by more than noise could give it."""
    assert attempt.ratio and attempt.interval
    further = len(candidate.options) - 1
    return max(attempt.ratio / SMALLEST_GAIN**further, attempt.interval[1] if further else 0)


def _is_decided(comparison: Comparison) -> bool:
    """Giving up on a gain that is not there adds no false alarm."""
    assert comparison.total_ratio and comparison.interval
    is_hopeless = comparison.total_ratio > 1 or comparison.interval[0] > SMALLEST_GAIN
    return is_hopeless or comparison.verdict is Verdict.BETTER


def _combinations(winners: Sequence[Option]) -> Iterator[Candidate]:
    """Yield all that go with the best; the same for its best rival; and the first one's steps."""

    def led_by(leader: Option) -> list[Option]:
        chosen = [leader]
        for one in winners:
            if one.goes_with(chosen):
                chosen.append(one)
        return chosen

    if not winners:
        return
    whole = led_by(winners[0])
    others = (one for one in winners if one.remedy is not whole[0].remedy)
    rival = next((one for one in others if not one.goes_with(whole[:1])), None)
    lists = [whole, led_by(rival) if rival else [], *(whole[:n] for n in range(2, len(whole)))]
    yield from (Candidate(options) for options in lists if len(options) > 1)


def _free_memory() -> float:
    with suppress(OSError, ValueError):
        found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        free = int(found[1]) * 1024 if found else math.inf
        with suppress(OSError, ValueError):  # no container, or no limit
            free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return free
    return 0
