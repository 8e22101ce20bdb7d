"""The hottest functions' source lines, with their costs."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from kernlens.analysis import simulated
from kernlens.analysis.annotate.annotation import Annotation, Line, Listing
from kernlens.analysis.annotate.build import AnnotateOptions, annotate
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.costs import Metric
from kernlens.render.document import Span
from kernlens.render.views.annotate import highlighted

_FUNCTIONS = 30
_LINES_OF_A_FUNCTION = 600
_LINES_WITHOUT_SOURCE = 10
_ALSO_SHOWN = ("Ir", "D1mr", "DLmr", "Bcm")


def annotation_of(summary: ProfileSummary, search: SourceSearch) -> Annotation | None:
    profile = summary.profile
    if not summary.all_rows or not any(run.lines for run in profile.runs):
        return None
    others = (metric.name for metric in profile.metrics if metric.name in _ALSO_SHOWN)
    show = (summary.metric.name, *others)
    options = AnnotateOptions(search, selection=summary.options.selection, show=show)
    return annotate([profile], options)


def data_of(annotation: Annotation | None) -> dict[str, Any] | None:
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
        for entry in [entry for entry in annotation.functions if entry.listings][:_FUNCTIONS]
    ]
    metrics = [_column(metric, annotation) for metric in annotation.shown]
    return {"metrics": metrics, "functions": functions} if functions else None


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
        costliest = sorted(lines, key=lambda line: -abs(line.costs.get(annotation.metric, 0)))
        kept = sorted(costliest[:limit], key=lambda line: line.number)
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
