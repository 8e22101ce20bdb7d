"""A round by turns: a fresh pair of launches, which gives one observation of their ratio."""

import math
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from kernlens.errors import KernlensError
from kernlens.experiments.arms import Arm
from kernlens.experiments.turns.luck import faults_are_luck
from kernlens.experiments.turns.match import Match, Rules
from kernlens.experiments.turns.timings import Paired
from kernlens.model.profile import Profile
from kernlens.readers import turns
from kernlens.units import amount, counted

# The shorter the turns, the less the machine's speed changes between the two sides' steps.
_TURN_MS = 40
_COLD = 1.02
_TURNS_FOR_COLDNESS = 15
_FEWEST_TURNS = 4
_LEAST_SECONDS = 3.0
_SHORTEST_OPENING = 3
_MOST_TRACED = 10
_TRACED_MS = 400
_BUSY_EFFORT = 1.7
_ROUNDS_IN_MAX_TIME = 20
_BUSY = 0.05
_CROWDED = 0.2
_ALLOCATOR = ("MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD")


class NoTurns(Exception):
    """The programs can't take turns. The message says why, as a clause."""

    def __init__(self, why: str, cause: KernlensError | None = None) -> None:
        super().__init__(why)
        self.cause = cause


@dataclass
class Pairs:
    arms: Sequence[Arm]
    steps: int | None = None
    """How many to measure in each launch. By default, as long as starting takes."""
    timeout: float | None = None
    seconds: float | None = None
    """How long to take turns in a round. With it, only `timeout` limits a launch."""
    settings_differ: bool = False
    """The sides' threads and allocators may be the very thing to measure."""
    endless: bool = False
    """The programs repeat one step for ever, so ending them early leaves nothing out."""
    traces: bool = True
    """Without it, only the step is compared, and not its layers."""
    measured: list[Paired] = field(default_factory=list, init=False)
    opening_seconds: list[list[float]] = field(default_factory=list, init=False)
    crowded: bool = field(default=False, init=False)
    """Whether several threads of a program have had to wait for cores."""
    _rules: Rules = field(default=Rules(), init=False)
    _ran_out: dict[str, int] = field(default_factory=dict, init=False)
    _ended_early: bool = field(default=False, init=False)
    _reach: int = field(default=0, init=False)
    _waited: bool = field(default=False, init=False)
    _keeps_heaps: bool = field(default=False, init=False)
    _coldness: tuple[list[float], ...] = field(default_factory=lambda: ([], []), init=False)

    def round(self, order: Sequence[int], max_time: float | None) -> list[Profile]:
        """Whatever goes wrong, the recordings are left with whole pairs, and a failed launch."""
        max_time = None if self.seconds else max_time
        deadline = time.monotonic() + (max_time or math.inf)
        rules = self._rules if self.traces else Rules(_SHORTEST_OPENING, range(0))
        rules = replace(rules, turn_ms=_TURN_MS, settles=self._must_settle())
        match = Match(self.arms, replace(rules, timeout=self.timeout, deadline=deadline))
        before = [len(arm.recorder.entries) for arm in self.arms]
        try:
            with match:
                paired = self._play(match, order, max_time)
            self._record(paired)
        except BaseException:
            for arm, player, count in zip(self.arms, match.players, before, strict=True):
                if len(arm.recorder.entries) > count and not player.failed:
                    arm.recorder.discard_last()
            raise
        launched = [arm.read_last() for arm in self.arms]
        for profile in () if self.traces else launched:
            profile.caveats = [one for one in profile.caveats if one.kind != "untraced"]
        self._learn(match, paired)
        return launched

    def _must_settle(self) -> bool:
        """A turn's first step is left out until it is seen to be as quick as the next."""
        return any(
            len(ratios) < _TURNS_FOR_COLDNESS or statistics.median(ratios) > _COLD
            for ratios in self._coldness
        )

    def _play(self, match: Match, order: Sequence[int], max_time: float | None) -> Paired:
        for side in order:
            if not match.open(side):
                raise self._too_few(match, side)
        starting = sum(player.opening_seconds for player in match.players)
        seconds = min(max(_LEAST_SECONDS, starting), (max_time or math.inf) / _ROUNDS_IN_MAX_TIME)
        until = time.monotonic() + (self.seconds or seconds)
        if self._keeps_heaps:
            match.keep_heaps()
        while match.can_go_on and not self._has_enough(match, until):
            match.turn(self.steps and self._steps_left(match))
            self._watch_faults(match)
        for side in order:
            match.end(side)
        if paired := match.paired(1, self.settings_differ):
            return paired
        raise self._too_few(match, 0 if match.players[0].ran_out else 1)

    def _watch_faults(self, match: Match) -> None:
        if self._keeps_heaps or self.settings_differ:
            return
        environments = [arm.command.environment() for arm in self.arms]
        chosen = any(name.startswith(_ALLOCATOR) for one in environments for name in one)
        if not chosen and faults_are_luck(*(player.timings for player in match.players)):
            self._keeps_heaps = True
            match.keep_heaps()

    def _steps_left(self, match: Match) -> int:
        return max(self.steps or 0, 2) - len(match.players[0].timings)

    def _has_enough(self, match: Match, until: float) -> bool:
        if self.steps:
            return self._steps_left(match) <= 0
        if self._rules.traced.start:  # it goes on until the traced steps
            return False
        # In twos, so that each side goes first equally often.
        return match.turns >= _FEWEST_TURNS and not match.turns % 2 and time.monotonic() > until

    def _too_few(self, match: Match, side: int) -> Exception:
        player = match.players[side]
        many = "no" if player.stepless else "too few"
        if self.measured:
            text = f"It took {many} steps, though its earlier launches took more."
            return player.arm.failure(KernlensError(text))
        return NoTurns(f"{player.arm.title} has {many} steps", player.stepless)

    def _record(self, paired: Paired) -> None:
        pair = os.urandom(8).hex()
        for arm, times in zip(self.arms, (paired.old, paired.new), strict=True):
            measured = turns.Measured(
                pair=pair,
                count=len(times),
                warmup=paired.first,
                mean_ms=statistics.fmean(times),
                median_ms=statistics.median(times),
                p95_ms=statistics.quantiles(times, n=20, method="inclusive")[-1],
                less_waiting=paired.less_waiting,
            )
            arm.recorder.entries[-1].details[turns.DETAIL] = msgspec.to_builtins(measured)
            arm.recorder.save()

    def _learn(self, match: Match, paired: Paired) -> None:
        self.measured.append(paired)
        self.opening_seconds.append([player.opening_seconds for player in match.players])
        self._ended_early |= not any(player.ran_out for player in match.players)
        self._reach = max(self._reach, max(match.players[0].timings) + 1)
        self._waited |= match.waiting_share > _BUSY
        steps = match.players[0].timings.values()
        is_threaded = sum(step.alone for step in steps) < len(steps) / 2
        self.crowded |= is_threaded and match.waiting_share > _CROWDED
        for player, coldness in zip(match.players, self._coldness, strict=True):
            coldness.extend(player.coldness)
            if player.ran_out:
                self._ran_out[player.arm.title] = max(player.timings, default=0) + 2
        if self.traces and len(self.measured) == 1:
            self._rules = self._later_rules(match, paired)

    def _later_rules(self, match: Match, paired: Paired) -> Rules:
        """Once it is known how many steps there are, trace more of them, for surer layers."""
        seen = min(max(player.timings) + 1 for player in match.players)
        # On a busy machine it takes more tries for each op to get through undisturbed.
        effort = _BUSY_EFFORT if match.waiting_share > _CROWDED else 1
        affordable = 2 + round(effort * _TRACED_MS / statistics.median(paired.old + paired.new))
        spare = seen // 3 if self._ran_out else seen
        count = max(min(affordable, spare, round(effort * _MOST_TRACED)), _SHORTEST_OPENING)
        # Tracing leaves its mark on the heap, which can change a step's page faults. So it comes
        # last where it can: ONNX Runtime traces only from the start.
        may_wait = all(
            player.has_one_loop and player.arm.recorder.entries[-1].collector == "torch"
            for player in match.players
        )
        if may_wait and not self.steps and seen >= 4 * count:
            return Rules(_SHORTEST_OPENING, range(seen - count, seen))
        return Rules(count, range(count))

    def notes(self) -> Iterator[str]:
        steps = sum(len(paired.old) for paired in self.measured)
        text = f"The two sides took turns, for {counted(steps, 'measured step')} each."
        if self._ended_early and not self.endless:
            text += f" Launches were ended early, so this covers their first {self._reach:,} steps."
        yield text
        if len(self._ran_out) == 1 and not self._ended_early:
            ((title, count),) = self._ran_out.items()
            yield f"Only steps that both sides ran are compared: {title} ends after about {count}."
        if self._keeps_heaps:
            yield (
                "Page faults came and went with the layout of the heap, so both sides were made "
                "to keep the memory that they free. --no-turns leaves them as they are."
            )
        if self._waited:
            less = sum(paired.less_waiting for paired in self.measured)
            if less == len(self.measured):
                yield (
                    "The machine was busy. Time spent waiting for a core is left out of the step. "
                    "A layer's share is rougher, and is too high if its ops are long."
                )
            else:
                yield (
                    "Threads waited for cores, which may be the program's own doing, so that "
                    f"time is counted{' in some launches' if less else ''}."
                )
        for side, arm in enumerate(self.arms):
            compiling = statistics.fmean(paired.compiling_ms[side] for paired in self.measured)
            if compiling > statistics.fmean(p.compiling_ms[1 - side] for p in self.measured):
                yield (
                    f"A few steps in which {arm.title} compiled are left out: they took "
                    f"{amount(compiling)} ms a launch."
                )
