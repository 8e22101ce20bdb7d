"""perf's samples, from `perf script` text or from perf.data."""

from kernlens.model.profile import Detail, Profile
from kernlens.readers.request import Request
from kernlens.readers.samples import perf_profile, perf_script
from kernlens.readers.source import Source

_MAGIC = (b"PERFILE2", b"2ELIFREP")


def detect(head: bytes) -> bool:
    return head.startswith(_MAGIC) or perf_script.is_script(head)


def read(source: Source, request: Request) -> Profile:
    if source.head.startswith(_MAGIC):
        from kernlens.readers.samples import perf_data

        return perf_data.read(source, request)
    profile = perf_profile.read_script(source, request)
    if Detail.LINES in request.detail:
        for path in perf_profile.side_files(request, "source_lines"):
            with Source(path, Request()) as lines:
                perf_profile.add_lines(profile, lines, request)
    return profile
