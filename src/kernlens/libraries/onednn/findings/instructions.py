"""Time lost to the instructions that oneDNN uses, as its header and its kernels' names tell."""

import re

from kernlens.analysis.findings import remedies, thresholds, wording
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.instructions import held_back, limited_library, stops_before_avx2
from kernlens.analysis.findings.run_costs import KernelGroup, RunCosts
from kernlens.model.isa import Level, parse
from kernlens.model.sites import Kernel

_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
_WIDE_KERNEL = re.compile(r"avx(2|512|10)")
_SSE_KERNEL = re.compile(r"[:_]sse4")
_NATIVE_KERNEL = re.compile(r"amx|avx10|core_bf16|fp16|vnni_2")


def isa_limit(costs: RunCosts) -> Finding | None:
    header = costs.run.isa
    # A pasted header can be cut after "Intel AVX", so the kernels have a say too.
    wide_ms = costs.time_in(lambda group: _WIDE_KERNEL.search(group.impl or ""))
    if stops_before_avx2(costs) and not wide_ms:
        return limited_library(costs, _LIMITS)
    # Beside wider kernels, an op that only moves data may have nothing newer than SSE4.
    on_sse = _multiplies_with_sse if header or wide_ms else _uses_sse
    if not (stakes := costs.holding(on_sse, thresholds.ISA_SHARE)):
        return _missing_amx(costs)
    if parse(header).level < Level.AVX2:
        return held_back(costs, stakes, "Kernels that stop at SSE4 take", _LIMITS)
    return wording.finding(
        costs,
        "isa-limit",
        stakes,
        f"The processor has {header}, but kernels that stop at SSE4 take "
        f"{wording.share_and_worst(costs, stakes)}.",
        "The wider kernels do not accept this layout or data type.",
        "Let the library choose the layout, or upgrade it.",
    )


def _uses_sse(group: KernelGroup) -> bool:
    return group.on_cpu and bool(_SSE_KERNEL.search(group.impl or ""))


def _multiplies_with_sse(group: KernelGroup) -> bool:
    return group.multiplies and _uses_sse(group)


def _missing_amx(costs: RunCosts) -> Finding | None:
    # AVX-512 got float16 in the Xeon that brought AMX, so one without the other is a hint.
    isa = parse(costs.run.isa)
    if isa.level is not Level.AVX512 or "f16" not in isa.vectors or "avx10.2" in isa.vectors:
        return None
    stakes = costs.holding(
        lambda group: (
            group.on_cpu
            and group.multiplies
            and _source_type(group) in ("bf16", "s8", "u8")
            and "amx" not in (group.impl or "")
        ),
        thresholds.ISA_SHARE,
    )
    if not stakes:
        return None
    given = wording.setting(costs, *_LIMITS)
    return wording.finding(
        costs,
        "isa-limit",
        stakes,
        "The library does not list AMX, and kernels that could use it take "
        f"{wording.share_and_worst(costs, stakes)}.",
        "Processors with the instructions that it does list usually have AMX too, so it may be "
        "turned off.",
        f"The run had {given}: unset it."
        if given
        else "AMX needs Linux 5.16 or later. Also check ONEDNN_MAX_CPU_ISA, and whether the "
        "virtual machine exposes amx_tile (lscpu).",
        remedies.ISA if given else None,
    )


def _source_type(group: KernelGroup | Kernel) -> str:
    """Narrow weights with a wide source only save memory traffic: the arithmetic stays wide."""
    if group.dtype is None:  # 0.x prints no types, but names its kernels for them
        return "bf16" if "bf16" in (group.impl or "") else ""
    return group.dtype.partition(":")[0]


def emulated_dtype(costs: RunCosts) -> Finding | None:
    """Without instructions for a 16-bit type, each product is widened first: slower than f32."""
    isa = parse(costs.run.isa)
    if isa.level is Level.NOT_X86:
        return None
    lacking = [name for name in ("bf16", "f16") if not isa.computes_in(name)]
    stakes = costs.holding(
        lambda group: (
            group.on_cpu
            and group.multiplies
            and _source_type(group) in lacking
            and not _NATIVE_KERNEL.search(group.impl or "")
        ),
        thresholds.EMULATED_SHARE,
    )
    if not stakes:
        return None
    kernel = wording.worst(stakes)
    dtype = _source_type(kernel)
    advice = f"Use f32 on this machine, or a processor with {dtype} instructions."
    if given := wording.setting(costs, *_LIMITS):
        advice = f"The run had {given}: unset it, or use f32."
    return wording.finding(
        costs,
        "emulated-dtype",
        stakes,
        f"Kernels that compute in {dtype} take {wording.share_and_worst(costs, stakes)}, in "
        f'{kernel.impl}. The ISA, "{costs.run.isa}", has no {dtype} instructions.',
        "The library emulates the type, which is slower than f32.",
        advice,
        remedies.ISA if given else None,
    )
