from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output, running, single_line
from kernlens.cli.inputs import Inputs
from kernlens.libraries.reproducing.setups import Options, Setup
from kernlens.model.profile import Detail

if TYPE_CHECKING:
    from kernlens.libraries.reproducing.result import Replay


@click.command("replay")
@options.inputs
@options.selection
@options.top
@running.options
@options.output_format
def command(
    inputs: Inputs, selection: Selection, top: int | None, run: Options, output_format: str
) -> None:
    """Run a model's ops or kernels alone, on one or more installations.

    INPUT is a recording, a PyTorch trace with shapes, an ONNX Runtime profile, a oneDNN log, a
    benchdnn batch file, or one verbose line or benchdnn command in quotes. Each op is timed warm.
    With several --lib or --python, each is judged against the one before it. Exits 1 if
    --check-bounds or --check-accuracy finds a fault.

    \b
    Example:
      kernlens replay runs/new --top 5 --python old/bin/python --python python
      kernlens replay run.log --top 5 --lib 3.12.1 --lib 3.13.4
      kernlens replay run.log --op matmul --check-accuracy --variants
    """
    from kernlens.libraries.reproducing.trial import Arm
    from kernlens.libraries.reproducing.workload import workload
    from kernlens.render.views.replay import blocks

    profile = single_line.load_one(inputs, Detail.CALLS if run.sequence else Detail.NONE)
    work = workload(profile, selection, run, top)
    if run.sequence:
        running.warn_of_several_processes(profile)
    with running.notices() as notices:
        places = work.reproducer.named(run, work.run, notices)
        places = places or [work.reproducer.default(work.run, notices)]
    arms = [Arm(Setup.like(work.run, place, run.threads, run.isa)) for place in places]
    result = running.replay(work, arms, run)
    following = _following(result, profile.path, inputs)
    output.emit(output_format, result, lambda: blocks(result, everything=bool(top)), following)
    running.conclude_checks(result)
    skipped = [found for found in result.results if found.status == "unsupported"]
    if skipped and output_format not in ("table", "markdown"):
        output.warn(
            f"{len(skipped):,} of {len(result.results):,} results are unsupported. "
            f"The first: {skipped[0].message}."
        )


def _following(result: Replay, path: str | None, inputs: Inputs) -> list[list[str]]:
    """Offer a reproducer for a kernel with a fault, or else for the costliest."""
    rows = [row for row in result.entries if any(r.status != "unsupported" for r in row.results)]
    if not rows:
        return []
    kernel = max(
        rows,
        key=lambda row: (
            any(r.is_wrong or r.status != "ok" for r in row.results),
            bool(row.changed_in),
            result.work.kernels[row.kernel].total,
        ),
    ).kernel
    source = [path, *inputs.flags, "--kernel", kernel.id] if path else [kernel.line]
    if None in source:
        return []
    return [["repro", *map(str, source), *result.options.words, "-o", "bug"]]
