"""The options with which `replay` and `repro` choose and run libraries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from kernlens.cli import output
from kernlens.cli.options import bundle
from kernlens.libraries.onednn.isa import NAMES
from kernlens.model.profile import Profile

if TYPE_CHECKING:
    from kernlens.libraries.onednn.install.libraries import Library, Notices
    from kernlens.libraries.onednn.kernels import Workload
    from kernlens.libraries.onednn.replay import Arm, Replay


@dataclass(frozen=True)
class Running:
    names: tuple[str, ...]
    threads: int | None
    isa: str | None
    engine: str | None
    repeat: int | None
    launches: int | None
    timeout: int | None
    check_bounds: bool

    def libraries(self) -> list[Library]:
        from kernlens.libraries.onednn.install.libraries import resolve

        found = []
        for name in self.names:
            with _notices() as notices:
                found.append(resolve(name, notices))
        return found

    def default_library(self, logged_version: str | None) -> Library:
        from kernlens.libraries.onednn.install.libraries import choose

        with _notices() as notices:
            return choose(logged_version, notices)

    def replay(self, work: Workload, arms: Sequence[Arm]) -> Replay:
        from kernlens.libraries.onednn.replay import ReplayOptions, replay

        how = ReplayOptions(
            self.repeat, self.launches, self.engine, self.check_bounds, self.timeout
        )
        with output.progress("Replaying") as advance:
            result = replay(work, arms, how, advance)
        if disturbed := sum(found.disturbed for found in result.results):
            output.warn(
                f"Threads waited for a core during {disturbed:,} of {len(result.results):,} "
                "timings, which can be far too long. Stop other work, or lower --threads."
            )
        return result


@contextmanager
def _notices() -> Iterator[Notices]:
    from kernlens.libraries.onednn.install.libraries import Notices

    with output.progress("Fetching") as advance:
        yield Notices(output.note, advance)


def warn_of_several_processes(profile: Profile) -> None:
    if (count := sum(len(launch.calls) for launch in profile.runs)) > 1:
        output.warn(f"{profile.label} holds {count:,} logs. The sequence is that of the first.")


options = bundle(
    "run",
    Running,
    names=click.option(
        "--lib",
        "names",
        metavar="LIB",
        multiple=True,
        help="A libdnnl: its path, or a version to fetch from conda-forge. Repeat it to compare.",
    ),
    threads=click.option(
        "--threads",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="How many threads to use. [default: OMP_NUM_THREADS, else the log's]",
    ),
    isa=click.option(
        "--isa",
        type=click.Choice(NAMES, case_sensitive=False),
        metavar="ISA",
        help="Use nothing newer than this, such as sse41, avx2 or avx512_core.",
    ),
    engine=click.option(
        "--engine", type=click.Choice(["cpu", "gpu"]), help="Where to run. [default: the line's]"
    ),
    repeat=click.option(
        "--repeat",
        type=click.IntRange(1, 1_000_000),
        metavar="N",
        help="Time N calls of each kernel, in one launch a library.",
    ),
    launches=click.option(
        "--launches",
        type=click.IntRange(1, 1000),
        metavar="N",
        help="Launch each library N times. [default: up to 10 if there are several]",
    ),
    timeout=click.option(
        "--timeout",
        type=click.IntRange(1, 86_400),
        metavar="SECONDS",
        help="Take a longer call for a hang. [default: 60, or more for a slow log]",
    ),
    check_bounds=click.option(
        "--check-bounds",
        is_flag=True,
        help="Look for accesses outside the buffers, and compare the libraries' outputs.",
    ),
)
