"""ONNX Runtime's own profile: an event for each node that ran, inside one for each run.

It does not mark warm-up runs, so all runs count unless a recording says how many to leave out.
"""

import re
from collections import Counter
from statistics import median

import msgspec

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import EXEC_TIME
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.traces.events import PREAMBLE, EventStream

FORMAT = "ort-profile"
WARMUP_RUNS = "warmup_runs"
"""In a recording's details of the launch: how many runs, the first included, are left out."""
EVENT_LIMIT = 1_000_000
"""ONNX Runtime drops the events after this many."""

_OPENING = re.compile(PREAMBLE + rb'(?:\[\s*)?\{\s*"')
_CATEGORY = re.compile(rb'"cat"\s*:\s*"(?:Session|Node)"')
_RUN = "model_run"
_LOADING = ("model_loading_uri", "model_loading_array", "session_initialization")
_ASYNCHRONOUS = re.compile(r"CUDA|ROC[Mm]|Tensor[Rr][Tt]|Dml|WebGpu|MIGraphX|CANN")


class _Session(msgspec.Struct):
    """In the details of a launch that `kernlens onnx` made: what `repro` needs."""

    model: str
    optimization: str
    threads: int
    version: str | None
    interpreter: str


def detect(head: bytes) -> bool:
    return bool(_OPENING.match(head) and b'"ph"' in head and _CATEGORY.search(head))


def read(source: Source, request: Request) -> Profile:
    from kernlens.readers.timeline.builder import Timeline
    from kernlens.readers.timeline.devices import Setup
    from kernlens.readers.timeline.intervals import Union
    from kernlens.readers.timeline.nesting import Spans
    from kernlens.readers.timeline.reduce import reduce
    from kernlens.readers.traces import chrome
    from kernlens.readers.traces.ort_nodes import Arguments, Labeller

    events, timeline = EventStream(source, Arguments), Timeline(source.name)
    chrome.fill(timeline, events, Labeller(timeline, frames=(_RUN, *_LOADING)))
    spans = Spans(timeline)
    runs = spans.named(_RUN)
    skipped = _warmup_runs(request, len(runs), source.name)
    since = spans.start[runs[skipped]] if skipped else float("-inf")
    reduced = reduce(spans, Setup(source.name), request.detail, since)
    host, profile = reduced.host, chrome.as_profile(FORMAT, request.format, events, reduced)

    times = (spans.duration[runs] / 1000).tolist()
    whole = not events.cut_short and events.count < EVENT_LIMIT
    loading = float(spans.duration[spans.named(*_LOADING)].sum()) / 1000
    host.facts |= phases(loading, times, skipped)
    if times and whole:
        summed = sum(times[skipped:])
        host.wall_ms = Union(spans.start[runs[skipped:]], spans.end(runs[skipped:])).length / 1000
        if summed > 1.01 * host.wall_ms > 0:
            host.facts["concurrent runs"] = f"{summed / host.wall_ms:.1f} at a time, on average"
        _note_overhead(host, reduced.frames.get(_RUN, 0.0), summed)
    if events.count >= EVENT_LIMIT:
        profile.caveats.append(
            Caveat.of(
                "event-limit",
                source.name,
                "ONNX Runtime stops recording at {event_limit:,} events, so later runs may "
                "be missing and the last one incomplete. Profile fewer runs.",
                event_limit=EVENT_LIMIT,
            )
        )
    if profile.format == FORMAT:
        profile.caveats += note_providers(host, source.name)
        _note_session(host, request, source.name)
    return profile


def phases(loading_ms: float, runs_ms: list[float], warmup: int = 0) -> dict[str, str]:
    """Describe loading, the first run and the steady runs; `warmup` includes the first."""
    facts = {"loading": f"{loading_ms:,.1f} ms"} if loading_ms else {}
    if runs_ms:
        facts["first run"] = f"{runs_ms[0]:,.3f} ms" + ("" if warmup else ", counted below")
    if steady := runs_ms[warmup or 1 :]:
        facts["steady runs" if warmup else "later runs"] = (
            f"{len(steady):,}, median {median(steady):,.3f} ms "
            f"({min(steady):,.3f} to {max(steady):,.3f}){', summed below' if warmup else ''}"
        )
    return facts


def _warmup_runs(request: Request, runs: int, name: str) -> int:
    skipped = (request.recorded or {}).get("details", {}).get(WARMUP_RUNS, 0)
    if not isinstance(skipped, int) or skipped < 0:
        raise KernlensError(f"{name}: {WARMUP_RUNS} in its run.json is no count. Record it again.")
    if skipped and skipped >= runs:
        raise KernlensError(
            f"{name}: it ends after {runs:,} of {skipped:,} warm-up runs, with no steady one. "
            "Record it again, or name that file itself to see the warm-up."
        )
    return skipped


def _note_session(run: Run, request: Request, name: str) -> None:
    if (given := (request.recorded or {}).get("details", {}).get("session")) is None:
        return
    try:
        session = msgspec.convert(given, _Session)
    except msgspec.ValidationError as error:
        raise KernlensError(f"{name}: the session in its run.json is damaged: {error}.") from error
    run.models = [(session.model, session.optimization)]
    run.threads, run.version = session.threads, session.version
    run.interpreter = session.interpreter


def _note_overhead(run: Run, outside_ms: float, runs_ms: float) -> None:
    """A run's self time is overhead, unless it was waiting for nodes on other threads."""
    if runs_ms and run.total(EXEC_TIME) + outside_ms <= 1.01 * runs_ms:
        share = outside_ms / runs_ms
        run.facts["outside the ops"] = f"{outside_ms:,.3f} ms, {share:.1%} of the runs"


def note_providers(run: Run, name: str) -> list[Caveat]:
    calls: Counter[str] = Counter()
    for site, cost in run.costs[EXEC_TIME].items():
        if isinstance(site, Kernel) and site.impl:
            calls[site.impl] += round(cost.count)
    if calls:
        run.facts["providers"] = ", ".join(
            f"{provider} ({count:,} calls)" if len(calls) > 1 else provider
            for provider, count in calls.most_common()
        )
    caveats = [
        Caveat.of(
            "asynchronous",
            name,
            "{provider} works asynchronously, so its nodes' times may be only their launches.",
            provider=provider,
        )
        for provider in calls
        if _ASYNCHRONOUS.search(provider)
    ]
    if "ggml" in calls:
        caveats.append(
            Caveat.of(
                "one-node",
                name,
                "ggml runs its part of the model as one node, so its ops are not in this "
                "profile. `kernlens onnx MODEL --runtime ggml` finds them by sampling.",
            )
        )
    return caveats
