"""Time lost to how the processor is used: its threads, its instructions and its data types."""

import math
import re

from kernlens.analysis.findings import thresholds, words
from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.kernels import is_reference
from kernlens.analysis.findings.survey import Family, Member, Stakes, Survey, stake
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.model.sites import Kernel

_ISA_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
_X86 = re.compile(r"Intel|AVX|SSE")
_MODERN = re.compile(r"AVX[- ]?(2|512|10)|AMX|Extensions (2|512)")
_OLD = re.compile(r"S?SSE ?\d|AVX|^Intel 64$")
_WIDE_KERNEL = re.compile(r"avx(2|512|10)")
_SSE_KERNEL = re.compile(r"[:_]sse4")
# AVX10.1 is the newer name of AVX-512 with float16, and includes bfloat16.
_NATIVE = {
    "bf16": re.compile(r"bfloat16|BF16|AVX ?10|AMX"),
    "f16": re.compile(r"(?<!b)float16|FP16|AVX ?10"),
}
_NATIVE_KERNEL = re.compile(r"amx|avx10|core_bf16|fp16|vnni_2")


def thread_count(survey: Survey, waiting: Stakes) -> Finding | None:
    if waiting:
        return _too_many_threads(survey, waiting)
    # A job of several processes with one thread each is surely deliberate.
    return _one_thread(survey) if survey.run.threads == survey.run.processes == 1 else None


def _tuned_on_cpu(family: Family) -> bool:
    return family.on_cpu and not is_reference(family)


def waiting_for_threads(survey: Survey) -> Stakes:
    """A kernel ends when its last thread does, and a thread without a core waits milliseconds."""
    threads = survey.run.threads or 0
    if threads < thresholds.MANY_THREADS:
        return []
    very_many = threads >= thresholds.VERY_MANY_THREADS
    factor = thresholds.STALLED_FACTOR if very_many else thresholds.STALLED_FACTOR_ON_FEWER
    floor_ms, once = thresholds.STALLED_CALL_MS, survey.run.processes
    small_flops = thresholds.SMALL_WORK_MS * thresholds.CORE_FLOPS_PER_MS
    stakes = survey.steady(
        (kernel, cost)
        for kernel, cost in survey.members(_tuned_on_cpu)
        if (kernel.flops or 0) <= small_flops
        and floor_ms <= cost.later.low < math.inf
        and cost.count > once  # a first call also starts the threads
        and _is_stalled(kernel, min(cost.first.low, cost.later.low), factor)
    )
    # Threads that lack cores hold up every kind of kernel. Slow reorders alone have other causes.
    others_ran = survey.time_in(lambda family: family.op != "reorder")
    if others_ran and all(kernel.op == "reorder" for kernel, _ in stakes):
        return []
    return stakes if survey.matters(stake(stakes), thresholds.THREADS_SHARE) else []


def _too_many_threads(survey: Survey, stakes: Stakes) -> Finding:
    threads, once = survey.run.threads, survey.run.processes
    kernel = words.worst(stakes)
    work = f"{kernel.flops:,.0f} operations" if kernel.flops else f"{kernel.bytes_moved:,.0f} bytes"
    each = f" in each of {once} processes" if once > 1 else ""
    variable = "MKL_NUM_THREADS" if survey.format == "mkl" else "OMP_NUM_THREADS"
    if survey.run.runtime in ("threadpool", "TBB"):
        variable = "the framework's thread count"
    return words.finding(
        "thread-count",
        stakes,
        f"On {threads} threads{each}, small kernels take {words.share(survey, stakes)}: "
        f"{words.named(kernel)} needs at least {words.ms(survey.costs[kernel].best or 0)} "
        f"for only {work}.",
        "The time goes to waiting for threads, which are probably more than the free cores.",
        f"Set {variable} to the physical cores, shared out among processes, and lower for a "
        "small model.",
    )


def _is_stalled(kernel: Kernel, best_ms: float, factor: float) -> bool:
    if not kernel.flops and Family.of(kernel).multiplies:
        return False  # the bytes of an RNN say nothing of its work

    def far_slower_than(one_core_ms: float) -> bool:
        slow_ms = max(factor * one_core_ms, thresholds.STALLED_CALL_MS)
        return 0 < one_core_ms <= thresholds.SMALL_WORK_MS and best_ms >= slow_ms

    computing_ms = (kernel.flops or 0) / thresholds.CORE_FLOPS_PER_MS
    if not far_slower_than(
        computing_ms or (kernel.bytes_moved or 0) / thresholds.CORE_BYTES_PER_MS
    ):
        return False
    if not computing_ms or (primitive := primitive_of(kernel)) is None:
        return True
    # A product with one row reads a weight for every two operations, so memory binds it.
    size = 4 * sum(math.prod(dims) for dims in primitive.dims if dims)
    return far_slower_than(max(computing_ms, size / thresholds.CORE_BYTES_PER_MS))


def _is_heavy(member: Member) -> bool:
    kernel, cost = member
    best_ms = min(cost.first.low, cost.later.low, cost.total / max(cost.count, 1))
    for flops, ms in thresholds.HEAVY_CALLS:
        if best_ms >= ms and (kernel.flops or 0) >= flops:
            return True
    return False


