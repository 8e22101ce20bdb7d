"""Which steps a profile is about: a program can run several loops, in several processes."""

from collections.abc import Sequence
from statistics import median, median_low, quantiles
from typing import NamedTuple

from kernlens.model.steps import Steps
from kernlens.readers.probe.saved import (
    FIRST_STEPS,
    LINES,
    Framework,
    Phase,
    Process,
    StepTime,
    Trace,
)

_STEPS_FOR_A_TAIL = 20
_LIKE_CALLS = 0.25


class Loop(NamedTuple):
    process: Process
    phase: Phase

    @property
    def weight(self) -> tuple[bool, float]:
        """A first call can compile for minutes, and that must not outweigh the loop after it."""
        repeats = self.phase.count > 1
        return repeats, self.phase.total_ms - (self.phase.times[0].ms if repeats else 0)

    @property
    def framework(self) -> Framework:
        return self.process.frameworks[self.phase.framework]

    @property
    def accelerators(self) -> list[str]:
        """The devices, such as `cuda`, on which ops only start their work."""
        named = [name for name in self.framework.devices if name not in ("cpu", "meta")]
        return named or (["GPU"] if any(t.device_kernels for t in self.phase.traces) else [])

    def is_beside(self, other: "Loop") -> bool:
        """Say whether two processes ran the same loop at once, as ranks and workers do."""
        (start, end), (other_start, other_end) = self.phase.window_ms, other.phase.window_ms
        ranks = None not in (self.process.rank, other.process.rank)
        overlap = start <= other_end and other_start <= end
        return self.phase.name == other.phase.name and (ranks or overlap)

    @property
    def timed(self) -> list[StepTime]:
        """The steps that give the step time: warm, whole and untraced, as far as there are any."""
        times = self.phase.times
        if self.phase.count > len(times):  # or the first would count for more than their share
            times = [step for step in times if step.number >= FIRST_STEPS] or times
        times = [step for step in times if step.number >= self.phase.warmup] or times
        times = [step for step in times if step.tracing != LINES] or times
        times = [step for step in times if not step.tracing] or times
        return [step for step in times if not step.partial] or times

    @property
    def median_ms(self) -> float:
        return median(step.ms for step in self.timed)

    @property
    def usual_calls(self) -> int:
        return median_low(step.calls for step in self.timed)

    def has_usual_calls(self, trace: Trace) -> bool:
        """Steps can call their models more or less often, as for answers of different lengths."""
        return abs(trace.calls - self.usual_calls) <= _LIKE_CALLS * self.usual_calls

    @property
    def traces(self) -> list[Trace]:
        """The traced steps that are most like the timed ones."""
        traces = self._usual(self.phase.traces)
        return [trace for trace in traces if trace.tracing != LINES] or traces

    @property
    def line_traces(self) -> list[Trace]:
        """Those that have source lines, the most usual first."""
        traces = [trace for trace in self.phase.traces if trace.tracing == LINES]
        return [*reversed(self._usual(traces)), *traces]

    def _usual(self, traces: list[Trace]) -> list[Trace]:
        traces = [trace for trace in traces if trace.step] or traces
        traces = [trace for trace in traces if trace.whole] or traces
        traces = [trace for trace in traces if self.has_usual_calls(trace)] or traces
        # In `generate`, the call that reads the prompt is unlike those that add a token.
        first: dict[str, int] = {}
        for text, count in self.phase.inputs:
            first[_first(text)] = first.get(_first(text), 0) + count
        usual = next((text for text, n in first.items() if 2 * n > sum(first.values())), None)
        traces = [trace for trace in traces if _first(trace.inputs or "") == usual] or traces
        traces = [trace for trace in traces if not trace.partial] or traces
        return [trace for trace in traces if trace.step >= self.phase.warmup] or traces


def _first(inputs: str) -> str:
    return inputs.partition(", ")[0]


def main_loops(processes: Sequence[Process]) -> tuple[list[Loop], list[Loop]]:
    """Return the loop that took longest, once for each process that ran it; and the others."""
    loops = [Loop(process, phase) for process in processes for phase in process.phases]
    if not loops:
        return [], []
    main = max(loops, key=lambda loop: loop.weight)
    chosen = [loop for loop in loops if loop is main or loop.is_beside(main)]
    others = [loop for loop in loops if not any(loop is one for one in chosen)]
    return sorted(chosen, key=lambda loop: loop.phase.window_ms), others


def steps_of(loops: Sequence[Loop]) -> Steps:
    first = loops[0].phase
    timed = [step for loop in loops for step in loop.timed]
    times = [step.ms for step in timed]
    steps = Steps(
        count=max(first.count - first.warmup, 1),
        warmup=first.warmup,
        median_ms=median(times),
        mean_ms=sum(times) / len(times),
        cold=first.count == 1,
        name=first.name,
        times=[(step.number, step.ms) for step in first.times],
        traced=[step.number for step in first.times if step.tracing],
        inputs=[text for text, _ in first.inputs if text],
        outputs=first.outputs,
    )
    if len(times) >= _STEPS_FOR_A_TAIL:
        steps.p95_ms = quantiles(times, n=20, method="inclusive")[-1]
    traced = [
        step.ms
        for loop in loops
        for step in loop.phase.times
        if step.tracing and step.number in {trace.step for trace in loop.traces if trace.step}
    ]
    if traced and steps.median_ms and not any(step.tracing for step in timed):
        steps.tracing_overhead = median(traced) / steps.median_ms - 1
    return steps
