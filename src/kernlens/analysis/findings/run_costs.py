"""A launch's kernels, grouped in one pass, so that most rules read a few groups and no kernel."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from kernlens.analysis.findings import spikes, thresholds
from kernlens.analysis.findings.finding import Finding
from kernlens.model.conditions import LOADER
from kernlens.model.costs import EXEC_TIME, Cost
from kernlens.model.origins import Origin
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel, Role
from kernlens.model.steps import OUTSIDE, PYTHON
from kernlens.registry import Format

Member: TypeAlias = tuple[Kernel, Cost]
Stakes: TypeAlias = list[tuple[Kernel, float]]
"""Kernels, each with its milliseconds at stake."""
Rule: TypeAlias = Callable[["RunCosts"], Finding | None]
OperandBytes: TypeAlias = Callable[[Kernel], float]
"""The size of a product's tensors, where its library can tell; otherwise 0."""
T = TypeVar("T")

_ARITHMETIC = ("convolution", "matmul", "inner_product", "fullyconnected", "gemm", "rnn")
_ARITHMETIC_ENDINGS = ("mm", "linear", "conv", "conv1d", "conv2d", "conv3d")
_OWN_WORK = (Role.COMPUTE, Role.DATA_MOVEMENT)
_SCREENED = 500
_COMPARED = 100


class KernelGroup(NamedTuple):
    """What most rules ask about a kernel. Even a huge log has few distinct groups."""

    op: str
    impl: str | None
    device: str | None
    dtype: str | None
    role: Role
    is_reference: bool

    @classmethod
    def of(cls, kernel: Kernel) -> KernelGroup:
        return cls._make(_GROUP_OF(kernel))

    @property
    def on_cpu(self) -> bool:
        return (self.device or "cpu").partition(":")[0] == "cpu"

    @property
    def tuned_on_cpu(self) -> bool:
        return self.on_cpu and self.role in _OWN_WORK and not self.is_reference

    @property
    def multiplies(self) -> bool:
        """Whether it is bound by arithmetic, so that the instruction set decides its speed."""
        op = self.op.lower()
        return op.endswith(_ARITHMETIC_ENDINGS) or any(name in op for name in _ARITHMETIC)


_GROUP_OF = attrgetter(*KernelGroup._fields)


