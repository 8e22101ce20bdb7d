"""A comparison in words: the verdict and its causes, the rows, then the count of each verdict."""

import math
import statistics
from collections.abc import Iterator

from kernlens.analysis.compare.comparison import Comparison, Side
from kernlens.analysis.compare.gate import GATED_SHARE
from kernlens.analysis.compare.rows import DECIDED
from kernlens.analysis.significance import Verdict
from kernlens.model.costs import Basis
from kernlens.render.document import Block, Code, Paragraph, Span
from kernlens.render.views import compare_run
from kernlens.render.views.compare_table import (
    STYLES,
    chosen,
    factor_of,
    quantity,
    signed,
    span_of,
    table,
    words,
)
from kernlens.units import count, counted

DEFAULT_ROWS = 20
_WIDTH = 80
_EXPLAINED = ("version", "isa", "threads", "mkldnn")


def blocks(
    comparison: Comparison,
    *,
    lines: bool = False,
    limit: int | None = DEFAULT_ROWS,
    unfolded: bool = False,
) -> Iterator[Block]:
    """`limit` keeps the table to the rows that matter most, unless the options name a `top`."""
    yield from opening(comparison, unfolded=unfolded)
    if entries := chosen(comparison, limit):
        yield table(comparison, entries, lines)
    yield from closing(comparison)


def opening(comparison: Comparison, *, unfolded: bool = False) -> Iterator[Block]:
    """With `unfolded`, the first line names both sides however long their labels are."""
    sides = f"Baseline: {_named(comparison, comparison.baseline)}. "
    sides += f"Candidate: {_named(comparison, comparison.candidate)}."
    verdict = Span(headline(comparison), STYLES.get(comparison.verdict, "bold"))
    setup = [Span(line, "dim") for line in _setup(comparison)]
    whole: list[str | Span] = [*compare_run.figures(comparison), *compare_run.gate(comparison)]
    inputs = [Span(str(comparison.other_inputs), "warn")] if comparison.other_inputs else []
    blame = comparison.lead[len(inputs) :]
    if comparison.has_steps:
        if inputs or blame:
            yield Paragraph([*inputs, *(Span(text, "bold") for text in blame)])
        yield Paragraph([verdict, *whole, Span(sides, "dim"), *setup])
    elif unfolded and len(sides) > _WIDTH:
        yield Code([sides])
        yield Paragraph([*inputs, verdict, *blame, *whole, *setup])
    else:
        yield Paragraph([sides, *inputs, verdict, *blame, *whole, *setup])
    if comparison.causes:
        yield Paragraph(comparison.causes)
    yield from compare_run.device_table(comparison)
    notes = [Span(str(note), "warn") for note in comparison.notes]
    if remarks := [*notes, *_certainty(comparison)]:
        yield Paragraph(remarks)


def headline(comparison: Comparison) -> str:
    if side := comparison.untimed:
        return f"Can't tell: every time in {side.label} is 0, so it has no timings."
    metric, exact = comparison.metric, comparison.metric.basis is Basis.SIMULATED
    unit = "ms" if metric.unit == "ms" else metric.name
    old, new = (quantity(comparison, s.total) for s in (comparison.baseline, comparison.candidate))
    text = f"{old} -> {new} {unit}{' a step' if comparison.has_steps else ''}"
    if exact and not comparison.difference:
        return f"Equal: {text}."
    if (factor := comparison.total_ratio) is not None and exact:
        digits = 2 if abs(factor - 1) >= 0.001 else 4
        text += f", {signed(comparison, comparison.difference)} ({factor - 1:+,.{digits}%})"
    elif factor is not None:
        text += f", {factor_of(comparison, factor)}"
    if comparison.interval and not (exact and math.isclose(*comparison.interval, rel_tol=0.005)):
        text += f" (95% interval {span_of(comparison, comparison.interval)})"
    if exact and not comparison.replicated and comparison.verdict is Verdict.SAME:
        return f"{'More' if comparison.difference > 0 else 'Less'}: {text}."
    if devices := comparison.waiting:
        rows = "Its kernels" if comparison.candidate.on_device else "The host's ops"
        return f"{_verdict(comparison)}: {compare_run.device_span(devices)}. {rows}: {text}."
    return f"{_verdict(comparison)}: {text}."


def _verdict(comparison: Comparison) -> str:
    if comparison.verdict in (Verdict.WORSE, Verdict.BETTER):
        return comparison.verdict.value.capitalize()
    if comparison.verdict is Verdict.INCONCLUSIVE:
        return "Can't tell for the total" if _rows_decided(comparison) else "Can't tell"
    if not comparison.replicated:
        return "No large change in total"
    return "The same in total" if _rows_decided(comparison) else "The same"


