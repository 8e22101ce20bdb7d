from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output, running, single_line
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.files import whole_folder
from kernlens.libraries.reproducing.setups import Options
from kernlens.model.profile import Detail, Profile
from kernlens.render.document import Paragraph
from kernlens.render.writers import markdown, terminal

if TYPE_CHECKING:
    from kernlens.libraries.reproducing.case import Case


@click.command("repro")
@options.inputs
@options.baseline
@options.selection
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write.",
)
@click.option("--force", is_flag=True, help="Replace files in DIR.")
@running.options
def command(
    inputs: Inputs,
    baseline: str | None,
    selection: Selection,
    folder: Path,
    force: bool,
    run: Options,
) -> None:
    """Write a program and a bug report for one op or kernel.

    Takes the costliest op of INPUT, or of two inputs, OLD and NEW, the one that lost most time.
    A PyTorch op gives repro.py, an ONNX node also node.onnx, and a oneDNN kernel a C++ program.
    INPUT is anything that `replay` takes. The report says whether running the op alone confirms
    the inputs; a oneDNN kernel is run only with --lib. Name the old --lib or --python first.

    \b
    Example:
      kernlens repro runs/old runs/new -o bug
      kernlens repro run.log --op matmul -o bug
      kernlens repro old.log new.log -o bug --lib 3.11.1 --lib 3.12.1
    """
    from kernlens.libraries.onednn.benchdnn.batch import remove_stale
    from kernlens.libraries.reproducing.case import choose
    from kernlens.render.views.repro import confirmation, headline, report, title

    if run.check_bounds and not run.lib:
        raise KernlensError("--check-bounds runs the kernel on a library. Name one with --lib.")
    old, new = _load(inputs, baseline, Detail.CALLS if run.sequence else Detail.NONE)
    case = choose(old, new, selection, run)
    if run.sequence:
        running.warn_of_several_processes(new)
    if old and case.change and case.change.difference <= 0:
        output.warn(f"No kernel here lost time from {old.label} to {new.label}. Are they swapped?")
    if case.as_costly:
        output.warn(
            f"The input has no times, so this is the first of {case.as_costly + 1:,} kernels. "
            "--kernel chooses another, and --sequence takes all."
        )
    for other, reason in case.left_out.items():
        output.warn(f"The {other.op} {other.id} is left out of the program: {reason}.")
    with (
        whole_folder(folder, force=force) as draft,
        tempfile.TemporaryDirectory(prefix="kernlens-") as references,
    ):
        _replay(case, run, Path(references))
        instructions = case.write(draft, Path(references))
        text = "".join(f"{line}\n" for line in markdown.lines(report(case, instructions)))
        (draft / "report.md").write_text(text, encoding="utf-8")
        names = sorted(path.name for path in draft.iterdir())
    remove_stale(folder, names)
    if older := sorted({path.name for path in folder.iterdir()} - {*names}):
        output.warn(
            f"{folder} still holds {', '.join(older)}, from before. Check before you send it."
        )
    lines = [f"Baseline: {old.label}. Candidate: {new.label}."] if old else []
    lines += f"Kernel {case.new.kernel.id}: {title(case)}", headline(case), confirmation(case)
    lines.append(f"Wrote {folder}: {', '.join(names)}.")
    output.write_lines(terminal.lines([Paragraph(lines)], output.screen(sys.stdout)))
    if case.replay:
        running.conclude_checks(case.replay)


def _replay(case: Case, run: Options, references: Path) -> None:
    """A framework is at hand, so its op is always run. A library may have to be fetched."""
    reproducer = case.work.reproducer
    with running.notices() as notices:
        places = reproducer.named(run, case.new.run, notices)
        if not places and (reproducer.runs_whole_ops or run.check_accuracy or run.variants):
            sides = filter(None, (case.old, case.new))
            places = list(dict.fromkeys(reproducer.default(side.run, notices) for side in sides))
    if places:
        case.replay = running.replay(case.work, case.arms(places, run), run, references)


def _load(inputs: Inputs, baseline: str | None, detail: Detail) -> tuple[Profile | None, Profile]:
    if single_line.are_kernels(inputs) or len(inputs.by_label()) == 1:
        return None, single_line.load_one(inputs, detail)
    return inputs.load_pair(baseline, detail)
