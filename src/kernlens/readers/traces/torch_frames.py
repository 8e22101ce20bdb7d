"""What PyTorch's Python frames, ranges and call stacks say about layers, lines and loading."""

import re
import sys
from functools import lru_cache

from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.readers.timeline.builder import Label, Trait

COMPILING = ("entire_frame_compile", "_compile.compile_inner", "_compile.<locals>.compile_inner")
OPTIMIZING = "Optimizer.step#"

_MODULE = "nn.Module: "
_FRAME = re.compile(r"(.+)\((\d{1,9})\): .*")
_SCRIPTED_MODULE = re.compile(r"([^.()]+)\(([^()]*)\)::")
_FRAMEWORK = re.compile(
    r"(^|-packages/)(torch|triton|functorch)/|(^|/)torchinductor_|^<(?!ipython|stdin)"
    r"|/lib/python3[.\d]*/(?!(site|dist)-packages/)|^(typing_extensions|pkg_resources)\b"
)
_LOADING = re.compile(
    r"data[ _-]?load|load[ _-]?(data|batch)|(next|get|fetch)[ _-]?batch", re.IGNORECASE
)
_LOADER_FRAME = re.compile(r"torch/utils/data/dataloader\.py\(\d+\): __(next|iter)__$")


def python_label(name: str, *, keep_name: bool) -> Label:
    """Without `keep_name`, the frames that say nothing are all one label."""
    shown = re.sub(r" at 0x[0-9a-fA-F]+>$", ">", name) if keep_name else ""
    if name.startswith(_MODULE):
        instance = name.removeprefix(_MODULE).replace(".", "_")
        origin = Origin(instance, re.sub(r"_\d+$", "", instance))
        return Label(name, None, Trait.PYTHON | Trait.MODULE, origin)
    loading = Trait.LOADING if _LOADER_FRAME.search(name) else Trait.NONE
    return Label(shown, None, Trait.PYTHON | loading, _line_of(name))


def range_label(name: str, *, keep_name: bool) -> Label:
    keep_name = keep_name or name.startswith((*COMPILING, OPTIMIZING))
    return Label(name if keep_name else "", None, loading_trait(name))


def loading_trait(name: str) -> Trait:
    if "_SingleProcessDataLoaderIter" in name:
        return Trait.LOADING | Trait.IN_PROCESS
    return Trait.LOADING if _LOADING.search(name) else Trait.NONE


def traits_of_op(name: str) -> Trait:
    if "::" in name:
        return Trait.NONE
    forked = Trait.FORKED if name == "<forked function>" else Trait.NONE
    return Trait.SCRIPT | forked | loading_trait(name)


@lru_cache(maxsize=1 << 12)
def origin_of(stack: str, modules: str) -> Origin:
    """Take an op's `Call stack`, innermost first, and a script's `Module Hierarchy`."""
    lines = (_line_of(frame) for frame in stack.split(";"))
    origin = next((line for line in lines if line.file), NO_ORIGIN)
    # A module that calls one of its own methods stands there again, as SELF.
    path = [found for found in _SCRIPTED_MODULE.findall(modules) if found[0] != "SELF"]
    if not path:
        return origin
    layer = ".".join(name for name, _ in path if name != "TOP")
    return origin._replace(layer=layer, layer_type=path[-1][1])


def _line_of(frame: str) -> Origin:
    """The profiler gives a file relative to its entry in `sys.path`."""
    if not (found := _FRAME.fullmatch(frame)):
        return NO_ORIGIN
    file = found[1].replace("\\", "/")
    package = file.partition("/")[0].removesuffix(".py")
    if _FRAMEWORK.search(file) or package in sys.stdlib_module_names:
        return NO_ORIGIN
    return Origin(file=found[1], number=int(found[2]))
