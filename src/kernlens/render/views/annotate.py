"""Annotated source. A terminal gets colour inside lines, which a document's blocks can't hold."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from kernlens.analysis.annotate.annotation import (
    AnnotatedFunction,
    Annotation,
    Costs,
    Line,
    Listing,
)
from kernlens.analysis.annotate.ops import NO_LINE
from kernlens.analysis.simulated import meaning
from kernlens.model.costs import Basis, Metric
from kernlens.model.profile import Profile
from kernlens.render.document import Block, Code, Heading, Paragraph, Span, Style
from kernlens.render.views import describe, simulated
from kernlens.render.writers import terminal
from kernlens.units import amount, count, counted, percent

_MARKS = "A line marked . has no cost; one marked ~ has a cost in another function."
_HOT, _WARM = 0.1, 0.01
_LINES_WITHOUT_SOURCE = 25
_NARROWEST_CODE = 16


class _Painted(NamedTuple):
    lines: list[list[Span]]


class _Caption(Paragraph):
    """Lines that belong to what is above them, so a terminal puts no gap before them."""


def blocks(annotation: Annotation) -> Iterator[Block]:
    for part in _parts(annotation, highlight=False, width=None):
        if isinstance(part, _Painted):
            yield Code(["".join(span.text for span in line).rstrip() for line in part.lines])
        else:
            yield part


def terminal_lines(
    annotation: Annotation, screen: terminal.Screen, *, fold: bool = False
) -> Iterator[str]:
    previous = None
    for part in _parts(annotation, highlight=screen.colour, width=screen.width if fold else None):
        if isinstance(part, _Painted):
            for line in part.lines:
                spans = (screen.paint(text, style) for text, style in line)
                yield "".join(spans).rstrip()
        else:
            if previous and not isinstance(previous, Heading) and not isinstance(part, _Caption):
                yield ""
            yield from terminal.lines([part], screen)
        previous = part


def _parts(
    annotation: Annotation, *, highlight: bool, width: int | None
) -> Iterator[Block | _Painted]:
    yield from map(_opening, annotation.profiles)
    # Timed ops are listed by file, and the rest by function.
    by_file = annotation.shown[0].basis is Basis.TIMED
    legend = (_legend(annotation, metric) for metric in annotation.shown)
    if not by_file:
        yield Paragraph([*legend, Span(_MARKS, "dim")])
    told: set[str] = set()
    for entry in annotation.functions:
        yield Heading(entry.function.name)
        yield _Caption(list(_about(annotation, entry)))
        for listing in entry.listings:
            yield _Caption(list(_whereabouts(listing, told)))
            yield _listing(annotation, listing, highlight, width)
    if annotation.left_out:
        rest = counted(annotation.left_out, "smaller file" if by_file else "smaller function")
        yield Paragraph([Span(f"{rest} left out; see --threshold, --top and --function.", "dim")])
    if annotation.side_by_side:
        yield from simulated.disagreements(annotation.side_by_side)


def _opening(profile: Profile) -> Paragraph:
    if profile.metric.basis is Basis.SIMULATED:
        return simulated.opening(profile)
    if profile.metric.basis is Basis.TIMED:
        title, *_ = describe.timed_profile(profile).lines
        return Paragraph(
            [
                title,
                "An op's time stands on the line that led to it, in your code or the file named.",
            ]
        )
    total = _figure(profile.metric, profile.total(profile.metric))
    title = f"{profile.label} ({profile.format}, sampled): {total} {profile.metric.unit}"
    note = "A sample can land a line or two after the instruction that was slow."
    if not any(run.lines for run in profile.runs):
        note = "It has no source lines, so time is shown only for whole functions."
    return Paragraph([Span(title, "bold"), note])


def _legend(annotation: Annotation, metric: Metric) -> str:
    time = "time" if metric.basis is Basis.TIMED else "real CPU time"
    words = time if metric.unit == "ms" else meaning(metric.name)
    total = _figure(metric, annotation.totals[metric])
    return f"{_title(metric)}: {words or metric.unit} ({metric.basis}), {total} in all"


def _title(metric: Metric) -> str:
    return "ms" if metric.unit == "ms" else metric.name


def _figure(metric: Metric, value: float) -> str:
    return amount(value) if metric.unit == "ms" else count(value)


def _in_words(annotation: Annotation, costs: Costs) -> str:
    return ", ".join(
        f"{_figure(m, costs.get(m, 0))} {_title(m)} ({percent(annotation.share(costs, m))})"
        for m in annotation.shown
    )


def _about(annotation: Annotation, entry: AnnotatedFunction) -> Iterator[str | Span]:
    yield _in_words(annotation, entry.costs)
    both, name = annotation.side_by_side, entry.function.name
    if both and name in both.pooled:
        yield f"{both.pooled[name]} functions of this name, added up."
    if entry.function == NO_LINE:
        return
    if not entry.listings:
        where = f" in {entry.function.library}" if entry.function.library else ""
        yield Span(f"No source lines{where}: JIT code, or built without -g.", "dim")
        return
    for where, costs in (("In other files", entry.unlisted), ("On no line", entry.unplaced)):
        if left := [metric for metric in annotation.shown if costs.get(metric)]:
            figures = ", ".join(f"{_figure(m, costs[m])} {_title(m)}" for m in left)
            yield Span(f"{where}: {figures}", "dim")


def _whereabouts(listing: Listing, told: set[str]) -> Iterator[Span]:
    source = listing.source
    if source.note and source.recorded not in told:
        told.add(source.recorded)
        yield Span(source.note, "warn")
    elif source.note:
        yield Span(f"{source.path or source.recorded} ({source.status})", "warn")
    else:
        yield Span(str(source.path), "dim")


def _listing(
    annotation: Annotation, listing: Listing, highlight: bool, width: int | None
) -> _Painted:
    lines = listing.lines
    if listing.source.path is None:  # numbers alone say little, so only the costliest are shown
        costliest = sorted(lines, key=lambda line: -abs(line.costs.get(annotation.metric, 0)))
        lines = sorted(costliest[:_LINES_WITHOUT_SOURCE], key=lambda line: line.number)
    titles = [Span(text, "bold") for m in annotation.shown for text in (_title(m), "")]
    grid = [[*titles, Span("line", "bold")], *(_cells(annotation, line) for line in lines)]
    widths = [max(len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
    header, *margins = (
        [Span(f"{text:>{size}} ", style) for (text, style), size in zip(row, widths, strict=True)]
        for row in grid
    )
    gutter = sum(widths) + len(widths) + 1
    # Where tabs and spaces both indent, as in GNU's libraries, a tab stands for eight.
    tab = 8 if any(text.startswith("  ") for text in listing.source.lines) else 4
    plain = (terminal.printable((line.text or "").expandtabs(tab)) for line in lines)
    texts = textwrap.dedent("\n".join(plain))
    rows = zip(lines, margins, texts.split("\n"), strict=True)
    painted = [header]
    runs = groupby(enumerate(rows), key=lambda item: item[1][0].number - item[0])
    for index, (_, run) in enumerate(runs):
        if index and listing.source.path:
            painted.append([Span(f"{'...':>{gutter - 2}}", "dim")])
        _, run_margins, code = zip(*(row for _, row in run), strict=True)
        spans = highlighted(code, listing.source.recorded) if highlight else None
        for margin, text in zip(run_margins, spans or ([Span(t)] for t in code), strict=True):
            first, *rest = _folded(text, width - gutter) if width else [text]
            painted.append([*margin, Span(" "), *first])
            painted += ([Span(" " * gutter), *piece] for piece in rest)
    if more := len(listing.lines) - len(lines):
        painted.append([Span(f"and {counted(more, 'cheaper line')}", "dim")])
    return _Painted(painted)


def _folded(code: list[Span], room: int) -> list[list[Span]]:
    """Break a line of source at spaces, so that it doesn't run on under the counts."""
    text = "".join(span.text for span in code)
    if len(text) <= room or room < _NARROWEST_CODE:
        return [code]
    styles = [style for part, style in code for _ in part]
    end = len(text) - len(text.lstrip(" "))
    indent = " " * min(end, room - _NARROWEST_CODE)
    pieces = textwrap.wrap(
        text[end:], room - len(indent), subsequent_indent="  ", break_on_hyphens=False
    )
    lines: list[list[Span]] = []
    for piece in pieces:
        words = piece.lstrip(" ")
        start = text.index(words, end)
        end = start + len(words)
        runs = groupby(range(start, end), key=styles.__getitem__)
        spans = (Span("".join(text[at] for at in run), style) for style, run in runs)
        lines.append([Span(indent + ("  " if lines else "")), *spans])
    return lines or [code]


