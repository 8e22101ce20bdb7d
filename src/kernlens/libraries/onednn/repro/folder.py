"""The files of a reproducer, but for its report."""

import shlex
from pathlib import Path
from typing import NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.libraries.onednn.benchdnn import target_for
from kernlens.libraries.onednn.benchdnn.batch import write_batches
from kernlens.libraries.onednn.benchdnn.script import write_script
from kernlens.libraries.onednn.repro import cpp
from kernlens.libraries.onednn.repro.case import Case, Side


class Commands(NamedTuple):
    """For benchdnn, with their comments."""

    new: list[str]
    old: list[str]
    batches: list[str]


def write_files(case: Case, folder: Path) -> Commands:
    kernels = list(case.work.kernels)
    numbers = {kernel: number for number, kernel in enumerate(case.plans)}
    calls = (kernels[call.number] for call in case.work.calls)
    order = [numbers[kernel] for kernel in calls if kernel in numbers]
    files = cpp.files([(kernel.line or "", plan) for kernel, plan in case.plans.items()], order)
    files["verbose.log"] = "".join(f"{kernel.line}\n" for kernel in kernels)
    if case.old:
        files["verbose-old.log"] = f"{case.old.kernel.line}\n"

    script = write_script(
        case.new.profile,
        target_for(case.new.run.version),
        selection=Selection(ids=tuple(kernel.id for kernel in kernels)),
        mode="P",
    )
    by_kernel = {entry.kernel: entry for entry in script.distinct}
    script.entries = [by_kernel[kernels[call.number]] for call in case.work.calls]
    files["benchdnn.sh"] = "".join(f"{line}\n" for line in ("#!/bin/sh", *script.lines()))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "benchdnn.sh").chmod(0o755)
    batches = list(map(_relative, write_batches(script, folder, force=True)))
    return Commands(_command(case.new), _command(case.old) if case.old else [], batches)


def _command(side: Side) -> list[str]:
    selection, target = Selection(ids=(side.kernel.id,)), target_for(side.run.version)
    return list(write_script(side.profile, target, selection=selection, mode="P").lines())


def _relative(command: str) -> str:
    *words, batch = shlex.split(command)
    return shlex.join([*words, f"--batch={Path(batch).name}"])
