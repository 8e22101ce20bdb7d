"""What gprofng sampled, from the text of `gprofng display text` or from an experiment."""

import re
from pathlib import Path

from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile
from kernlens.readers.logs import repair
from kernlens.readers.request import Request
from kernlens.readers.samples import sampled_run
from kernlens.readers.samples.gprofng_listing import (
    INTERVALS_MS,
    TITLE,
    UNDERCOUNT,
    likely_interval_ms,
    parse,
    to_profile,
)
from kernlens.readers.source import Source

_MAYBE_TITLE = re.compile(rb"Functions.{1,40}metric")


def detect(head: bytes) -> bool:
    titles = (repair.clean(line.decode(errors="replace")) for line in _MAYBE_TITLE.findall(head))
    return b"Total" in head and any(TITLE in title for title in titles)


def read(source: Source, request: Request) -> Profile:
    listing = parse(source.lines(), source.name)
    profile = to_profile(listing, source.name, request, sampled_run.detail(request, "interval_ms"))
    if request.recorded is not None:
        whole_ms = sampled_run.detail(request, "whole_ms") or listing.total or 0
        sampled_run.check_recorded(profile, request, whole_ms, _cause(request))
    elif likely_interval_ms(listing) != INTERVALS_MS[0]:
        profile.caveats.append(
            Caveat.of(
                "unchecked-total",
                source.name,
                "its total may be far too low, and a function table has no real CPU time to"
                " check it against. {undercount} `kernlens record --with gprofng` checks "
                "it.",
                undercount=UNDERCOUNT,
            )
        )
    return profile


def read_experiment(path: Path, request: Request) -> Profile:
    from kernlens.readers.samples import gprofng_experiment

    return gprofng_experiment.read(path, request)


def _cause(request: Request) -> str:
    if sampled_run.detail(request, "interval_ms") != INTERVALS_MS[0]:
        return f"{UNDERCOUNT} Leave --rate out, or record with perf."
    return (
        "At this rate each thread loses up to 0.1 s, and gprofng can miss threads altogether. "
        "Run for longer, or record with perf."
    )
