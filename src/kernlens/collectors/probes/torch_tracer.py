"""Traces a few steps with PyTorch's own profiler, with a range around each layer."""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from time import perf_counter, perf_counter_ns, process_time, thread_time
from typing import Any

from .library_log import LibraryLog
from .lines import LineLog, position_of
from .loop import Loop
from .phases import Phase
from .records import LINES, OPS, Line, Place, Step
from .torch_compiles import Compiles
from .torch_events import CLOCK, LAYER, Events
from .torch_export import exported, scripted_layers
from .torch_models import Layer, Models
from .torch_ranges import Ranges, end_scripts_ranges

# A script's own stopwatch sees a traced step and the pause after it, which falls in the next. So
# they come in runs, which also shows both halves of a loop that alternates.
_FIRST_TRACED = {0: LINES, 2: LINES, 4: OPS, 5: OPS, 6: OPS, 50: OPS, 51: OPS, 52: LINES}
_FIRST_SPACED = 75
_MOST_TRACED = 40
_SPACING = 1.4
_SHARE_OF_RUN = 0.02
_PATIENCE_SECONDS = 4
"""Where steps have so many ops that tracing takes this long, and a fifth of the run, it pauses."""
_MOST_CALLS = 2000
_SETTLED_THREAD = 2
_WARM_STEP = 5
_LOG_LEVEL = "KINETO_LOG_LEVEL"
_NO_RANGE = nullcontext()


class _Trace:
    """A step that is being traced."""

    def __init__(
        self, step: Step, profiler: Any, ranges: Ranges, library_log: LibraryLog | None
    ) -> None:
        self.step, self.profiler, self.ranges = step, profiler, ranges
        self.thread = threading.get_ident()
        self.running = self.whole = self.usable = True
        self.device = len(profiler.kineto_activities) > 1
        self.one_call = self.ended_in_layer = False
        self.calls = self.returned_ns = 0
        self.clock: list[tuple[int, int]] = []
        self.layers: dict[Layer, str] = {}
        self.lines: LineLog | None = None
        self.library_log = library_log


class _AtThreadExit:
    """The profiler can be stopped only by the thread that started it."""

    def __init__(self, action: Any) -> None:
        self._action = action

    def __del__(self) -> None:
        self._action()


