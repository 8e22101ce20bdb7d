"""Which tools and libraries work here. Each is tried, since being installed proves little."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

from kernlens import collectors, process
from kernlens.collectors.base import ToolCheck
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.install import libraries
from kernlens.process import Command
from kernlens.readers.logs import scanner

_SECONDS = 60
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CORE = ("numpy", "arro3.io", "jinja2", "msgspec", "pycxxfilt", _ZSTD)
_CORE_PACKAGES = "numpy arro3-core arro3-io jinja2 msgspec pycxxfilt"
_EXTRAS = (
    ("onnxruntime", "onnx", "onnx", ("onnxruntime", "onnx")),
    ("onnxruntime-ggml", "onnx --runtime ggml", "ggml", ("onnxruntime_ggml", "onnx")),
    ("py-rattler", "replay --lib VERSION", "replay", ("rattler",)),
)
# A library is loaded in a child: a broken one may crash whoever loads it.
_ASK_VERSION = """
import ctypes, sys
version = ctypes.CDLL(sys.argv[1]).dnnl_version
version.restype = ctypes.POINTER(ctypes.c_int)
print(*version()[:3], sep=".")
"""


class Check(NamedTuple):
    name: str
    needed_for: str
    probe: ToolCheck


@dataclass(frozen=True)
class Checkup:
    checks: list[Check]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "needed_for": needed_for,
                "works": probe.works,
                "detail": probe.detail,
                "remedy": None if probe.works else probe.remedy,
            }
            for name, needed_for, probe in self.checks
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "rows": self.rows}


def examine(progress: Callable[[int, int], None] = lambda done, total: None) -> Checkup:
    planned = list(_plan())
    checks = []
    for done, (name, needed_for, attempt) in enumerate(planned):
        progress(done, len(planned))
        try:
            probe = attempt()
        except (KernlensError, OSError) as error:
            probe = ToolCheck(False, str(error))
        checks.append(Check(name, needed_for, probe))
    return Checkup(checks)


def _plan() -> Iterator[tuple[str, str, Callable[[], ToolCheck]]]:
    yield "packages", "every command", _core
    yield "log scanner", "reading long logs fast", _scanner
    for name in collectors.COLLECTOR_NAMES:
        yield name, f"record --with {name}", collectors.collector(name).check
    for package, needed_for, extra, modules in _EXTRAS:
        yield package, needed_for, partial(_extra, extra, package, *modules)
    found = libraries.known()
    for library in found:
        yield "libdnnl", "replay", partial(_library, library)
    if not found:
        yield "libdnnl", "replay", _no_library
    yield "c++", "building what repro writes", _compiler
    yield "benchdnn", "running benchdnn commands", _benchdnn


def _python(code: str, *arguments: process.Word) -> ToolCheck:
    # -P: a numpy.py in the current folder is not the package.
    command = Command.of([sys.executable, "-P", "-c", code, *map(str, arguments)])
    # Importing ONNX Runtime starts its telemetry, which can leave a file in the current folder.
    return _tool(command.with_env({"ORT_DISABLE_TELEMETRY": "1"}))


def _tool(words: Command | list[process.Word], stdin: bytes = b"") -> ToolCheck:
    """Run something. The detail is its first line, or else its last words."""
    outcome, printed, _ = process.capture(words, stdin=stdin, timeout=_SECONDS)
    if outcome.ok:
        return ToolCheck(True, printed.partition("\n")[0].strip())
    return ToolCheck(
        False, outcome.last_lines[-1] if outcome.last_lines else f"it {outcome.status}"
    )


def _core() -> ToolCheck:
    if (probe := _python(f"import {', '.join(_CORE)}")).works:
        python = sys.version.split()[0]
        return ToolCheck(True, f"kernlens {metadata.version('kernlens')} on Python {python}")
    return probe._replace(remedy=f"pip install --force-reinstall {_CORE_PACKAGES}")


def _scanner() -> ToolCheck:
    if scanner.IS_COMPILED:
        return ToolCheck(True, "compiled")
    remedy = (
        "install a C compiler and Python's headers, then reinstall kernlens with --no-cache-dir"
    )
    return ToolCheck(False, "plain Python is in use: the same results, but slower", remedy)


def _extra(extra: str, package: str, *modules: str) -> ToolCheck:
    remedy = f"pip install 'kernlens[{extra}]'"
    if not all(map(util.find_spec, modules)):
        return ToolCheck(False, "not installed", remedy)
    if not (probe := _python(f"import {', '.join(modules)}")).works:
        return probe._replace(remedy=f"pip install --force-reinstall {package}")
    try:
        return ToolCheck(True, f"version {metadata.version(package)}")
    except metadata.PackageNotFoundError:  # onnxruntime-gpu, for one, has the same module
        return ToolCheck(True, "installed")


def _library(library: libraries.Library) -> ToolCheck:
    probe = _python(_ASK_VERSION, library.path)
    if probe.works:
        return ToolCheck(True, f"oneDNN {probe.detail}, {library.origin}: {library.path}")
    return ToolCheck(False, f"{library.path} does not load: {probe.detail}", _no_library().remedy)


def _no_library() -> ToolCheck:
    detail = "no oneDNN 3.x found; with py-rattler, replay fetches one when it needs it"
    return ToolCheck(False, detail, "conda install -c conda-forge onednn")


def _compiler() -> ToolCheck:
    remedy = "xcode-select --install" if sys.platform == "darwin" else "sudo apt install g++"
    name = os.environ.get("CXX") or next(filter(shutil.which, ("c++", "g++", "clang++")), None)
    if name is None:
        return ToolCheck(False, "not installed", remedy)
    words: list[process.Word] = [*Command.parse(name).argv]
    with tempfile.TemporaryDirectory() as folder:
        source = b"#include <cstdio>\nint main() {}\n"
        built = _tool([*words, "-x", "c++", "-", "-o", Path(folder, "a")], source)
    return _tool([*words, "--version"]) if built.works else built._replace(remedy=remedy)


def _benchdnn() -> ToolCheck:
    if not (path := shutil.which(os.environ.get("BENCHDNN") or "benchdnn")):
        return ToolCheck(False, "not on PATH or in $BENCHDNN; it is built from oneDNN's source")
    probe = _tool([path, "--eltwise", "--mode=I", "1x1"])
    return ToolCheck(True, path) if probe.works else probe
