"""Samples a program with perf, and saves `perf script` text, which needs no binaries to read."""

import gzip
import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernlens import process
from kernlens.collectors import perf_lines
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.collectors.onednn import verbose
from kernlens.collectors.window import Window, apply_window, epoch_offset_ms
from kernlens.errors import KernlensError
from kernlens.files import whole_file
from kernlens.process import Command
from kernlens.readers.request import Request
from kernlens.readers.samples import perf_data
from kernlens.readers.source import Source

# Not a round number, so that it doesn't keep step with the program's own loops.
DEFAULT_RATE = 499
# Frame pointers find the op above none of ggml's inner routines; DWARF finds it above all.
_CALL_GRAPHS = {
    "dwarf": ("--call-graph", "dwarf,16384"),
    "fp": ("--call-graph", "fp"),
    "none": (),
}
# Hardware counters refuse the wall clock, so the recording keeps the offset to it.
_ALWAYS = ("--clockid", "CLOCK_MONOTONIC", "--no-buildid", "--no-buildid-cache")
_KERNEL_TOO = ("--event", "cpu-clock:k")
# Each needs a newer perf, a build option or a permission.
_WANTED = (("--no-bpf-event",), ("--compression-level=1",), ("--mmap-pages", "512"))
_ALIASES = {"cache": "cache-misses", "branch": "branch-misses"}
_MAP_FOLDER = Path("/tmp")  # perf looks nowhere else, whatever TMPDIR says
_PROBE_SECONDS = 60


class Abilities(NamedTuple):
    flags: tuple[str, ...]
    kernel: bool
    call_graphs: tuple[str, ...]
    """Those that work, best first."""


class Perf:
    name = "perf"
    takes = frozenset({"delimiter", "events", "rate", "call_graph", "tool_arg"})

    def check(self) -> ToolCheck:
        return _probe()

    def notices(self, options: Options) -> Sequence[str]:
        notices = []
        asked = _events(options)
        if missing := [event for event in asked if not _can_count(event)]:
            kept = ", ".join(["CPU time", *(event for event in asked if event not in missing)])
            notices.append(
                f"This machine has no hardware counter for {', '.join(missing)}; most virtual "
                f"machines have none. Only {kept} will be sampled. `record --with cachegrind` "
                "counts instructions and simulates cache and branch misses."
            )
        working = _abilities().call_graphs
        if options.call_graph not in (None, *working):
            raise KernlensError(
                f"This perf cannot record --call-graph {options.call_graph} here. "
                f"Use {' or '.join(working)}."
            )
        return notices

    def collect(self, job: Job, window: Window | None = None) -> None:
        entry, data = job.entry, job.folder / "perf.data"
        entry.collector, entry.format = self.name, "perf"
        entry.details["clock_offset_ms"] = epoch_offset_ms(time.CLOCK_MONOTONIC)
        entry.details["user_only"] = not _abilities().kernel
        if missing := [event for event in _events(job.options) if not _can_count(event)]:
            entry.facts["not recorded"] = f"{', '.join(missing)} (no such counter on that machine)"
        command, our_maps = _telling_onednn(job.command)
        outcome = job.run(command.under(*_record(job.options, data)))
        if outcome.descendants_ms:  # without perf's own time
            entry.user_ms, entry.system_ms = outcome.descendants_ms
        apply_window(job, window)
        if not data.is_file() or not data.stat().st_size:
            data.unlink(missing_ok=True)
            raise KernlensError(f"perf recorded nothing. {outcome.describe('perf')}")
        maps = _save_samples(job, data, _new_maps(outcome.started_ms))
        perf_lines.save(job, data)
        # It holds copies of the program's stack, which can be large and can hold secrets.
        data.unlink()
        for path in maps if our_maps else ():
            with suppress(OSError):
                if b" jit_" in path.read_bytes():
                    path.unlink()
        if _logs_onednn_calls(job.log):
            job.add_side_file("onednn_log", job.log)


def _record(options: Options, data: Path) -> list[str]:
    abilities = _abilities()
    mode = "" if abilities.kernel else ":u"
    counters = [event for event in _events(options) if _can_count(event)]
    events = [event if re.search("[:/]", event) else event + mode for event in counters]
    return [
        *("perf", "record", "--quiet", "--output", str(data), *_ALWAYS, *abilities.flags),
        *("--event", ",".join([f"cpu-clock{mode}", *events])),
        *("--freq", str(options.rate or DEFAULT_RATE)),
        *_CALL_GRAPHS[options.call_graph or abilities.call_graphs[0]],
        *options.tool_arg,
        "--",
    ]


def _events(options: Options) -> list[str]:
    named = (_ALIASES.get(event, event) for event in options.events)
    return list(dict.fromkeys(event for event in named if event != "cpu-clock"))


def _telling_onednn(command: Command) -> tuple[Command, bool]:
    """Make oneDNN name its JIT code and log its calls. Say whether its map is on our account."""
    given = command.environment()
    if not any(given.get(f"{prefix}_VERBOSE") in ("0", "none") for prefix in ("ONEDNN", "DNNL")):
        stamps = {"ONEDNN_VERBOSE_TIMESTAMP": "1", "DNNL_VERBOSE_TIMESTAMP": "1"}
        command = verbose(command).with_env(stamps)
    names = ("ONEDNN_JIT_PROFILE", "DNNL_JIT_PROFILE")
    if any(name in given for name in names):
        return command, False
    return command.with_env(dict.fromkeys(names, "2")), True


