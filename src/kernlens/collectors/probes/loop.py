"""The program's loop: times each step, has some traced, and saves the result."""

from __future__ import annotations

import atexit
import json
import os
import re
import sys
import threading
import time
from contextlib import suppress
from time import perf_counter, process_time
from typing import Any, NoReturn, Protocol

from .extension import Extension
from .phases import HELPER, MODEL, Cycle, Phase
from .records import Row, Step, shapes_of, shapes_text, tables

_MOST_PHASES = 16
_DESCRIBED_STEPS = 4
_SAVE_SECONDS = (0.5, 10.0)


class Tracer(Protocol):
    """A framework's way to trace a step. It hands what it finds to `Loop.add_trace`."""

    name: str

    def plan(self, phase: Phase, step: Step) -> str | None:
        """Say how the step should be traced, if at all."""

    def begin(self, step: Step) -> None:
        """Called for every step. It sets `step.tracing` to None if it can't trace."""

    def end(self, step: Step) -> None: ...

    def finish(self) -> None:
        """Hand over whatever is left."""

    def facts(self) -> dict[str, Any]: ...


class Guard:
    """A block whose failure is the probe's own: it is noted, and the program goes on."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        if not isinstance(error, Exception):
            return False
        self._loop.may_trace = False
        text = f"The probe met {kind.__name__}: {str(error)[:200]}, and traced nothing after that."
        self._loop.note("probe-failed", text)
        return True


class Loop:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.step_name: str | None = settings["step"]
        self.may_trace: bool = settings["trace"]
        self.extensions: list[Extension] = []
        self.tracers: list[Tracer] = []
        self.guard = Guard(self)
        self._reset()
        atexit.register(self.finish)
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.step: Step | None = None
        self.lock = threading.RLock()
        self.same_thread = 0
        """How many steps in a row, before this one, its thread has started."""
        self._cycle = Cycle()
        self._phases: dict[str, Phase] = {}
        self.tracer: Tracer | None = None
        self._last_used: Tracer | None = None
        self._notes: dict[str, str] = {}
        self._thread = self._caller = 0
        self._steps = self._open_calls = 0
        self._started = self._cpu_started = self._returned = self._cpu_returned = 0.0
        self._created = self._saved = perf_counter()
        self._epoch = time.time() - self._created
        self._finished = False
        self._paused = 0.0
        self._openmp: list[str] | None = None
        self._run_queue: list[tuple[int, float, float]] = []

    @property
    def in_call(self) -> bool:
        return self._open_calls > 0

    def note(self, kind: str, text: str) -> None:
        """Keep a warning for the user: the first of each kind."""
        self._notes.setdefault(kind, text)

    def call_starts(self, tracer: Tracer, name: str, rank: int, arguments: Any) -> float:
        """Note an outermost call, which may start a step. Pass the result to `call_ends`."""
        with self.lock:
            self._last_used = tracer
            if not self.step_name:
                self.reached(tracer, name, rank)
            step = self.step
            if step and step.inputs is None and (rank >= MODEL or self._phase(step).rank == HELPER):
                step.inputs = self._phase(step).count_inputs(shapes_of(arguments), shapes_text)
            if self._open_calls and threading.get_ident() != self._caller:
                self.note(
                    "overlapping-calls",
                    "Threads called models at the same time, so a step is the time from one "
                    "call's start to the next, and not how long a call takes.",
                )
            self._open_calls += 1
            self._caller = threading.get_ident()
        return perf_counter()

    def call_ends(self, name: str, started: float, returned: tuple[Any, ...] | None) -> None:
        """`returned` is the model, its arguments and its result; None if it raised."""
        now = perf_counter()
        with self.lock:
            self._open_calls = max(self._open_calls - 1, 0)
            step = self.step
            if step:
                ms = (now - max(started, self._started)) * 1000
                step.in_calls_ms += ms
                step.calls += 1
                step.callers[name] = step.callers.get(name, 0) + ms
                self._returned, self._cpu_returned = now if returned else 0.0, process_time()
                described = step.tracing or step.number < _DESCRIBED_STEPS
                if returned and described and step.outputs is None and step.inputs is not None:
                    step.outputs = shapes_text(shapes_of(returned[3]))
        if returned and self.extensions:
            before, cpu_before = perf_counter(), process_time()
            for extension in self.extensions:
                extension.model_returned(*returned)
            self.leave_out(perf_counter() - before, process_time() - cpu_before)

    def leave_out(self, seconds: float, cpu_seconds: float) -> None:
        """Take the probe's own work out of the step in progress."""
        self._started += seconds
        self._cpu_started += cpu_seconds
        if self._returned:
            self._returned += seconds
            self._cpu_returned += cpu_seconds

    def work_ends(self) -> None:
        """Note that the step has come this far, in case no other follows it."""
        self._returned, self._cpu_returned = perf_counter(), process_time()

    def reached(self, tracer: Tracer, name: str, rank: int) -> None:
        """Note a point that the program passes, and start a step if it is the anchor."""
        now, cpu = perf_counter(), process_time()
        with self.lock:
            if self._finished or not self._cycle.starts_step(name, rank):
                return
            ended = self.step
            if ended:
                whole = ended.phase == name or rank > MODEL
                self._phase(ended).absorbed |= self._cycle.absorbs_last
                self._end_step(ended, (now, cpu) if whole else None)
                self._between_steps(ended)
            self._begin_step(tracer, name, rank)
            self._paused += self._started - now

    def latest_tracer(self) -> Tracer:
        """For a step that no model call starts: the framework that was used last."""
        return self._last_used or self.tracers[0]

    def _phase(self, step: Step) -> Phase:
        return self._phases[step.phase]

    def _begin_step(self, tracer: Tracer, name: str, rank: int) -> None:
        phase = self._phases.get(name)
        if phase is None:
            if not self._phases:
                self._save_at_exit_of_worker()
            if len(self._phases) >= _MOST_PHASES:
                del self._phases[min(self._phases.values(), key=lambda old: old.total_ms).name]
            phase = self._phases[name] = Phase(name, rank, tracer.name)
        phase.framework = tracer.name
        thread = threading.get_ident()
        self.same_thread = self.same_thread + 1 if thread == self._thread else 0
        self._thread, self.tracer = thread, tracer
        step = self.step = Step(name, phase.count)
        step.tracing = tracer.plan(phase, step)
        for extension in self.extensions:
            step.tracing = extension.tracing(step, step.tracing)
        if not self.may_trace:
            step.tracing = None
        with self.guard:
            tracer.begin(step)
        self._returned = 0.0
        self._cpu_started, self._started = process_time(), perf_counter()
        if step.number < 2:
            phase.window_ms = [(self._epoch + self._started) * 1000] * 2
            self._run_queue = _run_queue()

    def _end_step(self, step: Step, clocks: tuple[float, float] | None) -> None:
        self.step = None
        phase = self._phase(step)
        step.partial = clocks is None
        now, cpu = clocks or (self._returned, self._cpu_returned)
        step.ms = max(now - self._started, 0) * 1000
        step.cpu_ms = max(cpu - self._cpu_started, 0) * 1000
        if step.ms:
            phase.add(step)
            phase.window_ms[1] = (self._epoch + now) * 1000
            self._steps += 1
        assert self.tracer is not None
        with self.guard:
            self.tracer.end(step)

    def _between_steps(self, ended: Step) -> None:
        phase, limit = self._phase(ended), self.settings["steps"]
        now = perf_counter()
        shortest, longest = _SAVE_SECONDS
        patience = min(max(shortest, (now - self._created) / 8), longest)
        if ended.tracing or now - self._saved > patience:
            self.save()  # for a program that is killed
        for extension in self.extensions if ended.ms else ():
            extension.step_ended(ended)
        if limit and phase.count > limit:
            # Ranks must agree on the last step, or one would lose its peer in a collective.
            warmup = 1 if "RANK" in os.environ else phase.warmup()
            if phase.count - warmup >= limit:
                self.end_program()

    def add_trace(self, step: Step, rows: list[Row], **more: Any) -> None:
        if step.ms and step.phase in self._phases:
            self._phase(step).add_trace(step, {**tables(rows), **more})
            for extension in self.extensions:
                extension.step_traced(step, rows)

    def end_program(self) -> NoReturn:
        """Save and exit with status 0. The program's own clean-up does not run.

        It might save a half-trained model over a good one, or catch SystemExit and go on.
        """
        self.finish()
        with suppress(OSError):
            os.close(os.open(f"{self.settings['folder']}/ended", os.O_CREAT | os.O_WRONLY, 0o644))
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)

    def finish(self) -> None:
        # A daemon thread may be held between two steps for ever.
        if self._finished or not self.lock.acquire(timeout=10):
            return
        try:
            self._finished = True
            step = self.step
            if step:
                after_last_update = self._cycle.ends_with_anchor and step.number > 0
                if self._open_calls or after_last_update:
                    self._returned = 0.0
                self._end_step(step, None)
            for tracer in self.tracers:
                with self.guard:
                    tracer.finish()
            if self.tracers:
                self.save()
            for extension in self.extensions:
                extension.program_ends()
        finally:
            self.lock.release()

    def _save_at_exit_of_worker(self) -> None:
        """A process that multiprocessing forked ends without running `atexit`."""
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self.finish, exitpriority=0)

    def path(self) -> str:
        """The stem of this process's files."""
        return f"{self.settings['folder']}/probe-{os.getpid()}"

    def save(self) -> None:
        with self.guard:
            fields = {
                "kernlens_probe": 1,
                "interpreter": sys.executable,
                "rank": os.environ.get("RANK"),
                "usable_cpus": _usable_cpus(),
                "paused_ms": self._paused * 1000,
                "openmp_runtimes": self._openmp_runtimes(),
                "run_queue_share": self._run_queue_share(),
                "frameworks": {tracer.name: tracer.facts() for tracer in self.tracers},
                "notes": self._notes,
            }
            phases = ",".join(phase.as_json() for phase in self._phases.values() if phase.count)
            path = self.path()
            with open(f"{path}.partial", "w", encoding="ascii") as file:  # noqa: PTH123
                file.write(f'{json.dumps(fields)[:-1]},"phases":[{phases}]}}')
            os.replace(f"{path}.partial", f"{path}.json")  # noqa: PTH105
        self._saved = perf_counter()

    def _openmp_runtimes(self) -> list[str]:
        if self._openmp is None and self._steps:
            self._openmp = []
            with suppress(OSError), open("/proc/self/maps", "rb") as file:  # noqa: PTH123
                names = re.findall(rb"/(lib(?:gomp|iomp5|omp)[-.][^/\s]*)$", file.read(), re.M)
                self._openmp = sorted({os.fsdecode(name) for name in names})
        return self._openmp or []

    def _run_queue_share(self) -> float | None:
        for before, after in zip(self._run_queue, _run_queue()):
            if before[0] == after[0] and after[1] > before[1]:
                return (after[2] - before[2]) / (after[1] - before[1])
        return None


def _run_queue() -> list[tuple[int, float, float]]:
    """Return this thread, the time, and how long it has waited for a core; nothing off Linux."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as file:  # noqa: PTH123
            return [(threading.get_ident(), perf_counter(), int(file.read().split()[1]) / 1e9)]
    except (OSError, ValueError, IndexError):
        return []


def _usable_cpus() -> float | None:
    """Count the CPUs that affinity and the container's quota leave."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            words: list[str] = []
            for name in names:
                with open(f"/sys/fs/cgroup/{name}", encoding="ascii") as file:  # noqa: PTH123
                    words += file.read().split()
            quota, period = map(int, words)
            if count and quota > 0:
                return min(count, quota / period)
    return count
