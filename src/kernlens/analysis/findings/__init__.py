"""Known causes of slowness that a profile gives evidence for. A healthy one gets none."""

from dataclasses import replace
from statistics import median_low

from kernlens.analysis.findings import creation, hardware, kernels, timing
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Survey
from kernlens.profile import EXEC_TIME, Profile

__all__ = ["Finding", "find"]

_RULES = (
    kernels.reference_fallback,
    kernels.reorder_overhead,
    hardware.thread_count,
    hardware.isa_limit,
    hardware.emulated_dtype,
    creation.creation_overhead,
    creation.shape_churn,
    timing.cold_start,
    timing.unstable_timing,
)


def find(profile: Profile) -> list[Finding]:
    """Return the findings that hold in most launches, the most time at stake first."""
    if profile.metric != EXEC_TIME:
        return []
    # Launches differ in speed, so pooling their calls would make steady kernels look unstable.
    by_id: dict[str, list[Finding]] = {}
    for launch in profile.launches:
        survey = Survey(profile.format, launch)
        for rule in _RULES if survey.total > 0 else ():
            if finding := rule(survey):
                by_id.setdefault(finding.id, []).append(finding)
    launches = len(profile.launches)
    common = [_typical(found, launches) for found in by_id.values() if 2 * len(found) > launches]
    return sorted(common, key=lambda finding: finding.cost_ms, reverse=True)


def _typical(found: list[Finding], launches: int) -> Finding:
    middle = median_low(finding.cost_ms for finding in found)
    finding = next(finding for finding in found if finding.cost_ms == middle)
    if launches == 1:
        return finding
    seen = f"Seen in {len(found)} of {launches} launches; these figures are the median one's."
    return replace(finding, evidence=f"{finding.evidence} {seen}")
