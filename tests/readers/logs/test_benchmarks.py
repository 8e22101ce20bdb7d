"""Benchmark tools' output and PyTorch's device columns. The times in the fixtures are invented."""

from pathlib import Path

import pytest
from mangling import OTHER_CHANGES, PREFIXES, WRAPPERS

import kernlens

FOLDER = Path(__file__).parents[2] / "fixtures" / "benchmarks"
BY_OP = {
    "tflite.log": {
        "CONV_2D": (2, 6.25),
        "Convolution (NHWC, F32) IGEMM": (1, 2.5),
        "SPLIT": (1, 0.125),
        "SOFTMAX": (1, 0.125),
    },
    "tflite-while.log": {
        "WHILE": (1, 0.2),
        "SOFTMAX": (1, 1),
        "FULLY_CONNECTED": (16, 4),
        "TANH": (16, 0.8),
    },
    "tensorflow.log": {"Const": (1, 0.01), "Conv2D": (3, 19.5), "BiasAdd": (1, 0.49)},
    "ggml-ops.log": {"ADD": (1, 0.0025), "MUL_MAT": (2, 0.5)},
    "benchdnn.log": {"matmul": (1, 0.25), "convolution": (1, 2.5), "reorder": (1, 1.25)},
}
CHANGES = PREFIXES | WRAPPERS | OTHER_CHANGES


def text_of(name):
    return (FOLDER / name).read_text()


def by_op(profile):
    rows = kernlens.summarize(profile, by="op").to_dict()["profiles"][0]["rows"]
    return {row["op"]: (row["calls"], round(row["total_ms"], 6)) for row in rows}


@pytest.mark.parametrize("name", BY_OP)
def test_each_op_is_counted_once(name):
    profile = kernlens.load(FOLDER / name)

    assert by_op(profile) == BY_OP[name]
    assert (profile.warnings, profile.losses.count, profile.companions) == ([], 0, [])


@pytest.mark.parametrize("name", BY_OP)
def test_another_way_of_saving_gives_the_same_result_or_a_warning(name, load_text):
    def verdict(change):
        try:
            profile = load_text(change(text_of(name)))
        except kernlens.KernlensError:
            return "told"
        if profile.losses.count or profile.warnings:
            return "told"
        return "same" if by_op(profile) == BY_OP[name] else "wrong"

    verdicts = {how: verdict(change) for how, change in CHANGES.items()}

    wraps = ("terminal", "mail", "twice")
    assert {
        how: found
        for how, found in verdicts.items()
        if found == "wrong" or (found == "told" and not any(word in how for word in wraps))
    } == {}


def test_tflite_tables_with_spaces_or_commas_for_tabs(load_text):
    text = text_of("tflite.log")
    as_csv = "\n".join(
        ", ".join(cell.strip() for cell in line.split("\t")[1:]) if "\t" in line else line
        for line in text.splitlines()
    )

    assert by_op(load_text(text.expandtabs())) == BY_OP["tflite.log"]
    assert by_op(load_text(as_csv)) == BY_OP["tflite.log"]


def test_the_top_of_a_tflite_table_says_how_much_it_holds(load_text):
    top = text_of("tflite.log").split("Top by Computation Time")[-1].split("Number of")[0]

    profile = load_text(top)

    assert profile.total_ms == 8.75
    assert "97% of an inference" in profile.warnings[0]


def test_a_delegate_s_ops_are_not_added_to_the_node_that_holds_them(load_text):
    inner = text_of("tflite-while.log").replace("WHILE", "TfLiteGpuDelegateV2")
    inner = inner.replace("Subgraph (index: 2, name: body) profile:", "Delegate internal: ")

    assert load_text(inner.replace("Primary graph", "")).total_ms == pytest.approx(6)


def test_a_benchdnn_line_has_its_problem_s_fields():
    matmul, convolution, _ = kernlens.load(FOLDER / "benchdnn.log").pooled()

    assert (matmul.shape, matmul.dtype, matmul.fusion) == ("128x512:512x256", "u8:s8:f32", "relu")
    assert matmul.flops == pytest.approx(2 * 128 * 512 * 256, rel=1e-5)
    assert (convolution.shape, convolution.node) == ("mb1ic64ih56oc64oh56kh3ph1", "net:conv1")


