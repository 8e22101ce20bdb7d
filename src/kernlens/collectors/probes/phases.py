"""Which call starts a step, and the steps that each such call has started."""

from __future__ import annotations

import json
import weakref
from typing import Any

from .records import LINES, Step

# What has the best claim to start a step. A helper is a module with no weights, such as a loss.
HELPER, MODEL, OPTIMIZER, NAMED = range(4)

_LONGEST_CYCLE = 32
_LOST_AFTER = 256
_MOST_NAMES = 1024
_FIRST_STEPS = 64
_SAMPLED_STEPS = 512
_KEPT_TRACES = 9
_MOST_INPUTS = 1000
_MOST_CALLERS = 64
_SLOW_START = 1.3


def unique_name(taken: dict[str, Any], base: str, owner: Any) -> str:
    """Number a name that a living object has. A model that is made anew gets its old name."""
    name, number = base, 1
    while name in taken and (holder := taken[name]()) is not None and holder is not owner:
        number += 1
        name = f"{base}_{number}"
    taken[name] = weakref.ref(owner)
    return name


class Cycle:
    """Follows the outermost calls, and chooses the one that starts each step: the anchor.

    In a loop over several models, that is the one that recurs least often, so that a step is the
    whole cycle. A model that is called only once, or only now and then, is not in the cycle.
    """

    def __init__(self) -> None:
        self.anchor: str | None = None
        self.absorbs_last = False
        """The step that has just started will contain calls of the last anchor."""
        self._rank = -1
        self._step = 0
        self._in_step: dict[str, int] = {}
        self._seen_in: dict[str, list[int]] = {}
        """For each other name, the last few steps in which it was called."""
        self._members: set[str] = set()
        self._first_updates: set[str] | None = set()
        """The optimizers so far, until one of them updates for a second time."""

    @property
    def ends_with_anchor(self) -> bool:
        """An optimizer ends its step, so what follows the last update is no step."""
        return self._rank == OPTIMIZER

    def starts_step(self, name: str, rank: int) -> bool:
        ends_round = rank == OPTIMIZER and self._is_first_update(name)
        if name == self.anchor:
            self.absorbs_last = False
            if self._in_step:
                self._members.update(self._in_step)
        elif (ends_round and rank == self._rank) or self._takes_over(name, rank):
            self._members = {self.anchor} if self.anchor and self._recurs(name) else set()
            self.absorbs_last = bool(self._members) or (
                rank > self._rank and self._step < _LOST_AFTER
            )
            self.anchor, self._rank = name, rank
            self._seen_in.pop(name, None)
        else:
            return False
        self._step += 1
        self._in_step.clear()
        return True

    def _is_first_update(self, name: str) -> bool:
        """The last of several optimizers ends the step, or a graph could span two, as in a GAN."""
        if self._first_updates is None or name in self._first_updates:
            self._first_updates = None
            return False
        self._first_updates.add(name)
        return True

    def _takes_over(self, name: str, rank: int) -> bool:
        if rank > self._rank:
            return True
        if rank < min(MODEL, self._rank) or self._rank == NAMED:
            return False
        if len(self._seen_in) > _MOST_NAMES:
            self._seen_in.clear()
        calls = self._in_step[name] = self._in_step.get(name, 0) + 1
        if rank < self._rank:
            return calls > _LOST_AFTER
        if calls == 1:
            self._seen_in[name] = [*self._seen_in.get(name, ())[-2:], self._step]
            return self._recurs(name)
        return name not in self._members or calls > _LOST_AFTER

    def _recurs(self, name: str) -> bool:
        """Say whether it comes back regularly, but less often than the anchor."""
        steps = self._seen_in.get(name, ())
        gaps = [later - earlier for earlier, later in zip(steps, steps[1:])]
        return len(gaps) == 2 and all(1 < gap <= _LONGEST_CYCLE for gap in gaps)


