"""What PyTorch's profiler gives out only in the file that it saves."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from typing import Any

_CALL = re.compile(r"([^.()]+)\(([^()]*)\)::")
_SAME_MODULE = ("TOP", "SELF", "UNKNOWN_INSTANCE", "INSTANCE_NAME_UNKNOWN")
_SHARED_KEYS = ("schemaVersion", "deviceProperties", "distributedInfo", "traceEvents")


def exported(results: Any, path: str) -> dict[str, Any]:
    """Return the trace, without what names the host."""
    try:
        results.save(path)
        with open(path, encoding="utf-8", errors="replace") as file:  # noqa: PTH123
            whole = json.load(file, strict=False)
    finally:
        with suppress(OSError):
            os.unlink(path)  # noqa: PTH108
    return {key: whole[key] for key in _SHARED_KEYS if key in whole}


def scripted_layers(trace: dict[str, Any]) -> dict[int, tuple[str, str]]:
    """TorchScript calls no Python module. Return each of its ops' layers: a path and a type."""
    found = {}
    for event in trace["traceEvents"]:
        given = event.get("args", {})
        # Such as TOP(Net)::forward.up(Linear)::forward.
        calls = _CALL.findall(given.get("Module Hierarchy", ""))
        if calls := [call for call in calls if call[0] not in _SAME_MODULE]:
            found[given.get("External id")] = (".".join(name for name, _ in calls), calls[-1][1])
    return found
