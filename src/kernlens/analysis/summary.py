"""Where the cost went: sites grouped into rows that add up to the total."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from kernlens.analysis import grouping
from kernlens.analysis.grouping import OTHERS, SITE_FIELDS, SummaryRow
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.costs import Basis, Metric
from kernlens.model.origins import ORIGIN_FIELDS
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel, Site

if TYPE_CHECKING:
    from kernlens.analysis.devices.efficiency import Speed
    from kernlens.analysis.findings import Finding
    from kernlens.machine import Peak

__all__ = ["OTHERS", "ProfileSummary", "Summary", "SummaryOptions", "SummaryRow", "summarize"]

DEFAULT_GROUPING = ("op", "prop_kind")
_HOW_TO_GET = {
    "layer": "Record the script with `kernlens profile`",
    "layer_type": "Record the script with `kernlens profile`",
    "line": "Record a PyTorch script with `kernlens profile`, or see `kernlens annotate`",
    "host_op": "It takes a GPU trace, or the library calls that `kernlens profile` records",
}
_NAMED_WAIT = 0.05


@dataclass(frozen=True)
class SummaryOptions:
    by: tuple[str, ...] = DEFAULT_GROUPING
    selection: Selection = field(default_factory=Selection)
    top: int | None = None
    show: tuple[str, ...] = ()
    """The names of the metrics to show in a table."""
    sort: str | None = None
    """The name of the metric to rank by."""
    threshold: float | None = None
    """Rows under this percentage of the total are summed in one."""
    depth: int | None = None
    """Deeper layers count as the one that holds them."""
    device_peak: tuple[float | None, float | None] | None = None
    """The TFLOP/s and GB/s that the user gives for the device."""

    def __post_init__(self) -> None:
        grouping.require_groupings(self.by)
        if self.depth is not None and self.depth < 0:
            raise KernlensError(f"depth is 0 for the whole model, or more, but got {self.depth}.")


@dataclass
class ProfileSummary:
    profile: Profile
    options: SummaryOptions
    metric: Metric
    """The metric that ranks the rows."""
    all_rows: list[SummaryRow]
    """Costliest first."""
    totals: dict[Metric, float]
    """Of the selected sites."""
    companion: bool = False

    @cached_property
    def whole(self) -> float:
        """The total that shares refer to: the whole input's, whatever is selected."""
        return self.profile.total(self.metric)

    @cached_property
    def findings(self) -> list[Finding]:
        from kernlens.analysis.findings import find

        return find(self.profile)

    @property
    def count(self) -> float:
        return sum(row.count for row in self.all_rows)

    @cached_property
    def step_ms(self) -> float | None:
        """For work that a step's ops asked for: the time of the whole step."""
        steps = steps_of(self.profile) if self.companion else None
        return steps.get("mean_ms", steps["median_ms"]) if steps else None

    def rate(self, row: SummaryRow) -> tuple[float | None, float | None]:
        """Return GFLOP/s and GB/s. An op that launches kernels is rated by their time."""
        if speed := self._device_speed(row):
            return 1000 * speed.tflop_per_s, speed.gb_per_s
        return row.rate(self.profile.metric)

    def _device_speed(self, row: SummaryRow) -> Speed | None:
        return self._device_speeds.get(row.site.id) if self._device_speeds and row.site else None

    @cached_property
    def _device_speeds(self) -> dict[str, Speed]:
        if not (devices := [device for run in self.profile.runs for device in run.devices]):
            return {}
        from kernlens.analysis.devices.efficiency import speeds

        return {speed.work.id: speed for speed in speeds(devices, self.options.device_peak)}

    def share_of_peak(self, row: SummaryRow) -> float | None:
        """For arithmetic that was recorded on this machine: the roofline's time over its own."""
        if speed := self._device_speed(row):
            return speed.share_of_peak
        if not ((ms := row.totals[self.profile.metric]) > 0 and self._peak):
            return None
        parts = [(site, self.profile.per_run(calls)) for site, calls in row.parts or ()]
        # A row that beats the rate for all of a step's data must have found its own in a cache.
        for among in (self._step_bytes, 0):
            least_ms = self._least_ms(self._peak, parts or [(row.site, row.count)], among)
            if least_ms is None or least_ms <= ms:
                break
        return least_ms and least_ms / ms

    def _least_ms(
        self, peak: Peak, parts: Sequence[tuple[Site | None, float]], among: float
    ) -> float | None:
        threads, total = self.profile.runs[0].threads, 0.0
        for kernel, calls in parts:
            if not (isinstance(kernel, Kernel) and kernel.flops):
                return None
            least = peak.roofline(kernel.flops, kernel.bytes_moved, kernel.dtype, threads, among)
            if least is None or kernel.device not in (None, "cpu", "CPUExecutionProvider"):
                return None
            total += least.ms * calls
        return total

    @cached_property
    def _step_bytes(self) -> float:
        """What the matrix ops of one step read and write, which is mostly the weights."""
        if not self.profile.runs[0].steps:
            return 0
        return self.profile.per_run(
            sum(
                (site.bytes_moved or 0) * cost.count
                for site, cost in self.profile.pooled().items()
                if isinstance(site, Kernel) and site.flops
            )
        )

    @cached_property
    def _peak(self) -> Peak | None:
        if (identity := self.profile.runs[0].machine) is None:
            return None
        from kernlens.machine import peak

        return peak(identity)

    def regrouped(self, options: SummaryOptions) -> ProfileSummary:
        return _summarize(self.profile, options, self.companion)

    def share(self, row: SummaryRow) -> float:
        return row.totals[self.metric] / self.whole if self.whole else 0.0

    def rows(self, top: int | None = None, threshold: float = 0.0) -> list[SummaryRow]:
        """Return the rows, the rest summed in a last one. The user's limits win over these."""
        if self.options.top is not None or self.options.threshold is not None:
            top, threshold = self.options.top, self.options.threshold or 0.0
        kept = self.all_rows[:top]
        if threshold:
            kept = [row for row in kept if 100 * abs(self.share(row)) >= threshold]
        rest = self.all_rows[len(kept) :]
        # Waits are ranked last, and a long one would pass for work in the sum of the rest.
        waits = [row for row in rest if row.only_waits and self.share(row) >= _NAMED_WAIT]
        if waits:
            kept, rest = kept + waits, [row for row in rest if row not in waits]
        return [*kept, SummaryRow.sum_of(rest)] if rest else kept

    def to_dict(self) -> dict[str, Any]:
        profile, run = self.profile, self.profile.runs[0]
        data = {
            "label": profile.label,
            "format": profile.format,
            "basis": str(profile.metric.basis),
            "launches": len(profile.runs),
            "version": run.version,
            "isa": run.isa,
            "threads": run.threads,
            "wall_ms": mean_of(profile, "wall_ms"),
            "facts": dict(run.facts),
            "steps": steps_of(profile),
            "devices": [],
            **self._costs(self.count, self.totals),
            "damaged_lines": profile.losses.count,
            "warnings": list(profile.warnings),
            "rows": [self._row_dict(row) for row in self.rows()],
            "partitions": [
                {"id": row.site and row.site.id, "op": row.value("op")}
                | {"calls": row.count, "total_ms": row.totals[profile.metric]}
                for row in self.partitions()
            ],
            "findings": [finding.to_dict() for finding in self.findings],
        }
        if run.devices:
            from kernlens.analysis.devices.report import to_dicts

            data["devices"] = to_dicts(profile)
        if profile.metric.basis is Basis.SAMPLED:
            from kernlens.analysis import sampled

            data |= sampled.extras(profile, self.options.selection)
        return data

    def flat_rows(self) -> list[dict[str, Any]]:
        rows = []
        for row in map(self._row_dict, self.rows()):
            nested = row.pop("totals") | row.pop("rates", {})
            rows.append({"label": self.profile.label, "format": self.profile.format} | row | nested)
        return rows

    def partitions(self) -> list[SummaryRow]:
        """Return the graph partitions, which contain the kernels and are not added to them."""
        found = (item for run in self.profile.runs for item in run.partitions.items())
        costs = {self.profile.metric: grouping.without_origins(found)}
        return grouping.ranked(grouping.group(self.profile, costs, ["kernel"]), self.profile.metric)

    def _costs(self, count: float, totals: dict[Metric, float]) -> dict[str, Any]:
        main = self.profile.metric
        named = {metric.name: total for metric, total in totals.items()}
        data: dict[str, Any] = {
            "calls": count if main.basis is Basis.TIMED else None,
            "total_ms": float(totals[main]) if main.unit == "ms" else None,
            "totals": named,
        }
        if main.basis is Basis.SAMPLED:
            data["samples"] = count or None
        elif main.basis is Basis.SIMULATED:
            from kernlens.analysis import simulated

            data["rates"] = simulated.rates(named)
        return data

    def _row_dict(self, row: SummaryRow) -> dict[str, Any]:
        data: dict[str, Any] = {"id": row.site and row.site.id}
        if self.profile.metric.basis is not Basis.TIMED:
            function = row.site if isinstance(row.site, Function) else None
            data["function"] = function.name if function else OTHERS if row.others else None
            data |= {name: getattr(function, name, None) for name in ("kind", "library")}
        data |= {name: row.value(name) for name in (*SITE_FIELDS, *ORIGIN_FIELDS, "file")}
        data |= self._costs(row.count, row.totals)
        data["share"] = self.share(row)
        if self.profile.metric.basis is Basis.TIMED:
            data["device_ms"] = row.device_ms
            data["node"] = getattr(row.site, "node", None)
            data["gflop_per_s"], data["gb_per_s"] = self.rate(row)
            data["share_of_peak"] = self.share_of_peak(row)
        return data


