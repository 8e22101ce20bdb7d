"""What a comparison says of the runs as a whole: their steps, wall time, devices, and the gate."""

from collections.abc import Iterator

from kernlens.analysis.compare.comparison import Comparison, Gate, Outcome
from kernlens.analysis.compare.sides import COMMUNICATION, DeviceTimes, Wall
from kernlens.render.document import Column, Row, Span, Table
from kernlens.render.views.compare_table import factor_of, quantity, signed, span
from kernlens.units import amount, counted, ratio

_NAMED = 3
_TITLE_WIDTH = 40


def figures(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.baseline.steps, comparison.candidate.steps
    if old and new and not (old.cold or new.cold):
        both = {"Median step": (old.median_ms, new.median_ms), "p95": (old.p95_ms, new.p95_ms)}
        if comparison.method != "turns":  # it is the total
            both = {"Slow steps (p95)": both["p95"]}
        texts = [
            f"{name}: {amount(was)} -> {amount(now)} ms, {factor_of(comparison, now / was)}."
            for name, (was, now) in both.items()
            if was and now
        ]
        yield from filter(None, [" ".join(texts)])
    if comparison.wall:
        yield _wall(comparison.wall)


def device_span(devices: DeviceTimes) -> str:
    old, new = amount(devices.baseline.span_ms), amount(devices.candidate.span_ms)
    interval = f" (95% interval {span(devices.interval)})" if devices.interval else ""
    return f"the device's span is {old} -> {new} ms, {ratio(devices.ratio)}{interval}"


def device_table(comparison: Comparison) -> Iterator[Table]:
    if not (devices := comparison.devices):
        return
    old, new = devices.baseline, devices.candidate
    lines = {"span": (old.span_ms, new.span_ms), "busy": (old.busy_ms, new.busy_ms)}
    for cause, times in devices.waits.items():
        lines[cause if cause == COMMUNICATION else f"idle: {cause}"] = times
    rows = [
        Row(
            [
                name,
                quantity(comparison, was),
                quantity(comparison, now),
                signed(comparison, now - was),
                ratio(now / was if was else None),
            ]
        )
        for name, (was, now) in lines.items()
    ]
    title = " -> ".join(dict.fromkeys((old.name, new.name)))
    numbers = ("baseline", "candidate", "+/- ms", "ratio")
    yield Table(
        [
            Column(title if len(title) <= _TITLE_WIDTH else "device", "text"),
            *(Column(name, "number") for name in numbers),
        ],
        rows,
    )


def gate(comparison: Comparison) -> Iterator[Span]:
    if (found := comparison.gate) is None:
        return
    limit = f"{found.percent:g}%"
    if found.outcome is Outcome.FAIL:
        culprits = " and ".join([*found.exceeded, *_offenders(comparison, found)])
        yield Span(f"Gate failed: {culprits} got worse by more than {limit}.", "bad")
    elif found.outcome is Outcome.UNPROVEN:
        reasons = " ".join(map(str, found.doubts))
        yield Span(f"Gate unproven: a loss of over {limit} is not ruled out. {reasons}", "warn")
    else:
        total = "the step" if comparison.has_steps else "the total"
        yield Span(f"Gate passed: {total} is not worse by more than {limit}.", "good")


def _offenders(comparison: Comparison, found: Gate) -> Iterator[str]:
    names = [
        entry.site.id if comparison.noun == "kernel" and entry.site else entry.name
        for entry in found.offenders
    ]
    if names:
        listed = [*names[:_NAMED], "..."] if len(names) > _NAMED else names
        yield f"{counted(len(names), comparison.noun)} ({', '.join(listed)})"


def _wall(wall: Wall) -> str:
    text = f"Wall time: {amount(wall.baseline)} -> {amount(wall.candidate)} ms, {ratio(wall.ratio)}"
    if wall.interval is None:
        return f"{text}."
    text += f" ({span(wall.interval)})"
    if wall.interval[0] <= 1 <= wall.interval[1]:
        return f"{text}: no clear difference for the kernels to explain."
    if wall.explained is None:
        return f"{text}."
    if wall.explained < 0.005:
        return f"{text}. The kernels explain none of that difference."
    return f"{text}. The kernels explain {wall.explained:.0%} of that difference."
