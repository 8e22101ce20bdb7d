"""One row of a comparison. Amounts are for a mean launch, or step, after scaling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlens.analysis.significance import Judgement, Verdict
from kernlens.model.origins import Origin
from kernlens.model.sites import Function, Kernel, Site

DECIDED = (Verdict.WORSE, Verdict.BETTER)
ONE_SIDED = (Verdict.ADDED, Verdict.REMOVED)


class Change(NamedTuple):
    field: str
    baseline: str | float | None
    candidate: str | float | None


@dataclass(slots=True)
class Amount:
    calls: float | None
    total: float
    best: float | None = None
    """The fastest single call."""
    floor: float | None = None
    """For several kernels: the mean call, if each had always taken its own fastest time."""

    def to_dict(self) -> dict[str, float | None]:
        return {"calls": self.calls, "total": self.total, "best": self.best}

    @property
    def mean(self) -> float | None:
        return self.total / self.calls if self.calls else None


class Part(NamedTuple):
    """What one site cost for one origin."""

    origin: Origin
    site: Site
    calls: float
    total: float


class Cause(NamedTuple):
    """A difference in the work that a row does."""

    kind: str
    words: str
    """They follow "it", as in "now computes in float64"."""
    change: Change


@dataclass(slots=True)
class Group:
    """What a row of --by stands for."""

    fields: dict[str, str | None]
    baseline: list[Part]
    candidate: list[Part]
    samples: tuple[list[float], list[float]]
    """Each side's cost, launch by launch."""
    causes: Sequence[Cause] = ()
    """The likeliest first."""
    origin: Origin | None = None
    """Where most of the difference is."""


def clipped(name: str, width: int = 120) -> str:
    return name if len(name) <= width else f"{name[: width - 3]}..."


def whole(calls: float) -> float:
    """Return a count without the rounding errors of scaling, and as an int if it is one."""
    calls = round(float(calls), 9)
    return int(calls) if calls.is_integer() else calls


def ratio_of(baseline: float | None, candidate: float | None) -> float | None:
    if baseline is None or candidate is None:
        return None
    if baseline == candidate:
        return 1.0
    return candidate / baseline if baseline and candidate / baseline < 1e300 else None


@dataclass(slots=True)
class ComparisonRow:
    """The sites of each side that stand for the same work.

    The costliest come first; in a row of --by, those that changed most.
    """

    baseline_sites: Sequence[Site]
    candidate_sites: Sequence[Site]
    baseline: Amount
    candidate: Amount
    verdict: Verdict
    changes: Sequence[Change] = ()
    judgement: Judgement | None = None
    """With several launches a side."""
    title: str | None = None
    """The name of a row that is no single kernel or function: a layer, a whole op, or the rest."""
    group: Group | None = None

    @property
    def site(self) -> Site | None:
        """The site that stands for the row: the candidate's, unless it was removed."""
        if self.title and not self.group:
            return None
        return (self.candidate_sites or self.baseline_sites)[0]

    @property
    def name(self) -> str:
        if self.title or (site := self.site) is None:
            return self.title or ""
        return site.name if isinstance(site, Function) else site.op

    @property
    def fields(self) -> dict[str, str | None]:
        """The values of --by, and for a layer its type and the line that changed most."""
        if self.group is None:
            return {}
        fields, origin = self.group.fields, self.group.origin
        if origin is None or "layer" not in fields:
            return fields
        return {**fields, "layer_type": origin.layer_type, "line": origin.line, **fields}

    @property
    def line(self) -> str | None:
        return self.fields.get("line")

    @property
    def is_paired(self) -> bool:
        return bool(self.baseline_sites and self.candidate_sites)

    @property
    def cause(self) -> str | None:
        """The kind of the likeliest change in the work of a row of --by."""
        return self.group.causes[0].kind if self.group and self.group.causes else None

    @property
    def did_other_work(self) -> bool:
        return self.verdict in ONE_SIDED or bool(self.group.causes if self.group else self.changes)

    @property
    def difference(self) -> float:
        return self.candidate.total - self.baseline.total

    @property
    def total_ratio(self) -> float | None:
        if self.verdict in ONE_SIDED:
            return None
        return ratio_of(self.baseline.total, self.candidate.total)

    @property
    def best_ratio(self) -> float | None:
        if any(change.field == "op" for change in self.changes):
            return None
        return ratio_of(self.baseline.best, self.candidate.best)

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.judgement.interval if self.judgement else None

    @classmethod
    def rest(cls, entries: Sequence["ComparisonRow"]) -> "ComparisonRow":
        """Sum several rows in one. It has a verdict only if they agree."""
        verdicts = set()
        old_calls = new_calls = old_total = new_total = 0.0
        for entry in entries:
            verdicts.add(entry.verdict)
            old, new = entry.baseline, entry.candidate
            old_calls, old_total = old_calls + (old.calls or 0), old_total + old.total
            new_calls, new_total = new_calls + (new.calls or 0), new_total + new.total
        return cls(
            (),
            (),
            Amount(whole(old_calls) if entries and old.calls is not None else None, old_total),
            Amount(whole(new_calls) if entries and new.calls is not None else None, new_total),
            verdicts.pop() if len(verdicts) == 1 else Verdict.INCONCLUSIVE,
            title=f"({len(entries):,} more)",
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
            "op": site.op if site else self.title,
            "prop_kind": kernel.prop_kind if kernel else None,
            "shape": kernel.shape if kernel else None,
            **({"node": kernel.node} if kernel and kernel.node else {}),
            **self.fields,
            "baseline": self.baseline.to_dict(),
            "candidate": self.candidate.to_dict(),
            "total_ratio": self.total_ratio,
            "best_ratio": self.best_ratio,
            "interval": list(self.interval) if self.interval else None,
            "verdict": self.verdict.value,
            "changes": [change._asdict() for change in self.changes],
            **({"cause": self.cause} if self.group else {}),
        }

    def flattened(self) -> Iterable[tuple[str, Any]]:
        for name, value in self.to_dict().items():
            if name in ("baseline", "candidate"):
                yield from ((f"{name}_{part}", number) for part, number in value.items())
            elif name == "interval":
                ends = value or (None, None)
                yield from zip(("interval_low", "interval_high"), ends, strict=True)
            elif name == "changes":
                yield name, "; ".join("{}: {} -> {}".format(*change) for change in self.changes)
            else:
                yield name, value


def unjudged(baseline: Sequence[object], candidate: Sequence[object]) -> Verdict:
    """Return the verdict that a row starts with."""
    if baseline and candidate:
        return Verdict.INCONCLUSIVE
    return Verdict.REMOVED if baseline else Verdict.ADDED