def closing(comparison: Comparison) -> Iterator[Block]:
    much = "much " if comparison.thresh >= 1.25 else ""
    names = {
        Verdict.ADDED: "added",
        Verdict.REMOVED: "removed",
        Verdict.INCONCLUSIVE: "inconclusive",
        Verdict.WORSE: f"{much}worse",
        Verdict.BETTER: f"{much}better",
        Verdict.SAME: "almost the same",
    }
    lines = []
    for verdict, name in names.items():
        rows, both = comparison.tallies[verdict]
        if not rows and verdict not in (Verdict.WORSE, Verdict.BETTER, Verdict.SAME):
            continue
        parts = [counted(rows, comparison.noun)]
        if comparison.noun == "kernel":
            calls = (both.baseline if verdict is Verdict.REMOVED else both.candidate).calls
            parts.append(counted(round(calls or 0), "call"))
        if rows:
            unit = "ms" if comparison.metric.unit == "ms" else comparison.metric.name
            parts.append(f"{signed(comparison, both.difference)} {unit}")
        lines.append(f"{name.capitalize()}: {', '.join(parts)}")
    yield Paragraph(lines)


def _rows_decided(comparison: Comparison) -> bool:
    return any(comparison.tallies[verdict][0] for verdict in DECIDED)


def _named(comparison: Comparison, side: Side) -> str:
    about = [side.format] if comparison.baseline.format != comparison.candidate.format else []
    if comparison.mixed_bases:
        about.append(side.metric.basis.value)
    if side.launches > 1:
        about.append(
            f"{side.launches} launches{' by turns' if comparison.method == 'turns' else ''}"
        )
    return f"{side.label} ({', '.join(about)})" if about else side.label


def _setup(comparison: Comparison) -> Iterator[str]:
    facts = comparison.facts
    same = [f"version {facts['version']}"] if "version" in facts else []
    same += [facts["isa"]] if "isa" in facts else []
    if "threads" in facts:
        same.append(f"{facts['threads']} thread{'' if facts['threads'] == '1' else 's'}")
    if same:
        yield f"On both sides: {', '.join(same)}."
    if others := [change for change in comparison.changes if change.field not in _EXPLAINED]:
        yield f"Changed: {'; '.join(map(words, others))}."
    if selection := comparison.options.selection:
        yield f"Totals cover only {selection}."


def _certainty(comparison: Comparison) -> Iterator[Span]:
    if comparison.metric.basis is Basis.SIMULATED:
        from kernlens.analysis.simulated import CAVEAT, meaning

        name = comparison.metric.name
        explained = f"{name}: {meaning(name)}. " if meaning(name) else ""
        yield Span(explained + CAVEAT, "dim")
    if comparison.replicated:
        yield from (Span(text, "dim") for text in _resolution(comparison))
        return
    thresh = f"{comparison.thresh:g}x"
    if comparison.metric.basis is Basis.SIMULATED:
        yield Span(f"Unreplicated, but exact. Worse or better means beyond {thresh}.", "dim")
        return
    if comparison.untimed:
        return
    judged = f"{comparison.noun}s" if comparison.by else "totals"
    if comparison.noun == "kernel":
        timed_singly = any(entry.candidate.best is not None for entry in comparison.entries)
        judged = "fastest and mean calls" if timed_singly else "mean calls"
    yield Span(
        f"Unreplicated: with one launch, {judged} are judged against {thresh}, and noise can "
        "pass that. `kernlens ab` measures the noise.",
        "dim",
    )


def _resolution(comparison: Comparison) -> Iterator[str]:
    if (total := comparison.judgement) is None:
        return
    blamed = comparison.blame and comparison.blame.row.verdict is comparison.verdict
    if comparison.has_steps and comparison.verdict in DECIDED and blamed:  # nothing is left open
        return
    least = GATED_SHARE * comparison.baseline.total
    entries = (entry for entry in comparison.entries if entry.baseline.total >= least)
    rows = [entry.judgement.detectable for entry in entries if entry.judgement]
    typical = f", {_size(statistics.median(rows))} in a typical {comparison.noun}" if rows else ""
    yield f"Smallest change this could detect: {_size(total.detectable)} in the total{typical}."
    if total.launches_needed:
        change = max(abs(math.log(total.ratio)), math.log(comparison.thresh))
        why, needs = "Noise hides the answer.", 1 - comparison.options.risk.total
        if not total.interval[0] <= 1 <= total.interval[1]:
            why = f"A change is likely, but a verdict needs {needs:.0%} confidence."
        yield (
            f"{why} About {count(total.launches_needed)} launches a side would "
            f"show a change of {_size(math.expm1(change))} in the total."
        )
        return
    open_rows = [e for e in comparison.with_verdict(Verdict.INCONCLUSIVE) if e.judgement]
    largest = max(open_rows, key=lambda entry: abs(entry.difference), default=None)
    if largest and largest.judgement and (needed := largest.judgement.launches_needed):
        yield (
            f"Can't tell for {counted(len(open_rows), comparison.noun)}. About {count(needed)} "
            "launches a side would settle the one that moved most."
        )


def _size(fraction: float) -> str:
    if fraction >= 99:
        return "over 100x"
    if fraction >= 1:
        return f"{1 + fraction:.1f}x"
    return f"{fraction:.0%}" if fraction >= 0.0095 else f"{fraction:.2%}"
