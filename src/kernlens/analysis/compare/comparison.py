"""The result of comparing two profiles. Amounts are for a mean launch, after scaling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import FINAL_LOOK, Judgement, Risk, Verdict
from kernlens.model.costs import Metric
from kernlens.model.sites import Function, Kernel, Site


@dataclass(frozen=True)
class CompareOptions:
    thresh: float = 1.5
    metric: str | None = None
    selection: Selection = field(default_factory=Selection)
    show: str = "all"
    """Or "worse" or "better": list only the rows with that verdict."""
    top: int | None = None
    fail_on: float | None = None
    """In percent."""
    risk: Risk = FINAL_LOOK


class Change(NamedTuple):
    field: str
    baseline: str | float | None
    candidate: str | float | None


class Amount(NamedTuple):
    calls: float | None
    total: float
    best: float | None = None
    """The fastest single call."""

    @property
    def mean(self) -> float | None:
        return self.total / self.calls if self.calls else None

    @classmethod
    def summed(cls, amounts: Sequence["Amount"]) -> "Amount":
        calls = [amount.calls for amount in amounts if amount.calls is not None]
        return cls(sum(calls) if calls else None, sum(amount.total for amount in amounts))


def ratio_of(baseline: float | None, candidate: float | None) -> float | None:
    if baseline is None or candidate is None:
        return None
    if baseline == candidate:
        return 1.0
    return candidate / baseline if baseline and candidate / baseline < 1e300 else None


@dataclass(slots=True)
class ComparisonRow:
    """One row: the sites of each side that stand for the same work, costliest first."""

    baseline_sites: Sequence[Site]
    candidate_sites: Sequence[Site]
    baseline: Amount
    candidate: Amount
    verdict: Verdict
    changes: Sequence[Change] = ()
    judgement: Judgement | None = None
    """With several launches a side."""
    group: str | None = None
    """The name of a row that is no single kernel or function: a whole op, or the rest."""

    @property
    def site(self) -> Site | None:
        """The site that the row is named after: the candidate's, unless it was removed."""
        return None if self.group else (self.candidate_sites or self.baseline_sites)[0]

    @property
    def name(self) -> str:
        site = self.site
        if site is None:
            return self.group or ""
        return site.name if isinstance(site, Function) else site.op

    @property
    def difference(self) -> float:
        return self.candidate.total - self.baseline.total

    @property
    def total_ratio(self) -> float | None:
        if self.verdict in (Verdict.ADDED, Verdict.REMOVED):
            return None
        return ratio_of(self.baseline.total, self.candidate.total)

    @property
    def best_ratio(self) -> float | None:
        return ratio_of(self.baseline.best, self.candidate.best)

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.judgement.interval if self.judgement else None

    @classmethod
    def rest(cls, entries: Sequence["ComparisonRow"]) -> "ComparisonRow":
        """Sum several rows in one. It has a verdict only if they agree."""
        verdicts = {entry.verdict for entry in entries}
        return cls(
            (),
            (),
            Amount.summed([entry.baseline for entry in entries]),
            Amount.summed([entry.candidate for entry in entries]),
            verdicts.pop() if len(verdicts) == 1 else Verdict.INCONCLUSIVE,
            group=f"({len(entries):,} more)",
        )

    def to_dict(self) -> dict[str, Any]:
        site = self.site
        kernel = site if isinstance(site, Kernel) else None
        named = {}
        if isinstance(site, Function):
            named = {"function": site.name, "kind": site.kind, "file": site.file}
        return {
            "id": site.id if site else None,
            **named,
            "op": site.op if site else self.group,
            "prop_kind": kernel.prop_kind if kernel else None,
            "shape": kernel.shape if kernel else None,
            **({"node": kernel.node} if kernel and kernel.node else {}),
            "baseline": self.baseline._asdict(),
            "candidate": self.candidate._asdict(),
            "total_ratio": self.total_ratio,
            "best_ratio": self.best_ratio,
            "interval": list(self.interval) if self.interval else None,
            "verdict": self.verdict.value,
            "changes": [change._asdict() for change in self.changes],
        }


class Side(NamedTuple):
    label: str
    format: str
    metric: Metric
    launches: int
    total: float
    scale: float = 1
    """What its costs were multiplied by, to match the shorter run."""
    incomplete: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "launches": self.launches,
            "total": self.total,
            "format": self.format,
            "basis": self.metric.basis.value,
            "scale": self.scale,
        }


