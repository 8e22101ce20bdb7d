"""What `compare` and `ab` share: their options, and printing the result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click

from kernlens import registry
from kernlens.analysis.compare.comparison import CompareOptions, Comparison, Outcome
from kernlens.analysis.grouping import has_origins
from kernlens.analysis.selection import Selection
from kernlens.cli import following as commands
from kernlens.cli import options, output
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Detail, Profile
from kernlens.model.sites import Kernel, Role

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
    by: tuple[str, ...] = ()
    depth: int | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        if self.strict and self.fail_on is None:
            raise KernlensError(
                "--strict is about the gate. Give its limit too: --fail-on PERCENT."
            )

    def detail(self, delimiter: str | None) -> Detail:
        if self.warmup == "none":
            return Detail.NONE
        if delimiter is not None:
            raise KernlensError("--delimiter and --warmup auto both cut the warm-up. Choose one.")
        return Detail.CALLS

    def options(self, selection: Selection) -> CompareOptions:
        show = self.show or "all"
        return CompareOptions(
            self.thresh,
            self.metric,
            selection,
            show,
            self.top,
            self.fail_on,
            by=self.by,
            depth=self.depth,
        )

    def warmed(self, baseline: Profile, candidate: Profile) -> tuple[Profile, Profile, list[str]]:
        """Return both sides without their warm-up, if that was asked for, and a note on it."""
        if self.warmup == "none":
            return baseline, candidate, []
        from kernlens.analysis.compare.warmup import cut_warmup

        (old, new), note = cut_warmup([baseline, candidate])
        return old, new, [note]

    def report(self, comparison: Comparison, following: Iterable[Sequence[str]] = ()) -> None:
        """Print the result, and exit if the gate failed."""
        from kernlens.render.views.compare import DEFAULT_ROWS, blocks

        limit: int | None = DEFAULT_ROWS
        if self.show is not None:
            limit = _MARKDOWN_ROWS if self.output_format == "markdown" else None
        if self.output_format == "csv":  # it has no place for them
            for note in filter(None, (comparison.other_inputs, *comparison.notes)):
                output.note(str(note))
        if doubt := _doubt_about_gate(comparison):
            output.warn(doubt)
        unfolded = self.output_format == "table"
        output.emit(
            self.output_format,
            comparison,
            lambda: blocks(comparison, lines=self.lines, limit=limit, unfolded=unfolded),
            following,
        )
        gate = comparison.gate
        if gate and (gate.failed or (self.strict and gate.outcome is Outcome.UNPROVEN)):
            raise click.exceptions.Exit(_CHECK_FAILED)


def following(
    comparison: Comparison, baseline: Profile, candidate: Profile, flags: Sequence[str] = ()
) -> Iterator[list[str]]:
    """Yield the commands to run next. `flags` are those with which the inputs were read."""
    old, new = (profile.runs[0].command for profile in (baseline, candidate))
    if comparison.has_steps and not comparison.replicated and old and new and old != new:
        yield ["ab", "--with", "auto", old, new]
    if not (inputs := commands.named([baseline, candidate])):
        return
    if comparison.waiting and comparison.waiting.difference > 0:  # its findings say why
        yield ["summary", *commands.named([candidate])]
    inputs += flags
    if "-f" in inputs and "--baseline" not in inputs and baseline.label != "old":
        inputs += ["--baseline", baseline.label]
    blame = comparison.blame
    site = blame.row.site if blame and blame.row.difference > 0 else None
    if isinstance(site, Kernel) and site.problem and site.role is not Role.OVERHEAD:
        library = registry.library_named(site.problem.library)
        if library and library.reproducer:
            yield ["repro", *inputs, "--kernel", site.id, "-o", "bug"]
    if (
        all(has_origins(profile, "layer") for profile in (baseline, candidate))
        and not comparison.options.by
    ):
        yield ["compare", *inputs, "--by", "layer,op" if comparison.by == ("layer",) else "layer"]
    yield ["report", *inputs, "-o", "report.html"]


def _doubt_about_gate(comparison: Comparison) -> str | None:
    if (gate := comparison.gate) is None:
        return None
    if gate.outcome is Outcome.UNPROVEN:
        reasons = " ".join(map(str, gate.doubts))
        return f"The gate is unproven: a loss of over {gate.percent:g}% is not ruled out. {reasons}"
    if comparison.replicated:
        return None
    if comparison.metric.basis is Basis.SIMULATED:
        return (
            "With one launch a side, --fail-on judges the total alone. Simulated counts "
            "hardly vary: noise can trip it only if the program's own work varies."
        )
    return (
        "With one launch a side, --fail-on judges the total alone, and noise can trip it. "
        "Use `kernlens ab`, or several launches a side."
    )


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
    by=options.by,
    depth=options.depth,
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
        help="Exit 1 if the total, or a row with 1% of it, is worse by more than this.",
    ),
    strict=click.option(
        "--strict", is_flag=True, help="With --fail-on, also exit 1 if the gate is unproven."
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
        help="Only the first N rows and the largest gain; the rest is summed in one.",
    ),
    lines=click.option("--lines", is_flag=True, help="Print both original lines of each pair."),
    output_format=options.output_format,
)
