"""A sampled run, split into kernels and everything else. The two halves add up to the run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kernlens.analysis.selection import Selection
from kernlens.model.costs import Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel

OTHER = "other"


@dataclass(frozen=True)
class Split:
    """Costs of a mean launch. Each table stands costliest first."""

    whole: float
    """The run, whatever is selected."""
    ops: dict[tuple[str | None, str | None], float]
    """By op; a kernel that no known op called is (None, its name)."""
    kinds: dict[str, float]
    outside: dict[tuple[str, str], float]
    """By function and kind."""
    calls: dict[Kernel, float]
    """By the logged call during which the samples fell."""

    @property
    def kernels(self) -> float:
        return sum(self.ops.values())

    @property
    def overhead(self) -> float:
        return sum(self.kinds.values())

    @property
    def without_op(self) -> float:
        return sum(cost for (op, _), cost in self.ops.items() if op is None)


def split(profile: Profile, selection: Selection, metric: Metric | None = None) -> Split:
    metric = metric or profile.metric
    costs = [
        (site, profile.per_run(cost.total))
        for site, cost in selection.costs(profile, metric).items()
        if isinstance(site, Function)
    ]
    kernels = [(site, cost) for site, cost in costs if site.kind == "kernel"]
    rest = [(site, cost) for site, cost in costs if site.kind != "kernel"]
    return Split(
        whole=profile.total(metric),
        ops=_ranked(((site.op, None if site.op else site.name), cost) for site, cost in kernels),
        kinds=_ranked((site.op or OTHER, cost) for site, cost in rest),
        outside=_ranked(((site.name, site.op or OTHER), cost) for site, cost in rest),
        calls=_ranked((site.kernel, cost) for site, cost in kernels if site.kernel),
    )


def extras(profile: Profile, selection: Selection) -> dict[str, Any]:
    """Return what a sampled profile adds to the JSON of `summary`."""
    parts = split(profile, selection)

    def in_ms(cost: float) -> float | None:
        return float(cost) if profile.metric.unit == "ms" else None

    def figures(cost: float) -> dict[str, float | None]:
        return {"total_ms": in_ms(cost), "share": cost / parts.whole if parts.whole else 0.0}

    return {
        "kernel_ms": in_ms(parts.kernels),
        "overhead_ms": in_ms(parts.overhead),
        "ops": [
            {"op": op, "function": name} | figures(cost) for (op, name), cost in parts.ops.items()
        ],
        "overhead": [{"kind": kind} | figures(cost) for kind, cost in parts.kinds.items()],
        "shapes": [
            {"id": call.id, "op": call.op, "shape": call.shape, "impl": call.impl} | figures(cost)
            for call, cost in parts.calls.items()
        ],
    }


def _ranked(costs: Iterable[tuple[Any, float]]) -> dict[Any, float]:
    sums: dict[Any, float] = {}
    for key, cost in costs:
        sums[key] = sums.get(key, 0) + cost
    return dict(sorted(sums.items(), key=lambda item: -item[1]))
