"""The options with which `replay` and `repro` choose and run libraries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.cli import output
from kernlens.cli.options import bundle
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.isa import NAMES
from kernlens.libraries.reproducing.setups import Notices, Options
from kernlens.model.profile import Profile

if TYPE_CHECKING:
    from kernlens.libraries.reproducing.result import Replay
    from kernlens.libraries.reproducing.trial import Arm
    from kernlens.libraries.reproducing.workload import Workload


def replay(
    work: Workload, arms: Sequence[Arm], run: Options, references: Path | None = None
) -> Replay:
    from kernlens.libraries.reproducing import trial

    with output.progress("Replaying") as advance:
        result = trial.replay(work, arms, run, advance, references)
    if disturbed := sum(found.disturbed for found in result.results):
        output.warn(
            f"Threads waited for a core during {disturbed:,} of {len(result.results):,} "
            "timings, which can be far too long. Stop other work, or lower --threads."
        )
    return result


def conclude_checks(result: Replay) -> None:
    """A check that failed exits 1, and one that could look at nothing is no pass."""
    if result.check_failed:
        raise click.exceptions.Exit(1)
    ran = any(found.status == "ok" for found in result.results)
    compared = any(found.accuracy for found in result.results)
    if (result.options.check_bounds and not ran) or (
        result.options.check_accuracy and not compared
    ):
        reason = (result.results[0].message or "").removeprefix("not checked: ")
        raise KernlensError(f"No kernel could be checked: {reason}.")


@contextmanager
def notices() -> Iterator[Notices]:
    with output.progress("Fetching") as advance:
        yield Notices(output.note, advance)


def warn_of_several_processes(profile: Profile) -> None:
    if (count := sum(len(launch.calls) for launch in profile.runs)) > 1:
        output.warn(f"{profile.label} holds {count:,} logs. The sequence is that of the first.")


options = bundle(
    "run",
    Options,
    lib=click.option(
        "--lib",
        metavar="LIB",
        multiple=True,
        help="A libdnnl: its path, or a version to fetch from conda-forge. Repeat it to compare.",
    ),
    python=click.option(
        "--python",
        metavar="PATH",
        multiple=True,
        help="A Python that has torch or onnxruntime. Repeat it to compare. "
        "[default: the recording's]",
    ),
    model=click.option(
        "--model",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="The ONNX model that holds the nodes. [default: the recording's]",
    ),
    real_weights=click.option(
        "--real-weights", is_flag=True, help="Give ONNX nodes their weights, and not random ones."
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
        "--engine", type=click.Choice(["cpu", "gpu"]), help="Where to run. [default: as logged]"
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
    check_accuracy=click.option(
        "--check-accuracy",
        is_flag=True,
        help="Compare each output with a reference in higher precision.",
    ),
    variants=click.option(
        "--variants",
        is_flag=True,
        help="Also time the same work in other layouts and types, and on other thread counts.",
    ),
    sequence=click.option(
        "--sequence", is_flag=True, help="Take every selected call, in its logged order."
    ),
)
