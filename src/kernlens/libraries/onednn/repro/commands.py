"""Shell commands for one kernel, under the conditions in which it was logged."""

import shlex

from kernlens.libraries.onednn.benchdnn import Untranslatable, target_for, translate
from kernlens.libraries.onednn.benchdnn.conditions import Conditions, limit_for
from kernlens.libraries.onednn.install import libraries
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.reproducing.reproducer import ShellCommand
from kernlens.libraries.reproducing.setups import carried_variables, with_variables
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel


def benchdnn(kernel: Kernel, run: Run) -> ShellCommand:
    try:
        if (primitive := primitive_of(kernel)) is None:
            raise Untranslatable("it is not a oneDNN primitive")
        translation = translate(primitive, target_for(run.version))
    except Untranslatable as reason:
        return ShellCommand("benchdnn", None, (f"No command: {reason}.",))
    conditions = Conditions.of(run, kernel)
    text = with_variables(conditions.variables, translation.command("P"))
    notes = [comment.removeprefix("# ") for comment in translation.comments]
    if conditions.version:
        text += f"  # oneDNN {conditions.version}"
    return ShellCommand("benchdnn", text, tuple(notes))


def replay(kernel: Kernel, run: Run) -> ShellCommand:
    """It has the line and not the id: whoever gets the command may not have the log."""
    flags = {
        "--lib": libraries.name_for(run.version),
        "--isa": limit_for(run.isa, kernel.impl),
        "--threads": run.threads,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    text = shlex.join(["kernlens", "replay", kernel.line or "", *words])
    return ShellCommand("replay", with_variables(carried_variables(run), text))
