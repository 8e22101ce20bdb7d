"""The result of comparing two profiles. Amounts are for a mean launch, or step, after scaling."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from kernlens.analysis.compare.rows import Amount, Change, ComparisonRow, ratio_of
from kernlens.analysis.compare.sides import DeviceTimes, Side, Wall
from kernlens.analysis.selection import Selection
from kernlens.analysis.significance import FINAL_LOOK, SMALLEST_CHANGE, Judgement, Risk, Verdict
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Metric
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Function

__all__ = [
    "Amount",
    "Blame",
    "Change",
    "CompareOptions",
    "Comparison",
    "ComparisonRow",
    "Gate",
    "Outcome",
    "Side",
]

_NOTABLE_SHARE = 0.01
_NOUNS = {"layer": "layer", "layer_type": "layer type", "line": "line", "host_op": "op", "op": "op"}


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
    by: tuple[str, ...] = ()
    """With none: layers for steps, and otherwise kernels unless few of them pair."""
    depth: int | None = None


class Blame(NamedTuple):
    """The row that best accounts for the difference."""

    row: ComparisonRow
    sentence: str
    cause: str | None = None
    origin: Origin = NO_ORIGIN

    @property
    def layer(self) -> str | None:
        return self.origin.layer

    @property
    def line(self) -> str | None:
        return self.origin.line

    def to_dict(self) -> dict[str, Any]:
        site = self.row.site
        return {
            "id": site.id if site else None,
            "op": site.op if site else self.row.name,
            "layer": self.layer,
            "line": self.line,
            "cause": self.cause,
            "difference": self.row.difference,
            "sentence": self.sentence,
        }


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNPROVEN = "unproven"


class Gate(NamedTuple):
    percent: float
    exceeded: Sequence[str] = ()
    """The figures for the whole run that are over the limit, such as "the total"."""
    offenders: Sequence[ComparisonRow] = ()
    doubts: Sequence[Caveat] = ()
    """Why a loss is not ruled out, if none is shown."""

    @property
    def failed(self) -> bool:
        return bool(self.exceeded or self.offenders)

    @property
    def outcome(self) -> Outcome:
        if self.failed:
            return Outcome.FAIL
        return Outcome.UNPROVEN if self.doubts else Outcome.PASS

    def to_dict(self) -> dict[str, Any]:
        layers = (entry.fields.get("layer") for entry in self.offenders)
        return {
            "percent": self.percent,
            "outcome": self.outcome.value,
            "failed": self.failed,
            "kernels": [entry.site.id for entry in self.offenders if entry.site],
            "layers": [layer for layer in layers if layer is not None],
            "reasons": [{"kind": doubt.kind, "text": str(doubt)} for doubt in self.doubts],
        }


@dataclass(repr=False)
class Comparison:
    baseline: Side
    candidate: Side
    verdict: Verdict
    entries: list[ComparisonRow]
    """Every selected row, most time lost first; functions by the size of the difference.

    With `by`, the row most to blame leads, then proven changes, then the rest by size.
    """
    options: CompareOptions
    thresh: float
    """The ratio beyond which a row was called worse or better."""
    by: tuple[str, ...] = ()
    """What the rows are grouped by; empty if each is a kernel or a function."""
    method: Literal["turns", "launches"] = "launches"
    judgement: Judgement | None = None
    changes: list[Change] = field(default_factory=list)
    """In the run as a whole: version, ISA, threads, the model's inputs."""
    facts: dict[str, str] = field(default_factory=dict)
    """Version, ISA and threads where they did not change."""
    notes: list[Caveat | str] = field(default_factory=list)
    """What was scaled, cut or left out. A command may add remarks of its own as plain text."""
    other_inputs: Caveat | None = None
    """The sides did not get the same shapes to work on, which the user must hear first."""
    blame: Blame | None = None
    causes: list[str] = field(default_factory=list)
    """Whole sentences on what accounts for the difference."""
    tallies: dict[Verdict, tuple[int, ComparisonRow]] = field(default_factory=dict)
    """For each verdict, how many rows have it, and their sum."""
    wall: Wall | None = None
    devices: DeviceTimes | None = None
    gate: Gate | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """A command's own JSON fields."""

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
    def has_steps(self) -> bool:
        return bool(self.baseline.steps and self.candidate.steps)

    @property
    def untimed(self) -> Side | None:
        """The side whose calls all took no time, so that its clock was off."""
        return next((side for side in (self.candidate, self.baseline) if side.untimed), None)

    @property
    def difference(self) -> float:
        return self.candidate.total - self.baseline.total

    @property
    def whole(self) -> float:
        """What a row's share is taken of."""
        return max(self.baseline.total, self.candidate.total)

    @property
    def total_ratio(self) -> float | None:
        return None if self.untimed else ratio_of(self.baseline.total, self.candidate.total)

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.judgement.interval if self.judgement else None

    @property
    def noun(self) -> str:
        """What a row is."""
        if self.by:
            return _NOUNS.get(self.by[0], "row") if len(self.by) == 1 else "row"
        if self.mixed_bases:
            return "op"
        return "function" if isinstance(self.entries[0].site, Function) else "kernel"

    @property
    def waiting(self) -> DeviceTimes | None:
        """The devices, if their span moved, and through their idle time more than their work."""
        devices = self.devices
        if not devices or self.has_steps or self.options.selection or not devices.is_about_waiting:
            return None
        return devices if _moved(devices.ratio) else None

    @property
    def only_waits(self) -> bool:
        return bool(self.waiting) and not _moved(self.total_ratio or 1)

    @property
    def lead(self) -> list[str]:
        """The sentences that the user must read first."""
        sentences = [str(self.other_inputs)] if self.other_inputs else []
        if self.waiting:
            sentences.append(self.waiting.sentence())
        return [*sentences, self.blame.sentence] if self.blame else sentences

    @property
    def explanation(self) -> list[str]:
        """Among mere kernels, a cause that many share says more than the one that lost most."""
        if self.by or self.waiting or (self.blame and self.blame.origin != NO_ORIGIN):
            return [*self.lead, *self.causes]
        return [str(self.other_inputs), *self.causes] if self.other_inputs else self.causes

    def with_verdict(self, *verdicts: Verdict) -> list[ComparisonRow]:
        return [entry for entry in self.entries if entry.verdict in verdicts]

    def largest_gain(self, entries: Sequence[ComparisonRow]) -> ComparisonRow | None:
        """Return the row that a short table must not hide, unless it is a trifle or noise."""
        gain = min(entries, key=lambda entry: entry.difference, default=None)
        if gain is None or gain.difference >= 0:
            return None
        is_shown = gain.verdict in (Verdict.BETTER, Verdict.REMOVED)
        return gain if is_shown or -gain.difference >= _NOTABLE_SHARE * self.whole else None

    def listed(self) -> list[ComparisonRow]:
        """Return the rows that `show` and `top` leave; the last may sum those beyond `top`."""
        show, top = self.options.show, self.options.top
        entries = self.entries if show == "all" else self.with_verdict(Verdict(show))
        if show == "better":
            entries = sorted(entries, key=lambda entry: entry.difference)
        if top is None or len(entries) <= top:
            return entries
        shown, rest = entries[:top], entries[top:]
        gain = self.largest_gain(entries)
        if gain and not any(entry is gain for entry in shown):
            # It takes the last place if it moved more, and otherwise one of its own.
            rest = [entry for entry in rest if entry is not gain]
            last = shown[-1]
            if abs(last.difference) < -gain.difference and (top > 1 or last.difference <= 0):
                rest.append(shown.pop())
            shown.append(gain)
        return [*shown, ComparisonRow.rest(rest)] if rest else shown

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(entry.flattened()) for entry in self.listed()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "metric": "time_ms" if self.mixed_bases else self.metric.name,
            "unit": self.metric.unit,
            "replicated": self.replicated,
            "method": self.method,
            "by": list(self.by or ["op" if self.mixed_bases else "kernel"]),
            "baseline": self.baseline.to_dict(),
            "candidate": self.candidate.to_dict(),
            "total_ratio": self.total_ratio,
            "interval": list(self.interval) if self.interval else None,
            "verdict": self.verdict.value,
            "detectable_change": self.judgement.detectable if self.judgement else None,
            "launches_needed": self.judgement.launches_needed if self.judgement else None,
            "explanation": self.explanation,
            "blame": self.blame.to_dict() if self.blame else None,
            "changes": [change._asdict() for change in self.changes],
            "notes": list(map(str, self.notes)),
            "wall": self.wall.to_dict() if self.wall else None,
            "devices": self.devices.to_dict() if self.devices else None,
            "gate": self.gate.to_dict() if self.gate else None,
            **self.extra,
            "counts": {verdict.value: rows for verdict, (rows, _) in self.tallies.items()},
            "rows": [entry.to_dict() for entry in self.listed()],
        }


def _moved(ratio: float) -> bool:
    return max(ratio, 1 / ratio) > 1 + SMALLEST_CHANGE
