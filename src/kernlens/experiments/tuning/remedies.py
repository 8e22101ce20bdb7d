"""Every remedy: when it applies, and its recipe. Combined code runs in the order of this file."""

import ctypes.util
import platform
from collections.abc import Callable
from typing import TypeAlias

from kernlens import machine
from kernlens.experiments.tuning.program import THREAD_COUNTS, Program
from kernlens.experiments.tuning.recipe import Place, Recipe
from kernlens.experiments.tuning.remedy import Offer, Remedy, Trait

REMEDIES: dict[str, Remedy] = {}

_Offering: TypeAlias = Callable[[Program], Offer]
_IN_PLACE = "already so"
_ONE_THREAD = "it runs one thread"
_WORTHWHILE = 0.05
_REWRITES = Trait.INFERENCE | Trait.PREPARES | Trait.CPU
_SAFE = Trait.HARMLESS | Trait.CPU

_ISA_LIMITS = {
    "ONEDNN_MAX_CPU_ISA": "DEFAULT",
    "DNNL_MAX_CPU_ISA": "DEFAULT",
    "MKL_ENABLE_INSTRUCTIONS": "",
    "MKL_CBWR": "AUTO",
}
_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "DNNL_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
VARIABLES = (*_ISA_LIMITS, *_CACHES, *THREAD_COUNTS, "ATEN_CPU_CAPABILITY")
"""Those that a script may set for itself."""


def _remedy(
    name: str, title: str, framework: str | None, traits: Trait = Trait.NONE, settles: str = ""
) -> Callable[[_Offering], _Offering]:
    def register(offer: _Offering) -> _Offering:
        REMEDIES[name] = Remedy(name, title, framework, offer, traits, settles)
        return offer

    return register


def _setting(program: Program, **variables: str) -> Offer:
    wanted = {name: v for name, v in variables.items() if program.given.get(name) != v}
    return Recipe(environment=wanted) if wanted else _IN_PLACE


def _for_each(program: Program, torch: tuple[Place, str], ort: str) -> Recipe:
    code: dict[Place, str] = dict([torch]) if program.facts.models else {}
    return Recipe(code | {"session": ort} if program.facts.sessions else code)


def _unless_editable(program: Program, layer: str, *ops: str) -> str | None:
    """Say why swapping layers of this type is not worth a launch."""
    models = program.facts.models
    if any(model.scripted or model.compiled for model in models):
        return "the model is scripted or compiled"
    if not any(layer in model.layers for model in models):
        return f"no {layer} layer"
    if ops and program.share_of(*ops, "(not traced)") < _WORTHWHILE:
        return f"little time is in {layer} layers"
    return None


def _unless_float32(program: Program) -> str | None:
    is_so = all(model.types == ["float32"] for model in program.facts.models)
    return None if is_so else "the weights are not float32"


# Any program


