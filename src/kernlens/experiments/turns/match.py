"""One launch of each of several programs, which take turns at the same steps."""

import itertools
import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

from kernlens.analysis.significance import balanced_order
from kernlens.errors import KernlensError
from kernlens.experiments.arms import Arm
from kernlens.experiments.turns.luck import hold_scraps
from kernlens.experiments.turns.player import Limit, Player
from kernlens.experiments.turns.timings import Paired, pair

# A turn on a GPU ends by waiting for it, which the program would not do.
_DEVICE_TURN_MS = 400
# A turn's first steps refill the caches and wake the threads. In a long step that is nothing.
_SETTLING_MS = 15
_LONG_STEP_MS = 200
_PATIENCE = 20
_TURN_SECONDS = 60
_OPENING_SECONDS = 300


@dataclass(frozen=True)
class Rules:
    opening: int = 5
    """The steps that each program runs alone, to warm up."""
    traced: range = range(5)
    """Either the opening, or steps that come after all the turns."""
    timeout: float | None = None
    """The longest that a start or a turn may take. By default it follows the other side's."""
    deadline: float = math.inf
    """By `time.monotonic()`: when a program that is still held up is ended."""
    turn_ms: float = 150
    settles: bool = True
    """Whether a turn's first steps are left out."""


class Match:
    """The first arm is the baseline. With `on_failure`, the others may fail without ending it."""

    def __init__(
        self,
        arms: Sequence[Arm],
        rules: Rules,
        on_failure: Callable[[int, KernlensError], None] | None = None,
    ) -> None:
        self.players = [Player(arm) for arm in arms]
        self.turns = 0
        self._since = 0
        self._rules, self._on_failure = rules, on_failure
        self._orders = itertools.cycle(balanced_order(len(arms), 2 * len(arms)))
        self._random = random.Random()
        self._longest_turn = 0.0
        self._cpu: int | None = None

    def __enter__(self) -> Self:
        hold_scraps()
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for player in self.players:
                stack.callback(player.close)

    def open(self, side: int, patience: float | None = None) -> bool:
        """Start one program, and say whether it has steps left.

        They start one after the other, since both may write the same file as they set up.
        """
        longest = max(player.opening_seconds for player in self.players)
        usual = max(_OPENING_SECONDS, _PATIENCE * longest) if longest else math.inf
        with self._guarded(side) as player:
            player.open(self._rules.opening, self._rules.traced, self._limit(patience or usual))
        return self.players[side].playing

    @property
    def can_go_on(self) -> bool:
        playing = self.players[0].playing and any(player.playing for player in self.players[1:])
        return playing and self.players[0].following + 1 < self._last

    @property
    def _last(self) -> int:
        """The step before which the turns end."""
        return self._rules.traced.start or sys.maxsize

    @property
    def waiting_share(self) -> float:
        """The part of the baseline's steps in which it waited for a core."""
        steps = self.players[0].timings.values()
        whole = sum(step.wall_ms for step in steps)
        return 1 - sum(step.own_ms or step.wall_ms for step in steps) / whole if whole else 0

    def turn(self, most: int | None = None) -> None:
        """Give each program a turn, with at most `most` measured steps."""
        playing = [side for side in next(self._orders) if self.players[side].playing]
        start = max(self._rules.opening, *(self.players[side].following for side in playing))
        step_ms = max(statistics.median(self._step_ms(side) for side in playing), 0.01)
        settles = self._rules.settles and step_ms <= _LONG_STEP_MS
        settling = math.ceil(_SETTLING_MS / step_ms) if settles else 0
        on_device = any(player.on_device for player in self.players)
        steps = max((_DEVICE_TURN_MS if on_device else self._rules.turn_ms) / step_ms, 1)
        # Turns of one length could leave out the very step that stalls, every time.
        length = round(steps * self._random.uniform(0.7, 1.8) if settling else steps)
        # The program may have few steps, so turns grow with the number that it has shown.
        settling = min(settling, max(start // 8, 1))
        settling = min(settling, self._last - start - 1)
        length = min(length, most or length, start, self._last - start - settling)
        self.turns += 1
        for side in playing:
            self._play(side, start + settling, start + settling + length)

    def paired(self, side: int, threads_may_differ: bool = False) -> Paired | None:
        old, new = self.players[0], self.players[side]
        alike = old.threads == new.threads and not threads_may_differ
        later = {number: step for number, step in old.timings.items() if number >= self._since}
        enough = len(later) >= max(len(old.timings) / 3, 2)
        return pair(later if enough else old.timings, new.timings, alike)

    def keep_heaps(self) -> None:
        """From now on all keep the memory they free. Earlier steps count only if few follow."""
        self._since = max(player.following for player in self.players) + 1
        for player in self.players:
            player.keeps_heap = True

    def end(self, side: int) -> None:
        with self._guarded(side) as player:
            limit = self._limit(_OPENING_SECONDS)
            if player.playing and self._rules.traced.start:
                player.play(None, self._rules.traced.stop, self.turns, None, limit)
            player.end(limit)

    def _step_ms(self, side: int) -> float:
        player = self.players[side]
        recent = itertools.islice(reversed(player.timings.values()), 20)
        return statistics.median([t.own_ms or t.wall_ms for t in recent] or [player.last_ms])

    def _play(self, side: int, first: int, until: int) -> None:
        limit = self._limit(max(_TURN_SECONDS, _PATIENCE * self._longest_turn))
        started = time.monotonic()
        with self._guarded(side) as player:
            cpu = None if player.cpu is None else self._cpu
            player.play(first, until, self.turns, cpu, limit)
            self._cpu = player.cpu
            self._longest_turn = max(self._longest_turn, time.monotonic() - started)

    def _limit(self, usual: float) -> Limit:
        slowest_step = max(player.last_ms for player in self.players) / 1000
        seconds = self._rules.timeout or max(usual, _PATIENCE * slowest_step)
        left = max(self._rules.deadline - time.monotonic(), 1)
        if left < seconds:
            return Limit(left, "That used up --max-time. If it is only slow, allow more time.")
        return Limit(seconds, "If it is only slow, pass a longer --timeout.")

    @contextmanager
    def _guarded(self, side: int) -> Iterator[Player]:
        try:
            yield self.players[side]
        except KernlensError as error:
            if not side or self._on_failure is None:
                raise
            self.players[side].close()
            self._on_failure(side, error)