@dataclass
class Summary:
    profiles: list[ProfileSummary]
    options: SummaryOptions

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for profile in self.profiles for row in profile.flat_rows()]

    def to_dict(self) -> dict[str, Any]:
        profiles = [profile.to_dict() for profile in self.profiles]
        return {"schema": 1, "profiles": profiles, "disagreements": self._disagreements()}

    def _disagreements(self) -> list[dict[str, Any]]:
        """Return where one simulated profile and one sampled profile tell different stories."""
        simulated, sampled = (
            [part.profile for part in self.profiles if part.profile.metric.basis is basis]
            for basis in (Basis.SIMULATED, Basis.SAMPLED)
        )
        if not len(simulated) == len(sampled) == 1:
            return []
        from kernlens.analysis.disagreement import side_by_side

        both = side_by_side(simulated[0], sampled[0], self.options.selection)
        return [found._asdict() for found in both.disagreements]


def summarize(profiles: Sequence[Profile], options: SummaryOptions | None = None) -> Summary:
    options = options or SummaryOptions()
    parts = [(part, part is not main) for main in profiles for part in (main, *main.companions)]
    options.selection.require_match(*(part for part, _ in parts))
    # An event of one input, such as D1mr, can be asked for beside an input that can't have it.
    for name in filter(None, (*options.show, options.sort)):
        if not any(metric.name == name for part, _ in parts for metric in part.metrics):
            raise _not_recorded([part for part, _ in parts], name)
    for name in (*options.by, *(() if options.depth is None else ("layer",))):
        if name in ORIGIN_FIELDS and not any(grouping.has_origins(p, name) for p, _ in parts):
            labels = " or ".join(dict.fromkeys(part.label for part, _ in parts))
            raise KernlensError(f"Nothing in {labels} has a {name}. {_HOW_TO_GET[name]}.")
    return Summary([_summarize(part, options, companion) for part, companion in parts], options)