@_remedy("threads", "Another number of threads", None, _SAFE | Trait.LIKELY)
def _threads(program: Program) -> Offer:
    counts = dict.fromkeys((program.cpus, max(program.cpus // 2, 1), max(program.cpus // 4, 1)))
    recipes = {str(n): _with_threads(program, n) for n in counts if n != program.threads}
    return recipes or "one thread on one CPU"


def _with_threads(program: Program, n: int) -> Recipe:
    if not program.frameworks:
        return Recipe(environment=dict.fromkeys(THREAD_COUNTS, str(n)))
    in_torch = f"torch.set_num_threads({n})"
    return _for_each(program, ("model", in_torch), f"options.intra_op_num_threads = {n}")


# ONNX Runtime counts processors from 1, and does not place the calling thread.
_PIN_SESSION = """\
import os
cpus = sorted(os.sched_getaffinity(0))[:options.intra_op_num_threads or None]
options.intra_op_num_threads = len(cpus)
if len(cpus) > 1:
    options.add_session_config_entry(
        "session.intra_op_thread_affinities",
        ";".join(str(cpu + 1) for cpu in cpus[1:]))"""


@_remedy("pin-threads", "Keep each thread on one core", None, _SAFE)
def _pin(program: Program) -> Offer:
    if program.profile.runs[0].processes > 1 or any(x.workers for x in program.facts.loaders):
        return "its processes would share the first core"
    if program.threads == 1:
        return _ONE_THREAD
    if platform.system() != "Linux":
        return "it needs Linux"
    if program.frameworks == {"ort"}:  # its default pins them
        pinned = not any(session.threads for session in program.facts.sessions)
        return _IN_PLACE if pinned else Recipe({"session": _PIN_SESSION})
    return _for_openmp(program, OMP_PROC_BIND="close", OMP_PLACES="cores")


def _for_openmp(program: Program, **variables: str) -> Offer:
    if not program.uses_openmp:
        return "it does not use OpenMP"
    return _setting(program, **variables) if program.threads > 1 else _ONE_THREAD


@_remedy("omp-active", "OpenMP threads spin between ops", None, _SAFE, "waiting")
def _active(program: Program) -> Offer:
    if program.threads > program.cpus:
        return "more threads than CPUs"
    return _for_openmp(program, OMP_WAIT_POLICY="ACTIVE")


@_remedy("omp-passive", "OpenMP threads sleep between ops", None, _SAFE, "waiting")
def _passive(program: Program) -> Offer:
    return _for_openmp(program, OMP_WAIT_POLICY="PASSIVE")


@_remedy("malloc", "malloc keeps freed memory", None, _SAFE | Trait.LIKELY, "allocator")
def _malloc(program: Program) -> Offer:
    if platform.libc_ver()[0] != "glibc" or "malloc" in program.given.get("LD_PRELOAD", ""):
        return "it does not use glibc's malloc"
    return _setting(program, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 32))


@_remedy("huge-pages", "Large tensors in huge pages", "torch", _SAFE)
def _huge_pages(program: Program) -> Offer:
    on_linux = platform.system() == "Linux"
    return _setting(program, THP_MEM_ALLOC_ENABLE="1") if on_linux else "it needs Linux"


def _preloading(*names: str) -> _Offering:
    def offer(program: Program) -> Offer:
        loaded = program.given.get("LD_PRELOAD", "")
        if "malloc" in loaded:
            return "an allocator is already preloaded"
        library = next(filter(None, map(ctypes.util.find_library, names)), None)
        if library is None or platform.system() != "Linux":
            return "not installed"
        return Recipe(environment={"LD_PRELOAD": f"{library} {loaded}".strip()})

    return offer


_remedy("jemalloc", "Allocate with jemalloc", None, _SAFE, "allocator")(_preloading("jemalloc"))
_remedy("tcmalloc", "Allocate with tcmalloc", None, _SAFE, "allocator")(
    _preloading("tcmalloc_minimal", "tcmalloc")
)


def _overriding(program: Program, wanted: dict[str, str]) -> Recipe:
    """What the script sets itself must be set after it. Libraries read these on first use."""
    recipes = []
    for name, value in wanted.items():
        if program.facts.environment[name] == program.given.get(name):
            recipes.append(Recipe(environment={name: value}))
        else:
            place: Place = "import" if name.startswith(("ATEN", "MKL")) else "model"
            line = f'import os; os.environ["{name}"] = "{value}"'
            recipes.append(_for_each(program, (place, line), line))
    return Recipe.joined(recipes)


@_remedy("isa", "Lift the limit on the instruction set", None, _SAFE | Trait.LIKELY)
def _isa(program: Program) -> Offer:
    flags, found = machine.cpu_flags(), program.facts.environment
    best = {"ATEN_CPU_CAPABILITY": "avx512" if "avx512vl" in flags else "avx2"}
    lifted = _ISA_LIMITS | best if "avx2" in flags else _ISA_LIMITS
    wanted = {
        name: value
        for name, value in lifted.items()
        if found.get(name, value).upper() not in (value.upper(), "ALL", "")
    }
    return _overriding(program, wanted) if wanted else "no limit is set"


@_remedy("primitive-cache", "Let oneDNN keep its primitives", None, _SAFE | Trait.LIKELY)
def _primitive_cache(program: Program) -> Offer:
    sizes = {name: program.facts.environment.get(name, "").strip() for name in _CACHES}
    wanted = {name: "1024" for name, size in sizes.items() if size.isdecimal() and int(size) < 1024}
    return _overriding(program, wanted) if wanted else "no limit is set"


@_remedy("denormals", "Flush denormal numbers to zero", None, Trait.CPU)
def _denormals(program: Program) -> Offer:
    # Threads inherit the mode, so it must be set before PyTorch starts any.
    entry = 'options.add_session_config_entry("session.set_denormal_as_zero", "1")'
    return _for_each(program, ("import", "torch.set_flush_denormal(True)"), entry)


# PyTorch

_CAST = """\
import functools
from torch.utils._pytree import tree_map_only
def in_{new}(forward):
    def cast(values, old, new):
        change = lambda t: t.to(new) if t.dtype == old else t
        return tree_map_only(torch.Tensor, change, values)
    @functools.wraps(forward)
    def run(*args, **kwargs):
        args, kwargs = cast((args, kwargs), torch.{old}, torch.{new})
        return cast(forward(*args, **kwargs), torch.{new}, torch.{old})
    return run
model.to(torch.{new})
model.forward = in_{new}(model.forward)"""

_FOLD = """\
for parent in list(model.modules()):
    layers = list(parent.named_children())
    for (first, conv), (second, norm) in zip(layers, layers[1:]):
        if (type(conv) is torch.nn.Conv2d and type(norm) is torch.nn.BatchNorm2d
                and conv.out_channels == norm.num_features):
            setattr(parent, first, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
            setattr(parent, second, torch.nn.Identity())"""

_PACK = """\
from torch.utils.mkldnn import to_mkldnn
for layer in model.modules():
    if type(layer) in (torch.nn.Linear, torch.nn.Conv2d):
        if getattr(layer, "padding_mode", "zeros") == "zeros":
            layer.forward = to_mkldnn(layer).forward"""

_MATRICES = ("mm", "linear", "matmul", "MatMul", "Gemm", "_transformer_encoder")


@_remedy("onednn", "Turn oneDNN back on", "torch", _SAFE | Trait.LIKELY)
def _onednn(program: Program) -> Offer:
    turned_on = Recipe({"model": "torch.backends.mkldnn.enabled = True"})
    return turned_on if program.facts.onednn_off else _IN_PLACE


_LOWER = _REWRITES | Trait.LOWERS_PRECISION | Trait.LIKELY


@_remedy("float32", "float32 in place of float64", "torch", _LOWER)
def _float32(program: Program) -> Offer:
    if not any("float64" in model.types for model in program.facts.models):
        return "no float64 weights"
    return Recipe({"model": _CAST.format(old="float64", new="float32")})


@_remedy("fold-batch-norm", "Fold batch norm into convolutions", "torch", _REWRITES, "folding")
def _fold(program: Program) -> Offer:
    if any(model.training_mode and "BatchNorm2d" in model.layers for model in program.facts.models):
        return "the model is in training mode: call model.eval()"
    return _unless_editable(program, "BatchNorm2d") or Recipe({"model": _FOLD})


@_remedy("channels-last", "Channels-last layout", "torch", Trait.LIKELY, "layout")
def _channels_last(program: Program) -> Offer:
    models = [model for model in program.facts.models if "Conv2d" in model.layers]
    if not models:
        return "no Conv2d layer"
    if all(model.channels_last for model in models):
        return _IN_PLACE
    return Recipe({"model": "model.to(memory_format=torch.channels_last)"})


@_remedy("pack-weights", "Pack weights for oneDNN ahead", "torch", _REWRITES, "kernels precision")
def _pack(program: Program) -> Offer:
    linear = _unless_editable(program, "Linear", *_MATRICES)
    why_not = linear and _unless_editable(program, "Conv2d", "conv") and linear
    return why_not or _unless_float32(program) or Recipe({"model": _PACK})


@_remedy("bf16", "bfloat16 in place of float32", "torch", _LOWER, "precision")
def _bf16(program: Program) -> Offer:
    if not machine.computes_in_bf16():
        return "the processor has no bf16"
    cast = _CAST.format(old="float32", new="bfloat16")
    return _unless_float32(program) or Recipe({"model": cast})


_QUANTIZE = """\
torch.ao.quantization.quantize_dynamic(
    model, {torch.nn.Linear}, torch.qint8, inplace=True)"""

_QUANTIZE_FILE = """\
import os
quantized = os.path.basename(model_path) + ".int8.onnx"
if not os.path.exists(quantized):
    from onnxruntime.quantization import quantize_dynamic
    quantize_dynamic(model_path, quantized, ["MatMul", "Attention", "LSTM"])
model_path = quantized"""


@_remedy("int8", "Dynamic int8 for matrix products", None, _LOWER, "kernels precision")
def _int8(program: Program) -> Offer:
    why_not = None
    if program.facts.models:
        why_not = _unless_editable(program, "Linear", *_MATRICES) or _unless_float32(program)
    elif not all(session.from_file for session in program.facts.sessions):
        why_not = "the model is not a file"
    elif program.share_of(*_MATRICES, "Attention", "LSTM", "(not traced)") < _WORTHWHILE:
        why_not = "little time is in matrix products"
    return why_not or _for_each(program, ("model", _QUANTIZE), _QUANTIZE_FILE)


_FROZEN = """\
from torch._inductor import config as inductor
inductor.freezing = True
model.forward = torch.no_grad()(torch.compile(model.forward))"""


@_remedy(
    "compile",
    "torch.compile",
    "torch",
    Trait.PREPARES | Trait.LIKELY,
    "kernels folding layout autograd",
)
def _compile(program: Program) -> Offer:
    if any(model.scripted or model.compiled for model in program.facts.models):
        return "the model is scripted or compiled"
    plain = "model.forward = torch.compile(model.forward)"
    return Recipe({"model": plain if program.facts.trains else _FROZEN})


_UNRECORDED = Trait.INFERENCE | Trait.HARMLESS


@_remedy("inference-mode", "torch.inference_mode", "torch", _UNRECORDED, "autograd")
def _inference_mode(program: Program) -> Offer:
    if all(model.inference_mode for model in program.facts.models):
        return _IN_PLACE
    return Recipe({"model": "model.forward = torch.inference_mode()(model.forward)"})


@_remedy("no-grad", "torch.no_grad", "torch", _UNRECORDED | Trait.LIKELY, "autograd")
def _no_grad(program: Program) -> Offer:
    if not any(model.gradients for model in program.facts.models):
        return _IN_PLACE
    return Recipe({"model": "model.forward = torch.no_grad()(model.forward)"})


@_remedy("loader-workers", "Load data in worker processes", "torch", Trait.LIKELY)
def _workers(program: Program) -> Offer:
    loaders = program.facts.loaders
    if not loaders:
        return "no DataLoader"
    if any(loader.streams for loader in loaders):
        return "each worker would repeat its IterableDataset"
    most = max(loader.workers for loader in loaders)
    counts = dict.fromkeys(min(n, program.cpus) for n in (2, 8))
    return {
        str(n): Recipe({"loader": f"num_workers={n}, persistent_workers=True"})
        for n in counts
        if n > most
    } or _IN_PLACE


# ONNX Runtime


@_remedy("ort-optimization", "All graph optimisations", "ort", Trait.LIKELY)
def _optimization(program: Program) -> Offer:
    if all(session.optimization == "ORT_ENABLE_ALL" for session in program.facts.sessions):
        return _IN_PLACE
    code = (
        "from onnxruntime import GraphOptimizationLevel\n"
        "options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL"
    )
    return Recipe({"session": code})


@_remedy("ort-spinning", "Whether threads spin between nodes", "ort", _SAFE)
def _spinning(program: Program) -> Offer:
    if program.threads == 1:
        return _ONE_THREAD
    key = "session.intra_op.allow_spinning"
    value = "1" if program.facts.sessions[0].entries.get(key) == "0" else "0"
    return {value: Recipe({"session": f'options.add_session_config_entry("{key}", "{value}")'})}


@_remedy("providers", "Another execution provider", "ort", Trait.LIKELY | Trait.PREPARES)
def _providers(program: Program) -> Offer:
    # Azure's only calls remote endpoints.
    cpu, remote = "CPUExecutionProvider", "AzureExecutionProvider"
    used = next(iter(program.facts.sessions[0].providers), cpu)
    return {
        name.removesuffix("ExecutionProvider").lower(): Recipe(
            {"session": f"providers = {list(dict.fromkeys((name, cpu)))!r}"}
        )
        for name in program.facts.providers
        if name not in (used, remote)
    } or "no other is installed"
