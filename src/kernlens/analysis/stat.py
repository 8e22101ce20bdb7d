"""Each kernel in order of first appearance, with the spread of its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlens.analysis.grouping import OTHERS
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Cost
from kernlens.model.profile import Profile
from kernlens.model.sites import KERNEL_FIELDS, Kernel


class StatRow(NamedTuple):
    kernel: Kernel | None
    """None in the row that sums the rest."""
    cost: Cost
    """Over all launches."""
    others: int = 0

    @property
    def relative_stdev(self) -> float | None:
        stdev, mean = self.cost.stdev, self.cost.mean
        return stdev / mean if stdev is not None and mean else None

    def to_dict(self, profile: Profile) -> dict[str, Any]:
        return {
            "id": self.kernel and self.kernel.id,
            **{field.name: getattr(self.kernel, field.name, None) for field in KERNEL_FIELDS},
            "op": self.kernel.op if self.kernel else OTHERS,
            "calls": profile.per_run(self.cost.count),
            "total_ms": float(profile.per_run(self.cost.total)),
            "avg_ms": self.cost.mean if self.kernel else None,
            "min_ms": self.cost.best,
            "max_ms": self.cost.worst,
            "rsd": self.relative_stdev,
        }


class ProfileStat(NamedTuple):
    profile: Profile
    rows: list[StatRow]

    def to_dict(self) -> dict[str, Any]:
        profile = self.profile
        return {
            "label": profile.label,
            "format": profile.format,
            "launches": len(profile.runs),
            "calls": profile.per_run(sum(row.cost.count for row in self.rows)),
            "total_ms": float(profile.per_run(sum(row.cost.total for row in self.rows))),
            "damaged_lines": profile.losses.count,
            "rows": [row.to_dict(profile) for row in self.rows],
        }


@dataclass
class Stat:
    profiles: list[ProfileStat]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {"label": profile.label, "format": profile.format} | row.to_dict(profile)
            for profile, rows in self.profiles
            for row in rows
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "profiles": [profile.to_dict() for profile in self.profiles]}


def stat(profiles: Sequence[Profile], selection: Selection, top: int | None = None) -> Stat:
    for profile in profiles:
        if profile.metric.basis is not Basis.TIMED:
            raise KernlensError(
                f"{profile.label} is a {profile.metric.basis} profile, so it has no calls to "
                "take statistics of. `kernlens summary` shows where its cost went."
            )
    parts = [
        part
        for main in profiles
        for part in (main, *main.companions)
        if part.metric.basis is Basis.TIMED
    ]
    selection.require_match(*parts)
    return Stat([ProfileStat(part, _rows(part, selection, top)) for part in parts])


def _rows(profile: Profile, selection: Selection, top: int | None) -> list[StatRow]:
    costs = selection.costs(profile)
    rows = [StatRow(site, cost) for site, cost in costs.items() if isinstance(site, Kernel)]
    if top is None or len(rows) <= top:
        return rows
    ranks = sorted(range(len(rows)), key=lambda index: -rows[index].cost.total)
    rest = Cost()
    for index in ranks[top:]:
        rest.add_bulk(rows[index].cost.total, rows[index].cost.count)
    return [*(rows[index] for index in sorted(ranks[:top])), StatRow(None, rest, len(rows) - top)]
