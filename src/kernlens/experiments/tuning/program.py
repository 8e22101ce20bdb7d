"""What is known of the untouched program. collectors/probes/tuning_facts.py writes most of it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from kernlens.model.profile import Profile

THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


class Model(msgspec.Struct):
    name: str
    line: str | None
    layers: list[str]
    types: list[str]
    on_cpu: bool
    gradients: bool
    inference_mode: bool
    training_mode: bool
    channels_last: bool
    scripted: bool
    compiled: bool


class Session(msgspec.Struct):
    line: str | None
    optimization: str
    threads: int
    entries: dict[str, str]
    from_file: bool
    providers: list[str]


class Loader(msgspec.Struct):
    line: str | None
    workers: int
    streams: bool


class Facts(msgspec.Struct):
    models: list[Model] = []
    sessions: list[Session] = []
    loaders: list[Loader] = []
    providers: list[str] = []
    environment: dict[str, str] = {}
    """As the program left it, which may have set variables itself."""
    trains: bool = False
    threads: int | None = None
    onednn_off: bool = False
    memory_bytes: int = 0


@dataclass(frozen=True)
class Program:
    facts: Facts
    profile: Profile
    given: Mapping[str, str]
    """The environment that it was started with."""

    @property
    def frameworks(self) -> set[str]:
        used = {"torch": self.facts.models, "ort": self.facts.sessions}
        return {name for name, found in used.items() if found}

    @property
    def cpus(self) -> int:
        """For each of its processes, within its affinity and its container's quota."""
        run = self.profile.runs[0]
        usable = run.conditions.usable_cpus or os.cpu_count() or 1
        return max(math.floor(usable / run.processes), 1)

    @property
    def threads(self) -> int:
        if not self.frameworks:
            given = (self.facts.environment.get(name, "") for name in THREAD_COUNTS)
            return next((int(n) for n in given if n.isdecimal() and int(n)), os.cpu_count() or 1)
        # ONNX Runtime's default follows the machine, whatever the process may use of it.
        counts = [session.threads or os.cpu_count() or 1 for session in self.facts.sessions]
        return max([*counts, self.facts.threads or 1])

    @property
    def uses_openmp(self) -> bool:
        return bool(self.facts.models or self.profile.runs[0].conditions.openmp_runtimes)

    def share_of(self, *words: str) -> float:
        """Return the part of a step in ops whose names hold one of the words."""
        costs = self.profile.pooled()
        whole = sum(cost.total for cost in costs.values())
        named = (c.total for site, c in costs.items() if any(w in (site.op or "") for w in words))
        return sum(named) / whole if whole else 0
