"""The rows of the table of kernels or functions."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kernlens import machine
from kernlens.analysis import simulated
from kernlens.analysis.grouping import is_device_work, members
from kernlens.analysis.summary import ProfileSummary, SummaryRow
from kernlens.libraries import reproducing
from kernlens.model.costs import Basis, Cost, Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import KERNEL_FIELDS, Function, Kernel, Role, Site
from kernlens.render.html.assets import short
from kernlens.render.html.trees import levels_of
from kernlens.render.stacks import MODEL
from kernlens.render.views import describe
from kernlens.units import amount

_USUAL_EVENTS = ("Ir", "D1mr", "D1mw", "DLmr", "DLmw", "Bcm")
_WRITE_MISSES = ("D1mw", "DLmw")
_LONGEST_IMPL = 48
_ASKERS = 5
_ROOFS = 3


class _Column(NamedTuple):
    title: str
    style: str
    """A name in `format` of numbers.js."""
    value: Callable[[SummaryRow], float | None]
    help: str | None = None
    listed: bool = True
    """If not, it shows only when a row is opened."""
    adds: bool = False
    """Whether a sum over rows means something."""
    spare: bool = False
    """It is the first to go where the table is too wide."""


def table(summary: ProfileSummary, rows: Sequence[SummaryRow]) -> dict[str, Any]:
    """Return the columns and the rows. The first two columns are the cost and its share."""
    columns = [
        column
        for position, column in enumerate(_columns(summary))
        if position < 2 or any(column.value(row) for row in rows)
    ]
    askers = _askers(summary)
    return {
        "columns": [
            {name: part for name, part in column._asdict().items() if name != "value"}
            for column in columns
        ],
        "roofs": _roofs(summary, rows),
        "sites": [
            named(row.site)
            | {
                "last": row.only_waits,
                "values": [short(column.value(row)) for column in columns],
                "facts": [(name, value) for name, value in _facts(row.site) if value],
                "groups": levels_of(row.site, summary.profile.metric.basis)[:-1],
                "askers": _costliest(askers.get(row.site, {})),
                "commands": list(_commands(row.site, summary.profile)),
                "intensity": _intensity(summary, row),
            }
            for row in rows
            if row.site
        ],
    }


def named(site: Site) -> dict[str, Any]:
    """`how` goes beside the name, and `about` under it."""
    if isinstance(site, Kernel):
        # A GPU kernel's is its whole C++ signature, which an open row has.
        impl = site.impl if len(site.impl or "") <= _LONGEST_IMPL else None
        waits = "waiting" if site.role is Role.WAITING else None
        how = _listed(describe.prop_kind(site.prop_kind, short=True), impl, site.dtype, waits)
        return {"id": site.id, "name": site.op, "how": how, "about": _listed(site.node, site.shape)}
    where = (site.file or site.library or "").rpartition("/")[2]
    return {"id": site.id, "name": site.name, "about": _listed(site.op, where)}


def _listed(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _columns(summary: ProfileSummary) -> Iterator[_Column]:
    profile, main = summary.profile, summary.metric
    plain_time = main == profile.metric and main.unit == "ms"
    yield _total(main, "ms" if plain_time else main.name.replace("_", " "))._replace(spare=False)
    yield _Column("share", "percent", summary.share, "Of the whole input", adds=True)
    if main.basis is Basis.TIMED:
        costs = profile.pooled()
        yield _Column("calls", "count", lambda row: row.count or None, adds=True)
        for title, name in (("min ms", "best"), ("mean ms", "mean"), ("max ms", "worst")):
            yield _Column(title, "amount", partial(_of_calls, costs, name), spare=name != "mean")
        yield _Column("GFLOP/s", "amount", lambda row: summary.rate(row)[0])
        yield _Column("GB/s", "amount", lambda row: summary.rate(row)[1])
        yield _Column("of peak", "percent", summary.share_of_peak, "Of what the hardware can do")
        if profile.companions and not is_device_work(profile):
            launched = "The device's time in the kernels that this op launched"
            yield _Column("device ms", "amount", lambda row: row.device_ms, launched, adds=True)
    elif main.basis is Basis.SAMPLED:
        yield _Column("samples", "count", lambda row: row.count, adds=True)
    crowded = len(profile.metrics) > len(_USUAL_EVENTS)
    for metric in profile.metrics:
        if metric != main:
            column = _total(metric, metric.name.replace("_", " "))
            yield column._replace(listed=metric.name in _USUAL_EVENTS or not crowded)


def _of_calls(costs: Mapping[Site, Cost], name: str, row: SummaryRow) -> float | None:
    return getattr(costs[row.site], name) if row.site else None


def _total(metric: Metric, title: str) -> _Column:
    style = "amount" if metric.unit == "ms" else "count"
    meaning, spare = simulated.meaning(metric.name), metric.name in _WRITE_MISSES
    return _Column(title, style, lambda row: row.totals[metric], meaning, adds=True, spare=spare)


def _facts(site: Site) -> Iterator[tuple[str, str | None]]:
    if isinstance(site, Function):
        # Code that is not known to be overhead may well be the user's own kernel.
        yield "kind", site.kind if site.op or site.kind == "kernel" else None
        yield from (("library", site.library), ("file", site.file))
        return
    for name in (field.name for field in KERNEL_FIELDS if field.name != "op"):
        value = getattr(site, name)
        yield name.replace("_", " "), describe.prop_kind(value) if name == "prop_kind" else value


def _askers(summary: ProfileSummary) -> dict[Site, dict[tuple[str, str | None], float]]:
    """Return each site's ms by who asked for it: a layer or host op, and a line."""
    profile = summary.profile
    askers: dict[Site, dict[tuple[str, str | None], float]] = {}
    if any(run.origins for run in profile.runs):
        for origin, site, cost in members(profile, summary.options.selection):
            name = _listed(MODEL if origin.layer == "" else origin.layer, origin.host_op)
            if name or origin.line:
                spent = askers.setdefault(site, defaultdict(float))
                spent[name, origin.line] += profile.per_run(cost.total)
    return askers


