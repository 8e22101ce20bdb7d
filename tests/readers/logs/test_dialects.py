"""Rare forms of each log, logs that are cut short, and lines that are not understood."""

import subprocess
import sys
from pathlib import Path

import pytest

import kernlens
from kernlens import KernlensError
from kernlens.readers import source
from kernlens.readers.logs import read

FIXTURES = Path(__file__).parents[2] / "fixtures"
TENSORS = "src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0"
CALL = f"onednn_verbose,exec,cpu,matmul,brg:avx2,undef,{TENSORS},,,8x64:64x32,1.23456\n"
MKL = "MKL_VERBOSE SDOT(640,0x7ff4,1,0x7fec,1) 2ms CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:4\n"


def kinds(profile):
    return [caveat.kind for caveat in profile.caveats]


def test_a_log_cut_anywhere_in_a_record_is_incomplete(load_text, either_path):
    # With four digits or more, the time could be whole.
    for end in range(1, len(CALL) - len("456\n") + 1):
        assert load_text(CALL * 3 + CALL[:end]).incomplete, CALL[:end]


@pytest.mark.parametrize(
    ("ending", "incomplete"),
    [(CALL[:-1], False), ("done", False), (f"{CALL[:50]}\n{CALL}", False), (f"{CALL[:50]}\nKilled\n", True)],
)  # fmt: skip
def test_only_damage_after_the_last_whole_record_is_a_cut(
    ending, incomplete, load_text, either_path
):
    assert load_text(CALL * 30 + ending + "\n" * ending.count("\n")).incomplete == incomplete


@pytest.mark.parametrize(
    ("name", "cut_before"),
    [
        ("cases/mkl-mixed-units.log", "0x"),
        ("field/zendnn5-custom-op.log", "alg:"),
        ("field/openvino-counters.csv", "jit_avx2"),
        ("field/openvino-several-requests.log", "realTime"),
        ("field/torch-table-glued-rows.log", "5.059ms"),
        ("benchmarks/benchdnn.log", "--stag"),
    ],
)
def test_every_format_knows_that_it_was_cut(name, cut_before, load_text):
    text = (FIXTURES / name).read_text()

    assert not load_text(text).incomplete
    assert load_text(text[: text.rindex(cut_before)]).incomplete


@pytest.mark.parametrize(
    ("whole", "odd"),
    [
        (CALL, "onednn_verbose,v1,primitive,submit,gpu,matmul,2.5\n"),
        (CALL, "onednn_verbose,v9;EXEC;cpu;2.5\n"),
        (MKL, "MKL_VERBOSE [queue 3] sgemm took 12.5ms\n"),
        ("Vulkan Timings:\nADD: 1 x 5 us\n", "my_op: 2 x 10 us\n"),
    ],
)
def test_a_marked_line_that_is_not_understood_is_reported(whole, odd, load_text, either_path):
    profile = load_text(whole * 20 + odd + whole)

    assert (profile.calls, kinds(profile)) == (21, ["not-understood"])
    assert f"the first on line {(whole * 20).count(chr(10)) + 1}." in profile.warnings[0]


def test_an_input_with_nothing_but_such_lines_says_so(load_text):
    with pytest.raises(KernlensError, match="line 2 has the onednn marker"):
        load_text("hello\nonednn_verbose,v1,primitive,submit,gpu,matmul,2.5\n")


def test_the_library_s_messages_are_no_loss(load_text):
    messages = [
        "onednn_verbose,v1,primitive,error,ocl,errcode -5,src/a.cpp:1",
        "onednn_verbose,v1,common,warn,common,an old driver,src/a.cpp:2",
        "onednn_verbose,v1,primitive,create:check,matmul,bad dimensions,src/a.cpp:3",
        "onednn_verbose,v1,primitive,exec:external,CpuGemmAssemblyWrapperKernel,0.5",
        "onednn_verbose,cpu,acl,unsupported: a layout",
        "Lines start with onednn_verbose, as you see.",
    ]

    profile = load_text("\n".join([*messages, CALL]))

    assert (profile.calls, profile.warnings, profile.losses.count) == (1, [], 0)


def test_a_log_whose_times_are_all_0_has_no_timings(load_text):
    assert kinds(load_text(CALL.replace("1.23456", "0") * 3)) == ["no-timings"]


def test_the_order_of_the_registry_s_rows_loses_nothing(load_text, monkeypatch, either_path):
    monkeypatch.setattr(read, "LOG_FORMATS", read.LOG_FORMATS[::-1])

    profile = load_text((CALL * 5 + MKL) * 20)

    assert {p.format: p.calls for p in (profile, *profile.companions)} == {"onednn": 100, "mkl": 20}


def test_reading_a_log_imports_no_other_format_s_library():
    path = FIXTURES / "cases/mkl-mixed-units.log"
    script = f"import sys, kernlens; kernlens.load({str(path)!r}); print(*sys.modules)"

    assert "kernlens.libraries" not in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )


def test_reading_ahead_and_a_hole_at_the_start_change_nothing(load_text, monkeypatch, either_path):
    monkeypatch.setattr(source, "READ_AHEAD_FROM_BYTES", 0)

    assert load_text("\0" * 1001 + CALL * 100).calls == 100


def test_gemm_api_of_2_7_keeps_its_attributes(load_text):
    attributes = "lda:40 attr-post-ops:sum:1.000000e+00 "
    line = f"onednn_verbose,exec,cpu,gemm_api,,undef,{TENSORS},{attributes},8x4:4x2,1.500000e+00"

    ((kernel, cost),) = load_text(line).pooled().items()

    assert (kernel.fusion, kernel.flops, cost.total) == ("sum", 128, 1.5)


