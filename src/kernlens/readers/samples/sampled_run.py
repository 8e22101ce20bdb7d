"""What a recording knows about a sampled run, and the checks that every sampler's total gets."""

from typing import Any

from kernlens.model.caveats import Caveat
from kernlens.model.costs import CPU_TIME
from kernlens.model.profile import Profile
from kernlens.readers.request import Request

UNACCOUNTED = 0.15
FEW_SAMPLES = 100
"""With fewer, a share can be off by ten points."""
ITERATIONS = "iterations"
"""In a recording's details of the launch, if `kernlens onnx` made it."""
NOT_LISTED = "[not listed]"
_CLOCK_TICK_MS = 10


def add(totals: dict[Any, Any], key: object, amount: float) -> None:
    """Add a time to a Counter, whose type allows only whole numbers."""
    totals[key] = totals.get(key, 0) + amount


def detail(request: Request, name: str) -> float | None:
    """Return a number that the collector left for the reader."""
    return _number((request.recorded or {}).get("details", {}).get(name))


def window_ms(request: Request) -> tuple[float | None, float | None]:
    """Return the part of the run to keep, in ms since the epoch."""
    starts = (detail(request, "window_start_ms"), (request.recorded or {}).get("cut_at_ms"))
    start = max((time for time in starts if time is not None), default=None)
    return start, detail(request, "window_end_ms")


def check_recorded(profile: Profile, request: Request, sampled_ms: float, cause: str) -> None:
    """Check the whole run's total, before any cut, against what the system charged it."""
    recorded = request.recorded or {}
    user_ms, system_ms = recorded.get("user_ms"), recorded.get("system_ms") or 0
    if is_cut := window_ms(request) != (None, None):
        profile.runs[0].cpu_ms = profile.total_ms
    if user_ms is None:
        return
    if detail(request, "user_only") and system_ms > (user_ms + system_ms - sampled_ms) / 2:
        cause = (
            f"{system_ms / 1000:.2f} s were spent in the operating system, which this user may "
            "not sample; `sysctl kernel.perf_event_paranoid=1` allows it."
        )
    check_total(profile, sampled_ms, user_ms + system_ms, cause)
    if is_cut:
        profile.runs[0].facts["shown"] = "only the measured part of the run"


def check_total(profile: Profile, sampled_ms: float, used_ms: float, cause: str) -> None:
    if used_ms <= 0:
        return
    share = sampled_ms / used_ms
    profile.runs[0].facts["CPU time"] = (
        f"the whole run used {used_ms / 1000:.2f} s; the samples account for {share:.0%}"
    )
    if abs(share - 1) <= UNACCOUNTED or abs(sampled_ms - used_ms) <= 2 * _CLOCK_TICK_MS:
        return
    figures = f"The samples add up to {sampled_ms / 1000:.2f} s, but the program used "
    figures += f"{used_ms / 1000:.2f} s of CPU time"
    if share < 1:
        profile.caveats.append(
            Caveat.of(
                "samples-missing",
                None,
                "{figures}: {missing:.0%} is unaccounted for. {cause}",
                figures=figures,
                missing=1 - share,
                cause=cause,
            )
        )
    else:
        profile.caveats.append(
            Caveat.of(
                "samples-in-excess",
                None,
                "{figures}. The run may be too short for the rate, or have started "
                "processes that it didn't wait for.",
                figures=figures,
            )
        )


def check_count(profile: Profile, request: Request, name: str, samples: float) -> None:
    if samples < FEW_SAMPLES:
        finer = "with perf" if profile.format == "gprofng" else "at a higher --rate"
        remedy = f"Run for longer, or record {finer}."
        if iterations := detail(request, ITERATIONS):
            enough = float(f"{2 * FEW_SAMPLES * iterations / max(samples, 1):.1g}")
            remedy = f"Pass --iterations {enough:.0f} or more."
        what = "samples" if profile.metric == CPU_TIME else f"samples of {profile.metric.name}"
        profile.caveats.append(
            Caveat.of(
                "few-samples",
                name,
                "too few {what} to rank by: {samples:.0f}, where {few_samples} give each "
                "share to within 10 points. {remedy}",
                what=what,
                samples=samples,
                few_samples=FEW_SAMPLES,
                remedy=remedy,
            )
        )


def lost_samples(name: str, lost: int) -> Caveat:
    text = "perf lost {lost:,} events while recording. Use a lower rate."
    return Caveat.of("lost-samples", name, text, lost=lost)


def rows_missing(name: str, share: float) -> Caveat:
    text = "the table lists only {share:.0%} of its total. The rest is under [not listed]."
    return Caveat.of("rows-missing", name, text, share=min(share, 0.99))


def _number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float, bool) and abs(value) < 1e15 else None