class Phase:
    """The steps of one anchor. Its size is bounded, however many there are."""

    def __init__(self, name: str, rank: int, framework: str) -> None:
        import random

        self.name, self.rank, self.framework = name, rank, framework
        self.absorbed = False
        """Its calls turned out to be a part of another phase's steps."""
        self.count = 0
        self.total_ms = 0.0
        self.traced = 0
        self.window_ms: list[float] = []
        """Since the epoch: when its first step that is not cold began, and its last one ended."""
        self.inputs: dict[tuple[Any, ...], list[Any]] = {}
        """For some shapes, their text and how many steps had them."""
        self.outputs: dict[str, None] = {}
        self._callers: dict[str, tuple[int, float]] = {}
        """For each model: how many steps after the first called it, and the ms of its calls."""
        self._random = random.Random(0)
        self._times: list[tuple[int, float, float, float, str | None, bool, int]] = []
        self._traces: dict[int, str] = {}
        self._lines: list[str] = []

    def add(self, step: Step) -> None:
        self.count += 1
        self.total_ms += step.ms
        if step.outputs and len(self.outputs) < _KEPT_TRACES:
            self.outputs[step.outputs] = None
        for name, ms in step.callers.items() if step.number else ():
            steps, total = self._callers.get(name, (0, 0.0))
            if steps or len(self._callers) < _MOST_CALLERS:
                self._callers[name] = steps + 1, total + ms
        times = step.ms, step.in_calls_ms, step.cpu_ms
        row = (step.number, *times, step.tracing, step.partial, step.calls)
        if len(self._times) < _FIRST_STEPS + _SAMPLED_STEPS:
            self._times.append(row)
        elif (slot := int(self._random.random() * (self.count - _FIRST_STEPS))) < _SAMPLED_STEPS:
            self._times[_FIRST_STEPS + slot] = row

    def count_inputs(self, shapes: tuple[Any, ...], text: Any) -> str:
        known = self.inputs.get(shapes)
        if known is None:
            known = [text(shapes), 0]
            if len(self.inputs) < _MOST_INPUTS:
                self.inputs[shapes] = known
        known[1] += 1
        return str(known[0])

    def add_trace(self, step: Step, trace: dict[str, Any]) -> None:
        self.traced += 1
        about = {"step": step.number, "tracing": step.tracing, "inputs": step.inputs}
        about |= {"partial": step.partial, "calls": step.calls}
        text = json.dumps(about | trace, separators=(",", ":"))
        if step.tracing == LINES:
            self._lines = [*self._lines[-1:], text]
            return
        self._traces[step.number] = text
        if len(self._traces) > _KEPT_TRACES:  # thin them where they are densest
            numbers = sorted(self._traces)
            around = zip([0, *numbers], numbers, numbers[1:])
            del self._traces[min(around, key=lambda three: three[2] - three[0])[1]]

    def warmup(self) -> int:
        """Count the first step, and those after it that are still far slower than the rest."""
        untraced = [row[:2] for row in self._times if row[0] and not row[4] and not row[5]]
        count = min(1, self.count - 1)
        if len(untraced) > 2:
            usual = sorted(ms for _, ms in untraced)[len(untraced) // 2]
            for number, ms in untraced:
                if ms < _SLOW_START * usual or number >= min(self.count // 2, _FIRST_STEPS):
                    break
                count = number + 1
        return count

    def as_json(self) -> str:
        inputs = sorted(self.inputs.values(), key=lambda known: -known[1])
        fields = {
            "name": self.name,
            "rank": self.rank,
            "framework": self.framework,
            "count": self.count,
            "warmup": self.warmup(),
            "absorbed": self.absorbed,
            "total_ms": self.total_ms,
            "traced": self.traced,
            "window_ms": self.window_ms,
            "distinct_inputs": len(inputs),
            "inputs": inputs[:32],
            "outputs": list(self.outputs),
            "callers": self._callers,
            "times": [
                (number, round(ms, 5), round(inside, 5), round(cpu, 4), *rest)
                for number, ms, inside, cpu, *rest in sorted(self._times)
            ],
        }
        traces = ",".join((*self._lines, *self._traces.values()))
        return f'{json.dumps(fields, separators=(",", ":"))[:-1]},"traces":[{traces}]}}'
