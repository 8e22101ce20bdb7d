"""Holds the program between steps until kernlens gives it a turn, and reports each step's times.

The two talk in lines of JSON over a Unix socket. Once the opening steps are done, this side sends
a report, and gets an order: run until a step, end, or run on freely because another process of
the program already reports. experiments/turns/player.py is the other side.
"""

from __future__ import annotations

import functools
import json
import os
import signal
import sys
from contextlib import suppress
from time import perf_counter, thread_time
from typing import Any

from .extension import Extension
from .loop import Loop
from .records import LINES, OPS, Step

_Counters = tuple[int, float, float, int]
"""A thread's id, its ms on a core and waiting for one, and how often it has slept."""


def extension(loop: Loop, settings: dict[str, Any]) -> Extension:
    return _Turns(loop, settings)


class _Turns(Extension):
    def __init__(self, loop: Loop, settings: dict[str, Any]) -> None:
        self._loop, self._settings = loop, settings
        self._socket: Any = None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        if self._socket:
            os.close(self._socket.detach())
        self._socket = None
        self._order: dict[str, Any] = {"until": self._settings["opening"], "first": None}
        self._phase: str | None = None
        self._timings: list[list[Any]] = []
        self._counters: _Counters | None = None
        self._compilation = None
        self._faults = 0

    def tracing(self, step: Step, planned: str | None) -> str | None:
        self._counters, self._compilation = _counters(), _last_compilation()
        self._faults = _page_faults()
        first, until = self._settings["traced"]
        if not first <= step.number < until:
            return None
        if self._loop.tracer and self._loop.tracer.name == "ort":  # it traces from the start
            return OPS
        if step.number == 0:
            return None
        return LINES if step.number == max(first, 1) else OPS

    def step_ended(self, step: Step) -> None:
        order, following = self._order, step.number + 1
        if order.get("free"):
            return
        own_ms, alone = _own_time(step, self._counters)
        new_phase = self._phase not in (None, step.phase)
        stops = following >= order["until"] or new_phase
        queued_ms = _wait_for_devices() if stops or following == order["first"] else 0
        if order["first"] is not None and not step.partial:
            compiled = _last_compilation() is not self._compilation
            own_ms = own_ms and own_ms + queued_ms
            wall_ms, faults = step.ms + queued_ms, _page_faults() - self._faults
            self._timings.append([step.number, wall_ms, own_ms, alone, compiled, faults])
        if stops:
            self._report(following=following, ms=step.ms, new_phase=new_phase)
            self._phase = step.phase
            self._obey()

    def program_ends(self) -> None:
        if self._timings:
            self._report(following=None, ms=0, new_phase=False)

    def _report(self, **fields: Any) -> None:
        import socket

        fields.update(timings=self._timings, group=os.getpgrp(), **_whereabouts())
        fields.update(on_device=_device() is not None)
        self._timings = []
        try:
            if self._socket is None:
                self._socket = socket.socket(socket.AF_UNIX)
                self._socket.settimeout(None)  # the program may have set a default
                self._socket.connect(self._settings["address"])
            self._socket.sendall(json.dumps(fields).encode() + b"\n")
        except OSError:
            _abandon()

    def _obey(self) -> None:
        line = b""
        while not line.endswith(b"\n"):
            data = b""
            with suppress(ConnectionError):
                data = self._socket.recv(4096)
            if not data:
                _abandon()
            line += data
        order = self._order = json.loads(line)
        if order.get("end"):
            self._loop.end_program()
        if order.get("keep_heap"):
            _keep_heap()
        if order.get("cpu") is not None:
            _move_to(order["cpu"])


def _own_time(step: Step, before: _Counters | None) -> tuple[float | None, bool]:
    """Return the step's time less its thread's wait for a core, and whether it worked alone."""
    after = _counters()
    if before is None or after is None or before[0] != after[0]:
        return None, False
    cpu_ms, waited_ms, sleeps = (new - old for old, new in zip(before[1:], after[1:]))
    alone = step.cpu_ms <= 1.02 * cpu_ms + 0.02 and not _has_children()
    # The counters also cover the probe's work between steps, which the step's clocks don't.
    least = min(cpu_ms, step.cpu_ms, step.ms)
    return (least if alone and not sleeps else max(step.ms - waited_ms, least)), alone


def _counters() -> _Counters | None:
    """Only Linux has them."""
    import resource
    import threading

    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:  # noqa: PTH123
            waited_ms = int(file.read(100).split()[1]) / 1e6
        sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    except (OSError, ValueError, IndexError):
        return None
    # Every thread has blocked by now. A sandbox that counts nothing would hide all sleeping.
    return (threading.get_native_id(), thread_time() * 1000, waited_ms, sleeps) if sleeps else None


def _page_faults() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@functools.cache
def _keep_heap() -> None:
    """Have glibc keep what is freed. Large blocks are still mapped afresh, as they always are."""
    with suppress(ImportError, AttributeError):
        import ctypes

        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 32 << 20)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _last_compilation() -> Any:
    records = getattr(sys.modules.get("torch._dynamo.utils"), "_compilation_metrics", None)
    return records[-1] if records else None


def _device() -> Any:
    devices = (getattr(sys.modules.get("torch"), name, None) for name in ("cuda", "xpu"))
    return next((device for device in devices if device and device.is_initialized()), None)


def _wait_for_devices() -> float:
    """Work that is still queued on a GPU belongs to this turn. Return how long it took, in ms."""
    if (device := _device()) is None:
        return 0
    started = perf_counter()
    device.synchronize()
    return (perf_counter() - started) * 1000


def _whereabouts() -> dict[str, int]:
    with suppress(OSError), open("/proc/thread-self/stat", "rb") as file:  # noqa: PTH123
        fields = file.read().rpartition(b")")[2].split()
        return {"threads": int(fields[17]), "cpu": int(fields[36])}
    return {}


def _move_to(cpu: int) -> None:
    """Start on the core that the other side has just used, since cores differ in their noise."""
    allowed = os.sched_getaffinity(0)
    if cpu in allowed:
        with suppress(OSError):
            os.sched_setaffinity(0, {cpu})
            os.sched_setaffinity(0, allowed)


def _abandon() -> None:
    """kernlens is gone, and nobody else knows of this process."""
    os.killpg(0, signal.SIGKILL)
