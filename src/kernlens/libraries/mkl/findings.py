"""The causes of slowness that MKL's log shows."""

from kernlens.analysis.findings import instructions, threads
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts


def thread_count(costs: RunCosts) -> Finding | None:
    return threads.thread_count(costs, threads.stalled_kernels(costs), "MKL_NUM_THREADS")


def isa_limit(costs: RunCosts) -> Finding | None:
    return instructions.limited_library(costs, ["MKL_ENABLE_INSTRUCTIONS"])


RULES: dict[str, Rule] = {"thread-count": thread_count, "isa-limit": isa_limit}
