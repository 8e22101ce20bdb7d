"""From the samples in `perf script` text to a Profile.

A sample costs its period, so a total is right even where perf changed its rate during the run.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import CPU_TIME, Basis, Metric
from kernlens.model.profile import Detail, Profile, Run, SourceLine
from kernlens.model.sites import Kernel
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.request import Request
from kernlens.readers.samples import perf_script, sampled_run
from kernlens.readers.samples.perf_events import EventNames
from kernlens.readers.source import Source

if TYPE_CHECKING:
    from kernlens.readers.samples.call_times import CallTimes

SAMPLES = Metric("samples", "samples", Basis.SAMPLED)
"""For text that doesn't say what a sample stands for."""

_REFERENCE_TIME = re.compile(r"# reference time: .* = (\d+\.\d+) \(TOD\) = (\d+\.\d+) ")
_PENDING_CHARACTERS = 1 << 23


def read_script(source: Source, request: Request) -> Profile:
    script = perf_script.Script(source)
    builder = _Builder(script, request, source.name)
    builder.count()
    if not builder.events:
        raise NoRecords(
            source.name,
            "it holds no perf samples. A run can be too short to get one; text must come from "
            "`perf script`, with at least the time or the event of each sample.",
        )
    if not builder.run.costs:
        raise KernlensError(
            f"{source.name}: no sample falls in the measured part of the run. "
            "Make that part longer."
        )
    metrics = sorted(builder.run.costs, key=lambda metric: metric != CPU_TIME)
    profile = Profile("", "perf", metrics, [builder.run], script.losses)
    builder.describe(profile)
    return profile


def add_lines(profile: Profile, source: Source, request: Request) -> None:
    """Take source lines from a second listing of the same samples, or of some of them."""
    builder = _Builder(
        perf_script.Script(source), replace(request, detail=Detail.LINES), source.name
    )
    builder.calls = None
    builder.count()
    run = profile.runs[0]
    run.lines = {line: cost for line, cost in builder.run.lines.items() if line.file}
    _complete_lines(run)


@dataclass(slots=True)
class _Alike:
    """Samples that have one site."""

    event: str | None
    weighed: bool
    frames: str | None
    """Those of the first; None outside the measured part of the run."""
    kernel: Kernel | None
    count: int = 0
    periods: int = 0


