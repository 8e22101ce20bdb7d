"""A probe's file as a Profile, whose costs are those of one step."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.conditions import Conditions, Recompilation
from kernlens.model.costs import EXEC_TIME, Cost
from kernlens.model.origins import NO_ORIGIN
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Role
from kernlens.model.steps import OUTSIDE, Steps
from kernlens.readers.probe import companions, saved
from kernlens.readers.probe.loops import Loop, main_loops, steps_of
from kernlens.readers.probe.naming import Names
from kernlens.readers.probe.saved import FORMATS
from kernlens.readers.probe.typical import typical_step
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.traces.ort_profile import note_providers
from kernlens.units import amount, counted, percent

DEVICE_FORMAT = "torch-probe-gpu"

_OPENING = re.compile(rb'\s*\{\s*"kernlens_probe"')
_UNEVEN = 1.25
_NOTABLE_SHARE = 0.05
_NAMED_LOOPS = 3


def detect(head: bytes) -> bool:
    return bool(_OPENING.match(head))


def read(source: Source, request: Request) -> Profile:
    processes = saved.processes(source.name, (line for _, line in source.lines()))
    loops, others = main_loops(processes)
    if not loops or loops[0].phase.framework not in FORMATS:
        raise KernlensError(f"{source.name}: it holds no step of a model. Record it again.")
    first = loops[0]
    framework = first.framework
    names = Names(source.name, loops)
    steps = steps_of(loops)
    run = Run(
        steps=steps,
        version=framework.version,
        threads=framework.threads,
        isa=framework.isa,
        interpreter=first.process.interpreter,
        processes=len(loops),
        conditions=_conditions(loops, names),
        models=[(graph.path, graph.optimization) for graph in framework.graphs if graph.path],
        facts=dict(_facts(loops, steps)),
    )
    _add_costs(run, steps, loops, names)
    profile = Profile(source.name, FORMATS[first.phase.framework], [EXEC_TIME], [run])
    profile.caveats += dict.fromkeys(_caveats(loops, others, steps))
    profile.companions += companions.library_calls(first, names, run, source.name, request)
    cpus = run.conditions.usable_cpus
    for library in profile.companions:  # the calls of one process
        library.runs[0].conditions = Conditions(
            run_queue_share=run.conditions.run_queue_share,
            usable_cpus=cpus and cpus / run.processes,
            openmp_runtimes=run.conditions.openmp_runtimes,
        )
    if device := companions.device_work(loops, names, run):
        device.version = run.version
        run.devices = list(companions.timelines(request))
        device.devices = [replace(one, beside_host=True) for one in run.devices]
        profile.companions.append(Profile(source.name, DEVICE_FORMAT, [EXEC_TIME], [device]))
    elif first.accelerators:
        text = (
            f"The model is on {first.accelerators[0]}, whose activity the profiler did not record. "
            "The step time holds, but an op's time is only that of starting its work, or of "
            "waiting for earlier work."
        )
        profile.caveats.append(Caveat("asynchronous", None, text))
    if first.phase.framework == "ort":
        profile.caveats += note_providers(run, source.name)
    for companion in profile.companions:
        companion.runs[0].steps = steps
        companion.runs[0].conditions.warmed_up = any(trace.step for trace in first.line_traces)
    return profile


def _add_costs(run: Run, steps: Steps, loops: Sequence[Loop], names: Names) -> None:
    """Ranks run their steps side by side, so the job's step is their mean and not their sum."""
    each = [p for loop in loops if (p := typical_step(loop, names.kernel, steps.median_ms))]
    in_ops = 0.0
    for parts in each:
        for (place, kernel), part in parts.items():
            ms, calls = part.ms / len(each), part.calls / len(each)
            run.cost(EXEC_TIME, kernel).add_bulk(ms, calls)
            run.cost_from(names.origin(place), kernel).add_bulk(ms, calls)
            if kernel.role is not Role.OVERHEAD:
                in_ops += ms
            if part.inclusive_ms:
                whole = run.inclusive.setdefault(kernel, Cost())
                whole.add_bulk(max(part.inclusive_ms / len(each), ms), calls)
    if each:
        steps.in_ops = in_ops / steps.median_ms if steps.median_ms else None
        return
    timed = [step for loop in loops for step in loop.timed]
    inside = min(median(step.in_calls_ms for step in timed), steps.median_ms)
    for kernel, ms in (
        (names.untraced, inside),
        (names.kernel(OUTSIDE, ""), steps.median_ms - inside),
    ):
        run.cost(EXEC_TIME, kernel).add_bulk(ms)
        run.cost_from(NO_ORIGIN, kernel).add_bulk(ms)