def mean_of(profile: Profile, fact: str) -> float | None:
    """Return the mean of a launch's figure, such as `wall_ms`, if every launch has it."""
    values = [getattr(run, fact) for run in profile.runs]
    return None if None in values else sum(values) / len(values)


def steps_of(profile: Profile) -> dict[str, Any] | None:
    """Return the steps of a mean launch."""
    steps = [run.steps for run in profile.runs if run.steps]
    if not steps:
        return None

    def mean(name: str) -> float | None:
        values = [value for one in steps if (value := getattr(one, name)) is not None]
        return fmean(values) if values else None

    return {
        "count": round(mean("count") or 0),
        "warmup": round(mean("warmup") or 0),
        **{name: mean(name) for name in ("median_ms", "p95_ms", "in_ops", "tracing_overhead")},
        "cold": any(one.cold for one in steps),
        # By turns, the rows add up to the mean step.
        **({"mean_ms": mean("mean_ms")} if any(one.pair for one in steps) else {}),
    }


def _not_recorded(profiles: list[Profile], name: str) -> KernlensError:
    profile = next((p for p in profiles if p.metric.basis is Basis.SIMULATED), profiles[0])
    if profile.metric.basis is Basis.SIMULATED:
        from kernlens.analysis import simulated

        return simulated.not_recorded(profile, name)
    names = ", ".join(metric.name for metric in profile.metrics)
    return KernlensError(f"{profile.label} has no metric {name}. It has {names}.")


def _summarize(profile: Profile, options: SummaryOptions, companion: bool) -> ProfileSummary:
    metric = next((m for m in profile.metrics if m.name == options.sort), profile.metric)
    timed = profile.metric.basis is Basis.TIMED
    by = ("kernel",) if not timed and options.by == DEFAULT_GROUPING else options.by
    rows = grouping.rows_of(profile, options.selection, by, options.depth)
    totals = {
        m: profile.per_run(sum(c.total for c in options.selection.costs(profile, m).values()))
        for m in profile.metrics
    }
    if timed:  # a kernel that was created but never ran has no row
        rows = [row for row in rows if row.count or row.totals[profile.metric] or row.device_ms]
    return ProfileSummary(
        profile, options, metric, grouping.ranked(rows, metric), totals, companion
    )