def _one_thread(survey: Survey) -> Finding | None:
    stakes = survey.steady(filter(_is_heavy, survey.members(_tuned_on_cpu)))
    if not survey.matters(stake(stakes), thresholds.HEAVY_SHARE):
        return None
    kernel = words.worst(stakes)
    if (survey.run.runtime or "").lower() == "sequential":
        advice = "This build of the library has no threading: if not, use an OpenMP or TBB build."
    elif given := words.setting(survey, "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        advice = f"The run had {given}: if not, raise it to the physical cores."
    else:
        advice = (
            "If not, set OMP_NUM_THREADS or the framework's thread count to the physical cores, "
            "and check the CPU affinity."
        )
    return words.finding(
        "thread-count",
        stakes,
        f"Heavy kernels run on 1 thread, for {words.share(survey, stakes)}: "
        f"{words.named(kernel)} takes {words.ms(survey.costs[kernel].mean or 0)} a call.",
        "More cores would speed them up. Is one thread deliberate?",
        advice,
    )


def isa_limit(survey: Survey) -> Finding | None:
    """The log names no processor, so only a level that no recent one stops at is evidence."""
    isa = survey.run.isa or ""
    share = thresholds.ISA_SHARE
    # A pasted header can be cut after "Intel AVX", so the kernels have a say too.
    wide_ms = survey.time_in(lambda family: _WIDE_KERNEL.search(family.impl or ""))
    if _OLD.search(isa) and not _MODERN.search(isa) and not wide_ms:
        stakes = survey.holding(lambda family: family.on_cpu, share)
        return _held_back(survey, stakes, f"The library stops at {isa}, and CPU kernels take")
    # Beside wider kernels, an op that only moves data may have nothing newer than SSE4.
    on_sse = _multiplies_with_sse if isa or wide_ms else _uses_sse
    if stakes := survey.holding(on_sse, share):
        if not _MODERN.search(isa):
            return _held_back(survey, stakes, "Kernels that stop at SSE4 take")
        return words.finding(
            "isa-limit",
            stakes,
            f"The processor has {isa}, but kernels that stop at SSE4 take "
            f"{words.share(survey, stakes)}, most in {words.named(words.worst(stakes))}.",
            "The wider kernels do not accept this layout or data type.",
            "Let the library choose the layout, or upgrade it.",
        )
    return _missing_amx(survey, isa)


def _uses_sse(family: Family) -> bool:
    return family.on_cpu and bool(_SSE_KERNEL.search(family.impl or ""))


def _multiplies_with_sse(family: Family) -> bool:
    return family.multiplies and _uses_sse(family)


def _held_back(survey: Survey, stakes: Stakes, opening: str) -> Finding | None:
    if not stakes:
        return None
    cause = "Nearly all x86 processors since 2015 have AVX2, so this is probably a limit."
    variable = "MKL_ENABLE_INSTRUCTIONS" if survey.format == "mkl" else "ONEDNN_MAX_CPU_ISA"
    advice = f"Check {variable}, and which CPU flags the virtual machine exposes (lscpu)."
    if given := words.setting(survey, *_ISA_LIMITS):
        cause, advice = f"The run had {given}.", "Unset it."
    evidence = f"{opening} {words.share(survey, stakes)}, most in "
    evidence += f"{words.named(words.worst(stakes))}."
    return words.finding("isa-limit", stakes, evidence, cause, advice)


def _missing_amx(survey: Survey, isa: str) -> Finding | None:
    # AVX-512 got float16 in the Xeon that brought AMX, so one without the other is a hint.
    if "AMX" in isa or not re.search(r"AVX-512 with float16|AVX ?10\.1", isa):
        return None
    stakes = survey.holding(
        lambda family: (
            family.on_cpu
            and family.multiplies
            and _source_type(family) in ("bf16", "s8", "u8")
            and "amx" not in (family.impl or "")
        ),
        thresholds.ISA_SHARE,
    )
    if not stakes:
        return None
    given = words.setting(survey, *_ISA_LIMITS)
    return words.finding(
        "isa-limit",
        stakes,
        f"The library does not list AMX, and kernels that could use it take "
        f"{words.share(survey, stakes)}, most in {words.named(words.worst(stakes))}.",
        "Processors with the instructions that it does list usually have AMX too, so it may be "
        "turned off.",
        f"The run had {given}: unset it."
        if given
        else "AMX needs Linux 5.16 or later. Also check ONEDNN_MAX_CPU_ISA, and whether the "
        "virtual machine exposes amx_tile (lscpu).",
    )


def _source_type(family: Family | Kernel) -> str:
    """Narrow weights with a wide source only save memory traffic: the arithmetic stays wide."""
    if family.dtype is None:  # 0.x prints no types, but names its kernels for them
        return "bf16" if "bf16" in (family.impl or "") else ""
    return family.dtype.partition(":")[0]


def emulated_dtype(survey: Survey) -> Finding | None:
    """Without instructions for a 16-bit type, each product is widened first: slower than f32."""
    isa = survey.run.isa or ""
    if not _X86.search(isa) or survey.format == "mkl":
        return None
    lacking = [name for name, native in _NATIVE.items() if not native.search(isa)]
    stakes = survey.holding(
        lambda family: (
            family.on_cpu
            and family.multiplies
            and _source_type(family) in lacking
            and not _NATIVE_KERNEL.search(family.impl or "")
        ),
        thresholds.EMULATED_SHARE,
    )
    if not stakes:
        return None
    kernel = words.worst(stakes)
    dtype = _source_type(kernel)
    return words.finding(
        "emulated-dtype",
        stakes,
        f"Kernels that compute in {dtype} take {words.share(survey, stakes)}, most in "
        f'{words.named(kernel)}, in {kernel.impl}. The ISA, "{isa}", has no {dtype} instructions.',
        "The library emulates the type, which is slower than f32.",
        f"Use f32 on this machine, or a processor with {dtype} instructions.",
    )
