import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.model.symbols import charged, frame_of, function_of, plain_name
from kernlens.readers import perf_map


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("matvec.isra.0", "matvec"),
        ("matvec.constprop.0.isra.1.cold", "matvec"),
        ("f.part.0", "f"),
        ("f.llvm.1234567", "f"),
        ("ggml_graph_compute_thread.isra.0_hsw", "ggml_graph_compute_thread"),
        ("ggml_vec_dot_f32_avx2", "ggml_vec_dot_f32"),
        ("my_dot_avx2", "my_dot_avx2"),
        ("sgemm_kernel_HASWELL", "sgemm_kernel"),
        ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
        ("jit_avx2_conv_fwd_kernel_f32_t.3", "jit_avx2_conv_fwd_kernel_f32_t.3"),
        (
            "_ZL30ggml_compute_forward_dup_bytesPK19ggml_compute_paramsP11ggml_tensor_hsw",
            "ggml_compute_forward_dup_bytes",
        ),
        ("_ZN3foo3barIiEEvT_.constprop.0", "foo::bar<int>"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_Znot_mangled", "_Znot_mangled"),
        ("void f<int>(int) [clone .isra.0]", "f<int>"),
        ("a::(anonymous namespace)::f(char**, void (*)(int))", "a::(anonymous namespace)::f"),
        ("A::operator()(int) const", "A::operator()"),
        ("operator new(unsigned long)", "operator new"),
        ("bool std::operator< <int>(a<int>, b)", "std::operator< <int>"),
        ("A::f(int) const::{lambda(int)#1}::operator()", "A::f::{lambda(int)#1}::operator()"),
        ("std::function<void (int)>::swap(int)", "std::function<void (int)>::swap"),
        ("<a::B as c::D>::run", "<a::B as c::D>::run"),
        ("main.(*T).f", "main.(*T).f"),
        ("(below main)", "(below main)"),
    ],
)
def test_names_are_demangled_trimmed_and_merged(symbol, name):
    assert plain_name(symbol) == name


@pytest.mark.parametrize(
    ("symbol", "kind", "op"),
    [
        ("ggml_compute_forward_mul_mat", "kernel", "MUL_MAT"),
        ("_ZN12_GLOBAL__N_19qconv_i32El", "kernel", "qconv_i32"),
        ("(anonymous namespace)::ggml_compute_forward_norm_f32(long)", "kernel", "NORM"),
        ("ggml_compute_forward_mul_mat_one_chunk.isra.0", "kernel", "MUL_MAT"),
        ("ggml_compute_forward_mul_mat_id", "kernel", "MUL_MAT_ID"),
        ("ggml_compute_forward_conv_2d_hsw", "kernel", "CONV_2D"),
        ("ggml_compute_forward_rms_norm_f32", "kernel", "RMS_NORM"),
        ("ggml_compute_fp32_to_fp16", "kernel", None),
        ("ggml_vec_dot_q4_0_q8_0", "kernel", None),
        ("qconv_i32.constprop.0", "kernel", "qconv_i32"),
        ("qmatmul_i32_worker", "kernel", "qmatmul_i32"),
        ("roi_align_cpu", "kernel", "roi_align"),
        ("rel_pos_bias_2d_cpu", "kernel", "rel_pos_bias"),
        ("nms_cpu", "kernel", "nms"),
        ("jit_avx512_common_conv_fwd_kernel.12", "kernel", "convolution"),
        ("jit_uni_reorder_kernel_f32.1", "kernel", "reorder"),
        ("jit_brgemm_kernel_t.7", "kernel", "brgemm"),
        ("mkl_blas_avx2_sgemm_kernel_0", "kernel", "gemm"),
        ("dgemv_", "kernel", "gemv"),
        ("MlasGemmFloatKernelFma3", "kernel", "gemm"),
        ("at::native::(anonymous namespace)::batch_norm_cpu_kernel", "kernel", "batch_norm"),
        ("at::native::empty_cpu", "overhead", "framework"),
        ("ggml_barrier", "overhead", "thread waiting"),
        ("gomp_team_barrier_wait_end", "overhead", "thread waiting"),
        ("_int_malloc", "overhead", "allocation"),
        ("_dl_relocate_object", "overhead", "loading"),
        ("_PyEval_EvalFrameDefault", "overhead", "interpreter"),
        ("bcEval", "overhead", "interpreter"),
        ("wrap_ggml_compute_forward_add", "overhead", None),
        ("freeze_weights", "overhead", None),
    ],
)
def test_functions_are_classified_by_prefix(symbol, kind, op):
    function = function_of(symbol)

    assert (function.kind, function.op) == (kind, op)


