"""The table that tells kernels from overhead. The first rule that matches a name's start wins."""

# ruff: noqa: E501 - a rule reads best on one line

import re
from enum import Enum, auto
from functools import cache
from typing import Literal, NamedTuple

LOADING = "loading"
ALLOCATION = "allocation"
INTERPRETER = "interpreter"
WAITING = "thread waiting"
CREATION = "kernel creation"
FRAMEWORK = "framework"
COPYING = "copying"
SYSTEM = "operating system"


class Role(Enum):
    """What a function's place in a stack says about the time."""

    OP = auto()
    """A kernel. The helpers that it calls work for its op."""
    ROUTINE = auto()
    """A kernel that serves many ops. It works for the op that called it, if one is known."""
    CHORE = auto()
    """Overhead, and so are the helpers that it calls."""
    BOUNDARY = auto()
    """Overhead. What it calls doesn't work for an op further out."""
    IDLE = auto()
    """Overhead in its own code; as a caller it says nothing, like a thread pool's main loop."""
    HELPER = auto()
    """Overhead, unless an op called it."""


class Verdict(NamedTuple):
    role: Role
    op: str | None = None

    @property
    def kind(self) -> Literal["kernel", "overhead"]:
        return "kernel" if self.role in (Role.OP, Role.ROUTINE) else "overhead"


_ONEDNN = r"(?:_?jit_|(?:zen|mkl)?d?nnl?::impl::cpu::(?:\w+::)*)"
_ATEN = r"at::native::(?:(?:\(anonymous namespace\)|AVX\w+|DEFAULT|SVE\w*|VSX|ZVECTOR)::)*"