def test_benchdnn_lines_without_their_template(load_text):
    lines = text_of("benchdnn.log").splitlines()[1:4]
    old = "perf,cpu,jit:avx2,,--ip mb8ic64oc32,0.002,0.004,500,0.005,400"
    cut = lines[0].rpartition(",")[0]

    profile = load_text("\n".join([*lines, cut, old]))

    assert by_op(profile) == BY_OP["benchdnn.log"] | {"inner_product": (1, 0.005)}
    assert [loss.line for loss in profile.losses.examples] == [4]


def test_benchdnn_s_own_templates(load_text):
    as_csv = load_text(
        "Template entries: perf,%engine%,%impl%,%name%,%dir%,%sdt%,%attr%,%desc%,%-time%,%0time%\n"
        "perf,engine,impl,name,dir,sdt,attr,desc,min_time,avg_time\n"
        "perf,gpu,jit:ir,,FWD_B,f16:f16:f16,,ic2048oc1000,0.5,0.75\n"
    )
    custom = load_text(
        "Output template: %prb%;%-time%;%-Gflops%\n--mode=P --ip ic2048oc1000;0.25;349.5\ntests:1\n"
    )

    ((kernel, cost),) = as_csv.pooled().items()
    assert (kernel.shape, kernel.device, cost.total) == ("ic2048oc1000", "gpu", 0.75)
    assert by_op(custom) == {"inner_product": (1, 0.25)}


def test_a_ggml_case_that_the_back_end_interrupts_and_one_that_is_cut(load_text):
    text = text_of("ggml-ops.log").replace("1]): ", "1]): ggml_metal: compiling pipeline\n", 1)

    profile = load_text(text[: text.index("100.00")])

    assert by_op(profile) == {"ADD": (1, 0.0025), "MUL_MAT": (1, 0.4)}
    assert (profile.losses.count, profile.incomplete) == (1, True)
    assert [kernel.flops for kernel in profile.pooled()] == [None, 117.44e6]


@pytest.mark.parametrize(("device", "skipped"), [("CUDA", 0), ("XPU", 0), ("CUDA", 3)])
def test_a_table_s_kernels_are_apart_from_the_ops_that_launched_them(device, skipped, load_text):
    lines = text_of("torch-table-cuda.log").replace("CUDA", device).splitlines()

    host, kernels = kernlens.summarize(load_text("\n".join(lines[skipped:]))).to_dict()["profiles"]

    assert (host["total_ms"], host["warnings"]) == (10, [])
    assert (kernels["format"], kernels["total_ms"], kernels["calls"]) == ("torch-table-gpu", 8, 8)
    assert {row["op"]: row["device_ms"] for row in host["rows"] if row["device_ms"]} == {
        "aten::addmm": 6,
        "aten::relu": 2,
    }


def test_the_device_s_rows_can_be_asked_for_and_are_checked_against_their_footer(load_text):
    text = text_of("torch-table-cuda.log").replace("total: 8.000ms", "total: 9.000ms")

    profile = load_text(text, format="torch-table-gpu")

    assert (profile.format, profile.total_ms) == ("torch-table-gpu", 8)
    assert "8 ms of the 9 ms" in profile.warnings[0]


def test_the_old_cuda_total_is_shown_and_not_added_up(load_text):
    profile = load_text("""\
Name    Self CPU total %  Self CPU total  CPU total %  CPU total  CUDA total %  CUDA total  Number of Calls
linear  25.00%            1.000ms         100.00%      4.000ms    50.00%        7.000ms     2
addmm   75.00%            3.000ms         75.00%       3.000ms    50.00%        7.000ms     2
""")

    assert [row["device_ms"] for row in kernlens.summarize(profile).rows] == [7, 7]
    assert profile.companions == []
    assert "do not add up" in profile.warnings[0]
