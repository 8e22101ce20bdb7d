"""One pass over a launch, so that most rules read a few groups and not every kernel."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeAlias, cast

from kernlens.analysis.findings import thresholds
from kernlens.model.costs import EXEC_TIME, Cost, Spread
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel

Member: TypeAlias = tuple[Kernel, Cost]
Stakes: TypeAlias = list[tuple[Kernel, float]]
"""Kernels, each with its milliseconds at stake."""

_ARITHMETIC = ("convolution", "matmul", "inner_product", "fullyconnected", "gemm", "rnn")


class Family(NamedTuple):
    """What most rules ask about a kernel. Even a huge log has few distinct ones."""

    op: str
    impl: str | None
    device: str | None
    dtype: str | None

    @classmethod
    def of(cls, kernel: Kernel) -> "Family":
        return cls(kernel.op, kernel.impl, kernel.device, kernel.dtype)

    @property
    def on_cpu(self) -> bool:
        return (self.device or "cpu").partition(":")[0] == "cpu"

    @property
    def multiplies(self) -> bool:
        """Whether it is bound by arithmetic, so that the instruction set decides its speed."""
        return any(name in self.op.lower() for name in _ARITHMETIC)


class Survey:
    def __init__(self, format: str, run: Run) -> None:
        self.format = format
        self.run = run
        self.costs = cast(dict[Kernel, Cost], run.costs.get(EXEC_TIME, {}))
        self.repeated: list[Member] = []
        """The kernels whose calls can be compared with each other, and of which one is long."""
        groups: dict[tuple[str | None, ...], list[Member]] = defaultdict(list)
        long_ms = min(thresholds.COLD_EXCESS_MS, thresholds.UNSTABLE_EXCESS_MS)
        factor = min(thresholds.COLD_FACTOR, thresholds.UNSTABLE_FACTOR)
        for member in self.costs.items():
            kernel, cost = member
            groups[kernel.op, kernel.impl, kernel.device, kernel.dtype].append(member)
            later = cost.later
            if later.count:
                worst = cost.first.high if cost.first.high > later.high else later.high
                if worst >= factor * later.low and worst >= long_ms and _has_one_size(kernel):
                    self.repeated.append(member)
        self._members = {Family._make(key): members for key, members in groups.items()}
        self.cold: Stakes = [
            (kernel, excess) for kernel, cost in self.repeated if (excess := self._cold_ms(cost))
        ]
        self._cold = {id(self.costs[kernel]): excess for kernel, excess in self.cold}
        self._totals = {
            family: sum([cost.total for _, cost in members])
            for family, members in self._members.items()
        }
        self.total = sum(self._totals.values())
        self.steady_total = self.total - stake(self.cold)
        """Without what cold starts add: they are a finding of their own, and would mask others."""

    def members(self, wanted: Callable[[Family], object]) -> Iterator[Member]:
        return chain.from_iterable(v for family, v in self._members.items() if wanted(family))

    def time_in(self, wanted: Callable[[Family], object]) -> float:
        return sum(total for family, total in self._totals.items() if wanted(family))

    def steady(self, members: Iterable[Member]) -> Stakes:
        return [(kernel, cost.total - self._cold.get(id(cost), 0)) for kernel, cost in members]

    def matters(self, ms: float, share: float) -> bool:
        return ms >= max(share * self.steady_total, thresholds.STAKE_MS)

    def holding(self, wanted: Callable[[Family], object], share: float) -> Stakes:
        """Return the kernels of some families if together they hold the share, else nothing."""
        if not self.matters(self.time_in(wanted), share):
            return []
        stakes = self.steady(self.members(wanted))
        return stakes if self.matters(stake(stakes), share) else []

    def unmarked_first_calls(self, cost: Cost) -> int:
        """Count the first calls among `cost.later`: processes that share a file each have one."""
        return max(self.run.processes - cost.first.count, 0)

    def _cold_ms(self, cost: Cost) -> float:
        first, later = cost.first, cost.later
        if not first.count:
            return 0
        usual, worst, excess = later.mean, later.high, 0.0
        slow_calls, slow_ms = above_fastest(later)
        unmarked = self.unmarked_first_calls(cost)
        if unmarked and slow_calls < min(unmarked + 0.5, later.count - 1):
            usual, worst, excess = later.low, later.low, slow_ms
        if first.mean < max(
            thresholds.COLD_FACTOR * usual,
            thresholds.COLD_FACTOR_OVER_WORST * worst,
            thresholds.COLD_EXCESS_MS + usual,
        ):
            return 0
        return first.total - first.count * usual + excess


def above_fastest(calls: Spread) -> tuple[float, float]:
    """Return about how many calls hold the time above the fastest call, and that time.

    The count is Kish's effective number, (sum x)^2 / sum x^2, which is k for k equal spikes.
    """
    excess = calls.total - calls.count * calls.low
    squares = calls.squares + excess * excess / calls.count
    return (excess * excess / squares, excess) if excess > 0 and squares > 0 else (0, 0)


def without_slowest(calls: Spread) -> Spread:
    """Take out the slowest of two or more calls. The next slowest is unknown, so `high` stays."""
    count, total = calls.count - 1, calls.total - calls.high
    squares = calls.squares - (calls.high - total / count) ** 2 * count / calls.count
    return Spread(count, total, calls.low, calls.high, max(squares, 0))


def stake(stakes: Stakes) -> float:
    return sum([ms for _, ms in stakes])


def _has_one_size(kernel: Kernel) -> bool:
    # With no shape, or a dimension given at run time, one kernel stands for calls of any size.
    return bool(kernel.shape) and "*" not in str(kernel.shape)
