"""Running a command on a real benchdnn, and comparing the line that it prints with the original."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from kernlens.errors import KernlensError
from kernlens.libraries.onednn.benchdnn.translation import Translation
from kernlens.libraries.onednn.benchdnn.versions import Version, parse_version
from kernlens.libraries.onednn.verbose import MalformedLine, Primitive, differences
from kernlens.libraries.onednn.verbose.line import MARKER, parse_line
from kernlens.process import Captured, Command, capture

Status = Literal["identical", "differs", "skipped", "crashed"]

_TIMEOUT_SECONDS = 600
_ENVIRONMENT = {
    "ONEDNN_VERBOSE": "1",
    "DNNL_VERBOSE": "1",
    # From the cache, a case with dimensions of size 1 can print the tags of an equal, earlier one.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "0",
}
_NONE: Mapping[str, str] = {}
_TIMED_ONCE = ("--mode=P", "--fix-times-per-prb=1")
_NOT_RUN = re.compile(r"^\d+:(SKIPPED|UNIMPLEMENTED)(?: \(([A-Za-z][^)\n]*)\))?", re.MULTILINE)


class Verification(NamedTuple):
    status: Status
    detail: str = ""

    def __str__(self) -> str:
        separator = " in " if self.status == "differs" else ": "
        return f"{self.status}{separator}{self.detail}" if self.detail else self.status


@dataclass(frozen=True)
class Benchdnn:
    path: str
    version: Version | None
    """That of the library which it loads."""

    @classmethod
    def find(cls, given: str | None) -> Self:
        name = given or os.environ.get("BENCHDNN") or "benchdnn"
        path = shutil.which(name) or shutil.which(os.path.abspath(name) if given else name)  # noqa: PTH100
        if path is None:
            raise KernlensError(
                f"--verify needs benchdnn, but {name} is not a program. Pass --benchdnn PATH or "
                "set BENCHDNN. It is built from oneDNN's source, as the target benchdnn."
            )
        outcome, out, _ = _run(path, "--eltwise", "--alg=relu", "1x1")
        if outcome.exit_code == 127:  # the dynamic linker's
            raise KernlensError(f"{outcome.describe(path)}\nSet LD_LIBRARY_PATH to its libdnnl.")
        header = re.search(r",info,oneDNN (v\S+)", out)
        return cls(path, parse_version(header[1]) if header else None)

    def verify(
        self, translation: Translation, variables: Mapping[str, str] = _NONE
    ) -> Verification:
        """Run one command in a process of its own, so that a crash loses nothing else."""
        driver, *arguments = translation.argv()
        # Mode R runs once, with no reference. But it crashes by itself on some problems that mode P
        # can run: a fused depthwise convolution, or a tensor whose strides are all 0.
        if self.version is not None and self.version >= (3, 2):
            captured = _run(self.path, driver, "--mode=R", *arguments, variables=variables)
            if captured.outcome.exit_code >= 0 or captured.outcome.timed_out:
                return _judge(translation, captured)
        return _judge(
            translation, _run(self.path, driver, *_TIMED_ONCE, *arguments, variables=variables)
        )


def _run(*argv: str, variables: Mapping[str, str] = _NONE) -> Captured:
    return capture(Command(argv, {**variables, **_ENVIRONMENT}), timeout=_TIMEOUT_SECONDS)


def _judge(translation: Translation, captured: Captured) -> Verification:
    outcome, out, err = captured
    wanted = translation.primitive
    if outcome.timed_out or outcome.exit_code < 0:
        return Verification("crashed", outcome.status)
    # benchdnn prints other lines too: reorders that fill data, and the pass before a backward one.
    printed = [found for found in _executions(out) if found.kind == wanted.kind]
    if printed:
        changes = min((differences(wanted, found) for found in reversed(printed)), key=len)
        detail = ", ".join(f"{name} ({old} -> {new})" for name, old, new in changes)
        return Verification("differs" if changes else "identical", detail)
    if verdict := _NOT_RUN.search(out):
        return Verification("skipped", (verdict[2] or verdict[1]).lower())
    if translation.engine != "cpu" and "engine" in (out + err).lower():
        return Verification("skipped", f"this benchdnn has no engine {translation.engine}")
    if outcome.ok:
        return Verification("skipped", "benchdnn printed no line for it")
    words = [line for line in (out + err).splitlines() if line and not MARKER.search(line)]
    first = words[0][:200].encode("unicode_escape").decode() if words else ""
    return Verification("crashed", f"{outcome.status}: {first}".removesuffix(": "))


def _executions(output: str) -> Iterator[Primitive]:
    for text in output.splitlines():
        try:
            line = parse_line(text)
        except MalformedLine:
            continue
        if line.operation == "exec" and line.primitive:
            yield line.primitive
