"""Runs a program and its children under Cachegrind or Callgrind."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernlens import process
from kernlens.collectors import caches
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.errors import KernlensError
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.valgrind.callgrind_format import UNKNOWN, parse

_INSTALL = "sudo apt install valgrind"
_OURS = re.compile(r"--(?:tool|log-(?:file|fd|socket)|(?:cache|call)grind-out-file)(?:=|$)")
_MAIN = re.compile(r"main|MAIN__|main\.main|.*::main")
# These do no work of their own before they become the program.
_LAUNCHERS = re.compile(r"env|(?:ba|da|z)?sh|nice|nohup|taskset|numactl|setarch|chrt|stdbuf")
_MUCH = 0.25
_MOST_DIGESTS = 500


@dataclass(frozen=True)
class Valgrind:
    name: str
    takes = frozenset({"cache_sim", "branch_sim", "tool_arg"})

    def check(self) -> ToolCheck:
        return _probe(self.name)

    def notices(self, options: Options) -> Sequence[str]:
        for word in options.tool_arg:
            if _OURS.match(word):
                raise KernlensError(f"--tool-arg={word}: kernlens sets this itself. Leave it out.")
        notices = ["Valgrind runs a program tens of times slower, so keep the run short."]
        if options.cache_sim is not False and len(caches.flags()) < 3:
            notices.append(
                "This system doesn't describe all its caches, so Valgrind guesses them. "
                "To set one, pass --tool-arg=--LL=BYTES,WAYS,LINE (or --I1, --D1)."
            )
        return notices

    def collect(self, job: Job) -> None:
        job.entry.format = self.name
        command = job.command.under("valgrind", *self._flags(job), "--")
        # Cachegrind keeps no addresses, so a perf map would be of no use to it.
        asks_for_map = self.name == "callgrind" and not any(
            name.endswith("_JIT_PROFILE") for name in command.environment()
        )
        if asks_for_map:
            command = command.with_env({"ONEDNN_JIT_PROFILE": "2", "DNNL_JIT_PROFILE": "2"})
        outcome = job.run(command)
        started = outcome.started_ms / 1000
        logs = {path.suffix[1:]: _head(path) for path in job.folder.glob("valgrind.log.*")}
        for pid in logs:
            job.add_side_file("valgrind_log", job.pack(job.folder / f"valgrind.log.{pid}"))
            if self.name == "callgrind":
                _keep_perf_map(job, pid, started, remove=asks_for_map)
        _check_logs(job, logs, forks_inherit=self.name == "cachegrind")
        _check_exec(job, logs)
        outputs = []
        for path in sorted(job.folder.glob(f"{self.name}.out.*")):
            if path.stat().st_size:
                outputs.append(job.pack(path))
                job.add_output(outputs[-1])
            else:
                path.unlink()
        if outputs:
            job.save()
            _inspect(job, outputs)
        elif outcome.ok:
            raise KernlensError(f"Valgrind wrote no profile. {outcome.describe('valgrind')}")
        _check_finished(job, logs, outputs)

    def _flags(self, job: Job) -> Iterator[str]:
        options, folder = job.options, str(job.folder).replace("%", "%%")
        yield f"--tool={self.name}"
        # Their defaults differ between the tools, and between versions.
        yield f"--cache-sim={'no' if options.cache_sim is False else 'yes'}"
        yield f"--branch-sim={'no' if options.branch_sim is False else 'yes'}"
        if options.cache_sim is not False:  # to Callgrind, describing a cache turns it back on
            yield from caches.flags().values()
        yield "--trace-children=yes"
        yield f"--{self.name}-out-file={folder}/{self.name}.out.%p"
        yield f"--log-file={folder}/valgrind.log.%p"
        if self.name == "callgrind":
            yield "--dump-before=fork"  # or the child starts with a copy of its parent's counts
        yield from options.tool_arg


@cache
def _probe(tool: str) -> ToolCheck:
    if shutil.which("valgrind") is None:
        return ToolCheck(False, "valgrind is not installed", _INSTALL)
    with tempfile.TemporaryDirectory() as folder:
        out = f"--{tool}-out-file={folder.replace('%', '%%')}/out"
        try:
            outcome, _, said = process.capture(
                ["valgrind", f"--tool={tool}", out, "true"], timeout=60
            )
        except KernlensError as problem:
            return ToolCheck(False, str(problem), _INSTALL)
    if not outcome.ok:
        return ToolCheck(False, outcome.describe("valgrind"), _INSTALL)
    version = re.search(r"Using Valgrind-(\S+)", os.fsdecode(said))
    return ToolCheck(True, f"valgrind {version[1]}" if version else "valgrind")


def _head(log: Path) -> str:
    with log.open("rb") as file:
        return file.read(1 << 20).decode(errors="replace")


def _keep_perf_map(job: Job, pid: str, started: float, *, remove: bool) -> None:
    path = Path(f"/tmp/perf-{pid}.map")
    try:
        status = path.lstat()
    except OSError:
        return
    if stat.S_ISREG(status.st_mode) and status.st_uid == os.getuid() and status.st_mtime > started:
        job.add_side_file("perf_map", job.pack(path))
        if remove:
            path.unlink(missing_ok=True)


def _field(log: str, name: str) -> str | None:
    found = re.search(rf"^==\d+== {name}: (.*)", log, re.MULTILINE)
    return found[1] if found else None


def _check_logs(job: Job, logs: dict[str, str], *, forks_inherit: bool) -> None:
    commands = {pid: _field(log, "Command") for pid, log in logs.items()}
    forks = sum(
        command is not None and command == commands.get(_field(logs[pid], "Parent PID") or "")
        for pid, command in commands.items()
    )
    if forks and forks_inherit:
        job.warn(
            "forked",
            f"{forks} of {len(logs)} processes forked without starting a new program. Cachegrind "
            "gives each a copy of its parent's counts, so work before a fork is counted more "
            "than once. `--with callgrind` counts it once.",
        )
    if any("Unrecognised instruction" in log for log in logs.values()):
        job.warn(
            "unknown-instruction",
            "The program used an instruction that Valgrind can't run, such as AVX-512, AMX or "
            "SVE. Build it without -march=native; on x86-64, -march=x86-64-v3 works.",
        )


def _check_exec(job: Job, logs: dict[str, str]) -> None:
    """After an exec, Valgrind starts the process's counts and its log afresh."""
    program = job.command.argv[0]
    firsts = [log for log in logs.values() if _field(log, "Parent PID") not in logs]
    if _LAUNCHERS.fullmatch(Path(program).name) or len(firsts) != 1:
        return
    first_word = re.match(r"(?:\\.|[^\\ ])+", _field(firsts[0], "Command") or "")
    if first_word and (last := re.sub(r"\\(.)", r"\1", first_word[0])) != program:
        text = f"{program} replaced itself with {last}. What it did before that is not counted."
        job.warn("replaced", text)


