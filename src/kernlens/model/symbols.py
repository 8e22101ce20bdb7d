"""From a symbol as a profiler prints it to a Function: named, merged and classified."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernlens.model.sites import Function
from kernlens.model.symbol_rules import Role, Verdict, judge

UNKNOWN = "[unknown]"
JIT_LIBRARY = "[jit]"

_LONGEST_SYMBOL = 4096
_UNRESOLVED = re.compile(r"\[unknown\]|\?\?\??|<Unknown>|<static>@0x[0-9a-f]+|")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
_PERF_MAP = re.compile(r"perf-\d+\.map|jitted-\d+-\d+\.so|\[JIT\] tid \d+")
# A compiler names its specialised copies of a function `f.isra.0` or `f.cold`, and a library
# built for several CPUs adds `_hsw`, even to a mangled name. They stack in any order.
_CLONE = (
    r"\.(?:isra|constprop|part|cold|lto_priv|llvm|localalias|_omp_fn|clone|specialized|__uniq"
    r"|omp_outlined|default|arch_[\w-]+|avx\w*|sse\w*)(?:\.\d+)*"
)
_CPU = (
    r"_(?:hsw|skx|icx|spr|x64|(?i:sandybridge|haswell|skylakex|icelake|cooperlake|alderlake"
    r"|sapphirerapids|nehalem|prescott|neoverse[nv]\d)|ZEN)"
)
_SUFFIX = re.compile(rf"(?<=.)(?:{_CLONE}|{_CPU}|@@?[A-Z][\w.]*| \[clone [^]]*\])$")
# Elsewhere `dot_avx2` and `dot_sse42` may be the very two things that the user is comparing.
_ISA = re.compile(r"_(?:avx(?:2|512\w*|_?vnni)?|s?sse\d*|fma|amx|neon|sve2?)$")
_ISA_FAMILIES = ("ggml_", "qconv_", "qmatmul_", "roi_align", "rel_pos_bias", "nms_")
_BACK_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,3}_|B[0-9a-zA-Z]{0,3}_")
_MOST_BACK_REFERENCES = 36
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_TOKEN = re.compile(
    r"\(anonymous namespace\)|\boperator(?:\(\)|\[\]|<=>|<<=? ?|>>=?|->\*?|[<>]=? ?| [\w ]+)"
    r"|->| (?:const|volatile|&&?)(?!\w)|[^<>(){} o-]+|.",
    re.DOTALL,
)


class Frame(NamedTuple):
    function: Function
    role: Role


def function_of(
    symbol: str,
    library: str | None = None,
    file: str | None = None,
    patterns: Sequence[re.Pattern[str]] = (),
) -> Function:
    """Return the function that a symbol belongs to. It is slow, so cache the result."""
    return frame_of(symbol, library, file, patterns).function


def frame_of(
    symbol: str,
    library: str | None = None,
    file: str | None = None,
    patterns: Sequence[re.Pattern[str]] = (),
) -> Frame:
    library = _library_name(library)
    symbol = symbol.strip()[:_LONGEST_SYMBOL]
    if _UNRESOLVED.fullmatch(symbol):
        name = f"{UNKNOWN} ({library})" if library else UNKNOWN
    elif _ADDRESS.fullmatch(symbol):
        name = f"{symbol} ({library})" if library else symbol
    else:
        name = plain_name(symbol)
    verdict = _with_user_patterns(judge(name, library), (name, symbol), patterns)
    return Frame(Function(name, library, file, verdict.kind, verdict.op), verdict.role)


def charged(leaf: Frame, callers: Iterable[Frame]) -> Function:
    """Return the site that pays for a sample, given its callers from the innermost outwards."""
    if leaf.role not in (Role.ROUTINE, Role.HELPER):
        return leaf.function
    routine = leaf.function if leaf.role is Role.ROUTINE else None
    for function, role in callers:
        if role is Role.OP:
            return replace(leaf.function, kind="kernel", op=function.op)
        if role is Role.CHORE and routine is None:
            return replace(leaf.function, op=function.op)
        if role in (Role.CHORE, Role.BOUNDARY):
            break
        if role is Role.ROUTINE and (routine is None or routine.op is None):
            routine = function
    return replace(leaf.function, kind="kernel", op=routine.op) if routine else leaf.function


def plain_name(symbol: str) -> str:
    """Demangle a symbol, and cut its return type, its arguments and the marks of a copy."""
    name = symbol
    while (shorter := _SUFFIX.sub("", name)) != name:
        name = shorter
    if name.startswith(("_Z", "__Z", "_R")):
        name = demangled(name) or demangled(_ISA.sub("", name)) or name
    if "(" in name or " " in name:
        name = _without_signature(name) or name
    name = _RUST_HASH.sub("", name) or name
    return _ISA.sub("", name) if name.startswith(_ISA_FAMILIES) else name


def demangled(symbol: str) -> str | None:
    # Each back-reference can double the name, so a hundred could fill any memory.
    if len(_BACK_REFERENCE.findall(symbol)) > _MOST_BACK_REFERENCES:
        return None
    import pycxxfilt

    try:
        name: str | None = pycxxfilt.demangle(symbol)
    except ValueError:
        return None
    return name and name[:_LONGEST_SYMBOL]


def _without_signature(name: str) -> str:
    kept: list[str] = []
    depth = start = 0
    in_arguments = False
    for token in _TOKEN.findall(name):
        if depth == 0:
            # Not the brackets of Go's `main.(*T).f`, nor Valgrind's `(below main)`.
            in_arguments = token == "(" and bool(kept) and kept[-1][-1] not in ". "
            if token == " " and kept and not any("{" in part for part in kept[start:]):
                start = len(kept) + 1
            elif token.startswith(" "):
                continue
        if not in_arguments:
            kept.append(token)
        if token in ("<", "(", "{"):
            depth += 1
        elif token in (">", ")", "}"):
            depth = max(depth - 1, 0)
    # Only a template's name has a return type; in `vtable for X` the words belong to the name.
    last = "".join(kept[start:])
    return last if "<" in last else "".join(kept)


def _library_name(path: str | None) -> str | None:
    name = (path or "").removesuffix(" (deleted)").rpartition("/")[2]
    if name in ("", UNKNOWN, "???", "unknown"):
        return None
    # The process id in a map's name would keep two launches of one program apart.
    return JIT_LIBRARY if _PERF_MAP.fullmatch(name) else name


def _with_user_patterns(
    verdict: Verdict, names: tuple[str, str], patterns: Sequence[re.Pattern[str]]
) -> Verdict:
    """A pattern's group `op` names the op; without one, each function is an op of its own."""
    for pattern in patterns:
        if found := pattern.search(names[0]) or pattern.search(names[1]):
            if op := found.groupdict().get("op"):
                return Verdict(Role.OP, op)
            if verdict.kind != "kernel":
                return Verdict(Role.OP, names[0])
    return verdict
