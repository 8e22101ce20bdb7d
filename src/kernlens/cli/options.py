"""Options that mean the same in every command."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from kernlens.analysis.grouping import GROUPINGS, require_groupings
from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import DEFAULT_GROUPING, SummaryOptions
from kernlens.cli.inputs import Inputs
from kernlens.registry import FORMAT_NAMES

Callback: TypeAlias = Callable[..., Any]


class Regex(click.ParamType[re.Pattern[str]]):
    name = "regex"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> re.Pattern[str]:
        try:
            return re.compile(value)
        except (re.error, OverflowError) as error:
            self.fail(f"{value!r} is not a regular expression: {error}.", param, ctx)


class Number(click.FloatRange):
    """A finite number in a range. Click's own lets `nan` through, which passes any gate."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text: Any = value.removesuffix("%") if isinstance(value, str) else value
        number = super().convert(text, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def bundle(name: str, build: Callback, **options: Callback) -> Callable[[Callback], Callback]:
    """Add several options to a command, which gets `build(**their values)` as one argument."""

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def call(**values: Any) -> Any:
            built = build(**{key: values.pop(key) for key in options})
            return command(**values, **{name: built})

        for option in reversed(options.values()):
            option(call)
        return call

    return decorate


delimiter = click.option(
    "-d", "--delimiter", metavar="TEXT", help="Drop everything up to the first line with TEXT."
)

kernel_patterns = click.option(
    "--kernel-pattern",
    "kernel_patterns",
    type=Regex(),
    multiple=True,
    help="In a profile of functions, count those that match as kernels too.",
)

inputs = bundle(
    "inputs",
    Inputs,
    paths=click.argument(
        "paths", metavar="[INPUT]...", nargs=-1, type=click.Path(allow_dash=True, readable=False)
    ),
    labelled=click.option(
        "-f",
        "--file",
        "labelled",
        metavar="LABEL:PATH",
        multiple=True,
        help="An input with a label. A label used twice means two launches.",
    ),
    format=click.option(
        "--from",
        "format",
        type=click.Choice(FORMAT_NAMES),
        metavar="FORMAT",
        help=f"Read as {', '.join(FORMAT_NAMES)}. [default: by content]",
    ),
    delimiter=delimiter,
    kernel_patterns=kernel_patterns,
    jobs=click.option(
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Read a job's ranks in N processes. [default: one a core, if they are large]",
    ),
    cluster=click.option(
        "--cluster", metavar="ADDRESS", help="Read them on the workers of this Dask scheduler."
    ),
)

selection = bundle(
    "selection",
    Selection,
    ids=click.option("--kernel", "ids", metavar="ID", multiple=True, help="Only this kernel."),
    ops=click.option("--op", "ops", metavar="OP", multiple=True, help="Only this op."),
    prop_kinds=click.option(
        "--prop-kind", "prop_kinds", metavar="KIND", multiple=True, help="Only this prop kind."
    ),
    impls=click.option(
        "--impl", "impls", metavar="TEXT", multiple=True, help="Only implementations with TEXT."
    ),
    pattern=click.option("--match", "pattern", type=Regex(), help="Only kernels that match."),
)

baseline = click.option(
    "--baseline",
    metavar="LABEL",
    help="The input to compare against. [default: old, base, baseline, else the first INPUT]",
)

top = click.option(
    "--top", type=click.IntRange(min=1), metavar="N", help="Only the N costliest rows."
)


def names(lists: tuple[str, ...]) -> tuple[str, ...]:
    """Split the values of an option that takes a list, and can be repeated."""
    return tuple(dict.fromkeys(" ".join(lists).replace(",", " ").split()))


def _fields(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    fields = tuple(name.replace("-", "_") for name in names(lists))
    if fields:  # now, and not after a long run
        require_groupings(fields)
    return fields


by = click.option(
    "--by",
    metavar="FIELDS",
    multiple=True,
    callback=_fields,
    help=f"Group by some of {', '.join(GROUPINGS)}.",
)

depth = click.option(
    "--depth",
    type=click.IntRange(min=0),
    metavar="N",
    help="Count layers deeper than N as the layer that holds them.",
)

grouping = bundle(
    "grouping",
    lambda by, depth, top: SummaryOptions(by or DEFAULT_GROUPING, top=top, depth=depth),
    by=by,
    depth=depth,
    top=top,
)


def _peak(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    number = Number(0, min_open=True)
    tflops, _, gbps = text.partition(",")
    return number.convert(tflops, param, ctx), number.convert(gbps, param, ctx) if gbps else None


device_peak = click.option(
    "--peak",
    "device_peak",
    metavar="TFLOPS[,GBPS]",
    callback=_peak,
    help="A GPU's peak rates, to show each matrix op's share of them.",
)

output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    help="How to print the result. [default: table]",
)
