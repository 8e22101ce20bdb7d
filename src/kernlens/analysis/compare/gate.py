"""`--fail-on`: whether a loss over the limit is shown, ruled out, or neither."""

from collections.abc import Iterator

from kernlens.analysis.compare.comparison import Comparison, Gate
from kernlens.analysis.compare.rows import ComparisonRow
from kernlens.analysis.compare.sides import Side
from kernlens.analysis.compare.verdicts import passed
from kernlens.analysis.significance import Verdict
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.units import ratio

GATED_SHARE = 0.01


def gate(comparison: Comparison, percent: float, guesses: list[Caveat]) -> Gate:
    """`guesses` say what had to be assumed to get the totals. They can't support a pass."""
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
    return Gate(percent, doubts=[*guesses, *_noise(comparison, limit)])


def _noise(comparison: Comparison, limit: float) -> Iterator[Caveat]:
    if comparison.interval and passed(1, comparison.interval[1], limit) is Verdict.WORSE:
        template = "Noise could hide a ratio of up to {high}. Use more launches."
        yield Caveat.of("noise", None, template, high=ratio(comparison.interval[1]))
    if comparison.options.selection:
        return
    for name, whole in (("Wall time", comparison.wall), ("The device's span", comparison.devices)):
        # Start-up makes these noisy, so only a sign of a loss counts against a pass.
        if whole and whole.ratio > limit and (not whole.interval or whole.interval[0] > 1):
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
