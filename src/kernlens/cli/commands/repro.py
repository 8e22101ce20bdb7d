import sys
from pathlib import Path

import click

from kernlens.analysis.selection import Selection
from kernlens.cli import options, output, running, single_line
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.files import whole_folder
from kernlens.model.profile import Detail, Profile
from kernlens.render.document import Paragraph
from kernlens.render.writers import markdown, terminal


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
@click.option("--sequence", is_flag=True, help="Reproduce every selected call, in logged order.")
@running.options
def command(
    inputs: Inputs,
    baseline: str | None,
    selection: Selection,
    folder: Path,
    force: bool,
    sequence: bool,
    run: running.Running,
) -> None:
    """Write a C++ reproducer and a bug report for one kernel.

    Takes the costliest kernel of INPUT, or of two inputs, OLD and NEW, the one that lost most time.
    INPUT can also be one verbose line in quotes. With --lib, the kernel is replayed and the report
    says whether that confirms the logs. Name the old library first.

    \b
    Example:
      kernlens repro run.log --op matmul -o bug
      kernlens repro old.log new.log -o bug --lib 3.11.1 --lib 3.12.1
    """
    from kernlens.libraries.onednn.repro.case import choose
    from kernlens.libraries.onednn.repro.folder import write_files
    from kernlens.render.views.repro import confirmation, headline, report

    if run.check_bounds and not run.names:
        raise KernlensError("--check-bounds runs the kernel on a library. Name one with --lib.")
    old, new = _load(inputs, baseline, Detail.CALLS if sequence else Detail.NONE)
    case = choose(old, new, selection, engine=run.engine, sequence=sequence)
    if sequence:
        running.warn_of_several_processes(new)
    if old and case.entry and case.entry.difference <= 0:
        output.warn(f"No kernel here lost time from {old.label} to {new.label}. Are they swapped?")
    for other, reason in case.left_out.items():
        output.warn(f"The {other.op} {other.id} is left out of the program: {reason}.")
    with whole_folder(folder, force=force) as draft:
        commands = write_files(case, draft)
        if libraries := run.libraries():
            case.replay = run.replay(case.work, case.arms(libraries, run.threads, run.isa))
        text = "".join(f"{line}\n" for line in markdown.lines(report(case, commands)))
        (draft / "report.md").write_text(text, encoding="utf-8")
        names = sorted(path.name for path in draft.iterdir())
    if older := sorted({path.name for path in folder.iterdir()} - {*names}):
        output.warn(
            f"{folder} still holds {', '.join(older)}, from before. Check before you send it."
        )
    kernel = case.new.kernel
    lines = [f"Baseline: {old.label}. Candidate: {new.label}."] if old else []
    lines += f"Kernel {kernel.id}: {kernel.op} {kernel.shape}", headline(case), confirmation(case)
    lines.append(f"Wrote {folder}: {', '.join(names)}.")
    output.write_lines(terminal.lines([Paragraph(lines)], output.screen(sys.stdout)))
    if case.replay and case.replay.check_failed:
        raise click.exceptions.Exit(1)


def _load(inputs: Inputs, baseline: str | None, detail: Detail) -> tuple[Profile | None, Profile]:
    lines = bool(inputs.paths) and all(map(single_line.is_line, inputs.paths))
    if lines or len(inputs.by_label()) == 1:
        return None, single_line.load_one(inputs, detail)
    return inputs.load_pair(baseline, detail)
