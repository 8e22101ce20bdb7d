"""Time lost in some calls of a kernel that other calls show to be quick."""

from kernlens.analysis.findings import remedies, spikes, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import KernelGroup, Rule, RunCosts, stake

_OR_DENORMALS = "If the same calls are slow in every step, their data may hold denormal numbers."


def cold_start(costs: RunCosts) -> Finding | None:
    """A first call generates code, starts threads and touches new pages."""
    stakes = costs.cold
    if not stakes or stake(stakes) < thresholds.COLD_SHARE * costs.whole:
        return None
    kernel = wording.worst(stakes)
    cost = costs.kernels[kernel]
    usual, when = spikes.usual_ms(cost), "the first time"
    if not cost.later.count:
        when = "a call in the first block"
    elif spikes.unmarked_first_calls(cost, costs.run.processes):
        usual = cost.later.low
    advice = "Make a warm-up call, and leave it out of timings: "
    if costs.run.conditions.warmed_up or (costs.run.steps and costs.run.steps.warmup):
        advice = "The warm-up that was cut off was not enough: make it longer, with the same sizes."
    elif costs.format.is_log:
        advice += "print a line after it, and pass that line to --delimiter."
    else:
        advice += "start the profiler after it."
    return wording.finding(
        costs,
        "cold-start",
        stakes,
        f"Slow first calls add {wording.share(costs, stakes)}: {wording.named(kernel)} takes "
        f"{wording.ms(cost.first.mean)} {when}, and {wording.ms(usual)} after that.",
        "A first call pays for generating code, starting threads and touching new memory.",
        advice,
    )


def unstable_timing(costs: RunCosts) -> Finding | None:
    """The same work takes the same time, unless its threads have to wait for a core."""
    processes = costs.run.processes
    stakes = [(k, ms) for k, cost in costs.uneven if (ms := spikes.erratic_ms(cost, processes))]
    if not costs.matters(stake(stakes), thresholds.UNSTABLE_SHARE):
        return None
    kernel = wording.worst(stakes)
    later = costs.kernels[kernel].later
    remedy = None
    if not KernelGroup.of(kernel).on_cpu:
        cause = "The device is probably shared, or its clock is changing."
        advice = "Run alone on the device, and check its clock and power limits."
    elif costs.threads == 1:
        cause = f"Its one thread probably competes for a core with other programs. {_OR_DENORMALS}"
        advice = "Run it on a core that nothing else uses."
    else:
        cause = "Its threads probably compete for cores, with each other or with other programs."
        advice = "Use fewer threads in each process, then pin them (OMP_PROC_BIND=close, taskset)."
        remedy = remedies.THREADS
        if wording.setting(costs, "OMP_PROC_BIND", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"):
            advice = "Use fewer threads in each process, on cores that nothing else uses."
        if costs.threads is None:
            cause = (
                f"It probably competes for cores with other threads or programs. {_OR_DENORMALS}"
            )
            advice = "Run it on cores that nothing else uses, with at most one thread for each."
    return wording.finding(
        costs,
        "unstable-timing",
        stakes,
        f"Erratic calls add {wording.share(costs, stakes)}: after its first call, "
        f"{wording.named(kernel)} takes from {wording.ms(later.low)} to {wording.ms(later.high)}, "
        f"and about {spikes.above_fastest(later)[0]:,.0f} of {later.count:,} calls are slow.",
        cause,
        advice,
        remedy,
    )


RULES: dict[str, Rule] = {"cold-start": cold_start, "unstable-timing": unstable_timing}
