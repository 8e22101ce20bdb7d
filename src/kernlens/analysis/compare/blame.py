"""The row most to blame for a difference, and a sentence that says what changed in it."""

import heapq
from collections.abc import Sequence

from kernlens.analysis.compare.causes import Work, causes_of, main_origin
from kernlens.analysis.compare.comparison import Blame, Comparison
from kernlens.analysis.compare.explain import effect
from kernlens.analysis.compare.groups import MODEL, parts_of
from kernlens.analysis.compare.rows import DECIDED, ONE_SIDED, Cause, Change, ComparisonRow, clipped
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.verdicts import drift_of, stands_out
from kernlens.analysis.significance import Verdict
from kernlens.model.costs import Basis
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import KERNEL_FIELDS, Kernel, Role
from kernlens.units import count

_SUSPECTS = 1000
_UNPROVEN_WEIGHT = 0.25
# A row whose work changed is blamed before a costlier one that only ran slower, down to this share.
_PREFERRED = 0.1
_BEYOND_NOISE = 0.5
_TRIFLE = 0.001
_VERBS = {field.name: field.change for field in KERNEL_FIELDS if field.change}
_HANDED_ON = ("layout", "varying-shapes")
_IN_SOURCE = ("python", "python-loop", "outside")


def blame(comparison: Comparison, old: SideCosts, new: SideCosts) -> Blame | None:
    if comparison.untimed or comparison.only_waits or (row := _most_to_blame(comparison)) is None:
        return None
    if row.group:
        origin, causes = row.group.origin, row.group.causes
    else:
        origin, causes = _about_kernel(row, old, new)
    origin = origin or NO_ORIGIN
    cause = causes[0].kind if causes else row.verdict.value if row.verdict in ONE_SIDED else None
    code = _source_line(origin, new) if cause in _IN_SOURCE and row.difference > 0 else None
    return Blame(row, _sentence(comparison, row, origin, causes, code), cause, origin)


def _about_kernel(
    row: ComparisonRow, old: SideCosts, new: SideCosts
) -> tuple[Origin | None, Sequence[Cause]]:
    is_node = getattr(row.site, "node", None)
    if not (is_node or old.profile.runs[0].origins or new.profile.runs[0].origins):
        return None, _from_changes(row.changes)
    before = Work(parts_of(old, row.baseline_sites, row.baseline), old)
    after = Work(parts_of(new, row.candidate_sites, row.candidate), new)
    causes = causes_of(before, after) if is_node else []
    return main_origin(before, after), causes or _from_changes(row.changes)


def _most_to_blame(comparison: Comparison) -> ComparisonRow | None:
    rows = heapq.nlargest(_SUSPECTS, comparison.entries, key=lambda row: abs(row.difference))
    rows = [row for row in rows if getattr(row.site, "role", None) is not Role.WAITING] or rows
    exact = comparison.metric.basis is Basis.SIMULATED
    noise_is_known = exact or comparison.replicated
    drift = 1 if noise_is_known or not comparison.by else drift_of(rows)
    sign = {Verdict.WORSE: 1, Verdict.BETTER: -1}.get(comparison.verdict, 0)
    if (exact or comparison.waiting) and comparison.difference:
        sign = 1 if comparison.difference > 0 else -1

    def moved(row: ComparisonRow, drift: float = drift) -> float:
        """How far it moved in the total's direction, or in either if that is unknown."""
        change = row.candidate.total - drift * row.baseline.total
        if row.interval and row.verdict not in DECIDED:
            change *= _UNPROVEN_WEIGHT
        return change * sign if sign else abs(change)

    def is_shown(row: ComparisonRow) -> bool:
        if not comparison.by:
            return exact or row.verdict in (*DECIDED, *ONE_SIDED)
        return row.verdict in DECIDED and (noise_is_known or stands_out(comparison, row, drift))

    least = 0 if exact else _TRIFLE * comparison.whole
    rival = max(
        (row for row in rows if is_shown(row) and moved(row) > least), key=moved, default=None
    )
    # Among many kernels something always differs, so there a change alone is no sign.
    suspect = max(
        (row for row in rows if comparison.by and row.did_other_work), key=moved, default=None
    )
    if suspect and rival:
        # Few steps are traced, so in one launch an interruption can make any row stand out.
        is_solid = noise_is_known or not comparison.has_steps
        is_solid = is_solid or moved(rival) > _BEYOND_NOISE * comparison.whole
        if is_solid and moved(suspect) < _PREFERRED * moved(rival):
            return rival
    if suspect and (moved(suspect) > 0 or not comparison.replicated):
        return _source_of(suspect, comparison)
    if rival or not sign:
        return rival
    largest = max(rows, key=lambda row: moved(row, 1))
    return largest if moved(largest, 1) > least else None


def _source_of(row: ComparisonRow, comparison: Comparison) -> ComparisonRow:
    """A layer hands its layout and sizes on, so the change began in the first that differs.

    The rows are still in the order in which they ran.
    """
    if comparison.by != ("layer",) or comparison.other_inputs or row.cause not in _HANDED_ON:
        return row
    first = next(entry for entry in comparison.entries if entry.did_other_work)
    return row if first.cause == "layout" else first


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
    opening = "Most to blame is" if row.difference > 0 else "The largest gain is"
    size = effect(comparison, row.difference)
    if row.verdict not in (*DECIDED, *ONE_SIDED) and comparison.metric.basis is not Basis.SIMULATED:
        opening = f"The largest {'change in the work' if causes else 'difference'} is in"
        size += ", which may be noise"
    if causes:
        what = f": it {causes[0].words}{f', in `{code}`' if code else ''}"
    elif row.verdict in ONE_SIDED:
        what = ": it is new" if row.verdict is Verdict.ADDED else ": it no longer runs"
    elif row.group and isinstance(site := row.site, Kernel) and site.op != row.name:
        speed = "longer" if row.difference > 0 else "less time"
        what = f": its ops are the same, and {clipped(site.op)} takes {speed}"
    else:
        what = ""
    return f"{opening} {_subject(comparison, row, origin)}{what} ({size})."


def _subject(comparison: Comparison, row: ComparisonRow, origin: Origin) -> str:
    line = f" at {origin.line}" if origin.line and "line" not in comparison.by else ""
    layer = ""
    if origin.layer is not None:
        kind = f" ({origin.layer_type})" if origin.layer_type else ""
        layer = (
            f"layer {clipped(origin.layer)}{kind}"
            if origin.layer
            else f"the model's own code{kind}"
        )
    if comparison.by == ("layer",):
        return f"{layer or row.name}{line}"
    name = clipped(row.name).replace(MODEL, "the model")
    if not row.group and isinstance(site := row.site, Kernel):
        name = f"{name} {site.id}{f' ({clipped(site.shape)})' if site.shape and not layer else ''}"
    if layer and "layer" not in comparison.by:
        is_node = getattr(row.site, "node", None) and not row.group
        return f"{name}, {'in' if is_node else 'chiefly in'} {layer}{line}"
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
