"""From the name of a perf event to the name of its metric."""

import re

from kernlens.model.costs import CPU_TIME

_EVENT = re.compile(r"(?:(cpu\w*|armv\w+)/)?([^/]+?)(?:/.*?)?(?:[:/]([ukhIGHpPSDWeb]*))?")
_CLOCKS = ("cpu-clock", "task-clock")


class EventNames:
    def __init__(self) -> None:
        self._claims: dict[tuple[str, str | None], set[str]] = {}

    def metric_name(self, event: str) -> str:
        """Add up events that split one quantity by mode or kind of core, but none that overlap."""
        if not (found := _EVENT.fullmatch(event)):
            return event
        name = CPU_TIME.name if found[2] in _CLOCKS else found[2].replace("cpu-cycles", "cycles")
        modes = set(found[3] or "") & set("uk") or set("uk")
        claimed = self._claims.setdefault((name, found[1]), set())
        if claimed & modes:
            return event
        claimed |= modes
        return name
