"""From the profiler's events in one step to self times by layer, line and op."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from typing import Any

from .lines import NO_LINE, LineLog
from .records import OUTSIDE, PYTHON, Place, Row
from .torch_models import Layer

CLOCK = "kernlens clock"
LAYER = "kernlens layer "
BACKWARD = Layer("", "(backward)", "autograd")

_NODE = "autograd::engine::evaluate_function: "
_COMPILED = "(compiled kernels)"
_LOADER = "enumerate(DataLoader)"
_NOT_OPS = ("Torch-Compiled Region", "CompiledFunction", "AOTDispatcher", "Pregraph bytecode")
_DEVICE_CALL = re.compile(r"(cuda|cu|hip|ze|ur)[A-Z]")
_PROFILERS_OWN = ("Activity Buffer Request", "Buffer Flush", "Instrumentation", "Resource")
_BACKWARD_SCOPE, _SCRIPT_SCOPE, _USER_SCOPE = 1, 2, 7
_NO_ARGUMENTS = "{}"


class _Open:
    """An event that the sweep is inside."""

    __slots__ = ("arguments", "end", "op", "place", "since", "total")

    def __init__(self, start: int, end: int, place: Place, op: str, arguments: str) -> None:
        self.since, self.end, self.place, self.op, self.arguments = start, end, place, op, arguments
        self.total: list[int] | None = None
        """For an op, its row's calls, nanoseconds, children and nanoseconds with them."""


