"""A summary as a document."""

from collections.abc import Iterator
from dataclasses import replace

from kernlens.analysis.grouping import has_origins, is_device_work
from kernlens.analysis.summary import (
    DEFAULT_GROUPING,
    ProfileSummary,
    Summary,
    SummaryOptions,
)
from kernlens.model.costs import Basis
from kernlens.model.origins import ORIGIN_FIELDS
from kernlens.model.sites import Kernel
from kernlens.render.document import Block, Heading, Paragraph, Span
from kernlens.render.views import describe
from kernlens.render.views.summary_table import table
from kernlens.units import amount, counted, percent

_OVERVIEW_ROWS, _LIBRARY_ROWS = 6, 4
_SMALL_SHARE = 0.02


def blocks(summary: Summary) -> Iterator[Block]:
    by_basis = {
        basis: [part for part in summary.profiles if part.profile.metric.basis is basis]
        for basis in Basis
    }
    tables: dict[str | None, list[ProfileSummary]] = {}
    for part in by_basis[Basis.TIMED]:
        tables.setdefault(part.profile.format if part.companion else None, []).append(part)
    for parts in tables.values():
        yield from _timed(parts, summary.options)
    yield from _untimed(by_basis[Basis.SAMPLED], by_basis[Basis.SIMULATED])
    if any(part.findings for part in summary.profiles):
        from kernlens.render.views import findings

        yield from findings.sections(summary.profiles)


def _untimed(sampled: list[ProfileSummary], simulated: list[ProfileSummary]) -> Iterator[Block]:
    if not sampled and not simulated:
        return
    from kernlens.render.views import sampled as render_sampled
    from kernlens.render.views import simulated as render_simulated

    for part in sampled:
        yield from render_sampled.blocks(part)
    for part in simulated:
        yield from render_simulated.blocks(part)
    if len(sampled) == len(simulated) == 1:
        yield from render_simulated.side_by_side(simulated[0], sampled[0])


def _timed(parts: list[ProfileSummary], options: SummaryOptions) -> Iterator[Block]:
    for part in parts:
        yield from _devices(part, named=len(parts) > 1)
        yield _opening(part)
    if options.selection:
        yield Paragraph([f"{options.selection} selects:", *map(_selected, parts)])
    first = parts[0]
    if all(map(_is_small, parts)) and not options.selection:
        return
    if len(parts) > 1 or options.by != DEFAULT_GROUPING:
        yield table(parts, options)
    elif first.profile.runs[0].devices:
        yield from _device_overview(first)
    elif first.step_ms:
        yield table(*_regrouped(first, ("op", "impl"), _LIBRARY_ROWS))
    elif has_origins(first.profile, "layer"):
        yield from _overview(first)
    else:
        yield table(parts, options)
    for part in parts:
        if partitions := part.partitions():
            whose = f" of {part.profile.label}" if len(parts) > 1 else ""
            yield Heading(f"Graph partitions{whose}, which contain kernels above")
            by_kernel = SummaryOptions(by=("kernel",), top=options.top)
            whole = ProfileSummary(part.profile, by_kernel, part.profile.metric, partitions, {})
            yield table([whole], by_kernel)


def _devices(part: ProfileSummary, *, named: bool) -> Iterator[Block]:
    if part.profile.runs[0].devices and not part.companion:
        from kernlens.render.views import devices

        if named:
            yield Heading(part.profile.label)
        yield from devices.blocks(part.profile)


def _device_overview(part: ProfileSummary) -> Iterator[Block]:
    """A few of the host's ops; or the device's time by layer, by op and by kernel."""
    from kernlens.render.views import devices

    profile = part.profile
    if not is_device_work(profile):
        yield table(*_regrouped(part, DEFAULT_GROUPING, _LIBRARY_ROWS))
    elif not has_origins(profile, "host_op"):
        yield table([part], part.options)
    else:
        if has_origins(profile, "layer"):
            yield from _layers(part)
        for by in (("host_op",), ("op",)):
            yield table(*_regrouped(part, by, _OVERVIEW_ROWS))
        if not part.options.selection:
            most = part.options.top or devices.SPEED_ROWS
            yield from devices.speed_blocks(profile, part.options.device_peak, most)


def _opening(part: ProfileSummary) -> Paragraph:
    opening = describe.timed_profile(part.profile, companion=part.companion)
    if not part.companion:
        return opening
    overlap = "Found in the same input. It can overlap the rest, so it is apart."
    if has_origins(part.profile, "host_op"):
        overlap = "The ops above asked for this work, so it is not added to them."
    return Paragraph([*opening.lines, Span(overlap, "dim")])


def _is_small(part: ProfileSummary) -> bool:
    """Whether a library's calls are so little of a step that the line with their sum will do."""
    asked = part.options.by != DEFAULT_GROUPING and set(part.options.by).isdisjoint(ORIGIN_FIELDS)
    return not asked and part.whole < _SMALL_SHARE * (part.step_ms or 0)


def _layers(part: ProfileSummary) -> Iterator[Block]:
    from kernlens.analysis.layers import layer_tree
    from kernlens.render.views import layers

    options = part.options
    tree = layer_tree(part.profile, options.selection, options.depth)
    # To ask for a depth is to ask for every layer down to it.
    most = options.top or (layers.DEFAULT_ROWS if options.depth is None else None)
    yield from layers.blocks(tree, part.whole, most)


def _overview(part: ProfileSummary) -> Iterator[Block]:
    """The layers, then the costliest ops with their shapes."""
    yield from _layers(part)
    # Each node of a graph is a kernel of its own, and the layers have already named them.
    of_nodes = any(isinstance(site, Kernel) and site.node for site in part.profile.pooled())
    by = ("op", "dtype", "shape") if of_nodes else ("kernel",)
    yield table(*_regrouped(part, by, _OVERVIEW_ROWS))


def _regrouped(
    part: ProfileSummary, by: tuple[str, ...], rows: int
) -> tuple[list[ProfileSummary], SummaryOptions]:
    options = replace(part.options, by=by)
    if options.top is None and options.threshold is None:
        options = replace(options, top=rows)
    return [part.regrouped(options)], options


def _selected(part: ProfileSummary) -> str:
    total = part.totals[part.metric]
    share = percent(total / part.whole if part.whole else None)
    return f"{counted(part.count, 'call')}, {amount(total)} ms, {share} of {part.profile.label}"