class _Builder:
    def __init__(self, script: perf_script.Script, request: Request, name: str) -> None:
        from kernlens.readers.samples.perf_stacks import Stacks

        self.run = Run()
        self.events: dict[tuple[str | None, bool], tuple[Metric, float]] = {}
        """By printed name and whether it has a period: the metric, and the factor to its unit."""
        self.calls = _call_times(request)
        self._script, self._request, self._name = script, request, name
        self._stacks = Stacks(request.kernel_patterns)
        self._names = EventNames()
        self._whole_ms = 0.0
        self._joined = 0
        self._stack_costs: dict[Metric, Counter[tuple[str, ...]]] = {}

    def count(self) -> None:
        """Sum the samples whose text is alike, so that each such text is resolved only once."""
        pending: dict[tuple[object, ...], _Alike] = {}
        size = 0
        for period, event, frames, count, kernel in self._placed():
            # Where in its function a sample fell is what varies most, and changes nothing.
            start, _, end = (frames or "").partition("+0x")
            symbol, callers = start.lstrip().partition(" ")[2], end.partition(" ")[2]
            key = (event, not period, frames is None, symbol, callers, kernel)
            if (alike := pending.get(key)) is None:
                if (size := size + len(frames or "") + 300) > _PENDING_CHARACTERS:
                    self._charge(pending.values())
                    pending, size = {}, 0
                alike = pending[key] = _Alike(event, bool(period), frames, kernel)
            alike.count += count
            alike.periods += int(period or 1)
        self._charge(pending.values())

    def describe(self, profile: Profile) -> None:
        run = self.run
        if self._stacks.seen_callers:
            run.stacks = self._stack_costs.get(profile.metric, Counter())
        _complete_lines(run)
        for line in self._script.header:
            if line.startswith("# cmdline : "):
                run.command = line.removeprefix("# cmdline : ").strip()
        run.facts["sampled"] = ", ".join(dict.fromkeys(e or "?" for e, _ in self.events)) + (
            ", with stacks" if self._stacks.seen_callers else ", without stacks"
        )
        profile.caveats += self._caveats(profile.metric)
        if profile.metric == CPU_TIME:
            cause = "perf may have lost samples: try a lower --rate, or --call-graph fp."
            sampled_run.check_recorded(profile, self._request, self._whole_ms, cause)
        samples = sum(cost.count for cost in run.costs[profile.metric].values())
        sampled_run.check_count(profile, self._request, self._name, samples)

    def _caveats(self, metric: Metric) -> Iterator[Caveat]:
        if metric.unit == SAMPLES.unit:
            yield (
                Caveat.of(
                    "no-period",
                    self._name,
                    "it doesn't say what a sample stands for, so costs are counts of samples, "
                    "not time. Print it with `perf script -F +period,+event`.",
                )
            )
        if lost := self._script.lost_samples:
            yield sampled_run.lost_samples(self._name, lost)
        if self.calls is not None and not self._joined and self._request.recorded is None:
            yield (
                Caveat.of(
                    "no-shapes",
                    self._name,
                    "no sample falls in a call of the oneDNN log, so none has a shape. That "
                    "takes one run, under ONEDNN_VERBOSE_TIMESTAMP=1 and `perf record -k "
                    "CLOCK_REALTIME`.",
                )
            )

    def _placed(self) -> Iterator[tuple[str | None, str | None, str | None, int, Kernel | None]]:
        """Give each sample its logged call, and take the frames from those outside the window."""
        window = sampled_run.window_ms(self._request)
        if window == (None, None) and not self.calls:
            yield from ((*sample[1:], None) for sample in self._script)
            return
        start, end = window[0] or -math.inf, window[1] or math.inf
        offset = cache(self._clock_offset_ms)  # which needs the header to have been read

        def side(seconds: float) -> int:
            now = seconds * 1000 + offset()
            return (now > end) - (now < start)

        # perf lists samples in the order of their times.
        self._script.are_alike = lambda first, last: not self.calls and side(first) == side(last)
        for time, period, event, frames, count in self._script:
            seconds = float(time) if time else math.nan
            if side(seconds):
                yield period, event, None, count, None
            else:
                kernel = self.calls.at(seconds * 1000 + offset()) if self.calls else None
                yield period, event, frames, count, kernel

    def _clock_offset_ms(self) -> float:
        """Return what to add to a sample's time to count from the epoch."""
        if (offset := sampled_run.detail(self._request, "clock_offset_ms")) is not None:
            return offset
        for found in filter(None, map(_REFERENCE_TIME.match, self._script.header)):
            if "(realtime)" not in found.string:
                return (float(found[1]) - float(found[2])) * 1000
        return 0

    def _charge(self, groups: Iterable[_Alike]) -> None:
        run, detail = self.run, self._request.detail
        with_lines, with_stacks = Detail.LINES in detail, Detail.STACKS in detail
        for alike in groups:
            event, weighed, frames, kernel = alike.event, alike.weighed, alike.frames, alike.kernel
            metric, factor = self.events.get((event, weighed)) or self._new_event(event, weighed)
            amount = alike.periods * factor
            self._whole_ms += amount if metric == CPU_TIME else 0
            if frames is None:
                continue
            function, file, line = self._stacks.resolve(frames)
            if kernel is not None:
                from kernlens.readers.samples.call_times import joined

                function = joined(function, frames, kernel)
                self._joined += function.kernel is not None
            run.cost(metric, function).add_bulk(amount, alike.count)
            if with_lines and file:
                counts = run.lines.setdefault(SourceLine(function, file, line), Counter())
                sampled_run.add(counts, metric, amount)
            if with_stacks:
                stack = self._stacks.names(frames, function.name)
                sampled_run.add(self._stack_costs.setdefault(metric, Counter()), stack, amount)
        if sum(map(len, run.costs.values())) > limits.DISTINCT_SITES:
            raise KernlensError(
                f"{self._name}: it has more than {limits.DISTINCT_SITES:,} distinct functions. "
                "Print a part of it, with `perf script --time` or `--pid`."
            )

    def _new_event(self, event: str | None, weighed: bool) -> tuple[Metric, float]:
        if len(self.events) >= 1000:
            raise KernlensError(f"{self._name}: it has over 1,000 events. Is it the right file?")
        period = 1 if weighed else self._script.period_of(event or "")
        if event is None:
            named = [line for line in self._script.header if line.startswith("# event : ")]
            name = named[0].partition("name = ")[2].partition(",")[0] if len(named) == 1 else ""
        name = self._names.metric_name(event or name or "events")
        metric, factor = Metric(name, "events", Basis.SAMPLED), period or 1
        if period is None:
            first = all(known != SAMPLES for known, _ in self.events.values())
            metric = SAMPLES if first else SAMPLES._replace(name=name)
        elif name == CPU_TIME.name:
            metric, factor = CPU_TIME, period / 1e6
        self.events[event, weighed] = metric, factor
        return metric, factor


def _complete_lines(run: Run) -> None:
    """Give what has no source line a line 0, so that the lines add up to the total."""
    if not run.lines:
        return
    for metric, costs in run.costs.items():
        placed: dict[str, float] = defaultdict(float)
        for line, counts in run.lines.items():
            placed[line.function.name] += counts[metric]
        for site, cost in costs.items():
            assert not isinstance(site, Kernel)
            taken = min(placed[site.name], cost.total)
            placed[site.name] -= taken
            if cost.total - taken > 1e-6:
                rest = run.lines.setdefault(SourceLine(site, None, 0), Counter())
                sampled_run.add(rest, metric, cost.total - taken)


def side_files(request: Request, role: str) -> list[Path]:
    return list((request.recorded or {}).get("side_files", {}).get(role, []))[:1]


def _call_times(request: Request) -> "CallTimes | None":
    if (log := next(iter(side_files(request, "onednn_log")), request.call_log)) is None:
        return None
    from kernlens.readers.samples.call_times import CallTimes

    return CallTimes(log)
