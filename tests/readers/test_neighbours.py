"""The logs that stand beside oneDNN's: MKL, ZenDNN, ggml Vulkan, OpenVINO and PyTorch's table."""

import json
import os
import subprocess
import sys

import pytest

import kernlens

TORCH_SCRIPT = """
import json, sys, torch
a, b = torch.randn(64, 32), torch.randn(32, 16)
with torch.profiler.profile(record_shapes=True, profile_memory=True, with_flops=True) as profile:
    with torch.profiler.record_function("my step 2"):
        for _ in range(3):
            (a @ b).relu()
averages = profile.key_averages(group_by_input_shape=True)
print(averages.table(row_limit=-1), flush=True)
print(json.dumps([[e.key, e.count, e.self_cpu_time_total] for e in averages]), file=sys.stderr)
"""


def rows(profile):
    return [
        (k.op, k.shape, k.impl, c.count, pytest.approx(c.total))
        for k, c in profile.pooled().items()
    ]


def test_a_live_pytorch_run_gives_its_own_table_s_figures_and_its_mkl_calls(load_text):
    env = os.environ | {"MKL_VERBOSE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", TORCH_SCRIPT], capture_output=True, env=env, check=True
    )
    events = json.loads(next(line for line in done.stderr.splitlines() if line.startswith(b"[[")))

    table = load_text(done.stdout, format="torch-table")

    assert table.calls == sum(count for _, count, _ in events)
    assert table.total_ms == pytest.approx(sum(time for *_, time in events) / 1e3, rel=1e-3)
    assert {kernel.op for kernel in table.pooled()} == {name for name, *_ in events}
    assert ("aten::mm", "[[64,32],[32,16]]") in {(k.op, k.shape) for k in table.pooled()}
    if b"MKL_VERBOSE" in done.stdout:  # only the x86 builds of PyTorch use MKL
        ((kernel, cost),) = load_text(done.stdout, format="mkl").pooled().items()
        assert (kernel.op, kernel.shape, kernel.flops, cost.count) == (
            "SGEMM",
            "m16n64k32",
            65536,
            3,
        )


def test_a_real_table_agrees_with_its_footer(fixtures):
    profile = kernlens.load(fixtures / "traces/torch_resnet.table.txt")

    assert profile.total_ms == pytest.approx(269.263, rel=1e-3)
    assert profile.warnings == []


def test_an_old_table_with_device_columns_and_a_row_limit(load_text):
    profile = load_text("""\
------------  ----------------  --------------  -----------  ---------  ------------  ----------  ---------------
Name          Self CPU total %  Self CPU total  CPU total %  CPU total  CUDA total %  CUDA total  Number of Calls
------------  ----------------  --------------  -----------  ---------  ------------  ----------  ---------------
conv2d        10.00%            1.000ms         90.00%       9.000ms    NaN           0.000us     4
addmm         5.00%             500.000us       5.00%        0.500ms    NaN           0.000us     2
relu          2.00%             200.0
------------  ----------------  --------------  -----------  ---------  ------------  ----------  ---------------
Self CPU time total: 10.000ms
""")

    assert rows(profile) == [("conv2d", None, None, 4, 1), ("addmm", None, None, 2, 0.5)]
    assert [loss.line for loss in profile.losses.examples] == [6]
    assert "1.5 ms of the 10 ms" in profile.warnings[0]


@pytest.mark.parametrize("stump", ["aten::add", "aten::add    0.0...", "aten::add    0.05%"])
def test_a_table_s_stump_is_not_hidden_by_the_next_row(stump, fixtures, load_text):
    lines = (fixtures / "cases/torch-profiler-table.log").read_text().splitlines()

    profile = load_text("\n".join([*lines[:5], f"{stump:>50}", *lines[5:]]))

    assert (profile.calls, len(profile.pooled()), profile.losses.count) == (1441, 9, 1)
    assert "aten::convolution" in {kernel.op for kernel in profile.pooled()}


def test_mkl_decimal_commas_and_stumps(load_text):
    profile = load_text(
        "MKL_VERBOSE SDOT(640,0x7ff4,1,0x7fec,1) 1,5ms CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:4\n"
        "MKL_VERBOSE SDOT(640,0x7ff4,1,0x7f\n"
        "MKL_VERBOSE FFT(srfo32*64,tLim:2,desc:0x55d8) 2s CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:4\n"
    )

    assert rows(profile) == [
        ("SDOT", "640,1,1", None, 1, 1.5),
        ("FFT", "srfo32*64,tLim:2", None, 1, 2000),
    ]
    assert (profile.losses.examples[0].line, profile.runs[0].threads) == (2, 4)


def test_zendnn_plugin_ops_and_its_own_primitives(load_text):
    matmul = "matmul,zendnn,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,8x4:4x2:8x2"
    profile = load_text(
        f"[PROF:I][0.4] zendnn_primitive_execute,cpu,plugin_op:zentorch::mm,{matmul},1.5,ms\n"
        f"[PERF:I][0.5] zendnn_primitive_execute,cpu,plugin_op:zentorch::mm,{matmul},1,25,ms;ipc:2\n"
        "[PROF:V][0.6] zendnn_primitive_execute,cpu,embedding_bag,fbgemm,BS:8,ED:64,alg:sum,0.5,ms\n"
        f"[PROF:I][0.7] zendnn_primitive_execute,cpu,{matmul},1.\n"
    )

    assert rows(profile) == [
        ("matmul", "8x4:4x2", "zendnn", 2, 2.75),
        ("embedding_bag", "BS:8,ED:64,alg:sum", "fbgemm", 1, 0.5),
    ]
    assert next(iter(profile.pooled())).node == "zentorch::mm"
    assert profile.losses.count == 1


