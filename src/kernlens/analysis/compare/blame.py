"""The row most to blame for a difference, and a sentence that says what changed in it."""

import heapq
from collections.abc import Sequence

from kernlens.analysis.compare.causes import Work, causes_of, main_origin
from kernlens.analysis.compare.comparison import Blame, Comparison
from kernlens.analysis.compare.explain import clipped, effect
from kernlens.analysis.compare.groups import MODEL, parts_of
from kernlens.analysis.compare.rows import DECIDED, ONE_SIDED, Cause, Change, ComparisonRow
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.significance import Verdict
from kernlens.model.costs import Basis
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import KERNEL_FIELDS, Kernel
from kernlens.units import count

_SUSPECTS = 1000
_FEWEST_FOR_DRIFT = 3
# A row whose work changed is blamed before a costlier one that only ran slower, down to this share.
_PREFERRED = 0.1
_TRIFLE = 0.001
_VERBS = {field.name: field.change for field in KERNEL_FIELDS if field.change}
_IN_SOURCE = ("python", "python-loop", "outside")


def blame(comparison: Comparison, old: SideCosts, new: SideCosts) -> Blame | None:
    if comparison.untimed or (row := _most_to_blame(comparison)) is None:
        return None
    if row.group:
        origin, causes = row.group.origin, row.group.causes
    else:
        before = Work(parts_of(old, row.baseline_sites, row.baseline) if _has_origins(old, row) else [], old)
        after = Work(parts_of(new, row.candidate_sites, row.candidate) if _has_origins(new, row) else [], new)
        origin = main_origin(before, after)
        is_node = getattr(row.site, "node", None)
        causes = (causes_of(before, after) if is_node else []) or _from_changes(row.changes)
    origin = origin or NO_ORIGIN
    cause = causes[0].kind if causes else row.verdict.value if row.verdict in ONE_SIDED else None
    code = _source_line(origin, new if row.difference >= 0 else old) if cause in _IN_SOURCE else None
    return Blame(row, _sentence(comparison, row, origin, causes, code), cause, origin)


def _has_origins(side: SideCosts, row: ComparisonRow) -> bool:
    return bool(side.profile.runs[0].origins or getattr(row.site, "node", None))


def _did_other_work(row: ComparisonRow) -> bool:
    return row.verdict in ONE_SIDED or bool(row.group.causes if row.group else row.changes)


def _most_to_blame(comparison: Comparison) -> ComparisonRow | None:
    rows = heapq.nlargest(_SUSPECTS, comparison.entries, key=lambda row: abs(row.difference))
    exact = comparison.metric.basis is Basis.SIMULATED
    drift = 1 if exact or comparison.replicated else _drift(rows)
    sign = {Verdict.WORSE: 1, Verdict.BETTER: -1}.get(comparison.verdict, 0)
    if comparison.devices and comparison.devices.is_about_waiting:
        sign = 0

    def moved(row: ComparisonRow, drift: float) -> float:
        """How far it surely moved in the total's direction, or in either if that is unknown."""
        change = row.candidate.total - drift * row.baseline.total
        if row.interval and row.verdict not in DECIDED:
            change /= 4
        return change * sign if sign else abs(change)

    least = _TRIFLE * comparison.whole
    changed = [row for row in rows if _did_other_work(row)]
    if not comparison.by:  # among many kernels, something always differs
        changed = [row for row in changed if row.verdict is not Verdict.SAME]
        changed = [row for row in changed if moved(row, drift) > least]
    decided = [row for row in rows if (exact or row.verdict in DECIDED) and moved(row, 1) > least]
    suspect = max(changed, key=lambda row: moved(row, drift), default=None)
    rival = max(decided, key=lambda row: moved(row, drift), default=None)
    if suspect and not comparison.by and rival:
        return max(suspect, rival, key=lambda row: moved(row, 1))
    if suspect and rival and _stands_out(comparison, rival, drift):
        return suspect if moved(suspect, drift) >= _PREFERRED * moved(rival, drift) else rival
    if suspect and (moved(suspect, drift) > 0 or not (sign and comparison.replicated)):
        return suspect
    if rival and _stands_out(comparison, rival, drift):
        return rival
    largest = max(decided or rows, key=lambda row: moved(row, 1))
    return largest if sign and moved(largest, 1) > 0 else None


