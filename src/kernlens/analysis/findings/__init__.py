"""Known causes of slowness that a profile gives evidence for. A healthy one gets none.

A module of rules has `RULES`, a dict from a finding's id to its rule. A library's module is named
by its row in the registry, and a rule there replaces the general rule of the same id.
"""

from collections.abc import Iterator

from kernlens import registry
from kernlens.analysis.findings import denormals, reference, reorders, timing
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts
from kernlens.model.costs import EXEC_TIME, Basis
from kernlens.model.profile import Profile, Run

__all__ = ["Finding", "find"]

_GENERAL = reference.RULES | reorders.RULES | timing.RULES | denormals.RULES


def find(profile: Profile) -> list[Finding]:
    """Return the findings that hold in most launches, the most time at stake first."""
    # Launches differ in speed, so pooling their calls would make steady kernels look unstable.
    by_id: dict[str, list[Finding]] = {}
    for run in profile.runs:
        for finding in filter(None, _in_launch(profile, run)):
            by_id.setdefault(finding.id, []).append(finding)
    launches = len(profile.runs)
    common = [_typical(found, launches) for found in by_id.values() if 2 * len(found) > launches]
    return sorted(common, key=_stake, reverse=True)


def _in_launch(profile: Profile, run: Run) -> Iterator[Finding | None]:
    if profile.metric == EXEC_TIME:
        format = registry.format_named(profile.format)
        costs = RunCosts(format, run)
        if costs.total > 0:
            yield from (rule(costs) for rule in _rules(profile, format).values())
    elif profile.metric.basis is Basis.SAMPLED:
        from kernlens.analysis.findings import samples

        sampled = samples.SampledCosts(run, profile.metric)
        # Samples can fall in any library's functions.
        paths = filter(None, (library.sampled_findings for library in registry.LIBRARIES))
        for module in (samples, *map(registry.module, paths)) if sampled.is_telling else ():
            yield from (rule(sampled) for rule in module.RULES.values())


def _rules(profile: Profile, format: registry.Format) -> dict[str, Rule]:
    rules = dict(_GENERAL)
    library = registry.library_named(format.library)
    if library and library.findings:
        rules |= registry.module(library.findings).RULES
    if any(run.devices for run in profile.runs):
        rules |= registry.module("analysis.devices.findings").RULES
    return rules


def _stake(finding: Finding) -> float:
    return finding.cost_ms or 0


def _typical(found: list[Finding], launches: int) -> Finding:
    finding = sorted(found, key=_stake)[len(found) // 2]
    if launches == 1:
        return finding
    seen = f"Seen in {len(found)} of {launches} launches; these figures are the median one's."
    return finding._replace(evidence=f"{finding.evidence} {seen}")