def _conditions(loops: Sequence[Loop], names: Names) -> Conditions:
    conditions = Conditions()
    for loop in loops:
        framework = loop.framework
        conditions.merge(
            Conditions(
                recorded_gradients=[names.origin(place) for place in framework.gradient_layers],
                trains=framework.trains,
                recompilations=[
                    Recompilation(names.origin(found.place), found.count, found.ms)
                    for found in framework.recompilations
                ],
                step_cpu_ms=median(step.cpu_ms for step in loop.timed),
                run_queue_share=loop.process.run_queue_share,
                usable_cpus=loop.process.usable_cpus,
                onednn_enabled=framework.onednn_enabled,
                loader_workers=framework.loader_workers,
                openmp_runtimes=loop.process.openmp_runtimes,
                warmed_up=loop.phase.warmup > 0,
            )
        )
    if conditions.step_cpu_ms is None:
        conditions.step_cpu_ms = median(step.cpu_ms for step in loops[0].timed)
    return conditions


def _facts(loops: Sequence[Loop], steps: Steps) -> Iterator[tuple[str, str]]:
    phase = loops[0].phase
    step = f"one call of {phase.name} to the next"
    if steps.inputs:
        step += f", on {steps.inputs[0]}"
    if phase.distinct_inputs > 1:
        step += f" and {counted(phase.distinct_inputs - 1, 'other shape')}"
    yield "step", step
    if len(loops) > 1:
        each = ", ".join(amount(loop.median_ms) for loop in loops[:8])
        yield "rows", f"the mean of the processes, whose steps took {each} ms"
    if any("Dynamo" in op for trace in loops[0].traces for op, _ in trace.ops):
        yield "torch.compile", "what it compiled is one layer, on the line that calls it"
    if (paused := loops[0].process.paused_ms) > max(_NOTABLE_SHARE * phase.total_ms, 100):
        yield "probe", f"{paused / 1000:.1f} s between steps, which the program's own clock sees"


def _occasional_call(loop: Loop) -> Caveat | None:
    """Name a costly model that a median step does not call, such as the encoder of `generate`."""
    later_steps, loop_ms = loop.phase.count - 1, loop.weight[1]
    rare = [(ms, name, n) for name, (n, ms) in loop.phase.callers.items() if 2 * n < later_steps]
    ms, name, count = max(rare, default=(0, "", 0))
    if not loop_ms or ms <= _NOTABLE_SHARE * loop_ms:
        return None
    return Caveat.of(
        "occasional-call",
        None,
        "{name} took {share} of the loop's time, but ran in only {count} of {steps}, so a median "
        "step leaves it out. --step {name} starts a step at each of its calls.",
        name=name,
        share=percent(ms / loop_ms),
        count=count,
        steps=counted(later_steps, "step"),
    )


def _caveats(loops: Sequence[Loop], others: Sequence[Loop], steps: Steps) -> Iterator[Caveat]:
    for loop in (*loops, *others):
        yield from (Caveat(kind, None, text) for kind, text in loop.process.notes.items())
    first = loops[0]
    traces = first.traces
    if not traces and not first.process.notes:
        text = "No step could be traced, so there is only the step's time. Run more steps."
        yield Caveat("untraced", None, text)
    elif traces and not steps.cold and not traces[0].step:
        text = "Only the first step was traced, and it was cold. Run 10 or more steps."
        yield Caveat("cold-trace", None, text)
    elif traces and not traces[0].whole:
        text = "Only the start of each step could be traced. The rows are scaled up from that."
        yield Caveat("partial-trace", None, text)
    elif traces and not first.has_usual_calls(traces[0]):
        yield Caveat.of(
            "unusual-trace",
            None,
            "A median step makes {usual}, but the rows are scaled from steps that made {traced}. "
            "Run more steps, or inputs that are more alike.",
            usual=counted(first.usual_calls, "model call"),
            traced=" or ".join(map(str, sorted({trace.calls for trace in traces}))),
        )
    if any(step.tracing for step in first.timed) and not steps.cold:
        text = "Every step was traced, which slows it. Run 10 or more steps for a true step time."
        yield Caveat("all-traced", None, text)
    if occasional := _occasional_call(first):
        yield occasional
    elif steps.mean_ms and steps.mean_ms > _UNEVEN * steps.median_ms + 1:
        yield Caveat.of(
            "uneven-steps",
            None,
            "Some steps took far longer than the rest: the mean is {mean} ms and the median "
            "{median} ms. The rows are those of a median step.",
            mean=amount(steps.mean_ms),
            median=amount(steps.median_ms),
        )
    shown_ms = sum(loop.weight[1] for loop in loops)
    notable = [
        loop
        for loop in others
        if loop.weight > (True, _NOTABLE_SHARE * shown_ms) and not loop.phase.absorbed
    ]
    if notable:
        notable.sort(key=lambda loop: loop.weight, reverse=True)
        yield Caveat.of(
            "other-loops",
            None,
            "This is the program's longest loop. It also ran {loops}. --step NAME chooses another.",
            loops=", ".join(
                f"{counted(loop.phase.count, 'step')} of {loop.phase.name} "
                f"({amount(loop.weight[1])} ms)"
                for loop in notable[:_NAMED_LOOPS]
            ),
        )
