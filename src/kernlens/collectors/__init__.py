"""From a program to a recording: a module for each tool, imported only when it is used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernlens.collectors.job import Collector

_TABLE = {
    "auto": ("probing", "AUTO"),
    "torch": ("probing", "TORCH"),
    "ort": ("probing", "ORT"),
    "onednn": ("onednn", "COLLECTOR"),
    "perf": ("perf", "COLLECTOR"),
    "gprofng": ("gprofng", "COLLECTOR"),
    "sampler": ("sampler", "COLLECTOR"),
    "cachegrind": ("valgrind", "CACHEGRIND"),
    "callgrind": ("valgrind", "CALLGRIND"),
}
_SAMPLERS = ("perf", "gprofng", "sampler")
COLLECTOR_NAMES = tuple(_TABLE)


def collector(name: str) -> "Collector":
    module, attribute = _TABLE[name]
    found: Collector = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    if name in _SAMPLERS:
        found = importlib.import_module(f"{__name__}.probing").InSteps(found)
    return found