# In an op, `{}` stands for the pattern's group without its _VARIANT, and `{exact}` for all of it.
_BY_NAME: tuple[tuple[str, Role, str | None], ...] = (
    # ggml
    (r"ggml_compute_forward_(\w+)", Role.OP, "{upper}"),
    (r"ggml::cpu::.*::forward_(mul_mat(?:_id)?)", Role.OP, "{upper}"),
    (r"ggml_gem[mv]_|llamafile_sgemm|tinyBLAS", Role.ROUTINE, "MUL_MAT"),
    (r"ggml_backend_blas_(mul_mat|out_prod)", Role.OP, "{upper}"),
    (r"ggml_compute_|ggml_vec_", Role.ROUTINE, None),
    (r"(qconv_i32|qmatmul_i32|roi_align|rel_pos_bias|nms(?=_))", Role.OP, "{exact}"),
    (r"ggml_barrier|ggml_graph_compute_(?:poll_for|check_for)_work|ggml_thread_cpu_relax", Role.CHORE, WAITING),
    (r"ggml_graph_compute_secondary_thread", Role.IDLE, WAITING),
    (r"ggml_gallocr_|ggml_dyn_tallocr_|ggml_new_(?:tensor|object)|ggml_aligned_", Role.CHORE, ALLOCATION),
    (r"gguf_|llama_model_load|llama_model::load|llama_vocab::(?:impl::)?load|llama_mmap", Role.CHORE, LOADING),
    (r"onnxruntime_ggml::ep::provider::compile|<?onnxruntime_ggml::.*Program>?::compile", Role.CHORE, LOADING),
    (r"ggml_graph_|ggml_backend_|ggml_build_|<?onnxruntime_ggml::exec::runtime", Role.BOUNDARY, FRAMEWORK),
    # oneDNN
    (r"Xbyak(?:_\w+)?::|dnnl_primitive_(?:desc_)?create|dnnl_\w+_primitive_desc_create", Role.CHORE, CREATION),
    (r"dnnl::impl::(?:primitive_(?:desc_)?create|.*::(?:generate|create_kernel|pd_t::init)$)", Role.CHORE, CREATION),
    (_ONEDNN + r"\w*deconv", Role.OP, "deconvolution"),
    (_ONEDNN + r"\w*(?:conv(?!ert)|diff_wei)|rtus_driver", Role.OP, "convolution"),
    (_ONEDNN + r"\w*(?:reorder|single_blk)|direct_copy_kernel_t", Role.OP, "reorder"),
    (_ONEDNN + r"\w*(?:bnorm|batch_norm)", Role.OP, "batch_normalization"),
    (_ONEDNN + r"\w*(?:lnorm|layer_norm)", Role.OP, "layer_normalization"),
    (_ONEDNN + r"\w*pool(?:ing)?_(?:fwd|bwd|ker)", Role.OP, "pooling"),
    (_ONEDNN + r"\w*(?:rnn|lstm|gru)_", Role.OP, "rnn"),
    (_ONEDNN + r"\w*?(matmul|inner_product|softmax|eltwise|binary|resampling|reduction|prelu|lrn|shuffle|concat)", Role.OP, "{}"),
    (_ONEDNN + r"\w*?((?:br)?gemm)", Role.ROUTINE, "{}"),
    (r"_?jit_(?:uni|avx|sse|amx|sve|asimd|brd?gemm|trans|copy|cvt|\w+\.\d+$)|\w+_driver_\w*t\.\d+$", Role.ROUTINE, None),
    # BLAS: MKL, OpenBLAS, BLIS, Accelerate, the reference routines; then Eigen and MLAS
    (r"(?:mkl_blas_\w*?|(?:scipy_)?cblas_|bli_|scipy_)?(?:[sdczh]|sb)(gemm|gemv|syrk|trsm|trmm|symm|axpy|dot)(?:_|64_|$)", Role.ROUTINE, "{}"),
    (r"mkl_(?:blas|vml|lapack|dft)_|cblas_|bli_\w+_(?:ker|asm|int|ref)", Role.ROUTINE, None),
    (r"Eigen::internal::(?:gebp_kernel|gemm_pack|general_matrix_matrix)", Role.ROUTINE, "gemm"),
    (r"Mlas\w*?(Gemm|gemm|Conv(?!ert)|Pool|Softmax|Transpose|Reorder|Quantize)", Role.OP, "{lower}"),
    (r"Mlas(?!ExecuteThreaded|TrySimpleParallel|TryBatchParallel|Platform)", Role.ROUTINE, None),
    # ATen. An element-wise kernel is a lambda, named only in the template arguments of its loop.
    (r"(?:c10::function_ref<|at::(?:internal::invoke_parallel|parallel_for)<|at::native::\w+::[Vv]ectorized).*?" + _ATEN + r"(\w+?)_kernel", Role.OP, "{}"),
    (_ATEN + r"(?:IntrusivePtr|itensor_|new_with_|empty|_?resize|as_strided|_?(?:unsafe_)?view|_?reshape|alias|select|slice|narrow|expand|permute|transpose|t$|u?n?squeeze|flatten|detach|contiguous|to$|to_|item|_local_scalar|result_type|check_|is_|use_|ConvParams|DispatchStub)", Role.HELPER, FRAMEWORK),
    (_ATEN + r"(?:cpublas::|templates::|[Vv]ectorized|basic_loop|cpu_kernel|binary_kernel_reduce)|at::vec::|Sleef_|fbgemm::|xnn_\w+_ukernel", Role.ROUTINE, None),
    (_ATEN + r"cpu_(\w+)", Role.ROUTINE, "{}"),
    (_ATEN + r"(?:structured_)?(?:ufunc_)?_*(?:mkldnn_)?(\w+?)(?:_cpu|_kernel|\b)", Role.OP, "{}"),
    (r"at::_ops::|c10::impl::|c10::Dispatcher|torch::|pybind11::|THPVariable_", Role.BOUNDARY, FRAMEWORK),
    (r"c10::(?:alloc_cpu|free_cpu|DefaultCPUAllocator)|onnxruntime::BFCArena", Role.CHORE, ALLOCATION),
    (r"onnxruntime::InferenceSession::(?:Load|Initialize)|google::protobuf::", Role.CHORE, LOADING),
    (r"onnxruntime::concurrency::.*(?:WorkerLoop|SpinPause)", Role.IDLE, WAITING),
    (r"c10::|at::|dnnl(?:_|::)|ideep::|onnxruntime::", Role.HELPER, FRAMEWORK),
    # Threads
    (r"(?:gomp|GOMP)_(?:team_|simple_)?barrier|gomp_\w*wait|do_(?:spin|wait)$|__kmp_\w*(?:wait|barrier|yield|suspend|sleep)|kmp_flag\w*<.*wait", Role.CHORE, WAITING),
    (r"_*(?:GI_+)?(?:x64_sys_|do_)?(?:futex|sched_yield|lll_lock_wait|pthread_(?:cond_\w*wait|barrier_wait|spin_lock|join|clockjoin)|(?:new_)?sem_\w*wait|(?:clock_)?nanosleep)|take_gil$", Role.CHORE, WAITING),
    (r"blas_thread_server|exec_blas_async_wait|gomp_thread_start|__kmp_launch_thread", Role.IDLE, WAITING),
    # The C library and the system
    (r"_*(?:GI_+)?(?:libc_|int_|sys|je_|tc_|mi_|mid_)?(?:malloc|calloc|realloc|c?free|(?:posix_)?memalign|aligned_alloc|mmap(?:64)?|munmap|mremap|madvise|s?brk)(?:$|_consolidate|_trim)", Role.CHORE, ALLOCATION),
    (r"operator (?:new|delete)|unlink_chunk|tcache_|tcmalloc::|(?:__rustc::)?__r(?:ust|dl)_(?:de|re)?alloc|(?:asm_)?exc_page_fault|handle_mm_fault|do_user_addr_fault|clear_page", Role.CHORE, ALLOCATION),
    (r"_dl_(?!runtime|fini|call_fini)|do_lookup_x|_*dlopen|dl_open_worker|elf_(?:machine|dynamic)_|_GLOBAL__sub_I_|__static_initialization|(?:r_object|read_object|marshal_loads)$", Role.CHORE, LOADING),
    (r"(?:pv_)?native_safe_halt|(?:default|intel|poll|do|cpu_do)_idle|cpuidle_|acpi_idle_", Role.CHORE, "idle"),
    (r"_*(?:GI_+)?(?:mem(?:cpy|move|set|pcpy)|bzero)", Role.HELPER, COPYING),
    # Interpreters
    (r"_?Py[A-Z_]|gc_collect|pymalloc_|py::|Rf_|R_(?:exec|gc)|bcEval|RunGenCollect|luaV_|rb_vm_|vm_exec", Role.BOUNDARY, INTERPRETER),
)  # fmt: skip

