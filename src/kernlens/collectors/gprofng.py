"""Samples a program with gprofng, and saves its function table and call tree as text."""

import os
import platform
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from kernlens import process
from kernlens.collectors import environment
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.collectors.window import Window, apply_window, epoch_offset_ms
from kernlens.errors import KernlensError
from kernlens.process import Command
from kernlens.readers.samples import gprofng_experiment, gprofng_listing, sampled_run

# Some builds keep a 100 ms timer running whatever is asked, but weigh each sample as asked.
_SAFE_INTERVAL, _FINE_INTERVAL = "lo", "on"
_BUSY = "import time\nwhile time.process_time() < 0.25: sum(range(9999))"
_PROBE_SECONDS = 60
_NEVER_NS = 1 << 62


class Gprofng:
    name = "gprofng"
    takes = frozenset({"delimiter", "events", "rate", "tool_arg"})

    def check(self) -> ToolCheck:
        if not shutil.which("gprofng"):
            return ToolCheck(False, "not installed", gprofng_experiment.INSTALL)
        try:
            fine = _interval() == _FINE_INTERVAL
        except KernlensError as error:
            return ToolCheck(False, f"it cannot sample here ({error})", "use --with perf")
        version = ".".join(map(str, _version()))
        return ToolCheck(True, f"version {version}, {100 if fine else 10} samples a second")

    def notices(self, options: Options) -> Sequence[str]:
        notices = []
        if options.events:
            notices.append(
                f"{', '.join(options.events)} will not be recorded: kernlens reads hardware "
                "counters only through perf, on a machine that has them."
            )
        if options.rate and options.rate != 10 and _interval() == _SAFE_INTERVAL:
            notices.append(
                "This gprofng takes 10 samples a second whatever it is asked, so at "
                f"--rate {options.rate} its times will be wrong. Leave --rate out."
            )
        return notices

    def collect(self, job: Job, window: Window | None = None) -> None:
        entry, rate = job.entry, job.options.rate
        entry.collector, entry.format = self.name, "gprofng"
        interval = f"{1000 / rate:.3f}" if rate else _interval()
        offset_ms = epoch_offset_ms(time.CLOCK_MONOTONIC_RAW)
        # gprofng splits paths at spaces, and the recording's may have some.
        with tempfile.TemporaryDirectory(prefix="kernlens-") as scratch:
            experiment = Path(scratch) / "run.er"
            command = _following_threads(_as_binary(job.command), Path(scratch))
            outcome = job.run(command.under(*_collect(interval, experiment), *job.options.tool_arg))
            # Our preloaded library has a new path each time, which `compare` would call a change.
            entry.environment = environment.relevant(job.command.environment())
            if not (experiment / "log.xml").is_file():
                raise KernlensError(
                    "gprofng recorded nothing. It can't follow a statically linked program; "
                    f"try --with perf. {outcome.describe('gprofng')}"
                )
            text = gprofng_experiment.display(experiment, *gprofng_experiment.TABLES)
            entry.details["whole_ms"] = _total_ms(text)
            entry.details["interval_ms"] = gprofng_experiment.interval_ms(experiment)
            start, end = apply_window(job, window)
            if start is not None:
                zero_ms = offset_ms + (gprofng_experiment.started_ms(experiment) or 0)
                first, last = (start - zero_ms) * 1e6, (end - zero_ms) * 1e6 if end else _NEVER_NS
                cut = ("-filters", f"TSTAMP>={max(first, 0):.0f} && TSTAMP<={max(last, 0):.0f}")
                text = gprofng_experiment.display(experiment, *cut, *gprofng_experiment.TABLES)
        table = job.folder / "functions.txt"
        table.write_text(text, encoding="utf-8")
        job.add_output(job.pack(table))


def _collect(interval: str, experiment: Path) -> tuple[str, ...]:
    # The tables are made at once, so the experiment needs no copy of each library (-a).
    return ("gprofng", "collect", "app", "-p", interval, "-a", "off", "-o", str(experiment))


def _as_binary(command: Command) -> Command:
    """gprofng starts only a binary, by its full path. `env` is one, and starts any script."""
    program = command.program()
    command = Command((str(program), *command.argv[1:]), command.env)
    try:
        with program.open("rb") as file:
            if file.read(4) == b"\x7fELF":
                return command
    except OSError:
        pass
    if "=" in str(program):  # env would take it for a variable
        return command.under("/bin/sh", "-c", 'exec "$0" "$@"')
    return command.under(shutil.which("env") or "/usr/bin/env")


def _following_threads(command: Command, scratch: Path) -> Command:
    """Before 2.41, gprofng misses the threads of programs built against glibc 2.34 or newer."""
    compiler = shutil.which("cc")
    if _version() >= (2, 41) or platform.machine() != "x86_64" or not compiler:
        return command
    library, versions = scratch / "threads.so", scratch / "threads.map"
    versions.write_text("GLIBC_2.34 { global: pthread_create; };")
    source = resources.files(__package__).joinpath("gprofng_threads.c").read_bytes()
    argv = [compiler, "-shared", "-fPIC", "-o", str(library), "-x", "c", "-"]
    built = process.capture([*argv, f"-Wl,--version-script={versions}"], stdin=source)
    if not built.outcome.ok or os.statvfs(scratch).f_flag & os.ST_NOEXEC:
        return command  # the check against CPU time tells of what is missed
    preloaded = command.environment().get("LD_PRELOAD", "")
    return command.with_env({"LD_PRELOAD": f"{library} {preloaded}".strip()})


@cache
def _interval() -> str:
    """Sample a known amount of work, to see whether this gprofng can be trusted at 10 ms."""
    with tempfile.TemporaryDirectory(prefix="kernlens-") as scratch:
        experiment = Path(scratch) / "trial.er"
        argv = [*_collect(_FINE_INTERVAL, experiment), sys.executable, "-I", "-S", "-c", _BUSY]
        outcome = process.capture(argv, timeout=_PROBE_SECONDS).outcome
        if not outcome.ok:
            raise KernlensError(outcome.describe("gprofng collect"))
        sampled_ms = _total_ms(gprofng_experiment.display(experiment, "-functions"))
    right = sampled_ms >= 250 * (1 - 2 * sampled_run.UNACCOUNTED)
    return _FINE_INTERVAL if right else _SAFE_INTERVAL


@cache
def _version() -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", process.capture(["gprofng", "--version"]).stdout)
    return tuple(map(int, found.groups())) if found else (0,)


def _total_ms(text: str) -> float:
    return gprofng_listing.parse(enumerate(text.split("\n"), 1), "gprofng's table").total or 0


COLLECTOR = Gprofng()