def _stands_out(comparison: Comparison, row: ComparisonRow, drift: float) -> bool:
    """With one launch a side, a row may only have followed the others, or moved too little."""
    if comparison.replicated or comparison.metric.basis is Basis.SIMULATED:
        return True
    expected, found = drift * row.baseline.total, row.candidate.total
    beyond = max(expected, found) > comparison.thresh * min(expected, found)
    return beyond and abs(found - expected) > 0.05 * comparison.whole


def _drift(rows: Sequence[ComparisonRow]) -> float:
    """Return how much slower the machine was: the median ratio, by time, of unchanged rows."""
    ratios = sorted(
        (row.candidate.total / row.baseline.total, min(row.baseline.total, row.candidate.total))
        for row in rows
        if row.baseline.total > 0 and row.candidate.total > 0 and not _did_other_work(row)
    )
    if len(ratios) < _FEWEST_FOR_DRIFT:
        return 1
    below = sum(weight for _, weight in ratios) / 2
    for ratio, weight in ratios:
        if (below := below - weight) <= 0:
            return ratio
    return 1


def _from_changes(changes: Sequence[Change]) -> list[Cause]:
    causes = []
    for change in changes:
        old, new = (v if isinstance(v, str) else count(v) for v in change[1:])
        verb = _VERBS.get(change.field, f"changed {change.field}")
        if change.field == "calls":
            words = f"is called {new} times instead of {old}"
        else:
            words = f"{verb} from {clipped(old)} to {clipped(new)}"
        causes.append(Cause(change.field, words, change))
    # A new type brings a new implementation along.
    return sorted(causes, key=lambda cause: cause.kind != "dtype")


def _sentence(
    comparison: Comparison,
    row: ComparisonRow,
    origin: Origin,
    causes: Sequence[Cause],
    code: str | None,
) -> str:
    opening = "Most to blame" if row.difference > 0 else "The largest gain"
    size = effect(comparison, row.difference)
    if row.verdict not in (*DECIDED, *ONE_SIDED) and comparison.metric.basis is not Basis.SIMULATED:
        opening = "The largest change in the work" if causes else "The largest difference"
        size += ", which may be noise"
    if causes:
        what = f": it {causes[0].words}{f', in `{code}`' if code else ''}"
    elif row.verdict in ONE_SIDED:
        what = ": it is new" if row.verdict is Verdict.ADDED else ": it no longer runs"
    elif row.group and isinstance(site := row.site, Kernel):
        speed = "longer" if row.difference > 0 else "less time"
        what = f": its ops are the same, and {clipped(site.op)} takes {speed}"
    else:
        what = ""
    return f"{opening} is {_subject(comparison, row, origin)}{what} ({size})."


def _subject(comparison: Comparison, row: ComparisonRow, origin: Origin) -> str:
    line = f" at {origin.line}" if origin.line and "line" not in comparison.by else ""
    layer = ""
    if origin.layer is not None:
        kind = f" ({origin.layer_type})" if origin.layer_type else ""
        layer = f"layer {clipped(origin.layer)}{kind}" if origin.layer else f"the model's own code{kind}"
    if comparison.by == ("layer",):
        return f"{layer or f'the work outside the layers'}{line}"
    name = clipped(row.name).replace(MODEL, "the model")
    if not row.group and isinstance(site := row.site, Kernel):
        name = f"{name} {site.id}{f' ({clipped(site.shape)})' if site.shape and not layer else ''}"
    if layer and "layer" not in comparison.by:
        return f"{name}, {'' if getattr(row.site, 'node', None) and not row.group else 'chiefly '}in {layer}{line}"
    return f"{name}{line}"


def _source_line(origin: Origin, side: SideCosts) -> str | None:
    """No op names what Python did, so quote the line, if the file is still as it was recorded."""
    from kernlens.analysis.annotate.sources import Sources, SourceSearch, normal

    if origin.file is None or origin.number is None:
        return None
    if not any(origin.file in run.source_digests for run in side.profile.runs):
        return None
    path = normal(origin.file)
    source = Sources(SourceSearch(), {path: origin.number}, side.profile.runs).get(path)
    text = source.text(origin.number) if source.status == "ok" else None
    return clipped(text.strip()) if text else None
