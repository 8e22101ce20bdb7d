"""A profile in the formats of other tools.

Each format is a module with `write(profile, selection, out)`, which returns what the user should
know about the file.
"""

from typing import NamedTuple

from kernlens.model.profile import Detail


class Export(NamedTuple):
    detail: Detail
    binary: bool


EXPORTS = {
    "perfetto": Export(Detail.CALLS | Detail.STACKS, binary=True),
    "pprof": Export(Detail.STACKS | Detail.LINES, binary=True),
    "folded": Export(Detail.STACKS, binary=False),
    "parquet": Export(Detail.CALLS, binary=True),
}
