"""Why a device does less than it could. The figures are those of a mean device."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps

from kernlens.analysis.devices import ranks
from kernlens.analysis.devices.split import COMMUNICATION, LIMITING_SHARE, Split
from kernlens.analysis.findings import wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.run_costs import Rule, RunCosts
from kernlens.analysis.findings.wording import ms
from kernlens.model.devices import Device, Idle, Stake
from kernlens.units import amount, counted

# Each is the least part of the span that is worth a finding.
_SYNC_SHARE, _INPUT_SHARE, _COMMUNICATION_SHARE = 0.05, 0.05, 0.1
_PAGEABLE_SHARE, _FP32_SHARE = 0.01, 0.1
_TINY_KERNEL_MS = 0.05
_ONE_OP = 0.33
"""The part of the idle time from which a single host op is named as its cause."""
_FIRST_TENSOR_CORES, _FIRST_TF32 = 7, 8


def _on_devices(rule: Callable[[RunCosts, Sequence[Device], Split], Finding | None]) -> Rule:
    @wraps(rule)
    def check(costs: RunCosts) -> Finding | None:
        devices = [device for device in costs.run.devices if not device.beside_host]
        return rule(costs, devices, Split.of(devices)) if devices else None

    return check


def _of_span(split: Split, time: float) -> str:
    return f"{ms(time)} ({split.share(time):.0%} of its span)"


def _placed(costs: RunCosts, stakes: Sequence[Stake], time: float, id: str, *told: str) -> Finding:
    kernels, places = wording.by_kernel((one.origin, one.kernel, one.ms) for one in stakes)
    evidence, cause, advice = told
    found = wording.finding(costs, id, kernels, evidence, cause, advice, places=places)
    return found._replace(cost_ms=time)


@_on_devices
def launch_bound(costs: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    if split.share(idle := split.idle_ms(Idle.LAUNCH)) < LIMITING_SHARE:
        return None
    kernels = sum(device.kernels for device in devices)
    mean_ms = sum(device.kernel_ms for device in devices) / max(kernels, 1)
    evidence = (
        f"The device is idle for {_of_span(split, idle)} because the host has not launched its "
        f"next kernel yet. A kernel runs for {amount(1000 * mean_ms)} us on average."
    )
    delays = [stake for device in devices for stake in device.delays]
    by_op: Counter[str] = Counter()
    for stake in delays:
        by_op[stake.kernel.op] += stake.ms / len(devices)  # type: ignore[assignment]
    op, longest = max(by_op.items(), key=lambda item: item[1], default=("", 0))
    delays = [stake for stake in delays if stake.kernel.op == op and longest > _ONE_OP * idle]
    if delays:
        cause = f"For {ms(longest)} of that, the host is in {op}."
        advice = (
            "If that happens only at the start, profile later steps. Otherwise move it out of "
            "the loop, to the device, or to another thread."
        )
    elif mean_ms < _TINY_KERNEL_MS:
        cause = "The host takes longer to launch a kernel than the device takes to run it."
        advice = (
            "Launch fewer, larger kernels: use a larger batch, or CUDA graphs, as with "
            'torch.compile(model, mode="reduce-overhead").'
        )
    else:
        cause = "The host does other work between its launches."
        advice = "Move that work to the device or another thread, or use CUDA graphs."
    if any(device.python_traced for device in devices):
        advice += " Check first without with_stack=True, which itself slows the host."
    return _placed(costs, delays, idle, "launch-bound", evidence, cause, advice)


@_on_devices
def host_sync(costs: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    stakes = [stake for device in devices for stake in device.syncs]
    if split.share(idle := split.idle_ms(Idle.SYNC)) < _SYNC_SHARE or not stakes:
        return None
    worst = max(stakes, key=lambda stake: stake.ms)
    asker = f", called by {worst.origin.host_op}" if worst.origin.host_op else ""
    return _placed(
        costs,
        stakes,
        idle,
        "host-sync",
        f"The device is idle for {_of_span(split, idle)} after the host waited for it, most "
        f"after {worst.kernel.op}{asker}.",
        "A wait empties the device's queue, and the host then has to fill it again.",
        "Keep values on the device: take .item(), .cpu(), .tolist(), print and synchronize() out "
        "of the loop, and copy inputs from pinned memory with non_blocking=True.",
    )


@_on_devices
def input_bound(_: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    if split.share(idle := split.idle_ms(Idle.INPUT)) < _INPUT_SHARE:
        return None
    if any(device.loads_in_process for device in devices):
        cause = "The DataLoader has no workers, so each batch is made while the device waits."
        advice = "Give it num_workers=4 or more, and pin_memory=True."
    else:
        cause = "Batches are made more slowly than the device uses them."
        advice = "Give the loader more workers, or make a sample cheaper to read and decode."
    evidence = f"The device is idle for {_of_span(split, idle)} while the host loads data."
    return Finding("input-bound", idle, evidence, cause, advice, ())


@_on_devices
def exposed_communication(_: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    if split.share(exposed := split.busy[COMMUNICATION]) < _COMMUNICATION_SHARE:
        return None
    whole = sum(device.communication_ms for device in devices) / len(devices)
    advice = (
        "Overlap it with compute or send less: a larger batch for each rank, gradient "
        "accumulation under no_sync(), or gradients in 16 bits."
    )
    if len(devices) == 1:
        advice += " To see whether a rank is late, pass the folder of all their traces."
    return Finding(
        "exposed-communication",
        exposed,
        f"The device only communicates for {_of_span(split, exposed)}. Compute overlaps "
        f"{1 - exposed / max(whole, exposed):.0%} of all communication.",
        "That time is the transfer itself, and any wait for a slower rank.",
        advice,
        (),
    )


@_on_devices
def straggler(_: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    if (found := ranks.straggler(devices)) is None:
        return None
    name = ranks.name_of(found.device, devices)
    extra = [
        f"{ms(one.ms)} more {'idle for' if one.is_idle else 'in'} {one.what}"
        for one in found.excess
    ]
    cause = "Its own time does not differ from theirs, so it was late before the trace began."
    if extra:
        cause = f"Meanwhile it spent {'; '.join(extra)}."
    on_host = not found.excess or found.excess[0].is_idle
    return Finding(
        "straggler",
        found.waited_ms,
        f"The others wait {ms(found.waited_ms)} for {name}, which comes last to {found.last_in} "
        f"of {counted(found.collectives, 'collective')}.",
        cause,
        "Check that rank's host: its data, its cores, and work that only it does, such as logging."
        if on_host
        else "Give the ranks equal work. If they have it, check that device's clock and heat.",
        (),
    )


@_on_devices
def pageable_copy(costs: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    time = sum(device.pageable_ms for device in devices) / len(devices)
    if split.share(time) < _PAGEABLE_SHARE:
        return None
    return _placed(
        costs,
        [stake for device in devices for stake in device.pageable],
        time,
        "pageable-copy",
        f"The device copies to or from pageable memory for {_of_span(split, time)}.",
        "Such a copy goes through a staging buffer, and the host waits for it.",
        "Use pinned memory, as with DataLoader(pin_memory=True), and copy with "
        ".to(device, non_blocking=True).",
    )


@_on_devices
def no_tensor_cores(costs: RunCosts, devices: Sequence[Device], split: Split) -> Finding | None:
    able = [d for d in devices if (d.capability or _FIRST_TF32) >= _FIRST_TENSOR_CORES]
    time = sum(device.plain_fp32_ms for device in able) / len(devices)
    if split.share(time) < _FP32_SHARE:
        return None
    stakes = [stake for device in able for stake in device.plain_fp32]
    advice = "Run the model under torch.autocast, in 16 bits"
    if all((device.capability or 0) >= _FIRST_TF32 for device in able):
        advice += (
            ', or allow TF32 with torch.set_float32_matmul_precision("high") and '
            "torch.backends.cudnn.allow_tf32 = True"
        )
    return _placed(
        costs,
        stakes,
        time,
        "no-tensor-cores",
        f"The device runs fp32 matrix kernels for {_of_span(split, time)}, most in "
        f"{max(stakes, key=lambda stake: stake.ms).kernel.op}.",
        "They do not use the tensor cores, which are several times as fast.",
        f"{advice}. That lowers the precision, so check the results.",
    )


RULES: dict[str, Rule] = {
    "launch-bound": launch_bound,
    "host-sync": host_sync,
    "input-bound": input_bound,
    "exposed-communication": exposed_communication,
    "straggler": straggler,
    "pageable-copy": pageable_copy,
    "no-tensor-cores": no_tensor_cores,
}
