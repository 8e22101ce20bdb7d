"""The figure and the sentences that open the page of one input."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.devices.report import devices_of
from kernlens.analysis.devices.split import Split
from kernlens.analysis.grouping import is_device_work
from kernlens.analysis.layers import Layer, LayerTree
from kernlens.analysis.summary import ProfileSummary, Summary, steps_of
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Role
from kernlens.render.document import Block, Paragraph, Span
from kernlens.render.html import layers, sites, trees
from kernlens.render.stacks import OTHER_CODE
from kernlens.render.views import describe
from kernlens.render.views import devices as devices_view
from kernlens.render.views import summary as summary_view
from kernlens.render.views.compare_table import factor_of
from kernlens.units import amount, percent, ratio


class Lead(NamedTuple):
    figure: str
    headline: str
    lines: Sequence[str | Span]
    site: dict[str, str] | None = None
    """The costliest kernel or function, with its `share`."""


def lead(summary: ProfileSummary) -> Lead | None:
    """There is none where shares mean nothing, as in a cg_diff file whose rows cancel."""
    profile, metric, rows = summary.profile, summary.metric, summary.all_rows
    if not rows or not rows[0].site or summary.whole <= 0:
        return None
    if any(row.totals[metric] < 0 for row in rows):
        return None
    devices = devices_of(profile)
    scope = " of the kernels' time" if devices else ""
    site = sites.named(rows[0].site) | {"share": percent(summary.share(rows[0])) + scope}
    by_group: Counter[str] = Counter()
    for found, cost in summary.options.selection.costs(profile, metric).items():
        if not (isinstance(found, Kernel) and found.role is Role.WAITING):
            by_group.update({trees.levels_of(found, metric.basis)[0]: profile.per_run(cost.total)})
    name, share = site["name"], site["share"]
    for group, total in by_group.most_common(1):
        if metric.basis is not Basis.SIMULATED and group != OTHER_CODE:
            name, share = group, percent(total / summary.whole)
    lines = list(_costliest_layer(layers.tree_of(summary), summary.whole, scope))
    if devices:
        split = Split.of(devices)
        return Lead(
            f"{split.share(split.limit[1]):.0%}",
            devices_view.first_sentence(devices),
            [*_after_title(devices_view.blocks(profile)), *lines],
            site,
        )
    if steps_of(profile) and metric == profile.metric:
        return Lead(f"{amount(summary.whole)} ms", f"a step, {share} of it in {name}", lines, site)
    return Lead(share, f"of {_measured(summary)} is in {name}", lines, site)


def about(summary: ProfileSummary) -> Sequence[str | Span]:
    """Return what `kernlens summary` prints under an input's title."""
    if summary.metric.basis is Basis.TIMED:
        return describe.timed_profile(summary.profile, companion=summary.companion).lines[1:]
    return _after_title(summary_view.blocks(Summary([summary], summary.options)))


def span_ms(profile: Profile) -> float | None:
    """Return the mean device's span, which is how long a GPU run took."""
    devices = devices_of(profile)
    return fmean(device.span_ms for device in devices) if devices else None


def part_title(part: ProfileSummary) -> str:
    if not is_device_work(part.profile):
        return part.profile.format
    count = len(devices_of(part.profile))
    return f"On the {count:,} devices, summed" if count > 1 else "On the device"


def factor(comparison: Comparison) -> str:
    """Return the ratio that the verdict is about: the span's, where a device's waiting moved it."""
    if devices := comparison.waiting:
        return ratio(devices.ratio)
    return factor_of(comparison, comparison.total_ratio)


def _after_title(blocks: Iterator[Block]) -> Sequence[str | Span]:
    opening = next(blocks)
    return opening.lines[1:] if isinstance(opening, Paragraph) else ()


def _measured(summary: ProfileSummary) -> str:
    profile, metric = summary.profile, summary.metric
    if metric.unit != "ms" or metric != profile.metric:
        return metric.name
    return f"the {profile.format} time" if profile.companions else "the time"


def _costliest_layer(tree: LayerTree | None, whole: float, scope: str) -> Iterator[str]:
    def paths(layer: Layer, above: str, repeats: int) -> Iterator[tuple[float, str, Layer, int]]:
        for child in layer.children:
            path, times = f"{above}.{child.name}".lstrip("."), repeats * child.repeats
            yield sum(child.ops.values()), path, child, times
            yield from paths(child, path, times)

    if tree and tree.model.children:
        ms, path, layer, repeats = max(paths(tree.model, "", 1), key=lambda found: found[0])
        kind = ", ".join(filter(None, (layer.type, f"{repeats} repeats" if repeats > 1 else None)))
        kind = f" ({kind})" if kind else ""
        line = f", at {layer.main_line}" if layer.main_line else ""
        yield f"The costliest layer holds {percent(ms / whole)}{scope}: {path}{kind}{line}."