def test_ggml_rows_that_say_ms_hold_microseconds(load_text):
    profile = load_text(
        "----------------\nVulkan Timings:\nADD: 10 x 50 ms\nMUL_MAT m=4 n=8 k=2: 2 x 1e+03 ms\n"
    )

    assert rows(profile) == [("ADD", None, None, 10, 0.5), ("MUL_MAT", "m=4 n=8 k=2", None, 2, 2)]
    assert "microseconds" in profile.warnings[0]


def test_ggml_rows_that_miss_their_total_are_reported(load_text):
    profile = load_text(
        "Vulkan Timings:\nADD: 10 x 50 us = 500 us\nMUL: 4 x\n...\nTotal time: 900 us.\n"
    )

    assert (profile.total_ms, profile.losses.examples[0].line) == (0.5, 3)
    assert "line 5 gives a total of 0.9 ms" in profile.warnings[0]


def test_ggml_rows_without_their_header(load_text):
    assert load_text("ADD: 10 x 50 us = 500 us\nROPE: 1 x 2,5 us\n").total_ms == pytest.approx(
        0.5025
    )


def test_openvino_columns_that_touch_and_times_as_clocks(load_text):
    profile = load_text(
        "conv1/a_very_long_name_inde...Status.EXECUTEDlayerType: ConvolutionrealTime: 0:00:00.003569cpu: 0:00:00.003569execType: jit_avx2_FP32\n"
        "fc       Status.EXECUTED layerType: FullyConnected realTime: 0:00:01   cpu: 0:00:01   execType: ref_any_I8\n"
        "prob     Status.EXECUTED layerType: Softmax realTime: 0:00:0\n"
    )

    assert rows(profile) == [
        ("Convolution", None, "jit_avx2", 1, 3.569),
        ("FullyConnected", None, "ref_any", 1, 1000),
    ]
    assert profile.losses.count == 1


def test_an_mkl_stump_does_not_take_a_time_that_the_program_printed(load_text):
    whole = "MKL_VERBOSE SDOT(640,0x7ff4,1,0x7fec,1) 2ms CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:4\n"
    stumps = [
        "MKL_VERBOSE SDOT(640,0x7f\ndone in 12ms\n",
        "MKL_VERBOSE\nSDOT(6\n",
        "MKL_VERBOSE SD...\n",
    ]

    profile = load_text("Set MKL_VERBOSE to 1.\n" + whole.join(stumps))

    assert (profile.calls, profile.total_ms, profile.losses.count) == (2, 4, 3)


def test_mkl_banners_and_the_transforms_of_2018(load_text):
    profile = load_text(
        "MKL_VERBOSE Intel(R) MKL 2018.0 Product build for 32-bit\n"
        "MKL_VERBOSE oneMKL 2025 Product build 1 for Intel(R) 64 architecture AMX with BF16, Lnx 2GHz\n"
        "MKL_VERBOSE FFT: MAIN_DESC | scfi64x32 | THR_LIMIT = 2 | 1.5ms CNR:OFF Dyn:1 NThr:2\n"
    )

    assert rows(profile) == [("FFT", "scfi64x32", None, 1, 1.5)]
    assert (profile.runs[0].isa, profile.losses.count) == ("AMX with BF16", 0)


def test_a_ggml_row_glued_to_a_stump_is_one_call_and_one_loss(load_text):
    profile = load_text("Vulkan Timings:\nADD: 10 x 5MUL: 4 x 250 us\nRMS_NO...\n...\n")

    assert (rows(profile), profile.losses.count) == ([("MUL", None, None, 4, 1)], 2)


def test_an_openvino_row_is_lost_only_if_it_is_cut_before_its_time(load_text):
    row = "conv  EXECUTED   layerType: Convolution  realTime: 2500   cpu: 2500  execType: jit"
    cuts = ["conv  EXECUTED ", "conv  EXECUTED   lay...", row[: row.index("cpu")] + "..."]

    profile = load_text("\n".join([row, *cuts]))

    assert (profile.calls, profile.total_ms, profile.losses.count) == (2, 5, 2)


@pytest.mark.parametrize("bar", ["", "|"])
def test_a_table_with_odd_names_and_a_negative_self_time(bar, load_text):
    cells = [
        ("Name", "Self CPU %", "Self CPU", "CPU total", "# of Calls"),
        ("-" * 20,) * 5,
        ("x.py(5): <module>", "-10.00%", "-500.000us", "5.000ms", "1"),
        ("top 10% of it", "80.00%", "4.000ms", "4.000ms", "2"),
        ("<method  of a>", "30.00%", "1.500ms", "1.500ms", "3"),
    ]

    profile = load_text("".join(bar + bar.join(f"{c:>22}" for c in row) + "\n" for row in cells))

    assert rows(profile) == [
        ("x.py(5): <module>", None, None, 1, -0.5),
        ("top 10% of it", None, None, 2, 4),
        ("<method  of a>", None, None, 3, 1.5),
    ]