class Events:
    def __init__(
        self,
        events: list[Any],
        layers: list[Layer],
        lines: LineLog | None,
        scripted: dict[int, tuple[str, str]],
    ) -> None:
        self._layers, self._lines, self._scripted = layers, lines, scripted
        self.loader_workers: bool | None = None
        self.range_left_open = False
        self._threads: dict[int, list[tuple[int, int, str, Any]]] = {}
        self._on_devices: list[Any] = []
        self._marks: list[tuple[int, int, int]] = []
        self._totals: dict[tuple[Place, str, str], list[int]] = {}
        self._arguments: dict[Any, str] = {}
        self._forward: dict[int, Place] = {}
        self._last_backward = Place(backward=True)
        self._launchers: dict[int, tuple[Place, str | None, str]] = {}
        self._stretches: list[tuple[int, Place, str]] = []
        """From when on each op had the step's thread."""
        self._ours: list[int] = []
        self._theirs: list[int] = []
        self._sort(events)

    def _sort(self, events: list[Any]) -> None:
        threads: dict[int, int] = {}
        device_calls = []
        for event in events:
            name = event.name()
            if event.device_type().name != "CPU":
                if not event.is_user_annotation():
                    self._on_devices.append(event)
                continue
            start, length = _span(event)
            if name == CLOCK:
                self._marks.append((start, start + length, event.start_thread_id()))
            elif name in _PROFILERS_OWN:
                continue
            elif _DEVICE_CALL.match(name):
                device_calls.append((start, -length, name, event))
            elif length >= 0 and not event.is_async():
                threads[event.correlation_id()] = event.start_thread_id()
                listed = self._threads.setdefault(event.start_thread_id(), [])
                listed.append((start, -length, name, event))
        self._marks.sort()
        # A call into a GPU's runtime has the system's thread id, and an op has PyTorch's.
        for call in device_calls if self._marks else ():
            thread = threads.get(call[3].linked_correlation_id(), self._marks[0][2])
            self._threads.setdefault(thread, []).append(call)

    def rows(self, clock: list[tuple[int, int]], until: int | None) -> list[Row]:
        """`clock` has our readings during and after each mark; `until` is on our clock too."""
        half = len(clock) // 2
        for part in (slice(half), slice(half, None)):
            pairs = zip(clock[part], self._marks[part])
            (ours, _), (start, end, _) = min(pairs, key=lambda pair: pair[1][1] - pair[1][0])
            self._ours.append(ours)
            self._theirs.append((start + end) // 2)
        start, end, thread = self._marks[half - 1][1], *self._marks[half][::2]
        if until:
            end = min(end, self._their_time(until))
        self._sweep(self._threads.pop(thread, []), start, end, own=True)
        before = sum(total[1] for total in self._totals.values())
        for events in self._threads.values():
            self._sweep(events, start, end, own=False)
        self._deduct_waiting(sum(total[1] for total in self._totals.values()) - before)
        return [
            Row(*key, calls, ns / 1e6, children, whole_ns / 1e6)
            for key, (calls, ns, children, whole_ns) in self._totals.items()
        ]

    def _their_time(self, ours: int) -> int:
        return _converted(ours, self._ours, self._theirs)

    def _our_time(self, theirs: int) -> int:
        return _converted(theirs, self._theirs, self._ours)

    def _sweep(self, events: list[Any], start: int, end: int, own: bool) -> None:
        events.sort(key=lambda event: event[:2])
        stack = [_Open(start, end, Place(), OUTSIDE if own else "", _NO_ARGUMENTS)]
        for begins, length, name, event in events:
            if not start <= begins < end:
                continue
            while len(stack) > 1 and stack[-1].end <= begins:
                self._close(stack)
            outer = stack[-1]
            inner = self._open(outer, begins, min(begins - length, outer.end), name, event)
            if inner is not None:
                self._charge(outer, begins, children=1)
                stack.append(inner)
            if begins - length >= self._marks[-1][0]:
                self.range_left_open = True
        while stack:
            self._close(stack)

    def _close(self, stack: list[_Open]) -> None:
        inner = stack.pop()
        self._charge(inner, inner.end, children=0)
        if stack:
            stack[-1].since = inner.end

    def _open(self, outer: _Open, start: int, end: int, name: str, event: Any) -> _Open | None:
        """Return what an event stands for; None for a range that only frames other events."""
        place = outer.place
        if name.startswith(LAYER):
            model, path, kind = self._layers[int(name[len(LAYER) :])]
            in_call = place.in_call or (bool(model) and not place.backward)
            place = Place(model or None, path, kind, None, None, place.backward, in_call)
            if self._on_devices:
                self._launchers[event.correlation_id()] = (place, None, _NO_ARGUMENTS)
            return _Open(start, end, place, PYTHON, _NO_ARGUMENTS)
        if name.startswith(_LOADER) and place.layer is None:
            self.loader_workers = "MultiProcessing" in name
            return _Open(start, end, Place(layer_type="DataLoader"), OUTSIDE, _NO_ARGUMENTS)
        arguments = _NO_ARGUMENTS
        if name.startswith(_NODE):
            name = name[len(_NODE) :]
            forward = self._forward_of(event.sequence_nr())
            place = self._last_backward = forward._replace(backward=True, in_call=place.in_call)
        elif name.startswith("## Call CompiledFxGraph"):
            name, place = _COMPILED, self._with_line(place, start, end)
        else:
            scope, place = event.scope(), self._with_line(place, start, end)
            if self._scripted and outer.total is None and event.correlation_id() in self._scripted:
                path, kind = self._scripted[event.correlation_id()]
                path = f"{place.layer}.{path}" if place.layer else path
                place = place._replace(layer=path, layer_type=kind)
            if scope != _BACKWARD_SCOPE and not place.backward and event.sequence_nr() >= 0:
                self._forward[event.sequence_nr()] = place
            if scope in (_BACKWARD_SCOPE, _SCRIPT_SCOPE, _USER_SCOPE) or name.startswith(_NOT_OPS):
                return None
            arguments = self._arguments_of(name, event)
        inner = _Open(start, end, place, name, arguments)
        inner.total = self._totals.setdefault((place, name, arguments), [0, 0, 0, 0])
        inner.total[0] += 1
        inner.total[3] += end - start
        if self._on_devices and not _DEVICE_CALL.match(name):
            self._launchers[event.correlation_id()] = (place, name, arguments)
        return inner

    def _forward_of(self, number: int) -> Place:
        if number in self._forward:
            return self._forward[number]
        if 0 <= number < next(iter(self._forward), number + 1):  # it ran before this step
            return Place(None, BACKWARD.path, BACKWARD.type)
        # Adding up a weight's gradient has no forward op. It follows the op that gave it.
        return self._last_backward

    def _with_line(self, place: Place, start: int, end: int) -> Place:
        if self._lines is None or place.file is not None:
            return place
        line = self._lines.at(self._our_time((start + end) // 2))
        return place.at(line)

    def _charge(self, event: _Open, until: int, children: int) -> None:
        """Give an event the time since its start or its last child."""
        since, total = event.since, event.total
        if until < since or not event.op:
            return
        if total is not None:
            total[1] += until - since
            total[2] += children
            if self._lines is not None:
                self._stretches.append((since, event.place, event.op))
            return
        place = event.place
        parts: Any = [(NO_LINE, until - since)]
        if self._lines is not None:
            parts = self._lines.between(self._our_time(since), self._our_time(until))
        for line, ns in parts:
            key = (place.at(line), event.op, _NO_ARGUMENTS)
            total = self._totals.setdefault(key, [0, 0, 0, 0])
            total[1] += ns
        if total is not None:
            total[2] += children

    def _deduct_waiting(self, ns: int) -> None:
        """While other threads ran its ops, as in a GPU's backward pass, the step's own waited."""
        gaps = [total for (_, op, _), total in self._totals.items() if op in (PYTHON, OUTSIDE)]
        for total in sorted(gaps, key=lambda total: -total[1]):
            taken = min(ns, total[1])
            total[1] -= taken
            ns -= taken

    def _arguments_of(self, name: str, event: Any) -> str:
        modern = hasattr(event, "structured_input_shapes")
        dims = event.structured_input_shapes() if modern else event.shapes()
        strides = event.structured_input_strides() if modern else []
        types = event.dtypes()
        has_values = hasattr(event, "concrete_inputs")
        # Scalars set the work of these two kinds. Others may have a new one in every call.
        exact = event.concrete_inputs() if has_values and ("conv" in name or "pool" in name) else ()
        key = (name, repr((dims, types, strides, exact)))
        text = self._arguments.get(key)
        if text is None:
            values = [
                "" if value is None else str(value)
                for value in (event.concrete_inputs() if has_values else ())
            ]
            fields = {"dims": dims, "types": types, "strides": strides, "values": values}
            text = self._arguments[key] = json.dumps(fields, separators=(",", ":"))
        return text

    def other_work(self, logged: list[tuple[int, str]]) -> dict[str, Any]:
        """Return the device's kernels and the libraries' records, with the op that caused each."""
        kernels: dict[tuple[Any, ...], list[float]] = {}
        for event in self._on_devices:
            launcher = self._launchers.get(event.linked_correlation_id(), (Place(), None, ""))
            total = kernels.setdefault((*launcher, event.name(), event.device_index()), [0, 0.0])
            total[0] += 1
            total[1] += _span(event)[1] / 1e6
        self._stretches.sort(key=lambda stretch: stretch[0])
        starts = [stretch[0] for stretch in self._stretches]
        records = []
        for ns, text in logged:
            index = bisect_right(starts, self._their_time(ns)) - 1
            records.append((*(self._stretches[index][1:] if index >= 0 else (Place(), None)), text))
        return {
            "device_kernels": [(*key, *total) for key, total in kernels.items()],
            "library_records": records,
        }


def _span(event: Any) -> tuple[int, int]:
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.duration_ns()
    return event.start_us() * 1000, event.duration_us() * 1000


def _converted(reading: int, here: list[int], there: list[int]) -> int:
    return there[0] + (reading - here[0]) * (there[1] - there[0]) // max(here[1] - here[0], 1)
