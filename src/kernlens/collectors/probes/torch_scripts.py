"""The layers inside TorchScript, which calls no Python module.

The profiler knows them, but gives them out only in the file that it saves.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from typing import Any

_CALL = re.compile(r"([^.()]+)\(([^()]*)\)::")
_SAME_MODULE = ("TOP", "SELF", "UNKNOWN_INSTANCE", "INSTANCE_NAME_UNKNOWN")


def layers_by_event(results: Any, path: str) -> dict[int, tuple[str, str]]:
    """Return the path, below the scripted module, and the type of each op's layer."""
    try:
        results.save(path)
        with open(path, encoding="utf-8", errors="replace") as file:  # noqa: PTH123
            events = json.load(file)["traceEvents"]
    finally:
        with suppress(OSError):
            os.unlink(path)  # noqa: PTH108
    found = {}
    for event in events:
        given = event.get("args", {})
        # Such as TOP(Net)::forward.up(Linear)::forward.
        calls = _CALL.findall(given.get("Module Hierarchy", ""))
        if calls := [call for call in calls if call[0] not in _SAME_MODULE]:
            found[given.get("External id")] = (".".join(name for name, _ in calls), calls[-1][1])
    return found
