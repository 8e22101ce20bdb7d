"""The hottest functions' source lines, with their costs."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from kernlens.analysis import simulated
from kernlens.analysis.annotate.annotation import Annotation, Costs, Line, Listing
from kernlens.analysis.annotate.build import AnnotateOptions, annotate
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.grouping import has_origins, members
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.costs import Metric
from kernlens.render.document import Span
from kernlens.render.views.annotate import highlighted

_FUNCTIONS = 30
_LINES_OF_A_FUNCTION = 600
_LINES_WITHOUT_SOURCE = 10
_ALSO_SHOWN = ("Ir", "D1mr", "DLmr", "Bcm")
_T = TypeVar("_T")


def annotation_of(summary: ProfileSummary, search: SourceSearch) -> Annotation | None:
    profile = summary.profile
    placed = any(run.lines for run in profile.runs) or has_origins(profile, "line")
    if not summary.all_rows or not placed:
        return None
    others = (metric.name for metric in profile.metrics if metric.name in _ALSO_SHOWN)
    show = (profile.metric.name,) if profile.calls is not None else (summary.metric.name, *others)
    # No threshold: a function with few instructions can hold most of the misses.
    options = AnnotateOptions(search, selection=summary.options.selection, show=show, threshold=0)
    alone = [replace(profile, companions=[])]
    found = annotate(alone, options)
    listed = [entry for entry in found.functions if entry.listings]
    # A pretrained model is one line of the script, and its layers' lines are in a package.
    if packages := _packages(summary):
        own = {entry.function for entry in listed}
        inside = annotate(alone, replace(options, functions=tuple(packages))).functions
        listed += [entry for entry in inside if entry.listings and entry.function not in own]
    kept = _costliest(listed, lambda entry: entry.costs, found, _FUNCTIONS)
    return replace(found, functions=kept)


def _packages(summary: ProfileSummary) -> list[str]:
    """Return the names of the installed files that asked for the selected ops."""
    found = members(summary.profile, summary.options.selection)
    files = (origin.file for origin, _, cost in found if origin.caller and cost.total)
    return sorted({file.rpartition("/")[2] for file in files if file})


def data_of(annotation: Annotation | None, summary: ProfileSummary) -> dict[str, Any] | None:
    if annotation is None:
        return None
    functions = [
        {
            "id": entry.function.id,
            "name": entry.function.name,
            "costs": [entry.costs.get(metric, 0) for metric in annotation.shown],
            "unplaced": entry.unplaced.get(annotation.metric, 0),
            "files": list(_files(entry.listings, annotation)),
        }
        for entry in annotation.functions
    ]
    metrics = [_column(metric, annotation) for metric in annotation.shown]
    note = "A line of yours includes the packages' lines that it calls, so shares overlap."
    data = {
        "metrics": metrics,
        "functions": functions,
        "note": note if _packages(summary) else None,
    }
    return data if functions else None


def _costliest(
    items: Sequence[_T], costs: Callable[[_T], Costs], annotation: Annotation, limit: int
) -> list[_T]:
    """Keep, in their order, those with the largest share of any metric that can be the heat."""

    def weight(at: int) -> float:
        return max(abs(annotation.share(costs(items[at]), metric)) for metric in annotation.shown)

    return [items[at] for at in sorted(heapq.nlargest(limit, range(len(items)), key=weight))]


def _column(metric: Metric, annotation: Annotation) -> dict[str, Any]:
    return {
        "unit": "ms" if metric.unit == "ms" else metric.name,
        "help": simulated.meaning(metric.name),
        "total": annotation.totals[metric],
    }


def _files(listings: Sequence[Listing], annotation: Annotation) -> Iterator[dict[str, Any]]:
    room = _LINES_OF_A_FUNCTION
    for source, lines in listings:
        limit = max(room if source.path else 0, _LINES_WITHOUT_SOURCE)
        kept = _costliest(lines, lambda line: line.costs, annotation, limit)
        room -= len(kept)
        yield {
            "name": source.recorded,
            "note": source.note,
            "found": source.path is not None,
            "left_out": len(lines) - len(kept),
            "lines": [
                [line.number, [line.costs.get(metric, 0) for metric in annotation.shown], code]
                for line, code in zip(kept, _code(kept, source.recorded), strict=True)
            ],
        }


def _code(lines: Sequence[Line], file: str) -> Iterator[list[Span]]:
    """Highlight each unbroken run alone, so that a comment cut by a gap can't swallow the rest."""
    for _, run in groupby(enumerate(lines), key=lambda item: item[1].number - item[0]):
        texts = [(line.text or "").expandtabs(4) for _, line in run]
        for spans in (any(texts) and highlighted(texts, file)) or ([Span(t)] for t in texts):
            styles = groupby(spans, key=lambda span: span.style)
            yield [Span("".join(span.text for span in same), style) for style, same in styles]
