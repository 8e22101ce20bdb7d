"""Stands between the program and ONNX Runtime's sessions.

A session's profiler runs from its creation until it is ended, and can't be started again. So the
first steps are traced and the rest are timed. Where those first steps turn out to be unlike the
rest, the session is made once more.
"""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
import weakref
from contextlib import suppress
from time import perf_counter, process_time
from typing import Any

from .lines import position_of
from .loop import Loop
from .phases import MODEL, NAMED, Phase, unique_name
from .records import OPS, OUTSIDE, PYTHON, Line, Place, Row, Step

_RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector")
_BURST = 6
_MOST_RUNS = 300
_MOST_RESTARTS = 3
_FIRST_CHECK = 24
_RANDOM_OPS = ("Random", "Multinomial", "Bernoulli", "Dropout")
_ARGUMENTS = ("provider", "input_type_shape", "output_type_shape")


def attach(loop: Loop, ort: Any, after_import: Any) -> None:
    tracer = OrtTracer(loop, ort)
    loop.tracers.append(tracer)
    kind = ort.InferenceSession
    kind._create_inference_session = tracer.creating(kind._create_inference_session)
    for name in _RUNS:
        if hasattr(kind, name):
            setattr(kind, name, tracer.running(getattr(kind, name)))


class _Session:
    def __init__(self, name: str) -> None:
        self.name = name
        self.profiled: Any = None
        """The runtime's own session object, while our profile of it runs."""
        self.runs: list[tuple[Step | None, Line, float]] = []
        self.restarts = 0
        self.may_restart = True
        self.arguments: tuple[Any, ...] = ()


