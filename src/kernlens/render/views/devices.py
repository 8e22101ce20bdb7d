"""A profile's devices: what limits them, where their time went, their ranks and their speed."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.devices import efficiency, ranks
from kernlens.analysis.devices.efficiency import Rates
from kernlens.analysis.devices.report import devices_of
from kernlens.analysis.devices.split import Limit, Split
from kernlens.model.devices import Device, Idle
from kernlens.model.profile import Profile
from kernlens.render.document import Bar, Block, Cell, Column, Paragraph, Row, Span, Table
from kernlens.units import amount, count, counted, percent

RANK_ROWS, SPEED_ROWS = 8, 4
# Less than this comes from rounding the timestamps.
_ROUNDING_MS = 1e-4

_SENTENCES = {
    Limit.DEVICE: "The device is the limit: it computes for {share} of its {span}.",
    Limit.HOST: "The host is the limit: the device waits for it for {share} of its {span}.",
    Limit.INPUT: "The input is the limit: the device waits for data for {share} of its {span}.",
    Limit.COMMUNICATION: (
        "Communication is the limit: the device does nothing else for {share} of its {span}."
    ),
    Limit.COPIES: "Copies are the limit: the device does nothing else for {share} of its {span}.",
    Limit.UNKNOWN: (
        "The device is not the limit: it is idle for {share} of its {span}, and the input does "
        "not say why."
    ),
}


def blocks(profile: Profile, most_ranks: int | None = RANK_ROWS) -> Iterator[Block]:
    if not (devices := devices_of(profile)):
        return
    yield Paragraph([Span(first_sentence(devices), "bold"), Span(_about(devices), "dim")])
    yield split_table(devices)
    if len(devices) > 1:
        yield from rank_blocks(devices, most_ranks)


def first_sentence(devices: Sequence[Device]) -> str:
    split = Split.of(devices)
    limit, ms = split.limit
    share, span = f"{split.share(ms):.0%}", f"{amount(split.span_ms)} ms"
    return _SENTENCES[limit].format(share=share, span=span)


def split_table(devices: Sequence[Device]) -> Table:
    """The rows add up to the span of a mean device."""
    split = Split.of(devices)
    parts = [(name, ms, []) for name, ms in split.busy.items()]  # type: ignore[var-annotated]
    for cause, ms in split.idle.items():
        parts.append((f"idle: {cause}", ms, _waits(devices) if cause == Idle.SYNC else []))
    rows = [
        Row([name, amount(ms), percent(split.share(ms)), Bar(split.share(ms))], details)
        for name, ms, details in parts
        if ms >= _ROUNDING_MS
    ]
    figures = Column("ms", "number"), Column("share", "number"), Column("", "bar")
    return Table([Column("the device's time", "text"), *figures], rows)


def rank_blocks(devices: Sequence[Device], most: int | None = None) -> Iterator[Block]:
    """Of too many, show those with the least and the most communication, and the straggler."""
    found = ranks.straggler(devices)
    slowest = found and found.device
    shown = list(devices)
    if most is not None and len(devices) > most:
        by_wait = sorted(devices, key=lambda one: (one is not slowest, one.communication_ms))
        kept = {
            id(one) for one in by_wait[: most - most // 2] + by_wait[len(devices) - most // 2 :]
        }
        shown = [device for device in devices if id(device) in kept]
    rows = []
    for device in shown:
        name: Cell = ranks.name_of(device, devices)
        figures = (device.compute_ms, device.communication_ms, device.exposed_communication_ms)
        times = map(amount, (device.span_ms, *figures, device.span_ms - device.busy_ms))
        mark = Span("straggler", "warn") if device is slowest else ""
        rows.append(Row([name, *times, mark]))
    titles = ("span ms", "compute", "communication", "exposed", "idle")
    columns = [Column("device", "text"), *(Column(title, "number") for title in titles)]
    yield Table([*columns, Column("", "label")], rows)
    notes = []
    if not found and any(device.collectives for device in devices):
        notes.append("No device stands out as the one that the others wait for.")
    if hidden := len(devices) - len(shown):
        notes.append(f"{counted(hidden, 'more device')} not shown; --format json lists all.")
    if notes:
        yield Paragraph([Span(" ".join(notes), "dim")])


def speed_blocks(
    profile: Profile, peak: Rates | None = None, most: int | None = SPEED_ROWS
) -> Iterator[Block]:
    devices = [device for run in profile.runs for device in run.devices]
    if not (speeds := efficiency.speeds(devices, peak)):
        return
    shown = speeds[:most]
    columns = [Column("id"), Column("matrix op", "text")]
    columns += [Column(title, "number") for title in ("calls", "ms", "TFLOP/s", "GB/s")]
    peaked = any(speed.share_of_peak for speed in shown)
    rows = []
    for speed in shown:
        work = speed.work
        cells = [work.id, work.op, count(profile.per_run(work.calls))]
        cells += map(amount, (profile.per_run(work.ms), speed.tflop_per_s, speed.gb_per_s))
        if peaked:
            cells.append(f"{share:.0%}" if (share := speed.share_of_peak) else "")
        rows.append(Row(cells, ["  ".join(filter(None, (work.shape, work.dtype)))]))
    yield Table([*columns, *([Column("of peak", "number")] if peaked else [])], rows)
    covered = sum(speed.work.ms for speed in speeds) / sum(one.kernel_ms for one in devices)
    note = (
        f"The rates are known for {counted(len(speeds), 'op')}, {percent(covered)} of kernel time."
    )
    if not peak and peaked and (rating := efficiency.rated(devices)):
        note += (
            f" The peak is the maker's: {rating.tflop_per_s:,.0f} TFLOP/s in 16 bits, "
            f"{rating.gb_per_s:,.0f} GB/s."
        )
    elif not peak:
        note += " --peak TFLOPS,GBPS adds the share of the device's peak."
    yield Paragraph([Span(note, "dim")])


def _about(devices: Sequence[Device]) -> str:
    kernels = counted(sum(device.kernels for device in devices), "kernel")
    names = list(dict.fromkeys(device.name for device in devices))
    text = f"{names[0]}, {kernels}"
    if len(devices) > 1:
        product = (
            f" ({names[0]})" if len(names) == 1 and names[0] != f"GPU {devices[0].index}" else ""
        )
        text = f"The mean of {len(devices)} devices{product}, with {kernels} in all"
    known, job = len({device.rank for device in devices}), devices[0].world_size or 0
    return f"{text}; {known} of the job's {job} ranks." if known < job else f"{text}."


def _waits(devices: Sequence[Device]) -> list[str]:
    """Name the wait that cost the most."""
    stakes = [stake for device in devices for stake in device.syncs]
    if not stakes:
        return []
    worst = max(stakes, key=lambda stake: stake.ms)
    line = f" at {worst.origin.line}" if worst.origin.line else ""
    return [f"most after {worst.origin.host_op or worst.kernel.op}{line}"]