def _check_finished(job: Job, logs: dict[str, str], outputs: list[Path]) -> None:
    written = {path.name for path in outputs}
    lost = [pid for pid in logs if not any(re.search(rf"\.out\.{pid}\b", n) for n in written)]
    if lost:
        job.warn(
            "no-counts",
            f"{len(lost)} of {len(logs)} processes left no counts: they were killed, or Valgrind "
            "failed. Its own messages are in the recording, in valgrind.log.PID.gz.",
        )


def _inspect(job: Job, outputs: list[Path]) -> None:
    """Note what only holds now: whether there was debug information, and what the sources were."""
    by_file: Counter[str] = Counter()
    placed: set[str] = set()
    for path in outputs:
        # A file that can't be read is reported when the recording is.
        with contextlib.suppress(KernlensError), Source(path, Request()) as source:
            for place, counts in parse(source, keep_lines=False).costs.items():
                by_file[place.file] += sum(counts[:1])
                if place.file != UNKNOWN or place.function == "(below main)":
                    placed.add(place.function)
    share = by_file[UNKNOWN] / (by_file.total() or 1)
    # In a short run the C library's start-up, which may have lines, outweighs the program.
    bare_main = "(below main)" in placed and not any(map(_MAIN.fullmatch, placed))
    if share >= _MUCH or bare_main:
        subject = "The program has" if bare_main else "Some code has"
        extent = f": {share:.0%} of the instructions are on no source line"
        job.warn(
            "no-debug-information",
            f"{subject} no debug information{extent if share >= _MUCH else ''}. "
            "For `kernlens annotate`, build your code with -g; optimisation can stay on.",
        )
    job.keep_digests(file for file, _ in by_file.most_common(_MOST_DIGESTS))


CACHEGRIND = Valgrind("cachegrind")
CALLGRIND = Valgrind("callgrind")
