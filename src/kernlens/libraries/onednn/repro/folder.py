"""The files of a reproducer, but for its report."""

import shlex
from dataclasses import replace
from pathlib import Path

from kernlens.analysis.selection import Selection
from kernlens.libraries.onednn.benchdnn import target_for
from kernlens.libraries.onednn.benchdnn.batch import write_batches
from kernlens.libraries.onednn.benchdnn.conditions import Conditions
from kernlens.libraries.onednn.benchdnn.script import write_script
from kernlens.libraries.onednn.plan import Plan
from kernlens.libraries.onednn.repro import commands, cpp
from kernlens.libraries.reproducing.reproducer import Contents, Instruction, Logged
from kernlens.libraries.reproducing.setups import with_variables
from kernlens.units import counted


def write(contents: Contents[Plan], folder: Path) -> list[Instruction]:
    new, old = contents.new, contents.old
    kernels = list(dict.fromkeys(contents.calls))
    numbers = {kernel: number for number, kernel in enumerate(contents.plans)}
    order = [numbers[kernel] for kernel in contents.calls if kernel in numbers]
    plans = [(kernel.line or "", plan) for kernel, plan in contents.plans.items()]
    checks = {numbers[kernel]: file for kernel, file in contents.references.items()}
    files = cpp.files(plans, order, {n: _expected(n, file, folder) for n, file in checks.items()})
    files["verbose.log"] = "".join(f"{kernel.line}\n" for kernel in kernels)
    if old:
        files["verbose-old.log"] = f"{old.kernel.line}\n"

    conditions = Conditions.of(new.run, new.kernel)
    selection = Selection(ids=tuple(kernel.id for kernel in kernels))
    script = write_script(new.profile, target_for(new.run.version), selection=selection, mode="P")
    by_kernel = {entry.kernel: entry for entry in script.distinct}
    script = replace(
        script,
        entries=[by_kernel[kernel] for kernel in contents.calls],
        conditions=conditions._replace(limited=True),
    )
    files["benchdnn.sh"] = "".join(f"{line}\n" for line in ("#!/bin/sh", *script.lines()))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "benchdnn.sh").chmod(0o755)

    lines = _benchdnn(new)
    if batches := list(map(_relative, write_batches(script, folder, force=True))):
        lines += "# or, from this folder", *batches
    if old and contents.old_plan:
        lines += "# the old kernel", *_benchdnn(old)
    program = with_variables(conditions.variables, f"./repro {contents.plans[new.kernel].engine}")
    return [
        Instruction(_about(contents, conditions), ["make DNNLROOT=PREFIX", program]),
        Instruction("With benchdnn:", lines),
    ]


def _about(contents: Contents[Plan], conditions: Conditions) -> str:
    what = "the new kernel" if contents.old else "the kernel"
    if len(contents.calls) > 1:
        what = f"a sequence of {counted(len(contents.calls), 'call')} that holds {what}"
    version = f" (the log's is {conditions.version})" if conditions.version else ""
    values = " It exits 1 if an output is not within its tolerance." if contents.references else ""
    return (
        f"PREFIX is a oneDNN 3.x installation{version}. The program runs {what}, prints its "
        f"verbose line and its time, and checks the padding around each buffer.{values}"
    )


def _expected(number: int, reference: Path, folder: Path) -> dict[str, str]:
    """Write each output's right values and tolerances, as pairs of floats, and name the files."""
    import numpy as np

    names = {}
    with np.load(reference) as arrays:
        for output in arrays:
            names[output] = f"expected-{number}-{output}.bin"
            arrays[output].astype("<f4").tofile(folder / names[output])
    return names


def _benchdnn(side: Logged) -> list[str]:
    command = commands.benchdnn(side.kernel, side.run)
    return [*(f"# {note}" for note in command.notes), *filter(None, [command.text])]


def _relative(command: str) -> str:
    *words, batch = shlex.split(command)
    return shlex.join([*words, f"--batch={Path(batch).name}"])
