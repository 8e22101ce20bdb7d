"""A few sentences on what accounts for a difference. Each row counts towards one cause."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernlens.analysis.compare.comparison import Change, Comparison, ComparisonRow
from kernlens.analysis.significance import Verdict
from kernlens.model import isa
from kernlens.model.costs import Basis
from kernlens.model.sites import Kernel, Site
from kernlens.units import amount

_MOST_CAUSES = 4
_LONGEST_NAME = 120
# A cause is named if it moves this much of the total, and this much of all that moved.
_SHARE_OF_TOTAL, _SHARE_OF_MOVEMENT = 0.01, 0.05
# In the order in which they claim a row: a new type or layout brings a new implementation along.
_FIELDS = {
    "device": "moved to another device",
    "dtype": "changed data type",
    "impl": "changed implementation",
    "layout": "changed layout",
    "fusion": "changed fusion",
    "attributes": "changed attributes",
    "prop_kind": "changed prop kind",
}


def explain(comparison: Comparison) -> list[str]:
    sentences = [text for change in comparison.changes if (text := _about_the_run(change))]
    if comparison.noun != "kernel":
        return sentences + list(_by_name(comparison))
    causes: dict[str, list[ComparisonRow]] = {}
    for entry in comparison.entries:
        if cause := _cause(entry):
            causes.setdefault(cause, []).append(entry)
    moved = {cause: abs(sum(e.difference for e in found)) for cause, found in causes.items()}
    least = max(_SHARE_OF_TOTAL * _whole(comparison), _SHARE_OF_MOVEMENT * sum(moved.values()))
    for cause in sorted(causes, key=moved.__getitem__, reverse=True)[:_MOST_CAUSES]:
        if moved[cause] and moved[cause] >= least:
            sentences.append(_sentence(comparison, cause, causes[cause]))
    return sentences


def _about_the_run(change: Change) -> str | None:
    field, old, new = change
    if field == "isa":
        verb = {True: "dropped", False: "rose", None: "changed"}[isa.dropped(str(old), str(new))]
        return f"The ISA {verb} from {old} to {new}."
    if field == "threads":
        return f"The thread count went from {old} to {new}."
    return f"The library version went from {old} to {new}." if field == "version" else None


def _cause(entry: ComparisonRow) -> str | None:
    fields = {change.field for change in entry.changes}
    one_sided = entry.verdict in (Verdict.ADDED, Verdict.REMOVED)
    if entry.name == "reorder" and (one_sided or "calls" in fields):
        return "reorders"
    was, now = _on_reference(entry.baseline_sites), _on_reference(entry.candidate_sites)
    if was != now and (now or not one_sided):
        return "to reference" if now else "from reference"
    if one_sided:
        return entry.verdict.value
    if claimed := next((name for name in (*_FIELDS, "calls") if name in fields), None):
        return claimed
    if entry.verdict in (Verdict.WORSE, Verdict.BETTER) and not fields:
        return entry.verdict.value
    return None


def _on_reference(sites: Sequence[Site]) -> bool:
    kernels = (site for site in sites if isinstance(site, Kernel) and "ref" in (site.impl or ""))
    return any(map(_is_reference, kernels))


def _is_reference(kernel: Kernel) -> bool:
    from kernlens.analysis.findings.kernels import is_reference
    from kernlens.analysis.findings.survey import Family

    return is_reference(Family.of(kernel))


def _sentence(comparison: Comparison, cause: str, entries: list[ComparisonRow]) -> str:
    one = len(entries) == 1
    kernels = f"{len(entries):,} {_common_op(entries)}kernel{'' if one else 's'}"
    effect = _effect(comparison, sum(entry.difference for entry in entries))
    if cause in _FIELDS:
        return f"{kernels} {_FIELDS[cause]}{_example(entries, cause)}: {effect}."
    if cause in ("worse", "better"):
        speed = "slower" if cause == "worse" else "faster"
        doubt = "" if comparison.replicated or comparison.changes else " That can be noise."
        return f"{kernels} ran {speed} with no change in the log: {effect}.{doubt}"
    what = {
        "reorders": _call_count(entries, "reorder"),
        "calls": f"{_call_count(entries, 'call')} of {kernels}",
        "to reference": f"{kernels} fell to a reference implementation{_example(entries, 'impl')}",
        "from reference": f"{kernels} left a reference implementation{_example(entries, 'impl')}",
        "added": f"{kernels} {'is' if one else 'are'} new",
        "removed": f"{kernels} no longer {'runs' if one else 'run'}",
    }[cause]
    return f"{what}: {effect}."


def _common_op(entries: list[ComparisonRow]) -> str:
    ops = {entry.name for entry in entries}
    return f"{ops.pop()} " if len(ops) == 1 else ""


def _call_count(entries: list[ComparisonRow], noun: str) -> str:
    more = round(sum((e.candidate.calls or 0) - (e.baseline.calls or 0) for e in entries))
    if not more:
        return f"Other {noun}s, as many as before"
    return f"{abs(more):,} {'more' if more > 0 else 'fewer'} {noun}{'s' * (abs(more) > 1)}"


def _example(entries: list[ComparisonRow], field: str) -> str:
    weights: Counter[str] = Counter()
    for entry in entries:
        for change in entry.changes:
            if change.field == field:
                weights[f"{change.baseline} to {change.candidate}"] += round(
                    1e6 * abs(entry.difference)
                )
    if not weights:
        return ""
    return f" ({'chiefly ' * (len(weights) > 1)}{weights.most_common(1)[0][0]})"


def _by_name(comparison: Comparison) -> Iterator[str]:
    """A profile of functions doesn't say what changed in them, only where the difference is."""
    exact = comparison.metric.basis is Basis.SIMULATED
    ranked = sorted(comparison.entries, key=lambda entry: -abs(entry.difference))
    least = _SHARE_OF_MOVEMENT * sum(abs(entry.difference) for entry in ranked)
    if not exact:
        least = max(least, _SHARE_OF_TOTAL * _whole(comparison))
        ranked = [e for e in ranked if e.verdict not in (Verdict.SAME, Verdict.INCONCLUSIVE)]
    for entry in ranked[: _MOST_CAUSES - 1]:
        if entry.difference and abs(entry.difference) >= least:
            side = comparison.candidate if entry.difference > 0 else comparison.baseline
            verb = "costs more" if entry.difference > 0 else "costs less"
            if entry.verdict in (Verdict.ADDED, Verdict.REMOVED):
                verb = f"appears only in {side.label}"
            yield f"{_short(entry.name)} {verb}: {_effect(comparison, entry.difference)}."


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def _effect(comparison: Comparison, difference: float) -> str:
    metric = comparison.metric
    if metric.unit == "ms":
        text = f"{'+' * (difference > 0)}{amount(difference)} ms"
    else:
        text = f"{difference:+,.0f} {metric.name}"
    # A share of a difference that may itself be noise, or is mostly cancelled, would mislead.
    real = metric.basis is Basis.SIMULATED or comparison.verdict in (Verdict.WORSE, Verdict.BETTER)
    if (
        real
        and comparison.difference
        and 0.005 <= (share := difference / comparison.difference) < 1.005
    ):
        text += f", {share:.0%} of the difference"
    return text


def _whole(comparison: Comparison) -> float:
    return max(comparison.baseline.total, comparison.candidate.total)
