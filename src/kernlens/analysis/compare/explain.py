"""A few sentences on what accounts for a difference. Each row counts towards one cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.compare.rows import DECIDED, ONE_SIDED, Change, ComparisonRow, clipped
from kernlens.analysis.compare.run_length import moves_data
from kernlens.analysis.compare.verdicts import drift_of
from kernlens.analysis.significance import SMALLEST_CHANGE, Verdict
from kernlens.model import isa
from kernlens.model.costs import Basis
from kernlens.model.sites import KERNEL_FIELDS, Kernel, Site
from kernlens.units import amount, counted, ratio

_MOST_CAUSES = 4
# A cause is named if it moves this much of the total, and this much of all that moved.
_SHARE_OF_TOTAL, _SHARE_OF_MOVEMENT = 0.01, 0.05
# In the order in which they claim a row: a new type or layout brings a new implementation along.
_ORDER = ("device", "dtype", "op", "shape", "impl", "layout", "fusion", "attributes", "prop_kind")
_VERBS = {field.name: field.change for field in KERNEL_FIELDS if field.change}
_FIELDS = {name: _VERBS.get(name, f"changed {name}") for name in _ORDER}
# The same for a row of --by, by its first cause.
_GROUP_VERBS = _FIELDS | {
    "op": "changed their main op",
    "kernel": "run other kernels",
    "other-ops": "changed their ops",
    "python-loop": "changed their number of ops",
    "varying-shapes": "differ in how many shapes they get",
    "gradients": "changed whether they record gradients",
    "python": "changed their time in Python code",
    "copies": "changed their copies",
    "layout-copies": "copy data to change its layout",
    "calls": "changed their number of calls",
    "added": "are new",
    "removed": "no longer run",
}


def explain(comparison: Comparison) -> list[str]:
    sentences = [text for change in comparison.changes if (text := _about_the_run(change))]
    if comparison.untimed or comparison.only_waits:
        return sentences
    if not comparison.by and comparison.noun != "kernel":
        return sentences + list(_by_name(comparison))
    causes: dict[str, list[ComparisonRow]] = defaultdict(list)
    known: dict[int, str | None] = {}
    for entry in comparison.entries:
        # Kernels that differ only in size share one list of changes, and so one cause.
        key = id(entry.changes)
        if not entry.changes or key not in known:
            known[key] = _cause(entry)
        if cause := known[key]:
            causes[cause].append(entry)
    sums = {cause: sum(e.difference for e in found) for cause, found in causes.items()}
    moved = {cause: abs(total) for cause, total in sums.items()}
    least = max(_SHARE_OF_TOTAL * comparison.whole, _SHARE_OF_MOVEMENT * sum(moved.values()))
    for cause in sorted(causes, key=moved.__getitem__, reverse=True)[:_MOST_CAUSES]:
        if moved[cause] and moved[cause] >= least:
            size = effect(comparison, sums[cause])
            worded = _about_groups if comparison.by else _sentence
            sentences += filter(None, [worded(comparison, cause, causes[cause], size)])
    return sentences + list(_about_the_rest(comparison))


def _about_the_rest(comparison: Comparison) -> Iterator[str]:
    """Rows that only ran at another speed. If all did, the machine or a setting is the cause."""
    if not comparison.by or comparison.metric.basis is not Basis.TIMED:
        return
    rows = [row for row in comparison.entries if not row.did_other_work]
    least = max(SMALLEST_CHANGE * comparison.whole, abs(comparison.difference) / 4)
    drift, blamed, found = drift_of(rows), comparison.blame and comparison.blame.row, []
    if abs(drift - 1) * sum(row.baseline.total for row in rows) >= least:
        found.append(f"the typical {comparison.noun} takes {ratio(drift)} the time")
    decided = (row for row in rows if row.verdict in DECIDED)
    top = max(decided, key=lambda row: abs(row.difference), default=None)
    if top and top is not blamed and abs(top.difference) >= least:
        found.append(f"{clipped(top.name)} moved most ({effect(comparison, top.difference)})")
    if found:
        is_known = comparison.replicated or comparison.changes or comparison.devices
        doubt = "" if is_known else " That can be noise."
        yield f"Where the work is unchanged, {', and '.join(found)}.{doubt}"


def _about_the_run(change: Change) -> str | None:
    field, old, new = change
    if field == "isa":
        verb = {True: "dropped", False: "rose", None: "changed"}[isa.dropped(str(old), str(new))]
        return f"The ISA {verb} from {old} to {new}."
    if field == "threads":
        return f"The thread count went from {old} to {new}."
    if field == "mkldnn":
        return f"mkldnn (oneDNN) is now switched {new}."
    return f"The library version went from {old} to {new}." if field == "version" else None


def _cause(entry: ComparisonRow) -> str | None:
    one_sided = entry.verdict in ONE_SIDED
    if entry.group:
        return entry.verdict.value if one_sided else entry.cause
    if not (one_sided or entry.changes):
        return entry.verdict.value if entry.verdict in DECIDED else None
    fields = {change.field for change in entry.changes}
    if (one_sided or "calls" in fields) and entry.site and moves_data(entry.site):
        return "data movement"
    was, now = _on_reference(entry.baseline_sites), _on_reference(entry.candidate_sites)
    if was != now and (now or not one_sided):
        return "to reference" if now else "from reference"
    if one_sided:
        return entry.verdict.value
    return next((name for name in (*_FIELDS, "calls") if name in fields), None)


def _on_reference(sites: Sequence[Site]) -> bool:
    return any(isinstance(site, Kernel) and site.is_reference for site in sites)


def _about_groups(
    comparison: Comparison, cause: str, entries: list[ComparisonRow], size: str
) -> str | None:
    if len(entries) > 1:
        is_named = cause in (*_FIELDS, "gradients") and cause != "shape"
        example = _example(entries, cause) if is_named else ""
        rows = counted(len(entries), comparison.noun)
        return f"{rows} {_GROUP_VERBS.get(cause, 'changed')}{example}: {size}."
    (entry,) = entries
    if not entry.group or (comparison.blame and comparison.blame.row is entry):
        return None
    words = {"added": "is new", "removed": "no longer runs"}.get(cause)
    return f"{clipped(entry.name)} {words or entry.group.causes[0].words}: {size}."


def _sentence(comparison: Comparison, cause: str, entries: list[ComparisonRow], size: str) -> str:
    one = len(entries) == 1
    kernels = f"{len(entries):,} {_common_op(entries)}kernel{'' if one else 's'}"
    if cause in _FIELDS:
        return f"{kernels} {_FIELDS[cause]}{_example(entries, cause)}: {size}."
    if cause in ("worse", "better"):
        speed = "slower" if cause == "worse" else "faster"
        doubt = "" if comparison.replicated or comparison.changes else " That can be noise."
        return f"{kernels} ran {speed} with no change in the log: {size}.{doubt}"
    if cause == "data movement":
        what = _call_count(entries, _common_op(entries).strip() or cause)
    elif cause == "calls":
        what = f"{_call_count(entries, 'call')} of {kernels}"
    elif cause in ("added", "removed"):
        new, gone = ("is new", "no longer runs") if one else ("are new", "no longer run")
        what = f"{kernels} {new if cause == 'added' else gone}"
    else:
        verb = "fell to" if cause == "to reference" else "left"
        what = f"{kernels} {verb} a reference implementation{_example(entries, 'impl')}"
    return f"{what}: {size}."


def _common_op(entries: list[ComparisonRow]) -> str:
    ops = {(entry.candidate_sites or entry.baseline_sites)[0].op for entry in entries}
    return f"{ops.pop()} " if len(ops) == 1 else ""


def _call_count(entries: list[ComparisonRow], noun: str) -> str:
    more = round(sum((e.candidate.calls or 0) - (e.baseline.calls or 0) for e in entries))
    if not more:
        return f"Other {noun}s, as many as before"
    return counted(abs(more), f"{'more' if more > 0 else 'fewer'} {noun}")


def _example(entries: list[ComparisonRow], field: str) -> str:
    weights: dict[Change, float] = defaultdict(float)
    for entry in entries:
        for change in entry.changes:
            if change.field == field:
                weights[change] += abs(entry.difference)
    if not weights:
        return ""
    _, old, new = max(weights, key=weights.__getitem__)
    return f" ({'chiefly ' if len(weights) > 1 else ''}{clipped(f'{old} to {new}')})"


def _by_name(comparison: Comparison) -> Iterator[str]:
    """A profile of functions doesn't say what changed in them, only where the difference is."""
    exact = comparison.metric.basis is Basis.SIMULATED
    ranked = sorted(comparison.entries, key=lambda entry: -abs(entry.difference))
    least = _SHARE_OF_MOVEMENT * sum(abs(entry.difference) for entry in ranked)
    if not exact:
        least = max(least, _SHARE_OF_TOTAL * comparison.whole)
        ranked = [e for e in ranked if e.verdict not in (Verdict.SAME, Verdict.INCONCLUSIVE)]
    for entry in ranked[: _MOST_CAUSES - 1]:
        if entry.difference and abs(entry.difference) >= least:
            side = comparison.candidate if entry.difference > 0 else comparison.baseline
            verb = "costs more" if entry.difference > 0 else "costs less"
            if entry.verdict in (Verdict.ADDED, Verdict.REMOVED):
                verb = f"appears only in {side.label}"
            yield f"{clipped(entry.name)} {verb}: {effect(comparison, entry.difference)}."


def effect(comparison: Comparison, difference: float) -> str:
    metric = comparison.metric
    if metric.unit == "ms":
        unit = "ms a step" if comparison.has_steps else "ms"
        text = f"{'+' if difference > 0 else ''}{amount(difference)} {unit}"
    else:
        text = f"{difference:+,.0f} {metric.name}"
    # A share of a difference that may itself be noise, or is mostly cancelled, would mislead.
    real = metric.basis is Basis.SIMULATED or comparison.verdict in (Verdict.WORSE, Verdict.BETTER)
    if (
        real
        and not comparison.waiting
        and comparison.difference
        and 0.005 <= (share := difference / comparison.difference) < 1.005
    ):
        text += f", {share:.0%} of the difference"
    return text
