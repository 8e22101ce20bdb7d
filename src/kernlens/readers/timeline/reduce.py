"""From spans to two runs: the host's ops, and the device work that runs beside them."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernlens.model.costs import EXEC_TIME, Cost
from kernlens.model.profile import Detail, Profile, Run
from kernlens.model.sites import Kernel, Role
from kernlens.readers.timeline import launches
from kernlens.readers.timeline.builder import Trait
from kernlens.readers.timeline.devices import DeviceReducer, Setup
from kernlens.readers.timeline.kernel_names import DEVICE
from kernlens.readers.timeline.nesting import Mask, Rows, Spans, take
from kernlens.readers.timeline.origins import Origins
from kernlens.readers.timeline.tally import (
    Booked,
    as_calls,
    as_run,
    as_stacks,
    in_time_order,
    kernels_of,
    sums,
)


class Reduced(NamedTuple):
    host: Run
    device: Run
    frames: dict[str, float]
    """Each frame's self time in ms."""
    origins: Origins

    def as_profile(self, format: str, asked: str | None) -> Profile | None:
        """An accelerator runs beside the CPU, so its kernels are a profile of their own.

        `asked` is the format that the user named, which can be that profile's.
        """
        runs = {format: self.host, f"{format}-{DEVICE}": self.device}
        if asked == f"{format}-{DEVICE}":
            del runs[format]
        parts = [Profile("", name, [EXEC_TIME], [run]) for name, run in runs.items() if _any(run)]
        if not parts:
            return None
        main, *main.companions = parts
        if main.companions:
            self.device.devices = [replace(one, beside_host=True) for one in self.device.devices]
        return main


def reduce(
    spans: Spans, setup: Setup, detail: Detail, since: float = -math.inf, *, rates: bool = True
) -> Reduced:
    """Leave out what starts before `since`. Without `rates`, no host op's time gives its speed."""
    on_device, wanted = spans.having(Trait.DEVICE), spans.start >= since
    work = in_time_order(spans, np.flatnonzero(on_device & wanted))
    launch = launches.launches_of(spans, work) if len(work) else work
    launches.mark_blocked_calls(spans, work, launch)
    origins = Origins(spans)
    timed = spans.where(lambda label: label.kernel)
    host = _host(spans, origins, wanted & timed & ~on_device, detail, rates, bool(len(work)))
    device = Run()
    if len(work):
        booked = _booked(spans, work)
        if (launch >= 0).any() or _any(host) or origins.known:
            origin, found = launches.device_origins(spans, origins, work, launch)
            booked = booked._replace(origin=origin, origins=found)
        device = _device(spans, booked, detail)
        reducer = DeviceReducer(spans, origins, setup, keep_calls=Detail.CALLS in detail)
        device.devices = reducer.devices(booked, launch)
        host.devices = list(device.devices)
        _add_launched(host, spans, origins, booked, launch)
    frames: Counter[str] = Counter()
    rows = np.flatnonzero(wanted & ~timed)
    for label, (_, us) in sums(spans.label[rows], spans.own[rows]).items():
        frames[spans.labels[label].name] += us / 1000  # type: ignore[assignment]
    return Reduced(host, device, dict(frames), origins)


def _any(run: Run) -> bool:
    return bool(run.costs.get(EXEC_TIME))


def _booked(spans: Spans, rows: Rows) -> Booked:
    kernel, kernels = kernels_of(spans)
    ms = spans.own[rows]
    ms /= 1000
    return Booked(rows, ms, kernel[spans.label[rows]], kernels, None, [])


def _host(
    spans: Spans, origins: Origins, chosen: Mask, detail: Detail, rates: bool, linked: bool
) -> Run:
    booked = _booked(spans, in_time_order(spans, np.flatnonzero(chosen)))
    own, whole = sums(booked.kernel, booked.ms), sums(booked.kernel, spans.duration[booked.rows])
    for number, (_, ms) in own.items():
        # With under half of its time its own, an inner op did the arithmetic.
        if booked.kernels[number].flops and (not rates or ms < whole[number][1] / 2000):
            booked.kernels[number] = _without_work(booked.kernels[number])
    if origins.known or linked:
        op, names = launches.host_ops(spans, origins, booked.rows)
        # A call counts for the op that made it, unless it only waits.
        waits = spans.where(lambda label: label.kernel and label.kernel.role is Role.WAITING)
        op[(waits | spans.having(Trait.OP))[booked.rows]] = -1
        origin, found = origins.of(booked.rows, op, names)
        booked = booked._replace(origin=origin, origins=found)
    run = as_run(booked)
    run.inclusive = {booked.kernels[n]: Cost(calls, us / 1000) for n, (calls, us) in whole.items()}
    if Detail.CALLS in detail:
        run.calls.append(as_calls(spans, booked))
    if Detail.STACKS in detail:
        run.stacks.update(as_stacks(spans, booked))
    return run


def _device(spans: Spans, booked: Booked, detail: Detail) -> Run:
    run = as_run(booked)
    if Detail.CALLS in detail:
        run.calls.append(as_calls(spans, booked))
    if Detail.STACKS in detail:
        for origin, site, cost in run.by_origin(EXEC_TIME):
            stack = tuple(dict.fromkeys(filter(None, (origin.host_op, site.op))))
            run.stacks[stack] += cost.total  # type: ignore[assignment]
    return run


def _add_launched(host: Run, spans: Spans, origins: Origins, booked: Booked, launch: Rows) -> None:
    """A copy, a graph, and what no op launched count for the call that started them."""
    op = take(origins.op, launch)
    apart = spans.having(Trait.GRAPH)[launch] | spans.having(Trait.COPY)[booked.rows]
    asker = np.where((op < 0) | apart, launch, op)
    kernel = kernels_of(spans)[0][spans.label[asker[asker >= 0]]]
    for number, (count, ms) in sums(kernel, booked.ms[asker >= 0]).items():
        host.launched[booked.kernels[number]] = Cost(count, ms)


def _without_work(kernel: Kernel) -> Kernel:
    return replace(kernel, flops=None, bytes_moved=None)
