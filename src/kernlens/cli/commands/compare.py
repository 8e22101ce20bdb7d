import gc
from dataclasses import replace

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options
from kernlens.cli.comparing import Comparing, comparing, following
from kernlens.cli.inputs import Inputs


@click.command("compare")
@options.inputs
@options.baseline
@options.selection
@comparing
def command(
    inputs: Inputs, baseline: str | None, selection: Selection, comparing: Comparing
) -> None:
    """Say which layer or kernel changed, by how much, and what about it changed.

    Takes two inputs, OLD and NEW. With several launches a side (a repeated label, or recordings
    from `record --launches`), each change is tested against the noise between launches.

    \b
    Example:
      kernlens compare runs/old runs/new
      kernlens compare h100.json mi300.json --by layer --depth 3
      kernlens compare -f new:b.log -f old:a.log --thresh 2 --show worse
      kernlens compare old.out new.out --metric D1mr --fail-on 2
    """
    from kernlens.analysis.compare.build import compare

    detail = comparing.detail(inputs.delimiter)
    pair = inputs.load_pair(baseline, detail, may_guess=comparing.fail_on is None)
    _keep(pair)
    old, new, notes = comparing.warmed(*pair)
    if inputs.format:  # the user has chosen the part to compare
        old, new = (replace(side, companions=[]) for side in (old, new))
    comparison = compare(old, new, comparing.options(selection))
    _keep(comparison)
    comparison.notes[:0] = notes
    flags = [*inputs.flags, *(["--baseline", baseline] if baseline else [])]
    comparing.report(comparison, following(comparison, *pair, flags))


def _keep(value: object) -> None:
    """Leave it to the process's end: to walk and free 200,000 kernels takes 1/4 of the run."""
    cycle = [value]
    cycle.append(cycle)
    gc.freeze()
