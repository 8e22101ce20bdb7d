"""Cachegrind's and Callgrind's counts as a document, alone or beside real time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from kernlens.analysis import disagreement, simulated
from kernlens.analysis.summary import DEFAULT_GROUPING, ProfileSummary, SummaryRow
from kernlens.model.costs import Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function
from kernlens.model.symbols import plain_name
from kernlens.render.document import Block, Column, Heading, Paragraph, Row, Span, Table
from kernlens.units import amount, count, counted, percent

_DEFAULT_ROWS, _DEFAULT_THRESHOLD = 30, 0.1
_BESIDE_ROWS = 15
_WIDE_FIGURES = 52
_LONG_NAME = 100
_DIFFERENCES = (
    "Some counts are negative, as cg_diff writes them, so shares and rates mean little. "
    "`kernlens compare OLD NEW` takes the two original files."
)
_RATE_TITLES = {
    "i1_miss_rate": "I1",
    "d1_read_miss_rate": "D1 rd",
    "d1_write_miss_rate": "D1 wr",
    "ll_read_miss_rate": "LL rd",
    "ll_write_miss_rate": "LL wr",
    "conditional_mispredict_rate": "cond",
    "indirect_mispredict_rate": "indir",
}


def blocks(summary: ProfileSummary) -> Iterator[Block]:
    yield opening(summary.profile)
    if selection := summary.options.selection:
        part = summary.totals[summary.metric] / summary.whole if summary.whole else None
        yield Paragraph([f"{selection} selects {percent(part)} of {summary.metric.name}."])
    if any(row.totals[summary.metric] < 0 for row in summary.all_rows):
        yield Paragraph([_DIFFERENCES])
    yield _totals(summary)
    rows = summary.rows(_DEFAULT_ROWS, _DEFAULT_THRESHOLD)
    labels = _labels(rows)
    what = "Files" if summary.options.by == ("file",) else "Functions"
    yield Heading(f"{what} by {summary.metric.name} (self cost)")
    yield _functions(summary, rows, labels)
    yield from _rates(summary, rows, labels)
    if hint := _unnamed_hint(summary):
        yield Paragraph([hint])


def opening(profile: Profile) -> Paragraph:
    run, metric = profile.runs[0], profile.metric
    total = f"{count(profile.total(metric))} {metric.unit if metric.name == 'Ir' else metric.name}"
    if len(profile.runs) > 1:
        total += f" (mean of {len(profile.runs)} launches)"
    about = [
        run.command and f"command: {run.command}",
        run.processes > 1 and f"{run.processes} processes or parts, added up",
        *(f"{name}: {value}" for name, value in run.facts.items()),
    ]
    title = Span(f"{profile.label} ({profile.format}, simulated): {total}", "bold")
    return Paragraph([title, *(Span(line, "dim") for line in about if line), simulated.CAVEAT])


def side_by_side(simulation: ProfileSummary, sampled: ProfileSummary) -> Iterator[Block]:
    options = simulation.options
    both = disagreement.side_by_side(simulation.profile, sampled.profile, options.selection)
    shown = [m for m in both.stalls if m.name in options.show] or both.stalls
    metrics = [both.instructions, *shown, both.time]
    least = (0.5 if options.threshold is None else options.threshold) / 100
    names = [
        name
        for name in list(both.functions)[: options.top or _BESIDE_ROWS]
        if max(both.share(name, both.instructions), both.share(name, both.time)) >= least
    ]
    disputed = {found.function for found in both.disagreements}
    rows = [
        Row(
            [
                *(percent(both.share(name, metric)) for metric in metrics),
                amount(both.functions[name][both.time]),
                Span(f"{_short(name)} *", "warn") if name in disputed else _short(name),
            ],
            [f"{both.pooled[name]} functions of this name, added up"]
            if name in both.pooled
            else [],
        )
        for name in names
    ]
    titles = [metric.name for metric in metrics[:-1]] + ["time", "ms"]
    yield Heading("Shares of the simulated counts, beside real (sampled) time")
    yield Table([*(Column(title, "number") for title in titles), Column("function", "text")], rows)
    yield from disagreements(both)


def disagreements(both: disagreement.SideBySide) -> Iterator[Block]:
    if found := both.disagreements:
        yield Heading("Where simulation and real time disagree")
        yield from (Paragraph([message], marker="* ") for _, message in found)
    else:
        yield Paragraph(["In no function do simulation and real time clearly disagree."])
    if both.notes:
        yield Paragraph(both.notes)


def function_labels(functions: Iterable[Function]) -> dict[Function, str]:
    """Return `file:function` for each, as short as it can be while they stay apart."""
    spellings = {}
    for function in functions:
        where = function.file or function.library or "???"
        base = where.rpartition("/")[2]
        spellings[function] = [
            f"{base}:{_short(plain_name(function.name))}",
            f"{base}:{function.name}",
            f"{where}:{function.name}",
            f"{where}:{function.name} [{function.library}]",
        ]
    uses = Counter(text for texts in spellings.values() for text in set(texts))
    return {
        function: next((text for text in texts if uses[text] == 1), texts[-1])
        for function, texts in spellings.items()
    }


def _short(name: str) -> str:
    return re.sub(r"(?<=\w)<.*>", "<...>", name, count=1) if len(name) > _LONG_NAME else name


def _title(summary: ProfileSummary) -> str:
    by = summary.options.by
    return "file:function" if by == DEFAULT_GROUPING or "kernel" in by else " ".join(by)


def _labels(rows: Sequence[SummaryRow]) -> list[Span]:
    names = function_labels(row.site for row in rows if isinstance(row.site, Function))
    return [
        Span(counted(row.others, "other"), "dim")
        if row.others
        else Span(names[row.site])
        if isinstance(row.site, Function)
        else Span(" ".join(filter(None, row.fields.values())) or "(none)")
        for row in rows
    ]


def _named(totals: dict[Metric, float]) -> dict[str, float]:
    return {metric.name: total for metric, total in totals.items()}


def _totals(summary: ProfileSummary) -> Table:
    totals = _named(summary.totals)
    totals = {name: totals[name] for name in simulated.EVENTS if name in totals} | totals
    rate_of = {
        simulated.RATES[name].event: f"{_fine(rate)} of {simulated.RATES[name].per}"
        for name, rate in simulated.rates(totals).items()
        if rate is not None
    }
    rows = [
        Row(
            [
                name,
                count(total),
                *([rate_of.get(simulated.current_name(name), "")] if rate_of else []),
                simulated.meaning(name) or "",
            ]
        )
        for name, total in totals.items()
    ]
    numbers = [Column(title, "number") for title in (("total", "rate") if rate_of else ("total",))]
    return Table([Column("event"), *numbers, Column("meaning", "text")], rows)


def _fine(fraction: float) -> str:
    return "<0.01%" if 0 < fraction < 0.00005 else f"{fraction:.2%}"


def _shown(summary: ProfileSummary) -> list[Metric]:
    recorded = {metric.name: metric for metric in summary.profile.metrics}
    if asked := [recorded[name] for name in summary.options.show if name in recorded]:
        return asked
    usual = [summary.metric, summary.profile.metric, recorded.get("D1mr")]
    return list(dict.fromkeys(filter(None, usual)))[:2]


def _functions(summary: ProfileSummary, rows: list[SummaryRow], labels: list[Span]) -> Table:
    rank, shown = summary.metric, _shown(summary)
    others = {metric: summary.profile.total(metric) for metric in shown if metric != rank}
    titles = [rank.name, "share", "cum."] if rank in shown else [rank.name, "cum."]
    titles += [title for metric in others for title in (metric.name, "share")]
    lines = []
    so_far: float = 0
    width = 0
    for row, label in zip(rows, labels, strict=True):
        so_far += row.totals[rank]
        cells = [count(row.totals[rank])] if rank in shown else []
        cells += [_share(row.totals[rank], summary.whole), _share(so_far, summary.whole)]
        for metric, whole in others.items():
            cells += [count(row.totals[metric]), _share(row.totals[metric], whole)]
        lines.append(Row([*cells, label]))
        width = max(width, sum(len(cell) + 2 for cell in cells))
    # Many events overflow any terminal. A name folded into what is left could not be read.
    name = Column(_title(summary), "label" if width > _WIDE_FIGURES else "text")
    return Table([*(Column(title, "number") for title in titles), name], lines)


def _share(part: float, whole: float) -> str:
    return percent(part / whole if whole else None)


def _rates(summary: ProfileSummary, rows: list[SummaryRow], labels: list[Span]) -> Iterator[Block]:
    overall = simulated.rates(_named(summary.totals))
    names = [name for name in _RATE_TITLES if overall[name] is not None]
    if not names:
        return
    lines = []
    for row, label in zip(rows, labels, strict=True):
        rates = simulated.rates(_named(row.totals))
        lines.append(Row([*(percent(rates[name]) for name in names), label]))
    columns = [Column(_RATE_TITLES[name], "number") for name in names]
    yield Heading("Miss and misprediction rates")
    yield Table([*columns, Column(_title(summary), "text")], lines)


def _unnamed_hint(summary: ProfileSummary) -> str | None:
    share = sum(
        summary.share(row)
        for row in summary.all_rows
        if isinstance(row.site, Function) and row.site.name.startswith(("???", "0x"))
    )
    if share < 0.1:
        return None
    return (
        f"{percent(share)} of {summary.metric.name} is in code without a name: stripped, or made "
        "by a JIT compiler. `kernlens record --with callgrind` names JIT code from its perf map."
    )
