"""`--fail-on`: whether a comparison should fail a build."""

from kernlens.analysis.compare.comparison import Comparison, ComparisonRow, Gate, Side
from kernlens.analysis.compare.verdicts import passed
from kernlens.analysis.significance import Verdict
from kernlens.errors import KernlensError

GATED_SHARE = 0.01


def gate(comparison: Comparison, percent: float) -> Gate:
    baseline, candidate = comparison.baseline, comparison.candidate
    if comparison.mixed_bases:
        raise KernlensError(
            "--fail-on can't judge timed against sampled costs. Record both sides with one tool."
        )
    for side in (baseline, candidate):
        _require_data(comparison, side)

    def over(before: float, after: float) -> bool:
        return passed(before, after, 1 + percent / 100) is Verdict.WORSE

    def matters(entry: ComparisonRow) -> bool:
        shares = entry.baseline.total / baseline.total, entry.candidate.total / candidate.total
        return max(shares) >= GATED_SHARE

    total_is_over = over(baseline.total, candidate.total)
    if not comparison.replicated:
        return Gate(percent, total_is_over, [])
    offenders = [
        entry
        for entry in comparison.with_verdict(Verdict.WORSE)
        if over(entry.baseline.total, entry.candidate.total) and matters(entry)
    ]
    return Gate(percent, total_is_over and comparison.verdict is Verdict.WORSE, offenders)


def _require_data(comparison: Comparison, side: Side) -> None:
    if side.incomplete:
        raise KernlensError(
            f"{side.label} was cut short, so --fail-on can't judge its total. Record it again."
        )
    if side.total > 0:
        return
    selection = comparison.options.selection
    where, remedy = (f" for {selection}", "Select more") if selection else ("", "Record it again")
    raise KernlensError(
        f"{side.label} has no {side.metric.name}{where}, so --fail-on has nothing to judge. "
        f"{remedy}."
    )
