"""perf.data. It holds addresses, which only perf can name, and only beside the binaries."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail, Profile
from kernlens.process import Command
from kernlens.readers.request import Request
from kernlens.readers.samples import perf_profile
from kernlens.readers.source import Source

INSTALL = "apt install linux-perf (Ubuntu: linux-tools-generic; Fedora: dnf install perf)"


def stacks_command(data: Path) -> Command:
    # Inlined frames take a call to addr2line for each address: minutes, in a large library.
    return _script(data, "--no-inline", "--show-lost-events")


def lines_command(data: Path) -> Command:
    """List each sample's own source line. Those of its callers would take far longer."""
    return _script(data, "--no-inline", "--hide-call-graph", "-F", "+srcline", "--full-source-path")


def libraries_command(data: Path) -> Command:
    return _script(data, "--hide-call-graph", "-F", "ip,dso")


def read(source: Source, request: Request) -> Profile:
    if request.recorded is not None:
        raise KernlensError(
            f"{source.name}: it is perf.data, and opening a recording never runs a program. "
            "If you trust it, name that file itself."
        )
    if not shutil.which("perf"):
        raise KernlensError(
            f"{source.name}: reading perf.data takes perf. Either `{INSTALL}`, or run "
            "`perf script > samples.txt` where it was recorded and read that."
        )
    with _plain_file(source) as data:
        command = stacks_command(data)
        with _listing(replace(command, argv=(*command.argv, "--header")), source, request) as text:
            profile = perf_profile.read_script(text, request)
        if Detail.LINES in request.detail:
            with _listing(lines_command(data), source, request) as text:
                perf_profile.add_lines(profile, text, request)
    return profile


def _script(data: Path, *options: str) -> Command:
    # --force reads a file of another user, such as one that `sudo perf record` left.
    argv = ("perf", "script", "--force", "--input", str(data.absolute()), *options)
    return Command(argv, {"DEBUGINFOD_URLS": "", "LC_ALL": "C"})


@contextmanager
def _plain_file(source: Source) -> Iterator[Path]:
    if source.path is not None and source.path.is_file() and not source.compressed:
        yield source.path
        return
    try:
        with tempfile.NamedTemporaryFile(prefix="kernlens-", suffix=".data") as copy:
            copy.writelines(source.chunks())
            copy.flush()
            yield Path(copy.name)
    except OSError as error:
        raise KernlensError(
            f"{source.name}: cannot unpack it for perf: {error.strerror}. "
            "Set TMPDIR to a folder with room."
        ) from error


@contextmanager
def _listing(command: Command, data: Source, request: Request) -> Iterator[Source]:
    failure = None
    with (
        process.stream(command) as tool,
        Source(Path(f"/dev/fd/{tool.stdout.fileno()}"), request) as text,
    ):
        text.name = data.name
        try:
            yield text
        except KernlensError as error:
            failure = error
            if tool.stdout.peek(1):  # type: ignore[attr-defined]
                raise
    if tool.outcome and not tool.outcome.ok and not request.stop.is_set():
        raise KernlensError(
            f"{data.name}: perf cannot read it; it may be cut short, or from a newer perf. "
            + tool.outcome.describe("perf script")
        )
    if failure:
        raise failure
