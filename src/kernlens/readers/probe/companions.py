"""The work that a step's ops asked for: calls into oneDNN and MKL, and kernels on a GPU."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from kernlens.model.calls import Calls
from kernlens.model.caveats import Caveat
from kernlens.model.costs import EXEC_TIME, Cost
from kernlens.model.devices import NO_OP, Device
from kernlens.model.origins import Origin
from kernlens.model.profile import Detail, Profile, Run
from kernlens.model.sites import Kernel
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.probe.loops import Loop
from kernlens.readers.probe.naming import Names
from kernlens.readers.probe.saved import TIMELINE, Trace
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.traces import torch_trace
from kernlens.registry import format_named, module

LayerOp = tuple[str | None, str | None]

# For each library's format: the records that are its own, and those of them that are calls.
_LIBRARIES = {
    "onednn": (re.compile(r"(one)?dnnl?_verbose,"), re.compile(r",exec(:\w+)?,")),
    "mkl": (re.compile(r"MKL_VERBOSE "), re.compile(r" \w+\(")),
}


def library_calls(
    loop: Loop, names: Names, host: Run, source: str, request: Request
) -> Iterator[Profile]:
    """Yield a profile for each library, from the one step in which its log was on."""
    trace = next(iter(loop.line_traces), None)
    if trace is None:
        return
    headers = loop.framework.library_headers
    for name, (is_own, is_call) in _LIBRARIES.items():
        records = [record for record in trace.library_records if is_own.match(record.text)]
        if not records:
            continue
        lines = [*filter(is_own.match, headers), *(record.text for record in records)]
        with_calls = replace(request, detail=request.detail | Detail.CALLS)
        reader = module(format_named(name).reader).Reader(source, with_calls)
        reader.feed(list(enumerate(lines, 1)), final=True)
        profile: Profile | None = reader.finish()
        if profile is None or not profile.calls:
            continue
        run = profile.runs[0]
        calls = run.calls[0]
        asked = [names.origin(r.place, r.host_op) for r in records if is_call.search(r.text)]
        if len(asked) == len(calls.index):
            if not loop.accelerators:
                _fit_in_ops(calls, asked, _op_times(trace, names), host)
            run.costs[EXEC_TIME].clear()
            for origin, index, ms in zip(asked, calls.index, calls.duration_ms, strict=True):
                run.cost(EXEC_TIME, calls.kernels[index]).add_call(ms)
                run.cost_from(origin, calls.kernels[index]).add_call(ms)
        if Detail.CALLS not in request.detail:
            run.calls.clear()
        if not trace.whole_log:
            profile.incomplete = True
            text = f"A step makes more {name} calls than a probe keeps. These are its first."
            profile.caveats.append(Caveat("partial-library-log", None, text))
        yield profile


def _op_times(trace: Trace, names: Names) -> dict[LayerOp, float]:
    times: dict[LayerOp, float] = defaultdict(float)
    for row in trace.rows:
        times[names.origin(trace.places[row.place]).layer, trace.ops[row.op][0]] += row.ms
    return times


def _fit_in_ops(
    calls: Calls, asked: Sequence[Origin], while_logged: dict[LayerOp, float], host: Run
) -> None:
    """The logged step is slower than a typical one, whose ops the calls must not outweigh."""
    room: dict[LayerOp, float] = defaultdict(float)
    for origin, site, cost in host.by_origin(EXEC_TIME):
        if isinstance(site, Kernel):
            room[origin.layer, site.op] += cost.total
    keys = [(origin.layer, origin.host_op) for origin in asked]
    logged: dict[LayerOp, float] = defaultdict(float)
    for key, ms in zip(keys, calls.duration_ms, strict=True):
        logged[key] += ms
    for number, key in enumerate(keys):
        # Calls that even all its threads could not have held were given to the wrong op.
        if 0 < room[key] < logged[key] <= while_logged[key] * (host.threads or 1):
            calls.duration_ms[number] *= room[key] / logged[key]


def timelines(request: Request) -> Iterator[Device]:
    """Yield how each GPU spent one traced step: busy, or idle and why."""
    side_files = request.recorded["side_files"] if request.recorded else {}
    for path in side_files.get(TIMELINE, ()):
        with suppress(NoRecords), Source(path, Request()) as source:
            yield from torch_trace.read(source, Request(detail=request.detail)).runs[0].devices


def device_work(loops: Sequence[Loop], names: Names, host: Run) -> Run | None:
    """Return a mean step's kernels, and note in `host` which op launched them."""
    traces = [trace for loop in loops for trace in loop.traces]
    if not any(trace.device_kernels for trace in traces):
        return None
    from kernlens.readers.timeline.kernel_names import device_kernel

    lines = {
        (kernel.place.without_line, kernel.host_op): kernel.place
        for loop in loops
        for trace in reversed(loop.line_traces)
        for kernel in trace.device_kernels
    }
    run = Run()
    for trace in traces:
        for found in trace.device_kernels:
            kernel = device_kernel(found.name, [], [])
            ms, calls = found.ms / len(traces), found.calls / len(traces)
            place = lines.get((found.place, found.host_op), found.place)
            run.cost(EXEC_TIME, kernel).add_bulk(ms, calls)
            run.cost_from(names.origin(place, found.host_op or NO_OP), kernel).add_bulk(ms, calls)
            if found.host_op:
                launcher = names.kernel(found.host_op, found.arguments)
                host.launched.setdefault(launcher, Cost()).add_bulk(ms, calls)
    return run
