"""The runtimes that can run a model, and the process that they run in."""

import os
import re
import sys
from importlib import metadata, util
from pathlib import Path

from kernlens.collectors.base import ToolCheck
from kernlens.errors import KernlensError
from kernlens.process import Command, Outcome

LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_NEEDS = {
    "ort": ("onnx", ("onnxruntime", "onnx")),
    "ggml": ("ggml", ("onnxruntime_ggml", "onnxruntime", "onnx")),
}


def probe(runtime: str) -> ToolCheck:
    """Say whether a runtime's packages are installed, without loading their libraries."""
    extra, modules = _NEEDS[runtime]
    names = {module: module.replace("_", "-") for module in modules}
    if missing := [names[module] for module in modules if util.find_spec(module) is None]:
        verb = "is" if len(missing) == 1 else "are"
        return ToolCheck(
            False, f"{', '.join(missing)} {verb} not installed", f"pip install 'kernlens[{extra}]'"
        )
    try:
        return ToolCheck(True, f"{names[modules[0]]} {metadata.version(modules[0])}")
    except metadata.PackageNotFoundError:  # such as onnxruntime-gpu, which has the same module
        return ToolCheck(True, names[modules[0]])


def require(runtime: str) -> None:
    if not (found := probe(runtime)).works:
        raise KernlensError(f"Cannot run the model: {found.detail}. To get it: {found.remedy}")


def last_words(outcome: Outcome, runtime: str = "ort") -> str:
    """ONNX Runtime colours its log even in a pipe."""
    text = outcome.describe("ONNX Runtime with ggml" if runtime == "ggml" else "ONNX Runtime")
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def child_command(*words: str) -> Command:
    # -P keeps the script's folder off the import path. ggml's notes would bury the last words.
    script = str(Path(__file__).with_name("child.py"))
    quiet = {"ORT_GGML_LOG": os.environ.get("ORT_GGML_LOG", "warn")}
    # Telemetry starts on import, and without a home folder it leaves a file in the current one.
    quiet["ORT_DISABLE_TELEMETRY"] = "1"
    return Command.of([sys.executable, "-P", script, *words]).with_env(quiet)
