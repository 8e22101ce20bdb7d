"""Time lost to the number of threads. For the logs of libraries that say how large a kernel is."""

import math

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import (
    KernelGroup,
    OperandBytes,
    RunCosts,
    Stakes,
    fastest_ms,
)
from kernlens.model.costs import Cost
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel, Role


def thread_count(costs: RunCosts, stalled: Stakes, variable: str) -> Finding | None:
    """`variable` sets the library's number of threads."""
    if costs.is_starved:  # `cpu-starved` has said so, and more threads would find no core
        return None
    if stalled:
        return _too_many_threads(costs, stalled, variable)
    # A job of several processes with one thread each is surely deliberate.
    return _one_thread(costs) if costs.threads == costs.run.processes == 1 else None


def stalled_kernels(costs: RunCosts, operand_bytes: OperandBytes = lambda kernel: 0) -> Stakes:
    """A kernel ends when its last thread does, and a thread without a core waits milliseconds."""
    threads, once = costs.threads, costs.run.processes
    if threads == 1:
        return []
    factor, floor_ms = next(
        (factor, ms) for fewest, factor, ms in thresholds.STALLED if (threads or 0) >= fewest
    )

    def is_stalled(kernel: Kernel, cost: Cost) -> bool:
        # A first call also starts the threads.
        if not floor_ms <= cost.later.low < math.inf or cost.count <= once:
            return False
        if kernel.flops:
            # A product with one row reads a weight for every two operations, so memory binds it.
            computing_ms, size = kernel.flops / thresholds.CORE_FLOPS_PER_MS, operand_bytes(kernel)
        elif KernelGroup.of(kernel).multiplies:
            return False  # the bytes of an RNN say nothing of its work
        else:
            computing_ms, size = 0, kernel.bytes_moved or 0
        one_core_ms = max(computing_ms, size / thresholds.CORE_BYTES_PER_MS)
        slow_ms = max(factor * one_core_ms, floor_ms)
        best_ms = min(cost.first.low, cost.later.low)
        return 0 < one_core_ms <= thresholds.SMALL_WORK_MS and best_ms >= slow_ms

    stakes = costs.holding(lambda group: group.tuned_on_cpu, thresholds.THREADS_SHARE, is_stalled)
    # Threads that lack cores hold up every kind of kernel. Slow reorders alone have other causes.
    others_ran = costs.time_in(lambda group: group.role is not Role.DATA_MOVEMENT)
    if others_ran and all(kernel.role is Role.DATA_MOVEMENT for kernel, _ in stakes):
        return []
    return stakes


def waiting_advice(run: Run) -> str:
    """What else to try when threads wait for each other, short of what the run already does."""
    tries = []
    if not waits_passively(run):
        tries.append("try OMP_WAIT_POLICY=PASSIVE")
    if len(run.conditions.openmp_runtimes) != 1:
        tries.append("check that only one OpenMP runtime is loaded (libgomp, libiomp5, libomp)")
    return f"Also {', and '.join(tries)}." if tries else ""


def waits_passively(run: Run) -> bool:
    return run.environment.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE"


def two_runtimes(
    run: Run, cost_ms: float | None, evidence: str, sites: tuple[str, ...] = ()
) -> Finding:
    advice = "Load one runtime: take the libraries from one source, or preload it with LD_PRELOAD."
    if not (passive := waits_passively(run)):
        advice += " Failing that, set OMP_WAIT_POLICY=PASSIVE."
    return Finding(
        "openmp-runtimes",
        cost_ms,
        evidence,
        "Each OpenMP runtime has its own threads, and those of one spin on the cores that the "
        "other needs.",
        advice,
        sites,
        remedy=None if passive else remedies.OMP_PASSIVE,
    )


def _too_many_threads(costs: RunCosts, stakes: Stakes, variable: str) -> Finding:
    threads, once = costs.threads, costs.run.processes
    kernel = wording.worst(stakes)
    work = f"{kernel.flops:,.0f} operations" if kernel.flops else f"{kernel.bytes_moved:,.0f} bytes"
    each = f" in each of {once} processes" if once > 1 else ""
    opening = f"On {threads} threads{each}, small" if threads else "Small"
    unknown = "" if threads else " The log does not say how many threads there are."
    openmp = costs.run.runtime not in ("threadpool", "TBB")
    advice = (
        f"Set {variable if openmp else 'the thread count in the framework'} to the physical "
        "cores that are free, shared out among processes, and lower for a small model."
    )
    return wording.finding(
        costs,
        "thread-count",
        stakes,
        f"{opening} kernels take {wording.share(costs, stakes)}: {wording.named(kernel)} needs at "
        f"least {wording.ms(fastest_ms(costs.kernels[kernel]))} for only {work}.{unknown}",
        "The time goes to waiting for threads, which are probably more than the free cores.",
        f"{advice} {waiting_advice(costs.run)}".rstrip() if openmp else advice,
        remedies.THREADS,
    )


def _is_heavy(kernel: Kernel, cost: Cost) -> bool:
    best_ms = fastest_ms(cost)
    return any(best_ms >= ms and (kernel.flops or 0) >= n for n, ms in thresholds.HEAVY_CALLS)


def _one_thread(costs: RunCosts) -> Finding | None:
    if (costs.run.conditions.usable_cpus or 2) < 2:
        return None
    stakes = costs.holding(lambda group: group.tuned_on_cpu, thresholds.HEAVY_SHARE, _is_heavy)
    if not stakes:
        return None
    kernel = wording.worst(stakes)
    if (costs.run.runtime or "").lower() == "sequential":
        advice = "This build of the library has no threading: if not, use an OpenMP or TBB build."
    elif given := wording.setting(costs, "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        advice = f"The run had {given}: if not, raise it to the physical cores."
    else:
        advice = (
            "If not, set OMP_NUM_THREADS or the framework's thread count to the physical cores, "
            "and check the CPU affinity."
        )
    return wording.finding(
        costs,
        "thread-count",
        stakes,
        f"Heavy kernels run on 1 thread, for {wording.share(costs, stakes)}: "
        f"{wording.named(kernel)} takes {wording.ms(costs.kernels[kernel].mean or 0)} a call.",
        "More cores would speed them up. Is one thread deliberate?",
        advice,
        remedies.THREADS,
    )
