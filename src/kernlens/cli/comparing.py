"""What `compare` and `ab` share: their options, and printing the result."""

from dataclasses import dataclass

import click

from kernlens.analysis.compare.comparison import CompareOptions, Comparison, Gate
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import Verdict
from kernlens.cli import options, output
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Detail, Profile

# A pull-request comment holds 65,536 characters.
_MARKDOWN_ROWS = 40
_CHECK_FAILED = 1


@dataclass(frozen=True)
class Comparing:
    thresh: float
    metric: str | None
    fail_on: float | None
    warmup: str
    show: str | None
    top: int | None
    lines: bool
    output_format: str

    def detail(self, delimiter: str | None) -> Detail:
        if self.warmup == "none":
            return Detail.NONE
        if delimiter is not None:
            raise KernlensError("--delimiter and --warmup auto both cut the warm-up. Choose one.")
        return Detail.CALLS

    def options(self, selection: Selection) -> CompareOptions:
        show = self.show or "all"
        return CompareOptions(self.thresh, self.metric, selection, show, self.top, self.fail_on)

    def warmed(self, baseline: Profile, candidate: Profile) -> tuple[Profile, Profile, list[str]]:
        """Return both sides without their warm-up, if that was asked for, and a note on it."""
        if self.warmup == "none":
            return baseline, candidate, []
        from kernlens.analysis.compare.warmup import cut_warmup

        (old, new), note = cut_warmup([baseline, candidate])
        return old, new, [note]

    def report(self, comparison: Comparison) -> None:
        """Print the result, and exit if the gate failed."""
        from kernlens.render.views.compare import DEFAULT_ROWS, blocks

        limit: int | None = DEFAULT_ROWS
        if self.show is not None:
            limit = _MARKDOWN_ROWS if self.output_format == "markdown" else None
        if self.output_format == "csv":  # it has no place for them
            for note in comparison.notes:
                output.note(note)
        gate = comparison.gate
        if gate and (doubt := _doubt_about_gate(comparison, gate)):
            output.warn(doubt)
        try:
            output.emit(
                self.output_format,
                comparison,
                lambda: blocks(
                    comparison,
                    lines=self.lines,
                    limit=limit,
                    unfolded=self.output_format == "table",
                ),
            )
        except BrokenPipeError:
            if not (gate and gate.failed):
                raise
            # `| head` must not turn a failed gate into a pass.
            output.discard()
        if gate and gate.failed:
            raise click.exceptions.Exit(_CHECK_FAILED)


def _doubt_about_gate(comparison: Comparison, gate: Gate) -> str | None:
    if not comparison.replicated:
        if comparison.metric.basis is Basis.SIMULATED:
            return (
                "With one launch a side, --fail-on judges the total alone. Simulated counts "
                "hardly vary: noise can trip it only if the program's own work varies."
            )
        return (
            "With one launch a side, --fail-on judges the total alone, and noise can trip it. "
            "Use `kernlens ab`, or several launches a side."
        )
    unsure = comparison.verdict is Verdict.INCONCLUSIVE and not gate.failed
    if unsure and comparison.interval and comparison.interval[1] > 1 + gate.percent / 100:
        return (
            f"The gate passed, but the noise could hide a loss of over {gate.percent:g}%. "
            "Use more launches."
        )
    return None


threshold = click.option(
    "-t",
    "--thresh",
    type=options.Number(min=1),
    default=1.5,
    metavar="RATIO",
    help="With one launch a side, the ratio that counts as a change. [default: 1.5]",
)

comparing = options.bundle(
    "comparing",
    Comparing,
    thresh=threshold,
    metric=click.option(
        "--metric",
        metavar="NAME",
        help="What to compare, such as D1mr or create_ms. [default: time, or Ir]",
    ),
    fail_on=click.option(
        "--fail-on",
        type=options.Number(min=0),
        metavar="PERCENT",
        help="Exit 1 if the total, or a kernel with 1% of it, is worse by more than this.",
    ),
    warmup=click.option(
        "--warmup",
        type=click.Choice(["none", "auto"]),
        default="none",
        help="auto: find the program's loop and cut its first passes. [default: none]",
    ),
    show=click.option(
        "--show",
        type=click.Choice(["worse", "better", "all"]),
        help="List every row with this verdict. [default: the rows that moved most]",
    ),
    top=click.option(
        "--top",
        type=click.IntRange(min=1),
        metavar="N",
        help="Only the first N rows; the rest is summed in one.",
    ),
    lines=click.option("--lines", is_flag=True, help="Print both original lines of each pair."),
    output_format=options.output_format,
)
