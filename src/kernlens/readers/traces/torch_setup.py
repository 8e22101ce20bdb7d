"""What a PyTorch trace says of its devices and its job, before or after its events."""

import json
import re
from typing import Any

from kernlens.readers.timeline.devices import Card, Setup
from kernlens.readers.traces.events import EventStream


def setup_of(events: EventStream[Any]) -> Setup:
    text = events.around.decode(errors="replace")
    listed, job = _value(text, "deviceProperties", list), _value(text, "distributedInfo", dict)
    cards = {str(one.get("id")): _card(one) for one in listed if isinstance(one, dict)}
    return Setup(events.name, cards, _count(job.get("rank")), _count(job.get("world_size")))


def _card(properties: dict[str, Any]) -> Card:
    name = str(properties.get("name") or "")
    # AMD's devices have a major version too, of another meaning.
    nvidia = properties.get("warpSize") == 32 and not re.search("AMD|Radeon", name)
    return Card(name or None, capability=_count(properties.get("computeMajor")) if nvidia else None)


def _count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def _value(text: str, key: str, kind: type) -> Any:
    if found := re.search(rf'"{key}"\s*:\s*', text):
        try:
            value = json.JSONDecoder(strict=False).raw_decode(text, found.end())[0]
        except (ValueError, RecursionError):
            return kind()
        if isinstance(value, kind):
            return value
    return kind()
