"""What the name of a device's kernel, copy or call says about it."""

import re
from functools import lru_cache
from typing import Any

from kernlens.model.sites import Kernel, Role
from kernlens.model.symbols import demangled
from kernlens.readers.timeline.builder import Label, Trait

DEVICE = "gpu"
WAITING_CALLS = (
    r"(cuda|cu|hip|mtia|xpu|ze|ur)\w*(Synchronize|EventWait|QueueFinish)\w*|synchronize\w*"
)

_COMMUNICATES = re.compile(
    r"[nr]ccl|mscc?l|oneccl|nvshmem|rocshmem|deep_ep::|cross_device_reduce"
    r"|(one|two)_?shot_?all_?reduce|multimem_all_",
    re.IGNORECASE,
)
_MOVES = re.compile(r"__amd_rocclr_(copy|fill)|[Mm]em(cpy|set)")
_PLAIN_FP32 = re.compile(
    r"(?<![a-z])s(gemm|cudnn)|f32f32_f32f32_f32\w*ffma|(dgrad|dgrad2d_alg1_1|wgrad_alg\d)"
    r"(_engine)?(_NHWC)?<float"
)
_BEFORE_TENSOR_CORES = re.compile(r"maxwell|kepler|fermi")
# These run whatever their template is given, so that is part of their name.
_LAUNCHERS = re.compile(
    r"(^|::)([Kk]ernel\d?|device_kernel|kentry|\w*elementwise_kernel\w*|reduce_kernel"
    r"|multi_tensor_apply_kernel)$"
)
_LAST_PART = re.compile(r"\b[A-Za-z_]\w*\b(?!::)")
_SAYS_NOTHING = re.compile(
    r"void|const|unsigned|signed|bool|true|false|char|short|int|long|float|double|complex|operator"
    r"|lambda|instance|T\d+|_*(nv_)?[Hh]alf(_t)?|_*(nv_|hip_)?[Bb][Ff]loat16(_t)?|Float8\w*"
    r"|[Aa]rray|tuple|[AB]?(Un|Bin)aryFunctor|gpu_\w*kernel\w*|\w*OffsetCalculator|\w+Cast|ReduceOp"
    r"|func_wrapper_t|Tensor\w+|Scalar|enable_\w+|__nv_\w+|OpaqueType"
)


def device_kernel(name: str, grid: list[Any], block: list[Any], *, copy: bool = False) -> Kernel:
    """Name device work by its function, without the return type, templates and arguments."""
    op = name if copy else short_name(name)
    sizes = ("x".join(map(str, dims)) for dims in (grid, block))
    shape = "grid {} block {}".format(*sizes) if grid else None
    role = Role.DATA_MOVEMENT if copy or _MOVES.match(op) else Role.COMPUTE
    if not copy and _COMMUNICATES.search(op):
        role = Role.COMMUNICATION
    impl = name if name != op else None
    return Kernel(f"{DEVICE} {name} {shape}", op, shape=shape, impl=impl, device=DEVICE, role=role)


def device_label(
    name: str, grid: list[Any], block: list[Any], *, copy: bool = False, group: str = ""
) -> Label:
    traits = Trait.COPY if copy else Trait.KERNEL
    if copy and "Pageable" in name:
        traits |= Trait.PAGEABLE
    if _PLAIN_FP32.search(name) and not _BEFORE_TENSOR_CORES.search(name):
        traits |= Trait.PLAIN_FP32
    kernel = device_kernel(name, grid, block, copy=copy)
    return Label(kernel.op, kernel, traits, group=group)


def call_label(name: str) -> Label:
    """Name a call into a device's runtime or driver."""
    role = Role.DATA_MOVEMENT if re.search(r"Mem(cpy|set)", name) else Role.COMPUTE
    traits = Trait.CALL
    if "GraphLaunch" in name:
        traits |= Trait.GRAPH
    if "StreamWaitEvent" in name:
        traits |= Trait.STREAM_WAIT
    role = Role.WAITING if re.fullmatch(WAITING_CALLS, name) else role
    return Label(name, Kernel(name, name, device="cpu", role=role), traits)


@lru_cache(maxsize=1 << 12)  # one name comes with many grids
def short_name(name: str) -> str:
    text = re.sub(r"( \(\.kd\)| \[clone \.kd\]|\.kd)$", "", name)
    if text.startswith("_Z"):
        text = demangled(text) or text
    text = text.replace("(anonymous namespace)::", "").replace("<unnamed>::", "")
    function, template = _function(text)
    if template and _LAUNCHERS.search(function):
        words = (word for word in _LAST_PART.findall(template) if not _SAYS_NOTHING.fullmatch(word))
        if told := list(dict.fromkeys(words))[:2]:
            return f"{function}<{', '.join(told)}>"
    return function or name


def _function(text: str) -> tuple[str, str]:
    """Return a signature's function and its template arguments."""
    depth = start = opened = 0
    function, template = None, ""
    for mark in re.finditer(r"[<>]|(?<! )\(| ", text):
        sign, at = mark[0], mark.start()
        if sign == "<":
            opened, depth = opened if depth else at, depth + 1
        elif sign == ">" and depth:
            depth -= 1
            if not depth and function is None:
                function, template = text[start:opened], text[opened:at]
        elif sign == "(" and not depth:
            return (text[start:at] if function is None else function), template
        elif sign == " " and not depth and (function is not None or text[:at] == "void"):
            start, function, template = at + 1, None, ""  # that was the return type
    return (text[start:].partition("<")[0] if function is None else function), template
