"""Known causes of slowness that a profile gives evidence for. A healthy one gets none."""

import gc
from collections.abc import Iterator

from kernlens.analysis.findings import hardware, kernels, timing
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Survey
from kernlens.model.costs import EXEC_TIME
from kernlens.model.profile import Profile, Run

__all__ = ["Finding", "find"]


def find(profile: Profile) -> list[Finding]:
    """Return the findings that hold in most launches, the most time at stake first."""
    if profile.metric != EXEC_TIME:
        return []
    # Launches differ in speed, so pooling their calls would make steady kernels look unstable.
    by_id: dict[str, list[Finding]] = {}
    for run in profile.runs:
        for finding in _in_launch(profile.format, run):
            by_id.setdefault(finding.id, []).append(finding)
    launches = len(profile.runs)
    common = [_typical(found, launches) for found in by_id.values() if 2 * len(found) > launches]
    return sorted(common, key=lambda finding: finding.cost_ms, reverse=True)


def _in_launch(format: str, run: Run) -> list[Finding]:
    # The rules make a tuple for each kernel, and no cycle. That many would set off a search for
    # cycles through the whole profile, which takes as long as the rules do.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return list(filter(None, _apply_rules(Survey(format, run))))
    finally:
        if collecting:
            gc.enable()


def _apply_rules(survey: Survey) -> Iterator[Finding | None]:
    if survey.total <= 0:
        return
    yield kernels.reference_fallback(survey)
    waiting = hardware.waiting_for_threads(survey)
    yield hardware.thread_count(survey, waiting)
    yield kernels.reorder_overhead(survey, explained=waiting)
    yield hardware.isa_limit(survey)
    yield hardware.emulated_dtype(survey)
    yield timing.cold_start(survey)
    yield timing.unstable_timing(survey)
    if survey.run.cache_misses:
        from kernlens.analysis.findings import creation

        misses = creation.Misses(survey)
        yield creation.creation_overhead(survey, misses)
        yield creation.shape_churn(survey, misses)


def _typical(found: list[Finding], launches: int) -> Finding:
    finding = sorted(found, key=lambda finding: finding.cost_ms)[len(found) // 2]
    if launches == 1:
        return finding
    seen = f"Seen in {len(found)} of {launches} launches; these figures are the median one's."
    return finding._replace(evidence=f"{finding.evidence} {seen}")
