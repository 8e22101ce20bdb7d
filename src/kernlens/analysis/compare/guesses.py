"""Signs that two totals do not stand for the same work. A gate never passes on them."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.compare.rows import ComparisonRow, ratio_of
from kernlens.analysis.compare.run_length import about_equal, moves_data
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.verdicts import lost_its_clock
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis
from kernlens.units import counted, ratio


def notes(
    comparison: Comparison, old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]
) -> Iterator[Caveat]:
    """What every reader of the result should know."""
    baseline, candidate = comparison.baseline, comparison.candidate
    if baseline.scale != candidate.scale:
        shorter, longer = sorted((baseline, candidate), key=lambda side: -side.scale)
        before = sum(old.amount(row.baseline_sites).total for row in kernels)
        after = sum(new.amount(row.candidate_sites).total for row in kernels)
        yield Caveat.of(
            "scaled",
            None,
            "The runs have different lengths: most kernels have {factor:.4g}x as many calls in "
            "{longer}, so its calls and totals are scaled down to the length of {shorter}. If "
            "both ran the same number of steps, the ratio is {unscaled}.",
            factor=1 / longer.scale,
            longer=longer.label,
            shorter=shorter.label,
            unscaled=ratio(ratio_of(before, after)),
        )
    for side in (baseline, candidate):
        if side.incomplete:
            template = "{label} was cut short, so its total says nothing about the whole run."
            yield Caveat.of("cut-short", None, template, label=side.label)
        if side.steps and side.steps.cold:
            template = "{label} has only a first step, which also pays for warming up."
            yield Caveat.of("cold", None, template, label=side.label)


def guesses(
    comparison: Comparison, old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]
) -> Iterator[Caveat]:
    baseline, candidate = comparison.baseline, comparison.candidate
    count_steps = "`kernlens ab --with auto` counts steps."
    if baseline.scale != candidate.scale or old.lengths or new.lengths:
        yield Caveat.of(
            "scaled",
            None,
            "The launches make different numbers of calls. With no steps to count, a longer run "
            f"can't be told from more work in each step. {count_steps}",
        )
    elif not comparison.has_steps and new.basis is Basis.TIMED and _ends_early(old, kernels):
        template = f"{{label}} lacks calls as a run that ended early would. {count_steps}"
        yield Caveat.of("fewer-calls", None, template, label=candidate.label)
    if comparison.other_inputs:
        yield Caveat.of("other-inputs", None, "The two sides had different input shapes.")
    yield from (n for n in comparison.notes if isinstance(n, Caveat) and n.kind == "cold")
    if lost := new.profile.losses.count:
        costliest = max(row.candidate.mean or 0 for row in kernels) or candidate.total
        at_worst = candidate.total + new.profile.per_run(lost) * costliest
        if at_worst > baseline.total * (1 + (comparison.options.fail_on or 0) / 100):
            template = "{label} has {lost}, which could hold the loss."
            lost_records = counted(lost, "damaged record")
            yield Caveat.of("damaged", None, template, label=candidate.label, lost=lost_records)
    if any(map(lost_its_clock, kernels)):
        yield Caveat.of("untimed", None, "Some kernels have calls but no time on one side.")


def _ends_early(old: SideCosts, kernels: Sequence[ComparisonRow]) -> bool:
    """A log that is cut between two lines shows no damage, only calls that are missing."""
    computing = [row for row in kernels if row.site and not moves_data(row.site)]
    if not computing or not all(row.baseline_sites for row in computing):
        return False
    fewer = [
        row
        for row in computing
        if (row.candidate.calls or 0) < (row.baseline.calls or 0)
        and not about_equal(row.candidate.calls or 0, row.baseline.calls or 0)
    ]
    last = next((site for site in reversed(old.costs) if not moves_data(site)), None)
    return 2 * len(fewer) > len(computing) or any(last in row.baseline_sites for row in fewer)
