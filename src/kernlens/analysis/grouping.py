"""Sites to rows: by a kernel's fields, by who asked for it, or both."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeAlias

from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.costs import Cost, Metric
from kernlens.model.origins import NO_ORIGIN, ORIGIN_FIELDS, Origin, folded
from kernlens.model.profile import Profile
from kernlens.model.sites import KERNEL_FIELDS, Function, Kernel, Role, Site

SITE_FIELDS = tuple(field.name for field in KERNEL_FIELDS if field.groups)
GROUPINGS = (*ORIGIN_FIELDS, *SITE_FIELDS, "kernel", "file")
OTHERS = "(others)"

Member: TypeAlias = tuple[Origin, Site, Cost]


@dataclass(slots=True)
class SummaryRow:
    """A group of sites, with its cost in a mean launch."""

    key: Hashable
    fields: dict[str, str | None]
    """What the rows are grouped by. A row that is one site has the rest in `site`."""
    count: float
    """Calls, or samples."""
    totals: dict[Metric, float]
    site: Site | None = None
    """For a row that is one kernel or one function."""
    others: int = 0
    """For the row that sums the rest: how many rows it stands for."""
    device_ms: float | None = None
    """The device's time in this row's kernels, or in those that its ops launched."""
    waiting: bool = True
    """It only waits for work that is counted elsewhere."""
    parts: list[tuple[Site, float]] | None = None
    """Of a row for one shape, such as the like nodes of a graph: each with its calls in all."""

    @classmethod
    def sum_of(cls, rows: Sequence[SummaryRow]) -> SummaryRow:
        totals = {metric: sum(row.totals[metric] for row in rows) for metric in rows[0].totals}
        rest = cls(OTHERS, {"op": OTHERS}, sum(row.count for row in rows), totals, others=len(rows))
        rest.waiting = False
        if rows[0].device_ms is not None:
            rest.device_ms = sum(row.device_ms or 0 for row in rows)
        return rest

    @property
    def only_waits(self) -> bool:
        return self.waiting and self.count > 0

    def value(self, name: str) -> str | None:
        if name in self.fields or self.site is None or name in ORIGIN_FIELDS:
            return self.fields.get(name)
        return _of_site(self.site, name)

    def rate(self, metric: Metric) -> tuple[float | None, float | None]:
        """Return the GFLOP/s and GB/s of a row that is one kernel; at most one is known."""
        if not isinstance(self.site, Kernel) or not self.totals[metric] > 0:
            return None, None
        per_nanosecond = self.count / self.totals[metric] / 1e6
        if self.site.flops is not None:
            return self.site.flops * per_nanosecond, None
        moved = self.site.bytes_moved
        return None, None if moved is None else moved * per_nanosecond


def require_groupings(by: Sequence[str]) -> None:
    if not by or set(by) - set(GROUPINGS):
        raise KernlensError(
            f"Can't group by {','.join(map(str, by))!r}. Choose among {', '.join(GROUPINGS)}."
        )


def has_origins(profile: Profile, name: str) -> bool:
    return any(getattr(origin, name) is not None for run in profile.runs for origin in run.origins)


def members(profile: Profile, selection: Selection) -> Iterable[Member]:
    """Yield the selected part of the main metric, launch by launch, with its origins."""
    every = (member for run in profile.runs for member in run.by_origin(profile.metric))
    return (member for member in every if selection.accepts(member[1])) if selection else every


def rows_of(
    profile: Profile, selection: Selection, by: Sequence[str], depth: int | None = None
) -> list[SummaryRow]:
    """Only the main metric has origins, so by an origin the others are in a row without one."""
    costs = {m: without_origins(selection.costs(profile, m).items()) for m in profile.metrics}
    if any(run.origins for run in profile.runs) and not set(by).isdisjoint(
        (*ORIGIN_FIELDS, "file")
    ):
        costs[profile.metric] = members(profile, selection)
    rows = group(profile, costs, by, depth)
    if is_device_work(profile):
        for row in rows:
            row.device_ms = row.totals[profile.metric]
        return rows
    device = next(filter(is_device_work, profile.companions), None)
    if device or any(run.launched for run in profile.runs):
        _add_device_time(rows, profile, device, selection, by, depth)
    return rows


def is_device_work(profile: Profile) -> bool:
    """Whether its rows are an accelerator's kernels, and not the ops that launched them."""
    run = profile.runs[0]
    sites = run.costs.get(profile.metric, {})
    return bool(run.devices) and any(
        isinstance(site, Kernel) and (site.device or "cpu").startswith("gpu") for site in sites
    )