_BY_LIBRARY: tuple[tuple[str, Role, str | None], ...] = (
    (r"(?:lib)?python[\d.]*[a-z]?(?:\.so|$)|libR\.so|R$|libruby|libperl|liblua", Role.BOUNDARY, INTERPRETER),
    (r"ld-linux|ld-[\d.]+\.so|ld-musl|ld64\.so", Role.HELPER, LOADING),
    (r"lib(?:gomp|iomp5|omp|tbb)\b", Role.IDLE, WAITING),
    (r"lib(?:(?:scipy_)?openblas|c?blas\b|blis\b|mkl_(?:avx|def|mc|vml))", Role.ROUTINE, None),
    (r"lib(?:jemalloc|tcmalloc|mimalloc)", Role.CHORE, ALLOCATION),
    (r"\[kernel|\[vdso|vmlinux", Role.HELPER, SYSTEM),
)  # fmt: skip

# One op has a function for each data type and each way to split the work.
_VARIANT = re.compile(
    r"(?:_(?:b?f\d+|i\d+|q|flt|bytes|any|impl|tiled|one_chunk|non_quantized|same_cont|to|from"
    r"|kernel|out|cpu|CPU|template|impl_index|stub|internal|symint|))+$"
)


def judge(name: str, library: str | None) -> Verdict:
    """Classify a demangled name, or failing that the file name of its library."""
    name = name.removeprefix("(anonymous namespace)::")  # C++'s way to say `static`
    for rules, joined, text in zip(
        (_BY_NAME, _BY_LIBRARY), _joined(), (name, library or ""), strict=True
    ):
        if (found := joined.match(text)) and found.lastgroup and found.lastindex:
            _, role, op = rules[int(found.lastgroup.removeprefix("rule"))]
            if op and "{" in op:
                exact = found[found.lastindex + 1][:200]
                word = _VARIANT.sub("", exact) or exact
                op = op.format(word, exact=exact, upper=word.upper(), lower=word.lower())
            return Verdict(role, op)
    return Verdict(Role.HELPER)


@cache
def _joined() -> list[re.Pattern[str]]:
    """One pattern for each table is several times faster than trying its rules in turn."""
    return [
        re.compile("|".join(f"(?P<rule{index}>{rule[0]})" for index, rule in enumerate(rules)))
        for rules in (_BY_NAME, _BY_LIBRARY)
    ]
