"""Time that a step loses around its ops. For frameworks, whose rows add up to the step."""

from kernlens.analysis.findings import remedies, threads, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts, stake
from kernlens.model.conditions import LOADER
from kernlens.model.sites import Role
from kernlens.model.steps import OUTSIDE, UNTRACED
from kernlens.units import amount


def outside_model(costs: RunCosts) -> Finding | None:
    """A device works on while the host loads, so there only its idle time tells."""
    if costs.drives_device or costs.is_cold:
        return None
    # Ops in no layer may also be a loss or an optimizer, or all that a plain trace has.
    has_layers = any(origin.layer is not None for origin in costs.run.origins)
    with_ops = has_layers and costs.run.steps is not None
    with_ops = with_ops and not (costs.run.conditions.trains or costs.pool_is_starved)
    parts = [
        (origin, kernel, cost.total)
        for origin, kernel, cost in costs.by_origin()
        if kernel.op == OUTSIDE
        or origin.layer_type == LOADER
        or (with_ops and origin.layer is None and kernel.op != UNTRACED)
    ]
    stakes, places = wording.by_kernel(parts)
    if not costs.matters(_without_queueing(costs, stake(stakes)), thresholds.OUTSIDE_SHARE):
        return None
    loading = sum(time for origin, _, time in parts if origin.layer_type == LOADER)
    evidence = f"Work outside the model takes {wording.share(costs, stakes)}."
    cause = "The model waits while its inputs are prepared or its results are used."
    advice = "Move that work out of the loop, cache it, or do it in another thread or process."
    remedy = None
    if 2 * loading > stake(stakes):
        evidence += f" Of that, {wording.ms(loading)} is in the DataLoader."
        cause = "The model waits for its next batch."
        advice = {
            False: "Load in other processes, with DataLoader(num_workers=N), or cache the samples.",
            True: "Its workers can't keep up: add some if cores are free, or cache the samples.",
            None: "Raise the DataLoader's num_workers if cores are free, or cache the samples.",
        }[costs.run.conditions.loader_workers]
        remedy = remedies.LOADER_WORKERS
    return wording.finding(costs, "outside-model", stakes, evidence, cause, advice, remedy, places)


def _without_queueing(costs: RunCosts, outside_ms: float) -> float:
    """Return the least of the time outside the model that was not a wait for a core."""
    cpu_ms = costs.run.conditions.step_cpu_ms or 0
    if cpu_ms >= thresholds.SHORT_STEP_CPU_MS and not costs.pool_is_starved:
        return outside_ms
    queued_ms = (costs.run.conditions.run_queue_share or 0) * costs.whole
    asleep_ms = costs.whole - queued_ms - cpu_ms
    return max(outside_ms - queued_ms, min(outside_ms, asleep_ms))


def cpu_starved(costs: RunCosts) -> Finding | None:
    conditions = costs.run.conditions
    if not costs.run.steps or costs.drives_device:
        return None
    stakes = costs.steady(costs.members(lambda g: g.role in (Role.COMPUTE, Role.DATA_MOVEMENT)))
    in_ops, cpu_ms, queued = stake(stakes), conditions.step_cpu_ms, conditions.run_queue_share
    if in_ops and queued and costs.is_starved:
        lost = min(queued, 1) * costs.whole
        evidence = (
            f"The model's thread was ready to run but had no core for {queued:.0%} of the time."
        )
    elif cpu_ms and in_ops >= thresholds.STARVED_FACTOR * cpu_ms:
        lost = in_ops - cpu_ms
        evidence = (
            f"Ops take {wording.ms(in_ops)} a step, but all threads together got only "
            f"{wording.ms(cpu_ms)} of CPU time."
        )
    else:
        return None
    if lost < thresholds.STAKE_MS:
        return None
    count, cpus = costs.threads, conditions.usable_cpus
    wanted = (count or 1) * costs.run.processes
    effect = "all of its times are too long"
    if (
        cpu_ms
        and count == 1
        and cpu_ms > (1 - thresholds.STARVED_SHARE) * costs.run.steps.median_ms
    ):
        effect = "the loop takes longer than its median step suggests"  # which got through whole
    cause = f"Other programs or a CPU quota take the cores, so {effect}."
    advice, remedy = "Run it on cores that nothing else uses, or raise the quota.", None
    if cpus and wanted > cpus and (count or 1) > 1:
        cause = f"It runs {wanted} threads on {amount(cpus)} usable CPU{'' if cpus == 1 else 's'}."
        advice = f"Set the threads of each process to {max(int(cpus / costs.run.processes), 1)}."
        remedy = remedies.THREADS
    elif (count or 1) > 1:
        advice, remedy = f"{advice} Failing that, use fewer threads.", remedies.THREADS
    scaled = [(kernel, time * lost / in_ops) for kernel, time in stakes]
    return wording.finding(costs, "cpu-starved", scaled, evidence, cause, advice, remedy)


def openmp_runtimes(costs: RunCosts) -> Finding | None:
    """Two runtimes are harmless until both have threads, which then take each other's cores."""
    conditions = costs.run.conditions
    queued = conditions.run_queue_share or 0
    if len(conditions.openmp_runtimes) < 2 or costs.threads == 1:
        return None
    if queued < thresholds.TWO_RUNTIMES_STARVED_SHARE:
        return None
    evidence = (
        f"The process has loaded {' and '.join(conditions.openmp_runtimes)}, and the model's "
        f"thread had no core for {queued:.0%} of the time."
    )
    return threads.two_runtimes(costs.run, min(queued, 1) * costs.whole, evidence)


RULES: dict[str, Rule] = {
    "outside-model": outside_model,
    "cpu-starved": cpu_starved,
    "openmp-runtimes": openmp_runtimes,
}