class TorchTracer:
    name = "torch"

    def __init__(self, loop: Loop, torch: Any, models: Models, compiles: Compiles) -> None:
        self._loop, self._torch, self._models, self._compiles = loop, torch, models, compiles
        self.trains = False
        self._trace: _Trace | None = None
        self._range = getattr(
            torch._C._profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function
        )
        self._gradient_layers: dict[Layer, Line] = {}
        self._loader_workers: bool | None = None
        self._timeline_of: str | None = None
        self._spent = 0.0
        """CPU seconds, since a busy machine needs more traces and not fewer."""
        self._next: dict[str, int] = {}
        self._starting = self._range_left_open = False
        self._local = threading.local()
        self._yield_to_other_profilers()
        os.register_at_fork(after_in_child=self._forked)

    def plan(self, phase: Phase, step: Step) -> str | None:
        number = step.number
        if phase.traced > 2 and self._spent > max(_PATIENCE_SECONDS, phase.total_ms / 5000):
            return None
        if number <= max(_FIRST_TRACED):
            return _FIRST_TRACED.get(number)
        due = self._next.get(phase.name, _FIRST_SPACED)
        if number < due or phase.traced >= _MOST_TRACED:
            return None
        if self._spent * 1000 > _SHARE_OF_RUN * phase.total_ms and phase.traced > 3:
            return None
        self._next[phase.name] = number + (int(number * (_SPACING - 1)) | 1)
        return OPS

    def begin(self, step: Step) -> None:
        wanted, step.tracing = step.tracing, None
        if self._trace and self._trace.thread == threading.get_ident():
            self._halt()
        if self._range_left_open:
            self._range_left_open = False
            started = thread_time()
            end_scripts_ranges(self._torch)
            self._spent += thread_time() - started
            return  # an op that is open can't be ended, so it gets an untraced step to end in
        if not wanted or (self._trace and self._trace.running):
            return
        if not self._loop.may_trace or self._torch._C._autograd._profiler_enabled():
            return
        started = thread_time()
        self._models.refresh()
        log = LibraryLog.start(self._torch, with_mkl=step.number > 0) if wanted == LINES else None
        try:
            trace = self._trace = _Trace(step, self._start_profiler(), Ranges(self._range), log)
        except BaseException:
            if log:
                log.stop()
            raise
        if threading.current_thread() is not threading.main_thread():
            trace.one_call = self._loop.same_thread < _SETTLED_THREAD
            if not hasattr(self._local, "at_exit"):
                self._local.at_exit = _AtThreadExit(self._halt)
        step.tracing = wanted
        if wanted == LINES:
            trace.lines = LineLog(self._lines_are_full)
        self._mark_clock(trace)
        if trace.lines:
            trace.lines.start()
        self._spent += thread_time() - started

    def _start_profiler(self) -> Any:
        torch = self._torch
        options: dict[str, Any] = {"with_modules": self._models.any_scripted}
        for device in ("cuda", "xpu"):
            if hasattr(torch, device) and getattr(torch, device).is_initialized():
                getattr(torch, device).synchronize()  # or the last step's kernels would count
                modern = hasattr(torch.autograd.profiler.profile(enabled=True), "use_device")
                options |= {"use_device": device} if modern else {"use_cuda": True}
        profiler = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True, **options)
        self._starting = True
        quiet = _LOG_LEVEL not in os.environ  # or it prints two lines for each step
        os.environ.setdefault(_LOG_LEVEL, "6")
        try:
            return profiler.__enter__()
        finally:
            if quiet:
                del os.environ[_LOG_LEVEL]
            self._starting = False

    def _mark_clock(self, trace: _Trace) -> None:
        """The profiler has a clock of its own. These events tie it to ours."""
        for _ in range(4):
            with self._range(CLOCK):
                now = perf_counter_ns()
            trace.clock.append((now, perf_counter_ns()))

    def is_tracing_here(self) -> bool:
        trace = self._trace
        return trace is not None and trace.running and trace.thread == threading.get_ident()

    def range(self, layer: Layer | None) -> Any:
        if layer is None or self._trace is None or not self.is_tracing_here():
            return _NO_RANGE
        layers = self._trace.layers
        name = layers.get(layer) or layers.setdefault(layer, f"{LAYER}{len(layers)}")
        return self._trace.ranges.named(name)

    @contextmanager
    def in_compiled_code(self) -> Iterator[None]:
        """Compiled code has no lines to follow, and its first call is the compiler's."""
        trace = self._trace
        if trace and trace.step.number == 0:
            trace.usable = False
            self._halt()
        if trace and trace.lines:
            trace.lines.stop()
        try:
            yield
        finally:
            if trace and trace.lines and trace.running:
                trace.lines.start()

    def layer_returned(self, layer: Layer | None, result: Any) -> None:
        if isinstance(result, (tuple, list)) and result:
            result = result[0]
        recorded = isinstance(result, self._torch.Tensor) and result.requires_grad
        if recorded and layer and layer not in self._gradient_layers:
            self._gradient_layers[layer] = position_of(sys._getframe())

    def call_returned(self, layer: Layer) -> None:
        now, trace = perf_counter_ns(), self._trace
        with self._loop.guard:
            compiled = self._compiles.happened(layer)
            if trace is None or not self.is_tracing_here():
                return
            trace.usable &= not compiled
            trace.returned_ns = now
            trace.calls += 1
            if trace.one_call or trace.calls > _MOST_CALLS:
                self._halt_early(trace)

    def _lines_are_full(self) -> None:
        if self._trace and not self._loop.in_call:
            with self._loop.guard:
                self._halt_early(self._trace)

    def _halt_early(self, trace: _Trace) -> None:
        started, cpu_started = perf_counter(), process_time()
        trace.whole = False
        self._halt()
        self._loop.leave_out(perf_counter() - started, process_time() - cpu_started)

    def _halt(self) -> None:
        trace = self._trace
        if trace is None or not self.is_tracing_here():
            return
        trace.running = False
        self._range_left_open = True  # unless its events show otherwise
        try:
            if trace.lines:
                trace.lines.stop()
            trace.ended_in_layer = trace.ranges.end_all()
            self._mark_clock(trace)
        finally:
            trace.profiler.__exit__(None, None, None)
            if trace.library_log:
                trace.library_log.stop()

    def end(self, step: Step) -> None:
        trace = self._trace
        if trace is None or trace.step is not step:
            return
        started = thread_time()
        self._halt()
        if trace.running:  # on another thread, which stops it when it next calls a model
            trace.one_call = True
            return
        self._trace = None
        if trace.usable and step.ms:
            self._hand_over(trace)
        self._spent += thread_time() - started

    def _hand_over(self, trace: _Trace) -> None:
        step, results, log = trace.step, trace.profiler.kineto_results, trace.library_log
        path, scripted = self._loop.path(), {}
        on_device = trace.device and step.tracing == OPS and not step.partial
        keeps_timeline = on_device and self._timeline_of != step.phase and step.number >= _WARM_STEP
        if trace.profiler.with_modules or keeps_timeline:
            whole = exported(results, f"{path}.export")
            scripted = scripted_layers(whole)
            if keeps_timeline:
                self._timeline_of = step.phase
                with open(f"{path}.timeline", "w", encoding="ascii") as file:  # noqa: PTH123
                    json.dump(whole, file)
        events = Events(results.events(), list(trace.layers), trace.lines, scripted)
        until = trace.returned_ns if step.partial and not self._loop.step_name else None
        rows = events.rows(trace.clock, until)
        self.trains |= any(row.place.backward for row in rows)
        self._range_left_open = events.range_left_open or trace.ended_in_layer
        if events.loader_workers is not None:
            self._loader_workers = events.loader_workers
        other = events.other_work(log.records if log else [])
        whole_log = log is None or log.complete
        self._loop.add_trace(step, rows, whole=trace.whole, whole_log=whole_log, **other)

    def finish(self) -> None:
        self._halt()

    def facts(self) -> dict[str, Any]:
        torch = self._torch
        capability = getattr(getattr(torch.backends, "cpu", None), "get_cpu_capability", None)
        return {
            "version": str(torch.__version__),
            "threads": torch.get_num_threads(),
            "isa": capability() if capability else None,
            "onednn_enabled": bool(torch.backends.mkldnn.enabled),
            "library_headers": LibraryLog.headers,
            "devices": sorted(self._models.devices),
            "trains": self.trains,
            "gradient_layers": [
                Place(*layer).at(line) for layer, line in self._gradient_layers.items()
            ],
            "loader_workers": self._loader_workers,
            "helpers": sorted(self._models.helpers),
            "recompilations": list(self._compiles.again.values()),
        }

    def _yield_to_other_profilers(self) -> None:
        """PyTorch runs one profiler at a time, and the script's own comes first."""

        def yielding(start: Any) -> Any:
            @functools.wraps(start)
            def start_theirs(*args: Any, **kwargs: Any) -> Any:
                if not self._starting and self._loop.may_trace:
                    self._loop.may_trace = False
                    self._loop.note(
                        "own-profiler",
                        "The script starts PyTorch's profiler, so no step was traced after that, "
                        "and steps that it profiles are slower. Turn it off for a full profile.",
                    )
                    if self._trace:
                        self._trace.usable = False
                        self._halt()
                    with self._loop.guard:
                        end_scripts_ranges(self._torch)
                return start(*args, **kwargs)

            return start_theirs

        module = self._torch.autograd.profiler
        for name in ("_prepare_profiler", "_enable_profiler"):
            setattr(module, name, yielding(getattr(module, name)))

    def _forked(self) -> None:
        """A child, such as a DataLoader's worker, would go on recording for ever."""
        trace, self._trace = self._trace, None
        if trace and trace.running:
            self._inherited = trace  # freeing it would stop a profiler that is not ours
            if trace.lines:
                trace.lines.stop()
            if trace.library_log:
                trace.library_log.abandon()
            with suppress(Exception):
                self._torch._C._autograd._enable_record_function(False)
