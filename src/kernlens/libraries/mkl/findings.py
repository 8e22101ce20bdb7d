"""The causes of slowness that MKL's log shows."""

import math
import re

from kernlens.analysis.findings import instructions, threads, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts, Stakes, fastest_ms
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
    if not stakes or costs.is_starved:
        return None
    # A pasted log has only its banner. Of a run that we watched, we can ask for more.
    watched = costs.run.machine or costs.run.steps
    if watched and not (_has_avx512(costs) or _is_slow(costs, stakes)):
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


def _has_avx512(costs: RunCosts) -> bool:
    """On other makers' processors MKL stops at AVX2, which loses nothing if they do too."""
    from kernlens import machine

    return costs.run.machine == machine.identity() and "avx512f" in machine.cpu_flags().split()


def _is_slow(costs: RunCosts, stakes: Stakes) -> bool:
    rates = [(k.flops or 0) / ms for k, _ in stakes if (ms := fastest_ms(costs.kernels[k]))]
    return max(rates, default=math.inf) < thresholds.CORE_FLOPS_PER_MS


def _is_large_product(kernel: Kernel, _: Cost) -> bool:
    # With few rows, reading the other factor is what takes the time.
    sizes = [int(size) for size in re.findall(r"\d+", kernel.shape or "")]
    return (kernel.flops or 0) >= thresholds.MKL_PATH_FLOPS and min(sizes, default=0) >= _FEW_ROWS


RULES: dict[str, Rule] = {
    "thread-count": thread_count,
    "isa-limit": isa_limit,
    "mkl-slow-path": slow_path,
}
