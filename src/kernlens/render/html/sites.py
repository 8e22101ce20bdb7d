"""The rows of the table of kernels or functions."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from kernlens.analysis import simulated
from kernlens.analysis.summary import ProfileSummary, SummaryRow
from kernlens.libraries.onednn.benchdnn import Untranslatable, target_for, translate
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.costs import Basis, Metric
from kernlens.model.sites import Function, Kernel, Site
from kernlens.render.views import describe

_USUAL_EVENTS = ("Ir", "D1mr", "D1mw", "DLmr", "DLmw", "Bcm")


class _Column(NamedTuple):
    title: str
    style: str
    """A name in `format` of numbers.js."""
    value: Callable[[SummaryRow], float | None]
    help: str | None = None
    listed: bool = True
    """If not, it shows only when a row is opened."""


def table(summary: ProfileSummary, rows: Sequence[SummaryRow]) -> dict[str, Any]:
    """Return the columns and the rows. The first two columns are the cost and its share."""
    columns = [
        column
        for position, column in enumerate(_columns(summary))
        if position < 2 or any(column.value(row) for row in rows)
    ]
    return {
        "columns": [
            {"title": c.title, "style": c.style, "help": c.help, "listed": c.listed}
            for c in columns
        ],
        "sites": [
            named(row.site)
            | {
                "values": [_short(column.value(row)) for column in columns],
                "facts": [(name, value) for name, value in _facts(row.site) if value],
                "commands": list(_commands(row.site, summary.profile.runs[0].version)),
                "intensity": _intensity(summary, row),
            }
            for row in rows
            if row.site
        ],
    }


def named(site: Site) -> dict[str, Any]:
    """`how` goes beside the name, and `about` under it."""
    if isinstance(site, Kernel):
        how = _listed(describe.prop_kind(site.prop_kind, short=True), site.impl)
        return {"id": site.id, "name": site.op, "how": how, "about": _listed(site.node, site.shape)}
    where = (site.file or site.library or "").rpartition("/")[2]
    return {"id": site.id, "name": site.name, "about": _listed(site.op, where)}


def _listed(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _columns(summary: ProfileSummary) -> Iterator[_Column]:
    profile, main = summary.profile, summary.metric
    plain_time = main == profile.metric and main.unit == "ms"
    yield _total(main, "ms" if plain_time else main.name.replace("_", " "))
    yield _Column("share", "percent", summary.share, "Of the whole input")
    if main.basis is Basis.TIMED:
        costs = profile.pooled()
        yield _Column("calls", "count", lambda row: row.count)
        yield _Column("min ms", "amount", lambda row: costs[row.site].best if row.site else None)
        yield _Column("mean ms", "amount", lambda row: costs[row.site].mean if row.site else None)
        yield _Column("max ms", "amount", lambda row: costs[row.site].worst if row.site else None)
        yield _Column("GFLOP/s", "amount", lambda row: row.rate(profile.metric)[0])
        yield _Column("GB/s", "amount", lambda row: row.rate(profile.metric)[1])
    elif main.basis is Basis.SAMPLED:
        yield _Column("samples", "count", lambda row: row.count)
    crowded = len(profile.metrics) > len(_USUAL_EVENTS)
    for metric in profile.metrics:
        if metric != main:
            column = _total(metric, metric.name.replace("_", " "))
            yield column._replace(listed=metric.name in _USUAL_EVENTS or not crowded)


def _total(metric: Metric, title: str) -> _Column:
    style = "amount" if metric.unit == "ms" else "count"
    return _Column(title, style, lambda row: row.totals[metric], simulated.meaning(metric.name))


def _facts(site: Site) -> Iterator[tuple[str, str | None]]:
    if isinstance(site, Function):
        yield from (("kind", site.kind), ("library", site.library), ("file", site.file))
        return
    yield from (("node", site.node), ("prop kind", describe.prop_kind(site.prop_kind)))
    yield from (("device", site.device), ("implementation", site.impl), ("shape", site.shape))
    yield from (("types", site.dtype), ("layouts", site.layout), ("fused", site.fusion))


def _commands(site: Site, version: str | None) -> Iterator[dict[str, Any]]:
    if (
        not isinstance(site, Kernel)
        or (primitive := primitive_of(site)) is None
        or site.line is None
    ):
        return
    try:
        translation = translate(primitive, target_for(version))
    except Untranslatable as reason:
        yield {"name": "benchdnn", "text": None, "notes": [f"No command: {reason}."]}
    else:
        notes = [comment.removeprefix("# ") for comment in translation.comments]
        yield {"name": "benchdnn", "text": translation.command("P"), "notes": notes}
    # The line and not the id: whoever gets the page may not have the log.
    yield {"name": "replay", "text": shlex.join(["kernlens", "replay", site.line]), "notes": []}


def _intensity(summary: ProfileSummary, row: SummaryRow) -> list[float | None] | None:
    """Return FLOP per byte and GFLOP/s."""
    kernel, (gflops, _) = row.site, row.rate(summary.profile.metric)
    if not (gflops and isinstance(kernel, Kernel) and kernel.flops and kernel.bytes_moved):
        return None
    return [_short(kernel.flops / kernel.bytes_moved), _short(gflops)]


def _short(value: float | None) -> float | None:
    return float(f"{value:.9g}") if isinstance(value, float) else value