@pytest.mark.parametrize("scratchpad", ["scratchpad:4096", "scratchpad:library:4096"])
def test_a_partition_s_scratchpad_is_not_its_implementation(scratchpad, load_text):
    text = (FIXTURES / "field/onednn313-graph.log").read_text()

    (partition,) = load_text(text.replace("scratchpad:4096", scratchpad)).runs[0].partitions

    assert partition.impl == "matmul_t"


def test_zendnn_s_custom_ops_are_named_by_their_plug_in(load_text):
    text = (FIXTURES / "field/zendnn5-custom-op.log").read_text()
    text += "[PROF:V][1] zendnn_custom_op_execute,cpu,plugin_op:,num_ops:matmuls=3 eb=26,dims:,alg:mlp=linear eb=batch_threaded,2,ms\n"

    assert [(k.op, k.impl) for k in load_text(text).pooled()][1:] == [
        ("zentorch_horizontal_embedding_bag_group", "table_threaded"),
        ("custom_op", "mlp=linear eb=batch_threaded"),
    ]


def test_mkl_s_gpu_lines(load_text):
    sizes = "NonTranspose,Transpose,64,32,16,1,0xff00,64,0xff80,32,0,0xffc0,64"
    gemm = f"MKL_VERBOSE oneapi::mkl::blas::column_major::gemm[float](0x7ffd,{sizes},unset) mode:standard"
    profile = load_text(
        "MKL_VERBOSE Detected GPU0 Intel(R)_Xe-HP Backend:Level_Zero VE:960 Stack:2 maxWGsize:1024\n"
        f"MKL_VERBOSE oneapi::mkl::blas::dgemm(0x7ffd,ColumnMajor,{sizes},0,0,0) 1.5ms GPU0\n"
        f"{gemm} host:3.00ms device:250.00us GPU0\n{gemm} host:nan device:nan GPU0\n"
    )

    assert [
        (k.op, k.shape, k.dtype, k.device, c.count, c.total) for k, c in profile.pooled().items()
    ] == [
        ("dgemm", "m64n32k16", "f64", "gpu", 1, 1.5),
        ("gemm", "m64n32k16", "f32", "gpu", 2, 0.25),
    ]
    assert (kinds(profile), profile.losses.count) == (["untimed"], 0)


def test_concurrent_vulkan_ops_are_not_charged_to_the_first(load_text):
    convolution = "CONV_2D M=Cout=8, K=Cin*KW*KH=27, N=N*OW*OH=64"
    profile = load_text(
        "Vulkan Timings:\nADD, MUL_MAT_VEC q4_K m=8 n=1 k=4, RMS_NORM(8,1,1,1): 2 x 50 us = 100 us\n"
        f"{convolution}: 1 x 5 us = 5 us\nADD: 1 x 5 us = 5 us\n"
    )

    assert [k.op for k in profile.pooled()] == [
        "concurrent(ADD+MUL_MAT_VEC+RMS_NORM)",
        "CONV_2D",
        "ADD",
    ]


def test_a_vulkan_kernel_s_first_block_is_kept_apart(load_text):
    blocks = (f"Vulkan Timings:\nADD: 2 x {us} us\n" for us in (9000, 500, 500))

    (cost,) = load_text("".join(blocks)).pooled().values()

    assert (cost.count, cost.total, cost.first.count, cost.first.total) == (6, 20, 2, 18)


@pytest.mark.parametrize("kept", ["layerType", "EXECUTED"])
def test_openvino_s_tables_are_told_apart_without_their_headings(kept, load_text):
    lines = (FIXTURES / "field/openvino-several-requests.log").read_text().splitlines()

    profile = load_text("\n".join(line for line in lines if kept in line))

    assert (profile.calls, profile.total_ms) == (94, pytest.approx(23.471))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(";", ","),
        lambda text: text.replace(";", "\t"),
        lambda text: text.replace("Status.", "").replace("\n", ";\n"),
        lambda text: text.replace("0.0", "0,0"),
        lambda text: text.partition("\n")[2],
        lambda text: text * 2,
        lambda text: "\n".join(";".join(line.split(";")[::-1]) for line in text.splitlines()),
    ],
)
def test_openvino_s_report_as_other_tools_save_it(change, load_text):
    text = (FIXTURES / "field/openvino-counters.csv").read_text()

    assert load_text(change(text)).pooled() == load_text(text).pooled()


def test_a_table_cut_above_its_footer_says_what_share_it_holds():
    (warning,) = kernlens.load(FIXTURES / "field/torch-table-no-footer.log").warnings

    assert "74% of the time: 460.928 ms of about 622.3 ms" in warning


def test_the_attributes_of_openvino_2025():
    profile = kernlens.load(FIXTURES / "onednn/openvino-2025-int8.log")
    lines = (FIXTURES / "onednn/openvino-2025-int8.log").read_text().splitlines()

    assert (profile.calls, profile.losses.count, profile.warnings) == (len(lines), 0, [])
    assert profile.total_ms == pytest.approx(sum(float(x.rpartition(",")[2]) for x in lines))


def test_the_index_column_of_a_table_is_not_taken_for_line_numbers(load_text):
    rows = "".join(f"{n}\tscale\t2\t{1000 * n + 1}\t{1000 * n + 501}\n" for n in range(8))

    profile = load_text(f"Index\tKernelName\tgpu-id\tBeginNs\tEndNs\n{rows}")

    assert (profile.calls, profile.total_ms) == (8, pytest.approx(0.004))