def _logs_onednn_calls(log: Path) -> bool:
    with Source(log, Request()) as source:
        return any(b"_verbose," in block for block in source.blocks())


def _new_maps(since_ms: float) -> list[Path]:
    found = []
    for path in _MAP_FOLDER.glob("perf-*.map"):
        with suppress(OSError):
            status = path.lstat()
            if status.st_uid == os.geteuid() and status.st_mtime * 1000 >= since_ms - 20:
                found.append(path)
    return found


def _save_samples(job: Job, data: Path, maps: list[Path]) -> list[Path]:
    """Write the samples as text, and return those of the maps that sampled processes wrote."""
    target = job.folder / "perf.txt.gz"
    marks = {path: f" {path.stem.removeprefix('perf-')}/".encode() for path in maps}
    ours = set()
    command = perf_data.stacks_command(data)
    with whole_file(target) as file, gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
        with process.stream(Command((*command.argv, "-F", "+pid"), command.env)) as tool:
            while block := tool.stdout.read(1 << 20):
                packed.write(block)
                ours |= {path for path, mark in marks.items() if mark in block}
        if tool.outcome and not tool.outcome.ok:
            raise KernlensError(
                f"The samples are kept in {data}, but perf could not list them. "
                + tool.outcome.describe("perf script")
            )
    job.add_output(target)
    job.save()
    return list(ours)


@cache
def _probe() -> ToolCheck:
    if not shutil.which("perf"):
        return ToolCheck(False, "not installed", perf_data.INSTALL)
    if failure := _trial(("--no-bpf-event",)) and _trial(()):
        paranoid = _paranoid()
        if paranoid is not None and paranoid > 2 and os.geteuid():
            return ToolCheck(
                False,
                f"kernel.perf_event_paranoid is {paranoid}, which keeps perf to root",
                "sudo sysctl kernel.perf_event_paranoid=2",
            )
        if "not found for kernel" in failure:
            return ToolCheck(
                False, "not installed for this kernel", "apt install linux-tools-$(uname -r)"
            )
        return ToolCheck(
            False,
            f"it cannot sample here ({failure})",
            "in a container, add --cap-add PERFMON; or use --with gprofng",
        )
    version = process.capture(["perf", "--version"]).stdout.strip().removeprefix("perf ")
    limits = "" if _abilities().kernel else ", user time only"
    counters = "with" if _can_count("instructions") else "without"
    return ToolCheck(True, f"{version}{limits}, {counters} hardware counters")


@cache
def _abilities() -> Abilities:
    flags = sum(_WANTED, ())
    if _trial(flags):
        flags = sum((wanted for wanted in _WANTED if not _trial(wanted)), ())
    built = process.capture(["perf", "version", "--build-options"]).stdout
    unwinds = re.search(r"(?:libunwind|libdw-dwarf-unwind): \[ on", built) or not built.strip()
    kernel = not _trial((*flags, *_KERNEL_TOO))
    # Even for user time, some kernels refuse stacks that could hold frames of their own.
    if not kernel and not _trial((*flags, "--user-callchains")):
        flags += ("--user-callchains",)
    stacks = () if _trial((*flags, *_CALL_GRAPHS["fp"])) else ("dwarf", "fp")
    return Abilities(flags, kernel, (*stacks[0 if unwinds else 1 :], "none"))


def _trial(flags: tuple[str, ...]) -> str | None:
    """Sample a program that does nothing, and return perf's complaint if it fails."""
    with tempfile.TemporaryDirectory(prefix="kernlens-") as folder:
        argv = ["perf", "record", "--output", f"{folder}/perf.data", "--event", "cpu-clock:u"]
        outcome, _, errors = process.capture(
            [*argv, *_ALWAYS, *flags, "--", "true"], timeout=_PROBE_SECONDS
        )
    lines = [line.strip() for line in errors.splitlines() if line.strip() not in ("", "Error:")]
    return None if outcome.ok else " ".join(lines[:2]) or f"perf {outcome.status}"


@cache
def _can_count(event: str) -> bool:
    # Asked for cycles that it can't count, `perf record` quietly samples the clock in their place.
    spelt = event if re.search("[:/]", event) else f"{event}:u"
    argv = ["perf", "stat", "--field-separator", ";", "--event", spelt, "--", "true"]
    outcome, _, errors = process.capture(Command(tuple(argv), {"LC_ALL": "C"}))
    if "event syntax error" in errors or "Cannot find PMU" in errors:
        raise KernlensError(
            f"perf knows no event {event!r}. The usual ones are cycles, instructions, "
            "cache-misses and branch-misses; `perf list` has them all."
        )
    return outcome.ok and bool(re.search(r"^\d", errors, re.M))


def _paranoid() -> int | None:
    try:
        return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    except (OSError, ValueError):
        return None


COLLECTOR = Perf()
