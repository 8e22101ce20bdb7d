from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import click

from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import SummaryOptions, summarize
from kernlens.cli import following, options, output
from kernlens.cli.inputs import Inputs
from kernlens.model.profile import Profile
from kernlens.render.document import Block
from kernlens.render.views.summary import blocks


@click.command("summary")
@options.inputs
@options.grouping
@options.selection
@click.option("--show", "events", metavar="EVENTS", multiple=True, help="Events to show: Bc,Bcm.")
@click.option("--sort", metavar="EVENT", help="Rank by this event or metric.")
@click.option(
    "--threshold",
    type=options.Number(0, 100),
    metavar="PERCENT",
    help="Sum the rows under this share in one.",
)
@options.device_peak
@options.output_format
def command(
    inputs: Inputs,
    grouping: SummaryOptions,
    selection: Selection,
    events: tuple[str, ...],
    sort: str | None,
    threshold: float | None,
    device_peak: tuple[float | None, float | None] | None,
    output_format: str,
) -> None:
    """Show where the cost went, then what to try.

    An INPUT is a log or profile, plain or compressed, a recording, a folder or quoted glob of
    the ranks of a job, or - for standard input.

    \b
    Example:
      kernlens summary runs/new --by layer,op --depth 3
      kernlens summary run.log --by kernel --top 10
      kernlens summary -f new:new.log -f old:old.log
      ONEDNN_VERBOSE=1 python -u x.py | kernlens summary -d 'END OF WARMUP'
    """
    shown = options.names(events)
    chosen = replace(grouping, selection=selection, show=shown, sort=sort, threshold=threshold)
    chosen = replace(chosen, device_peak=device_peak)
    show(inputs.load(), output_format, chosen, flags=inputs.flags)


def show(
    profiles: Sequence[Profile],
    output_format: str,
    chosen: SummaryOptions | None = None,
    opening: Iterable[Block] = (),
    flags: Sequence[str] = (),
) -> None:
    summary = summarize(profiles, chosen)
    commands = following.after_summary(summary, flags)
    output.emit(output_format, summary, lambda: chain(opening, blocks(summary)), commands)