class OrtTracer:
    name = "ort"

    def __init__(self, loop: Loop, ort: Any) -> None:
        self._loop, self._ort = loop, ort
        self._sessions: weakref.WeakKeyDictionary[Any, _Session] = weakref.WeakKeyDictionary()
        self._names: dict[str, Any] = {}
        self._profiled: list[_Session] = []
        self._graphs: dict[str, dict[str, Any]] = {}
        self._pending: dict[Step, list[Row]] = {}
        self._spoiled: set[Step] = set()
        self._bursts: dict[str, int] = {}
        self._traced_inputs: set[tuple[str, str | None]] = set()
        self._prefix = f"{loop.settings['folder']}/ort-"
        self._lock = threading.RLock()
        self._made = 0
        os.register_at_fork(after_in_child=self._profiled.clear)

    def creating(self, create: Any) -> Any:
        self._create = create

        @functools.wraps(create)
        def create_profiled(session: Any, providers: Any, provider_options: Any, *more: Any) -> Any:
            options = session._sess_options or self._ort.SessionOptions()
            model = session._model_path or session._model_bytes
            stem = os.path.basename(session._model_path or "session").partition(".")[0]  # noqa: PTH119
            state = self._sessions[session] = _Session(unique_name(self._names, stem, session))
            given = {"model": model, "providers": providers, "provider_options": provider_options}
            for extension in self._loop.extensions:
                extension.session_starts(options, given)
            if given["model"] is not model:
                is_bytes = isinstance(given["model"], bytes)
                session._model_path = None if is_bytes else os.fspath(given["model"])
                session._model_bytes = given["model"] if is_bytes else None
            state.arguments = (options, given["providers"], given["provider_options"], *more)
            self._make(session, state)
            with self._loop.guard:
                self._describe(session, state)

        return create_profiled

    def _make(self, session: Any, state: _Session) -> None:
        options, *arguments = state.arguments
        before = options.enable_profiling, options.profile_file_prefix
        theirs = before[0] and not before[1].startswith(self._prefix)
        if theirs:
            state.may_restart = False
            self._loop.note(
                "own-profiler",
                "The script turns on ONNX Runtime's profiler, so its nodes are in the script's "
                "own profile and not in this one. Turn it off, or pass that file to `summary`.",
            )
        elif self._loop.may_trace:
            self._made += 1
            options.enable_profiling = True
            options.profile_file_prefix = f"{self._prefix}{os.getpid()}-{self._made}"
        session._sess_options = options
        try:
            self._create(session, *arguments)
        finally:
            options.enable_profiling, options.profile_file_prefix = before
        if self._loop.may_trace and not theirs:
            state.profiled = session._sess
            self._profiled.append(state)
            if len(self._profiled) > _MOST_RESTARTS:
                self._release_unused()

    def _release_unused(self) -> None:
        """Don't keep alive the sessions that the program has dropped."""
        living = list(self._sessions.values())
        for state in [state for state in self._profiled if state not in living]:
            self._collect(state)

    def _describe(self, session: Any, state: _Session) -> None:
        options, providers = state.arguments[0], session.get_providers()
        state.may_restart &= providers == ["CPUExecutionProvider"]
        path = session._model_path
        self._graphs[state.name] = {
            "name": state.name,
            "path": os.path.abspath(path) if path else None,  # noqa: PTH100
            "optimization": options.graph_optimization_level.name,
            "providers": providers,
            "threads": options.intra_op_num_threads or None,
        }

    def running(self, run: Any) -> Any:
        loop = self._loop
        keeps_buffers = run.__name__ != "run"

        @functools.wraps(run)
        def run_as_step(session: Any, *args: Any, **kwargs: Any) -> Any:
            state = self._sessions.get(session)
            if state is None:
                return run(session, *args, **kwargs)
            state.may_restart &= not keeps_buffers
            if loop.step_name in (state.name, "session.run"):
                from .named_step import stop_watching

                stop_watching()
                loop.reached(self, loop.step_name or "", NAMED)
            started, returned = loop.call_starts(self, state.name, MODEL, (args, kwargs)), None
            step = loop.step
            if step and step.tracing and loop.tracer is self and not state.profiled:
                with loop.guard:
                    self._restart(session, state, step)
                started = perf_counter()
            try:
                result = run(session, *args, **kwargs)
                returned = (session, args, kwargs, result)
                return result
            finally:
                ms = (perf_counter() - started) * 1000
                loop.call_ends(state.name, started, returned)
                if state.profiled and returned:
                    self._ran(state, step, ms)
                elif state.profiled:  # the profile may list a failed run or not, so start over
                    self._spoiled.update(run[0] for run in state.runs if run[0])
                    state.runs.clear()

        return run_as_step

    def _ran(self, state: _Session, step: Step | None, ms: float) -> None:
        ours = step is not None and step.tracing and self._loop.tracer is self
        state.runs.append((step if ours else None, position_of(sys._getframe()), ms))
        foreign = self._loop.tracer is not self and len(state.runs) > _BURST
        if foreign or len(state.runs) >= _MOST_RUNS:
            with self._loop.guard:
                self._collect(state)

    def _restart(self, session: Any, state: _Session, step: Step) -> None:
        started, cpu_started = perf_counter(), process_time()
        self._spoiled.add(step)  # a new session's first run is cold
        if state.may_restart and state.restarts < _MOST_RESTARTS:
            state.restarts += 1
            options = session._sess_options
            try:
                self._make(session, state)
            except Exception:  # its file may be gone; the old session is still in place
                session._sess_options, state.may_restart = options, False
        self._loop.leave_out(perf_counter() - started, process_time() - cpu_started)

    def plan(self, phase: Phase, step: Step) -> str | None:
        start = self._bursts.setdefault(phase.name, 0)
        if step.number >= max(_FIRST_CHECK, 4 * start) and step.number % _FIRST_CHECK == 0:
            usual, count = max(phase.inputs.values(), key=lambda known: known[1], default=("", 0))
            if count > phase.count / 2 and (phase.name, usual) not in self._traced_inputs:
                start = self._bursts[phase.name] = step.number
        return OPS if step.number < start + _BURST else None

    def begin(self, step: Step) -> None:
        states = list(self._sessions.values()) if step.tracing else ()
        if not any(s.profiled or (s.may_restart and s.restarts < _MOST_RESTARTS) for s in states):
            step.tracing = None
        if not step.tracing and (self._pending or any(state.runs for state in self._profiled)):
            self._hand_over()
            self._loop.save()

    def end(self, step: Step) -> None:
        if step.tracing:
            self._pending.setdefault(step, [])

    def finish(self) -> None:
        self._hand_over()
        for state in list(self._profiled):
            self._collect(state)

    def _hand_over(self) -> None:
        for state in [state for state in self._profiled if state.runs]:
            self._collect(state)
        pending, self._pending = self._pending, {}
        for step, rows in sorted(pending.items(), key=lambda item: item[0].number):
            if rows and step not in self._spoiled:
                outside = max(step.ms - sum(row.ms for row in rows), 0)
                self._loop.add_trace(step, [*rows, Row(Place(), OUTSIDE, "{}", 0, outside)])
                if step.number:
                    self._traced_inputs.add((step.phase, step.inputs))
        self._spoiled.clear()

    def _collect(self, state: _Session) -> None:
        with self._lock:
            profiled, state.profiled = state.profiled, None
            if profiled is None:
                return
            self._profiled.remove(state)
            runs, state.runs = state.runs, []
        path = profiled.end_profiling()
        if not path:  # the script has ended it
            return
        try:
            with open(path, encoding="utf-8", errors="replace") as file:  # noqa: PTH123
                events = json.load(file)
        finally:
            with suppress(OSError):
                os.unlink(path)  # noqa: PTH108
        parallel = state.arguments[0].execution_mode.name == "ORT_PARALLEL"
        listed = _nodes_by_run(events, parallel)
        for (step, line, ms), nodes in zip(runs, listed[max(len(listed) - len(runs), 0) :]):
            if any(node["args"]["op_name"].startswith(_RANDOM_OPS) for node in nodes):
                state.may_restart = False  # it would draw its numbers from the start again
            if step is not None:
                self._pending.setdefault(step, []).extend(_rows(state.name, line, ms, nodes))

    def facts(self) -> dict[str, Any]:
        graphs = list(self._graphs.values())
        threads = graphs[0]["threads"] if graphs else None
        return {"version": self._ort.__version__, "threads": threads, "graphs": graphs[:64]}