class Wall(NamedTuple):
    """Wall time of a mean launch, in ms: from the delimiter if it was recorded with one."""

    baseline: float
    candidate: float
    interval: tuple[float, float] | None
    explained: float | None
    """The kernels' difference as a share of this one; None if this one may be noise."""

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline

    def to_dict(self) -> dict[str, Any]:
        interval = list(self.interval) if self.interval else None
        return self._asdict() | {"interval": interval, "ratio": self.ratio}


class Gate(NamedTuple):
    percent: float
    total_failed: bool
    offenders: Sequence[ComparisonRow]

    @property
    def failed(self) -> bool:
        return self.total_failed or bool(self.offenders)

    def to_dict(self) -> dict[str, Any]:
        ids = [entry.site.id for entry in self.offenders if entry.site]
        return {"percent": self.percent, "failed": self.failed, "kernels": ids}


@dataclass(repr=False)
class Comparison:
    baseline: Side
    candidate: Side
    verdict: Verdict
    entries: list[ComparisonRow]
    """Every selected row, most time lost first; functions by the size of the difference."""
    options: CompareOptions
    thresh: float
    """The ratio beyond which a row was called worse or better."""
    judgement: Judgement | None = None
    changes: list[Change] = field(default_factory=list)
    """In the run as a whole: version, ISA, threads."""
    facts: dict[str, str] = field(default_factory=dict)
    """Version, ISA and threads where they did not change."""
    notes: list[str] = field(default_factory=list)
    """Whole sentences on what was scaled, cut or left out."""
    explanation: list[str] = field(default_factory=list)
    """Whole sentences on what accounts for the difference."""
    wall: Wall | None = None
    gate: Gate | None = None

    def __repr__(self) -> str:
        return (
            f"Comparison(baseline={self.baseline.label!r}, candidate={self.candidate.label!r}, "
            f"total_ratio={self.total_ratio}, verdict={self.verdict.value!r})"
        )

    @property
    def metric(self) -> Metric:
        return self.candidate.metric

    @property
    def mixed_bases(self) -> bool:
        return self.baseline.metric.basis is not self.candidate.metric.basis

    @property
    def replicated(self) -> bool:
        return min(self.baseline.launches, self.candidate.launches) > 1

    @property
    def difference(self) -> float:
        return self.candidate.total - self.baseline.total

    @property
    def total_ratio(self) -> float | None:
        return ratio_of(self.baseline.total, self.candidate.total)

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.judgement.interval if self.judgement else None

    @property
    def noun(self) -> str:
        """What a row is."""
        if self.mixed_bases:
            return "op"
        return "function" if isinstance(self.entries[0].site, Function) else "kernel"

    def with_verdict(self, *verdicts: Verdict) -> list[ComparisonRow]:
        return [entry for entry in self.entries if entry.verdict in verdicts]

    def listed(self) -> list[ComparisonRow]:
        """Return the rows that `show` and `top` leave; the last may sum those beyond `top`."""
        show, top = self.options.show, self.options.top
        entries = self.entries if show == "all" else self.with_verdict(Verdict(show))
        if show == "better":
            entries = sorted(entries, key=lambda entry: entry.difference)
        if top is None or len(entries) <= top:
            return entries
        return [*entries[:top], ComparisonRow.rest(entries[top:])]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(_flattened(entry.to_dict())) for entry in self.listed()]

    def to_dict(self) -> dict[str, Any]:
        counts = Counter(entry.verdict for entry in self.entries)
        return {
            "schema": 1,
            "metric": "time_ms" if self.mixed_bases else self.metric.name,
            "unit": self.metric.unit,
            "replicated": self.replicated,
            "baseline": self.baseline.to_dict(),
            "candidate": self.candidate.to_dict(),
            "total_ratio": self.total_ratio,
            "interval": list(self.interval) if self.interval else None,
            "verdict": self.verdict.value,
            "detectable_change": self.judgement.detectable if self.judgement else None,
            "launches_needed": self.judgement.launches_needed if self.judgement else None,
            "explanation": self.explanation,
            "changes": [change._asdict() for change in self.changes],
            "notes": self.notes,
            "wall": self.wall.to_dict() if self.wall else None,
            "gate": self.gate.to_dict() if self.gate else None,
            "counts": {verdict.value: counts[verdict] for verdict in Verdict},
            "rows": [entry.to_dict() for entry in self.listed()],
        }


def _flattened(row: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    for name, value in row.items():
        if name in ("baseline", "candidate"):
            yield from ((f"{name}_{part}", number) for part, number in value.items())
        elif name == "interval":
            yield from zip(("interval_low", "interval_high"), value or (None, None), strict=True)
        elif name == "changes":
            yield name, "; ".join("{field}: {baseline} -> {candidate}".format(**c) for c in value)
        else:
            yield name, value