def test_an_unresolved_address_keeps_its_library():
    assert function_of("[unknown]", "/usr/lib/libfoo.so.1").name == "[unknown] (libfoo.so.1)"
    assert function_of("[unknown]", "[unknown]").name == "[unknown]"
    assert function_of("[unknown]", "/lib/libgomp-a34b3233.so.1").op == "thread waiting"


def test_two_launches_share_their_jit_functions():
    assert function_of("jit_x.1", "/tmp/perf-1.map") == function_of("jit_x.1", "/tmp/perf-22.map")


def test_patterns_extend_the_table():
    patterns = [re.compile("_backward$"), re.compile("^my_(?P<op>[a-z]+)_"), re.compile("^ggml")]

    def op(symbol):
        return function_of(symbol, patterns=patterns).op

    assert op("conv_backward.isra.0") == "conv_backward"
    assert op("my_fft_radix2") == "fft"
    assert op("ggml_compute_forward_add") == "ADD"
    assert op("main") is None


@pytest.mark.parametrize(
    ("stack", "kind", "op"),
    [
        ("ggml_vec_dot_f16 ggml_compute_forward_mul_mat main", "kernel", "MUL_MAT"),
        ("erff ggml_vec_gelu_f32 ggml_compute_forward_unary", "kernel", "UNARY"),
        ("memcpy sgemm_kernel main", "kernel", "gemm"),
        ("sgemm_kernel at::native::addmm_impl_cpu_", "kernel", "addmm"),
        ("ggml_barrier ggml_compute_forward_mul_mat", "overhead", "thread waiting"),
        ("spin ggml_barrier ggml_compute_forward_mul_mat", "overhead", "thread waiting"),
        ("memset calloc at::native::convolution", "overhead", "allocation"),
        ("helper _PyEval_EvalFrameDefault at::native::convolution", "overhead", None),
        ("work blas_thread_server", "overhead", None),
    ],
)
def test_a_helper_works_for_the_op_that_called_it(stack, kind, op):
    leaf, *callers = map(frame_of, stack.split())

    function = charged(leaf, callers)

    assert (function.name, function.kind, function.op) == (leaf.function.name, kind, op)


def test_a_name_that_would_demangle_to_terabytes_stays_mangled():
    symbol = "_Z1f1a1bIS_S_E" + "".join(
        f"S0_IS{n}_S{n}_E" for n in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    )

    assert plain_name(symbol) == symbol


@given(st.text(alphabet="_ZNE13af()<>{} :.,operator0x[]@\0é"))
def test_any_symbol_gets_a_name(symbol):
    assert function_of(symbol).name


def test_a_perf_map_names_addresses(fixtures):
    names = perf_map.read(fixtures / "perf" / "resnet_jit.map")

    assert len(names) == 34
    assert names.name_at(0x7F92EA577B46) == "jit_avx2_conv_fwd_kernel_f32_t.0"
    assert names.name_at(0x7F92EA577000 + 0x1185) is None
    assert names.name_at(0) is None


def test_in_a_perf_map_later_code_replaces_earlier():
    names = perf_map.parse(["100 100 old", "0x180 0x10 new code", "200 1"])

    assert [names.name_at(a) for a in (0x17F, 0x180, 0x190, 0x200)] == [
        "old",
        "new code",
        "old",
        None,
    ]