def _costliest(askers: Mapping[tuple[str, str | None], float]) -> list[tuple[Any, ...]]:
    kept = heapq.nlargest(_ASKERS, askers, key=askers.__getitem__)
    rows = [(*asker, short(askers[asker])) for asker in kept]
    if rest := [ms for asker, ms in askers.items() if asker not in kept]:
        rows.append((f"({len(rest):,} more)", None, short(sum(rest))))
    return rows


def _commands(site: Site, profile: Profile) -> Iterator[dict[str, Any]]:
    for title, text, notes in (
        reproducing.commands(site, profile) if isinstance(site, Kernel) else ()
    ):
        yield {"name": title, "text": text, "notes": notes}


def _intensity(summary: ProfileSummary, row: SummaryRow) -> list[float | None] | None:
    """Return FLOP per byte, GFLOP/s and the share of peak."""
    kernel, (gflops, _) = row.site, summary.rate(row)
    if not (gflops and isinstance(kernel, Kernel) and kernel.flops and kernel.bytes_moved):
        return None
    return list(map(short, (kernel.flops / kernel.bytes_moved, gflops, summary.share_of_peak(row))))


def _roofs(summary: ProfileSummary, rows: Sequence[SummaryRow]) -> list[dict[str, Any]]:
    """Return this machine's peak for each type in use, if the input was recorded on it."""
    run = summary.profile.runs[0]
    if run.machine is None or run.devices or (peak := machine.peak(run.machine)) is None:
        return []
    memory = peak.bandwidth(math.inf, run.threads)
    rates: dict[float, str] = {}
    for row in rows:
        if isinstance(kernel := row.site, Kernel) and summary.share_of_peak(row):
            rate = peak.arithmetic(kernel.dtype, run.threads)
            rates.setdefault(rate or 0, re.split("[:,]", kernel.dtype or "f32")[0])
    return [
        {"text": f"{name} peak: {amount(rate)} GFLOP/s", "gflop_per_s": rate, "gb_per_s": memory}
        for rate, name in list(rates.items())[:_ROOFS]
    ]