def _cells(annotation: Annotation, line: Line) -> list[Span]:
    cells = []
    for metric in annotation.shown:
        if value := line.costs.get(metric):
            share = annotation.share(line.costs, metric)
            style: Style = "bad" if share >= _HOT else "warn" if share >= _WARM else "plain"
            cells += [Span(_figure(metric, value), style), Span(percent(share), style)]
        else:
            blank = "0" if line.costs else "~" if line.elsewhere else "."
            cells += [Span(blank, "dim"), Span("")]
    return [*cells, Span(str(line.number), "dim")]


def highlighted(code: Sequence[str], file: str) -> list[list[Span]] | None:
    from pygments.lexers import find_lexer_class_for_filename
    from pygments.token import Token

    if (lexer := find_lexer_class_for_filename(PurePosixPath(file).name)) is None:
        return None
    styles: list[tuple[Any, Style]] = [
        (Token.Comment.Preproc, "bold"),
        (Token.Comment, "dim"),
        (Token.Keyword, "bold"),
        (Token.Literal, "good"),
    ]
    lines: list[list[Span]] = [[]]
    for _, token, text in lexer().get_tokens_unprocessed("\n".join(code) + "\n"):
        style: Style = next((style for kind, style in styles if token in kind), "plain")
        first, *rest = text.split("\n")
        lines[-1].append(Span(first, style))
        lines += ([Span(part, style)] for part in rest)
    # What is shown must be the file's own text, whatever a lexer makes of half a comment.
    same = ["".join(span.text for span in line) for line in lines[:-1]] == list(code)
    return lines[:-1] if same else None
