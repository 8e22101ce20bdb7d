"""Turns on oneDNN's own log. The library is inside the program, so there is no tool to install."""

import re
from collections.abc import Sequence

from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.process import Command

# Newest first, which is also the order in which a library looks for them.
_PREFIXES = ("ONEDNN_", "DNNL_", "MKLDNN_")


class OneDnn:
    name = "onednn"
    takes = frozenset({"delimiter"})

    def check(self) -> ToolCheck:
        return ToolCheck(True, "uses the library's own log, so it needs no tool")

    def notices(self, options: Options) -> Sequence[str]:
        return ()

    def collect(self, job: Job) -> None:
        job.add_output(job.log)
        job.run(verbose(job.command))


def verbose(command: Command) -> Command:
    """Make every version of oneDNN log its executions, and whatever else the user asked for."""
    given = command.environment()
    asked = next(filter(None, (given.get(f"{prefix}VERBOSE") for prefix in _PREFIXES)), "")
    flags = _with_executions(asked.lower())
    # Before 3.2 the variable is a number, and any other text counts as 0.
    level = "2" if {"2", "-1", "all", "profile", "profile_create"} & set(flags.split(",")) else "1"
    return command.with_env(
        {
            "ONEDNN_VERBOSE": flags,
            "DNNL_VERBOSE": level,
            "MKLDNN_VERBOSE": level,
            # It also unbuffers C's stdout in that process, which keeps all lines in order.
            "PYTHONUNBUFFERED": "1",
        }
    )


def _with_executions(asked: str) -> str:
    flags = [flag for flag in asked.split(",") if flag and flag not in ("0", "none")]
    if any(re.fullmatch(r"-?1|2|all|profile|profile_exec", flag) for flag in flags):
        return ",".join(flags)
    return ",".join(["1", *flags])


COLLECTOR = OneDnn()
