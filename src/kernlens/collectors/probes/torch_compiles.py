"""Notices when torch.compile compiles, from the record that it keeps of each compilation."""

from __future__ import annotations

import sys
from typing import Any

from .lines import position_of, users_file
from .records import Place
from .torch_models import Layer, Models

_MOST_PLACES = 32


class Compiles:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._latest: Any = None
        self.again: dict[Place, dict[str, Any]] = {}
        """Compilations of code that had been compiled before, by place."""

    def happened(self, called: Layer) -> bool:
        """Say whether anything was compiled since the last time. `called` has just returned."""
        records = getattr(sys.modules.get("torch._dynamo.utils"), "_compilation_metrics", None)
        if not records or records[-1] is self._latest:
            return False
        for record in reversed(list(records)):
            if record is self._latest:
                break
            if getattr(record, "cache_size", None):  # earlier versions of the same function
                self._note(record, called)
        self._latest = records[-1]
        return True

    def _note(self, record: Any, called: Layer) -> None:
        file = users_file(record.co_filename or "<")
        line = (file, record.co_firstlineno, None) if file else position_of(sys._getframe())
        layer = self._models.compiled_layer(called, record.co_filename, record.co_firstlineno)
        place = Place(*layer).at(line)
        if place in self.again or len(self.again) < _MOST_PLACES:
            known = self.again.setdefault(place, {"place": place, "count": 0, "ms": 0.0})
            known["count"] += 1
            known["ms"] += (record.entire_frame_compile_time_s or 0) * 1000
