"""The causes of slowness that MKL's log shows."""

import re

from kernlens.analysis.findings import instructions, threads, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts
from kernlens.model.costs import Cost
from kernlens.model.sites import Kernel

_FEW_ROWS = 32


def thread_count(costs: RunCosts) -> Finding | None:
    return threads.thread_count(costs, threads.stalled_kernels(costs), "MKL_NUM_THREADS")


def isa_limit(costs: RunCosts) -> Finding | None:
    return instructions.limited_library(costs, ["MKL_ENABLE_INSTRUCTIONS"])


def slow_path(costs: RunCosts) -> Finding | None:
    """MKL's banner names an instruction set only on Intel's processors."""
    if costs.run.version is None or costs.run.isa is not None:
        return None
    stakes = costs.holding(
        lambda group: group.on_cpu and group.multiplies,
        thresholds.MKL_PATH_SHARE,
        _is_large_product,
    )
    if not stakes:
        return None
    return wording.finding(
        costs,
        "mkl-slow-path",
        stakes,
        "MKL's banner names no instruction set, and its large products take "
        f"{wording.share_and_worst(costs, stakes)}.",
        "On processors that are not Intel's, such as AMD's, MKL may not use its fastest kernels.",
        "Time them with another library: oneDNN, OpenBLAS or AOCL-BLIS.",
    )


def _is_large_product(kernel: Kernel, _: Cost) -> bool:
    # With few rows, reading the other factor is what takes the time.
    sizes = [int(size) for size in re.findall(r"\d+", kernel.shape or "")]
    return (kernel.flops or 0) >= thresholds.MKL_PATH_FLOPS and min(sizes, default=0) >= _FEW_ROWS


RULES: dict[str, Rule] = {
    "thread-count": thread_count,
    "isa-limit": isa_limit,
    "mkl-slow-path": slow_path,
}
