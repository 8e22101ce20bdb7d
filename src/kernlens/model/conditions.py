"""What a run's kernels ran under, which their costs do not show. Findings rest on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kernlens.model.origins import Origin

LOADER = "DataLoader"
"""The layer type of the time that a step spends on fetching its batch."""


class Recompilation(NamedTuple):
    """Compilations of one function after its first, over the whole run."""

    origin: Origin
    times: int
    ms: float


@dataclass(slots=True)
class Conditions:
    """What the input does not say is None or empty."""

    recorded_gradients: list[Origin] = field(default_factory=list)
    """The layers whose results required a gradient; NO_ORIGIN where the input names no layer."""
    trains: bool = False
    """A backward pass or an optimizer ran."""
    recompilations: list[Recompilation] = field(default_factory=list)
    between_ops: dict[Origin, float] = field(default_factory=dict)
    """Where it is in no row: the ms of steps, layers and data loading that no op covers."""
    step_cpu_ms: float | None = None
    """The CPU time of all threads in a step: the median of the steps that give `median_ms`."""
    run_queue_share: float | None = None
    """The part of the steps' time in which their thread was ready to run and had no core."""
    usable_cpus: float | None = None
    """What affinity and the container's quota leave."""
    onednn_enabled: bool | None = None
    loader_workers: bool | None = None
    """Whether a DataLoader had worker processes."""
    openmp_runtimes: list[str] = field(default_factory=list)
    """The file names of those that the process had loaded."""
    warmed_up: bool = False
    """A warm-up was cut off."""

    def merge(self, other: "Conditions") -> None:
        """Take in another process of the same job."""
        self.recorded_gradients = [
            *dict.fromkeys(self.recorded_gradients + other.recorded_gradients)
        ]
        for origin, ms in other.between_ops.items():
            self.between_ops[origin] = self.between_ops.get(origin, 0) + ms
        self.trains |= other.trains
        self.recompilations = self.recompilations or other.recompilations
        if (other.run_queue_share or 0) > (self.run_queue_share or 0):  # it holds up the others
            self.run_queue_share, self.step_cpu_ms = other.run_queue_share, other.step_cpu_ms
        self.usable_cpus = self.usable_cpus or other.usable_cpus
        self.openmp_runtimes = self.openmp_runtimes or other.openmp_runtimes
        self.warmed_up |= other.warmed_up
        if self.onednn_enabled is None:
            self.onednn_enabled = other.onednn_enabled
        if self.loader_workers is None:
            self.loader_workers = other.loader_workers
