"""One typical step out of a few traced ones, with rows that add up to an untraced step."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from kernlens.model.sites import Kernel, Role
from kernlens.readers.probe.loops import Loop
from kernlens.readers.probe.saved import LINES, Place, Trace

# What it costs each profiler to record an event: at least, at most as a rule, and at most after an
# op that has emptied the caches. Beyond these, a difference between traced and untraced steps is
# the machine's noise, which falls on every row.
_EVENT_MS = {"torch": (0.001, 0.003, 0.015), "ort": (0.005, 0.03, 0.03)}
_UNSURE_SHARE = 0.4
_MOST_DEDUCTED = 0.9
_SPIKE = 2
_ENOUGH_TRACES = 3

KernelOf = Callable[[str, str], Kernel]


class Key(NamedTuple):
    place: Place
    kernel: Kernel


@dataclass(slots=True)
class Part:
    calls: float = 0
    ms: float = 0
    children: float = 0
    inclusive_ms: float = 0

    def scale(self, factor: float) -> None:
        self.ms *= factor
        self.inclusive_ms *= factor


Parts = dict[Key, Part]


def typical_step(loop: Loop, kernel_of: KernelOf, step_ms: float) -> Parts:
    traces = loop.traces
    parts = _undisturbed([_parts(trace, kernel_of) for trace in traces])
    if not parts:
        return {}
    line_traces = [_parts(trace, kernel_of) for trace in loop.line_traces]
    waits = loop.accelerators or loop.process.rank  # a slower step does shorten those
    if traces[0].tracing != LINES and len(traces) < _ENOUGH_TRACES and not waits:
        _cut_spikes(parts, line_traces)
    timed = loop.timed
    in_calls = min(median(step.in_calls_ms / step.ms if step.ms else 0 for step in timed), 1)
    whole = all(trace.whole for trace in traces)
    inside = {key: part for key, part in parts.items() if key.place.in_call}
    outside = {key: part for key, part in parts.items() if not key.place.in_call}
    # Apart, because a wait for data does not grow when the model has a slow moment.
    groups = [(inside, in_calls), (outside, 1 - in_calls)]
    if not (whole and all(_total(group) for group, _ in groups)):
        groups = [(parts, 1.0)]
    corrects = not any(step.tracing for step in timed)
    event_ms = _EVENT_MS.get(loop.phase.framework) if traces[0].tracing != LINES else None
    if corrects and event_ms:
        traced_ms = median(sum(row.ms for row in trace.rows) for trace in traces)
        _deduct_events(parts, traced_ms - loop.median_ms, *event_ms)
    for group, share in groups:
        if corrects and not event_ms:
            _deduct_lines(group, _total(group) - share * loop.median_ms)
        factor = share * step_ms / (_total(group) or 1)
        for part in group.values():
            part.scale(factor)
    if traces[0].tracing != LINES and line_traces:
        parts = _with_lines(parts, line_traces)
    return parts


def _total(parts: Parts) -> float:
    return sum(part.ms for part in parts.values())


def _parts(trace: Trace, kernel_of: KernelOf) -> Parts:
    parts: Parts = defaultdict(Part)
    kernels = [kernel_of(*op) for op in trace.ops]
    for row in trace.rows:
        part = parts[Key(trace.places[row.place], kernels[row.op])]
        part.calls += row.calls
        part.ms += row.ms
        part.children += row.children
        part.inclusive_ms += row.inclusive_ms
    return parts


def _undisturbed(traces: Sequence[Parts]) -> Parts:
    """Give each op of each layer one of its lowest times, since an interruption only adds.

    Its shapes may differ from step to step. They share that time as they did in all the traces.
    """
    times: dict[Hashable, list[float]] = defaultdict(lambda: [0.0] * len(traces))
    mean: Parts = defaultdict(Part)
    for number, parts in enumerate(traces):
        for key, part in parts.items():
            times[key.place, key.kernel.op][number] += part.ms
            total = mean[key]
            total.calls += part.calls
            total.ms += part.ms
            total.children += part.children
            total.inclusive_ms += part.inclusive_ms
    for key, part in mean.items():
        each = times[key.place, key.kernel.op]
        ran = sorted(ms for ms in each if ms)
        part.scale(ran[len(ran) // 8] * len(ran) / sum(ran) / len(traces) if ran else 0)
        part.calls /= len(traces)
        part.children /= len(traces)
    return dict(mean)


def _cut_spikes(parts: Parts, line_traces: Sequence[Parts]) -> None:
    """Following lines only slows an op, so one that was far quicker then has been interrupted."""
    for trace in line_traces:
        seen: Parts = defaultdict(Part)
        for key, part in trace.items():
            total = seen[Key(key.place.without_line, key.kernel)]
            total.calls += part.calls
            total.ms += part.ms
        for key, part in parts.items():
            if (other := seen.get(key)) and other.calls and part.calls:
                most = other.ms / other.calls * part.calls
                if part.ms > _SPIKE * most:
                    part.scale(most / part.ms)


def _deduct_events(parts: Parts, excess_ms: float, least: float, usual: float, most: float) -> None:
    """Recording an event takes time from what holds it. Left in, it would pass for Python's."""
    gaps = [part for key, part in parts.items() if key.kernel.role is Role.OVERHEAD]
    ops = [part for key, part in parts.items() if key.kernel.role is not Role.OVERHEAD]
    for part in ops:
        taken = min(least * part.children, _MOST_DEDUCTED * part.ms)
        part.ms -= taken
        excess_ms -= taken
    each = min(max(excess_ms / (sum(part.children for part in gaps) or 1), least), most)
    for part in gaps:
        # Noise can pass for this cost, and must not wipe out a loop of tiny ops.
        limit = max(usual * part.children, _UNSURE_SHARE * part.ms)
        part.ms -= min(each * part.children, limit, _MOST_DEDUCTED * part.ms)


def _deduct_lines(parts: Parts, excess_ms: float) -> None:
    """Following lines slows only Python."""
    gaps = {key: part for key, part in parts.items() if key.kernel.role is Role.OVERHEAD}
    share = min(max(excess_ms, 0) / (_total(gaps) or 1), _MOST_DEDUCTED)
    for part in gaps.values():
        part.ms *= 1 - share


def _with_lines(parts: Parts, traces: Sequence[Parts]) -> Parts:
    """Share each row among the lines that asked for its like in a step traced for lines."""
    lines: dict[Hashable, dict[Place, Part]] = {}
    for trace in reversed(traces):  # so that the first has the last word
        found: dict[Hashable, dict[Place, Part]] = defaultdict(lambda: defaultdict(Part))
        for key, part in trace.items():
            for likeness in _likenesses(key):
                found[likeness][key.place].ms += part.ms
                found[likeness][key.place].calls += part.calls
        lines |= found
    shared: Parts = {}
    for key, part in parts.items():
        places = next((lines[like] for like in _likenesses(key) if like in lines), {})
        ms, calls = (sum(getattr(p, name) for p in places.values()) for name in ("ms", "calls"))
        if not ms:
            shared[key] = part
        for place, own in places.items() if ms else ():
            piece = shared[Key(place, key.kernel)] = replace(part)
            piece.calls = part.calls * own.calls / calls if calls else part.calls / len(places)
            piece.scale(own.ms / ms)
    return shared


def _likenesses(key: Key) -> Iterator[Hashable]:
    yield key.place.without_line, key.kernel
    yield key.place.without_line, key.kernel.op
