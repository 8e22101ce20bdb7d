"""Times whole commands against a peer, interleaved, so that both meet the same noise."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple

KERNLENS = shlex.join([sys.executable, "-m", "kernlens"])


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak resident size of the largest process."""


def measure(command: str) -> Measurement:
    """Run a shell command with its output discarded."""
    started = time.perf_counter()
    child = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"exit {child.returncode}: {command}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def race(commands: Mapping[str, str], rounds: int = 3) -> dict[str, Measurement]:
    """Print and return each command's medians. The first command is the peer."""
    runs: dict[str, list[Measurement]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(measure(command))
    medians = {
        name: Measurement(*map(statistics.median, zip(*found, strict=True)))
        for name, found in runs.items()
    }
    peer, reference = next(iter(medians.items()))
    for name, (seconds, cpu_seconds, megabytes) in medians.items():
        print(
            f"{name:32}{seconds:8.2f} s{cpu_seconds:8.2f} s CPU{megabytes:7.0f} MB"
            f"{seconds / reference.seconds:7.2f}x the time of {peer}",
            flush=True,
        )
    return medians
