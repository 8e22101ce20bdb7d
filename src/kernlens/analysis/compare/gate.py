"""`--fail-on`: whether a loss over the limit is shown, ruled out, or neither."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.compare.comparison import Comparison, Gate
from kernlens.analysis.compare.rows import ComparisonRow
from kernlens.analysis.compare.run_length import about_equal, moves_data
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.sides import Side
from kernlens.analysis.compare.verdicts import lost_its_clock, passed
from kernlens.analysis.significance import Verdict
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis
from kernlens.units import counted, ratio

GATED_SHARE = 0.01


def gate(
    comparison: Comparison,
    percent: float,
    old: SideCosts,
    new: SideCosts,
    kernels: Sequence[ComparisonRow],
) -> Gate:
    baseline, candidate = comparison.baseline, comparison.candidate
    if comparison.mixed_bases:
        raise KernlensError(
            "--fail-on can't judge timed against sampled costs. Record both sides with one tool."
        )
    for side in (baseline, candidate):
        _require_data(comparison, side)
    limit = 1 + percent / 100

    def over(before: float, after: float) -> bool:
        return passed(before, after, limit) is Verdict.WORSE

    def matters(entry: ComparisonRow) -> bool:
        shares = entry.baseline.total / baseline.total, entry.candidate.total / candidate.total
        return max(shares) >= GATED_SHARE

    exceeded, offenders = [], []
    if interval := comparison.interval:
        proven = comparison.verdict is Verdict.WORSE or over(1, interval[0])
        offenders = [
            entry
            for entry in comparison.with_verdict(Verdict.WORSE)
            if over(entry.baseline.total, entry.candidate.total) and matters(entry)
        ]
    if over(baseline.total, candidate.total) and (not interval or proven):
        exceeded.append("the step" if comparison.has_steps else "the total")
    # A selection narrows the question to some kernels, and the whole run is then beside it.
    if not comparison.options.selection:
        wall, devices = comparison.wall, comparison.devices
        if (
            wall
            and wall.interval
            and over(1, wall.interval[0])
            and baseline.scale == candidate.scale
        ):
            exceeded.append("wall time")
        if devices and over(1, devices.interval[0] if devices.interval else devices.ratio):
            exceeded.append("the device's span")
    if exceeded or offenders:
        return Gate(percent, exceeded, offenders)
    return Gate(
        percent, doubts=[*_guesses(comparison, old, new, kernels), *_noise(comparison, limit)]
    )


def _guesses(
    comparison: Comparison, old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]
) -> Iterator[Caveat]:
    """Yield the signs that the totals do not stand for the same work. They rule out a pass."""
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
    for note in comparison.notes:
        if isinstance(note, Caveat) and note.kind in ("cold", "one-step"):
            yield note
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


def _noise(comparison: Comparison, limit: float) -> Iterator[Caveat]:
    if comparison.interval and passed(1, comparison.interval[1], limit) is Verdict.WORSE:
        template = "Noise could hide a ratio of up to {high}. Use more launches."
        yield Caveat.of("noise", None, template, high=ratio(comparison.interval[1]))
    if comparison.options.selection:
        return
    for name, whole in (("Wall time", comparison.wall), ("The device's span", comparison.devices)):
        if not whole or whole.ratio <= limit:
            continue
        # Start-up makes these noisy, so only a clear or a large loss counts against a pass.
        if not whole.interval or whole.interval[0] > 1 or whole.ratio > comparison.options.thresh:
            template = "{name} is {ratio}, which the kernels don't show. Use more launches."
            yield Caveat.of("whole-run", None, template, name=name, ratio=ratio(whole.ratio))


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