class RunCosts:
    def __init__(self, format: Format, run: Run) -> None:
        self.format = format
        self.run = run
        self.kernels = cast(dict[Kernel, Cost], run.costs.get(EXEC_TIME, {}))
        self.uneven: list[Member] = []
        """The kernels whose calls can be compared with each other, and of which one is long."""
        # Two lists for a group, and no pair for a kernel: so many new objects would set off the
        # garbage collector, which then searches the whole profile.
        groups: dict[tuple[Any, ...], tuple[list[Kernel], list[Cost]]]
        groups = defaultdict(lambda: ([], []))
        long_ms = min(thresholds.COLD_EXCESS_MS, thresholds.UNSTABLE_EXCESS_MS)
        factor = min(thresholds.COLD_FACTOR, thresholds.UNSTABLE_FACTOR)
        for kernel, cost in self.kernels.items():
            kernels, costs = groups[_GROUP_OF(kernel)]
            kernels.append(kernel)
            costs.append(cost)
            first, later = cost.first, cost.later
            if later.count:
                worst = first.high if first.high > later.high else later.high
                uneven = worst >= factor * later.low and worst >= long_ms
            else:
                uneven = 0 < first.count < cost.count
            if uneven and _does_fixed_work(kernel):
                self.uneven.append((kernel, cost))
        self._groups = {KernelGroup._make(key): lists for key, lists in groups.items()}
        if run.steps:  # one step has no first calls, and too few others to be erratic
            self.uneven = []
        self.cold: Stakes = [
            (kernel, excess)
            for kernel, cost in self.uneven
            if (excess := spikes.cold_ms(cost, run.processes))
        ]
        self._cold = {id(self.kernels[kernel]): excess for kernel, excess in self.cold}
        self._totals = {
            group: sum([cost.total for cost in costs]) for group, (_, costs) in self._groups.items()
        }
        self.total = sum(self._totals.values())
        between_ops = sum(run.conditions.between_ops.values())
        self.whole = max(self.total + between_ops, run.steps.median_ms if run.steps else 0)
        """What shares are of. A library's calls can be a small part of a step."""
        self.steady_total = self.whole - stake(self.cold)
        """Without what cold starts add: they are a finding of their own, and would mask others."""
        self._shared: dict[object, Any] = {}

    @property
    def all_recur(self) -> bool:
        """Whether each kernel is known to run in every step, however few its calls."""
        return self.format.lists_nodes or self.run.steps is not None

    @property
    def threads(self) -> int | None:
        """As the input says, or else as the recorded environment does."""
        given = self.run.environment.get("OMP_NUM_THREADS", "")
        return self.run.threads or (int(given) if re.fullmatch("[1-9][0-9]{0,4}", given) else None)

    @property
    def is_cold(self) -> bool:
        """Whether it is a single step, with all that a first one pays for."""
        return self.run.steps is not None and self.run.steps.cold

    @property
    def is_starved(self) -> bool:
        """Whether it waited so much for a core that no single time says anything."""
        return (self.run.conditions.run_queue_share or 0) >= thresholds.STARVED_SHARE

    @property
    def pool_is_starved(self) -> bool:
        """Whether each parallel op waits a time slice for its last thread, however small it is."""
        return self.is_starved and self.threads != 1

    @property
    def drives_device(self) -> bool:
        """Whether the host only queues work, so that the time of its ops is not the work's."""
        return bool(self.run.devices or self.run.launched)

    def by_origin(self) -> Iterator[tuple[Origin, Kernel, Cost]]:
        """Yield all of the time. That between ops gets the rows that a probe would give it."""
        yield from cast(Iterator[tuple[Origin, Kernel, Cost]], self.run.by_origin(EXEC_TIME))
        between_ops = self.run.conditions.between_ops
        has_layers = any(origin.layer is not None for origin in between_ops)
        for origin, ms in between_ops.items():
            outside = origin.layer is None and (has_layers or origin.layer_type == LOADER)
            op = OUTSIDE if outside else PYTHON
            yield origin, Kernel(op, op, role=Role.OVERHEAD), Cost(total=ms)

    def shared(self, compute: Callable[[RunCosts], T]) -> T:
        """Compute once what several rules need."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return cast(T, self._shared[compute])

    def members(self, wanted: Callable[[KernelGroup], object]) -> Iterator[Member]:
        return chain.from_iterable(
            zip(*lists, strict=True) for group, lists in self._groups.items() if wanted(group)
        )

    def groups(self, wanted: Callable[[KernelGroup], object]) -> list[KernelGroup]:
        return [group for group in self._groups if wanted(group)]

    def costliest(self, group: KernelGroup) -> list[Member]:
        return costliest(zip(*self._groups[group], strict=True), _COMPARED)

    def time_in(self, wanted: Callable[[KernelGroup], object]) -> float:
        return sum(total for group, total in self._totals.items() if wanted(group))

    def steady(self, members: Iterable[Member]) -> Stakes:
        """Leave out cold starts. In the log of one step, leave out interruptions."""
        if self.run.steps:
            return [(k, c.count * c.best if c.best else c.total) for k, c in members]
        return [(kernel, cost.total - self._cold.get(id(cost), 0)) for kernel, cost in members]

    def matters(self, ms: float, share: float) -> bool:
        return ms >= max(share * self.steady_total, thresholds.STAKE_MS)

    def holding(
        self,
        wanted: Callable[[KernelGroup], object],
        share: float,
        test: Callable[[Kernel, Cost], object] | None = None,
    ) -> Stakes:
        """Return the kernels of some groups that pass a test, if together they hold the share."""
        if not self.matters(self.time_in(wanted), share):
            return []
        if test and not self.matters(self._estimate(wanted, test), share / 2):
            return []
        stakes = self.steady(m for m in self.members(wanted) if test is None or test(*m))
        return stakes if self.matters(stake(stakes), share) else []

    def _estimate(
        self, wanted: Callable[[KernelGroup], object], test: Callable[[Kernel, Cost], object]
    ) -> float:
        """Test only a sample, weighted by time: a test may have to parse its kernel."""
        step = self.time_in(wanted) / _SCREENED
        passed, due = 0.0, step / 2
        for kernel, cost in self.members(wanted):
            due -= cost.total
            if due < 0:
                stands_for = (-due // step + 1) * step
                due += stands_for
                passed += stands_for if test(kernel, cost) else 0
        return passed


def stake(stakes: Stakes) -> float:
    return sum([ms for _, ms in stakes])


def costliest(members: Iterable[Member], count: int) -> list[Member]:
    return heapq.nlargest(count, members, key=lambda member: member[1].total)


def fastest_ms(cost: Cost) -> float:
    """Return the fastest call, or the mean where calls are not timed singly."""
    return cost.best or cost.mean or 0.0


def _does_fixed_work(kernel: Kernel) -> bool:
    # With no shape, or a dimension given at run time, one kernel stands for calls of any size.
    # One that communicates or waits takes as long as its partner makes it.
    return kernel.role in _OWN_WORK and bool(kernel.shape) and "*" not in str(kernel.shape)