def _add_device_time(
    rows: list[SummaryRow],
    host: Profile,
    device: Profile | None,
    selection: Selection,
    by: Sequence[str],
    depth: int | None,
) -> None:
    if device and set(by) <= set(ORIGIN_FIELDS) and not selection:
        launched = rows_of(device, selection, by, depth)
    elif set(by).isdisjoint(ORIGIN_FIELDS):
        costs = (item for run in host.runs for item in run.launched.items())
        chosen = without_origins(item for item in costs if selection.accepts(item[0]))
        launched = group(host, {host.metric: chosen}, by)
    else:
        return
    spent = {row.key: row for row in launched}
    for row in rows:
        found = spent.pop(row.key, None)
        row.device_ms = found.totals[host.metric] if found else 0.0
    # Kernels that no op launched keep their named rows, so that the device's time adds up.
    for key, row in spent.items():
        idle = dict.fromkeys(host.metrics, 0.0)
        rows.append(SummaryRow(key, row.fields, 0, idle, device_ms=row.totals[host.metric]))


def without_origins(costs: Iterable[tuple[Site, Cost]]) -> Iterable[Member]:
    return ((NO_ORIGIN, site, cost) for site, cost in costs)


def group(
    profile: Profile,
    costs: dict[Metric, Iterable[Member]],
    by: Sequence[str],
    depth: int | None = None,
) -> list[SummaryRow]:
    single = "kernel" in by
    names = [name for name in by if name != "kernel"]
    read = FieldReader(profile, names, depth)
    rows: dict[Hashable, SummaryRow] = {}
    for metric, found in costs.items():
        main = metric == profile.metric
        for origin, site, cost in found:
            values = read.values(origin, site)
            key = (_identity(site), values) if single else values
            if (row := rows.get(key)) is None:
                fields = dict(zip(names, values, strict=True))
                row = rows[key] = SummaryRow(key, fields, 0, dict.fromkeys(costs, 0))
                row.site = site if single else None
                row.parts = [] if "shape" in names and not single else None
            row.totals[metric] += cost.total
            if not main:
                continue
            row.count += cost.count
            if row.parts is not None:
                row.parts.append((site, cost.count))
            if row.waiting:
                row.waiting = isinstance(site, Kernel) and site.role is Role.WAITING
    if len(profile.runs) > 1:
        for row in rows.values():
            row.count = profile.per_run(row.count)
            row.totals = {m: profile.per_run(total) for m, total in row.totals.items()}
    return list(rows.values())


def ranked(rows: list[SummaryRow], metric: Metric) -> list[SummaryRow]:
    # By size, since the counts in a cg_diff file can be negative.
    return sorted(rows, key=lambda row: (row.only_waits, -abs(row.totals[metric])))


class FieldReader:
    """Reads the values that a site is grouped by."""

    def __init__(self, profile: Profile, names: Sequence[str], depth: int | None) -> None:
        self._names, self._depth = names, depth
        self._launches = any(run.launched for run in profile.runs)
        self._types = layer_types(profile) if depth is not None else {}
        # The common case, in one call: a log can have 200,000 kernels.
        plain = len(names) > 1 and set(names) <= set(SITE_FIELDS)
        self._of_kernel = attrgetter(*names) if plain else None

    def values(self, origin: Origin, site: Site) -> tuple[str | None, ...]:
        if not self._names:
            return ()
        if self._of_kernel and isinstance(site, Kernel):
            values: tuple[str | None, ...] = self._of_kernel(site)
            return values
        if self._depth is not None and origin.layer:
            layer = folded(origin.layer, self._depth)
            origin = origin._replace(layer=layer, layer_type=self._types.get(layer))
        if self._launches and origin.host_op is None:
            origin = origin._replace(host_op=site.op)
        return tuple(
            getattr(origin, name)
            if name in ORIGIN_FIELDS or (name == "file" and origin.file)
            else _of_site(site, name)
            for name in self._names
        )


def layer_types(profile: Profile) -> dict[str, str]:
    return {
        origin.layer: origin.layer_type
        for run in profile.runs
        for origin in run.origins
        if origin.layer is not None and origin.layer_type
    }


def _identity(site: Site) -> Hashable:
    if isinstance(site, Kernel):
        return site.key
    # A helper such as memmove has a row for each op that calls it, so that rows add up by op.
    return site.name, site.library, site.file, site.kind, site.op


def _of_site(site: Site, name: str) -> str | None:
    owner = site.kernel if isinstance(site, Function) and name not in ("op", "file") else site
    return getattr(owner, name, None)
