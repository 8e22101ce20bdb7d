"""Time lost to old x86 instructions. For the logs of libraries that name the ones they use."""

from collections.abc import Sequence

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import RunCosts, Stakes
from kernlens.model import isa


def stops_before_avx2(costs: RunCosts) -> bool:
    """A log names no processor, so only a level that no recent one stops at is evidence."""
    return isa.Level.NOT_X86 < isa.parse(costs.run.isa).level < isa.Level.AVX2


def limited_library(costs: RunCosts, variables: Sequence[str]) -> Finding | None:
    """`variables` limit the library's instructions; the usual one comes first."""
    if not stops_before_avx2(costs):
        return None
    stakes = costs.holding(lambda group: group.on_cpu, thresholds.ISA_SHARE)
    opening = f"The library stops at {costs.run.isa}, and CPU kernels take"
    return held_back(costs, stakes, opening, variables) if stakes else None


def held_back(costs: RunCosts, stakes: Stakes, opening: str, variables: Sequence[str]) -> Finding:
    cause = "Nearly all x86 processors since 2015 have AVX2, so this is probably a limit."
    advice = f"Check {variables[0]}, and which CPU flags the virtual machine exposes (lscpu)."
    if given := wording.setting(costs, *variables):
        cause, advice = f"The run had {given}.", "Unset it."
    evidence = f"{opening} {wording.share_and_worst(costs, stakes)}."
    remedy = remedies.ISA if given else None
    return wording.finding(costs, "isa-limit", stakes, evidence, cause, advice, remedy)