def _nodes_by_run(events: list[dict[str, Any]], parallel: bool) -> list[list[dict[str, Any]]]:
    """Events are listed as they end, so a run's nodes come before it."""
    runs: list[list[dict[str, Any]]] = []
    nodes: dict[Any, list[dict[str, Any]]] = {}
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            nodes.setdefault(event["tid"], []).append(event)
        elif event["name"] == "model_run":
            # In parallel mode other threads run its nodes; else those are another run's.
            threads = [event["tid"]] if event["tid"] in nodes and not parallel else list(nodes)
            runs.append([node for thread in threads for node in nodes.pop(thread)])
    return runs


def _rows(model: str, line: Line, run_ms: float, nodes: list[dict[str, Any]]) -> list[Row]:
    own = [float(node["dur"]) for node in nodes]
    finished: list[int] = []
    for index, node in enumerate(nodes):  # If, Loop and Scan hold the nodes of their graphs
        holds = node["args"]["op_name"] in ("If", "Loop", "Scan", "BeamSearch", "GreedySearch")
        while holds and finished and nodes[finished[-1]]["ts"] >= node["ts"]:
            own[index] -= nodes[finished.pop()]["dur"]
        finished.append(index)
    rows = []
    for node, microseconds in zip(nodes, own):
        given, name = node["args"], node["name"].removesuffix("_kernel_time")
        fields = {"node": name, **{key: given[key] for key in _ARGUMENTS if key in given}}
        place = Place(model, name, given["op_name"], in_call=True).at(line)
        text = json.dumps(fields, separators=(",", ":"))
        rows.append(Row(place, given["op_name"], text, 1, max(microseconds, 0) / 1000))
    rest = max(run_ms - sum(row.ms for row in rows), 0)
    root = Place(model, "", "InferenceSession", in_call=True).at(line)
    return [*rows, Row(root, PYTHON, "{}", 0, rest, len(nodes))]
