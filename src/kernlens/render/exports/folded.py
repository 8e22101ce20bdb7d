"""Folded stacks, for flamegraph.pl, inferno and speedscope: `outer;inner VALUE` on each line."""

import re
from collections import defaultdict
from typing import BinaryIO

from kernlens.analysis.selection import Selection
from kernlens.model.profile import Profile
from kernlens.render import stacks
from kernlens.render.writers.terminal import printable

# flamegraph.pl takes a name that ends in a number for a line with two values.
_BEFORE_LAST_NUMBER = re.compile(r"\s(?=\d+(\.\d*)?$)")


def write(profile: Profile, selection: Selection, out: BinaryIO) -> list[str]:
    weights = stacks.stacks_of(profile, selection)
    stacks.require_no_negatives(weights, "a flame graph")
    lines: dict[str, float] = defaultdict(int)
    for stack, value in weights.items():
        lines[_BEFORE_LAST_NUMBER.sub("_", ";".join(map(_frame, stack)))] += value
    unit, factor = stacks.integer_unit(profile.metric)
    for line, whole in zip(lines, stacks.rounded(lines.values(), factor), strict=True):
        if whole:
            out.write(f"{line} {whole}\n".encode(errors="replace"))
    unit = f"counts of {profile.metric.name}" if unit == "count" else unit
    return [f"The values are {unit}.", *stacks.notes_on(profile, selection)]


def _frame(name: str) -> str:
    return printable(" ".join(name.replace(";", ",").split())) or "[unnamed]"
