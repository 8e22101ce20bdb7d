"""A gprofng experiment folder. Its format is private, so gprofng itself lists it."""

import re
import shutil
import tempfile
from pathlib import Path

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.process import Command
from kernlens.readers.request import Request
from kernlens.readers.samples import gprofng_listing, sampled_run

INSTALL = "apt install binutils (version 2.39 or newer)"
TABLES = ("-name", "long:soname", "-metrics", "e.totalcpu:i.totalcpu", "-functions", "-calltree")

_LOG_BYTES = 1 << 16


def read(path: Path, request: Request) -> Profile:
    if request.delimiter is not None:
        raise KernlensError(f"{path}: an experiment has no lines to cut at. Leave --delimiter out.")
    if request.format not in (None, "gprofng"):
        raise KernlensError(f"{path} is a gprofng experiment, not {request.format}. Drop --from.")
    if not shutil.which("gprofng"):
        raise KernlensError(
            f"{path}: reading an experiment takes gprofng. Either `{INSTALL}`, or run "
            "`gprofng display text -functions -calltree` where it was made and read that."
        )
    text = display(path, *TABLES, "-statistics")
    listing = gprofng_listing.parse(enumerate(text.split("\n"), 1), str(path))
    profile = gprofng_listing.to_profile(listing, str(path), request, interval_ms(path))
    # These come from getrusage, not from the samples; the first of each sums all processes.
    used = [re.search(rf"^ +{mode} CPU: +(\d+\.\d*)", text, re.M) for mode in ("User", "System")]
    used_ms = sum(float(found[1]) * 1000 for found in used if found)
    sampled_run.check_total(profile, listing.total or 0, used_ms, gprofng_listing.UNDERCOUNT)
    return profile


def display(experiment: Path, *commands: str) -> str:
    # gprofng obeys a .gprofng.rc in its working folder, and takes only names that end in .er.
    with tempfile.TemporaryDirectory(prefix="kernlens-") as empty:
        (Path(empty) / "run.er").symlink_to(experiment.absolute())
        argv = ("gprofng", "display", "text", *commands, "run.er")
        outcome, text, errors = process.capture(Command(argv, {"LC_ALL": "C"}), cwd=Path(empty))
    if not outcome.ok or "Functions sorted by metric" not in text:
        raise KernlensError(
            f"{experiment}: gprofng found no clock profile in it. It may be damaged, or the run "
            f"too short for a sample. {outcome.describe('gprofng display text') if errors else ''}"
        )
    return text


def interval_ms(experiment: Path) -> float | None:
    microseconds = _logged(experiment, rb'ptimer="(\d{1,12})"')
    return microseconds and microseconds / 1000


def started_ms(experiment: Path) -> float | None:
    """Return when the experiment began, by CLOCK_MONOTONIC_RAW. Its samples count from there."""
    seconds = _logged(experiment, rb'kind="run" tstamp="(\d{1,12}\.\d+)"')
    return seconds and seconds * 1000


def _logged(experiment: Path, pattern: bytes) -> float | None:
    try:
        with (experiment / "log.xml").open("rb") as log:
            found = re.search(pattern, log.read(_LOG_BYTES))
    except OSError:
        return None
    return float(found[1]) if found else None
