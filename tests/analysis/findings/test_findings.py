"""Each rule on a log that shows its cause, and on each log that only looks as if it did."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlens
from kernlens.analysis.findings import find
from kernlens.analysis.findings.spikes import above_fastest, without_slowest
from kernlens.model.costs import EXEC_TIME, Spread
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel
from kernlens.readers.load import load
from kernlens.readers.logs.implementations import is_reference
from kernlens.readers.request import Request

CASES = json.loads((Path(__file__).parents[2] / "fixtures/cases/expected.json").read_text())
FIELD = json.loads(
    (Path(__file__).parents[2] / "fixtures/findings/field/expected.json").read_text()
)
VNNI = "Intel AVX-512 with Intel DL Boost"
BF16 = f"{VNNI} and bfloat16 support"
FP16 = "Intel AVX-512 with float16, Intel DL Boost and bfloat16 support"
AMX = f"{FP16} and Intel AMX with bfloat16 and 8-bit integer support"


def header(isa="Intel AVX2", threads=4):
    facts = ("oneDNN v3.5.0 (commit 0)", f"cpu,runtime:OpenMP,nthr:{threads}", f"cpu,isa:{isa}")
    return [f"onednn_verbose,info,{fact}" for fact in facts]


def tensors(dtype, **tags):
    return " ".join(f"{name}_{dtype}::blocked:{tag}::f0" for name, tag in tags.items())


def matmul(shape="256x512:512x1024", impl="brg_matmul:avx2", dtype="f32", engine="cpu"):
    return f"{engine},matmul,{impl},undef,{tensors(dtype, src='ab', wei='ab', dst='ab')},,,{shape}"


def conv(size=56, channels=64, batch=1, impl="jit:avx2"):
    window = "_".join(f"i{d}{size}o{d}{size}k{d}3s{d}1d{d}0p{d}1" for d in "hw")
    return (
        f"cpu,convolution,{impl},forward_inference,{tensors('f32', src='acdb', wei='abcd', dst='acdb')}"
        f",,alg:convolution_direct,mb{batch}_ic{channels}oc{channels}_{window}"
    )


def reorder(shape="512x1024", src="ba", dst="ab", dtype="f32", impl="jit:uni"):
    return f"cpu,reorder,{impl},undef,{tensors(dtype, src=src, dst=dst)},,,{shape}"


def on_data(op, shape, impl="jit:avx2", sources=1):
    tag = "abcd"[: shape.partition(":")[0].count("x") + 1]
    fields = " ".join([tensors("f32", src=tag)] * sources + [tensors("f32", dst=tag)])
    kind, aux = ("undef", "axis:1") if op == "concat" else ("forward_inference", "alg:eltwise_relu")
    return f"cpu,{op},{impl},{kind},{fields},,{aux},{shape}"


def attention(rows, inner, columns):
    return matmul(f"12x{rows}x{inner}:12x{inner}x{columns}").replace(":ab:", ":abc:")


def calls(body, *times, operation="exec"):
    return [f"onednn_verbose,primitive,{operation},{body},{time}" for time in times]


def steady(body, time, count=10):
    return calls(body, *[time] * count)


def built(bodies, create_ms, exec_ms, count=1):
    return [
        line
        for body in bodies
        for line in calls(body, create_ms, operation="create:cache_miss")
        + steady(body, exec_ms, count)
    ]


RNN = (
    "cpu,rnn,ref,forward_inference,src_layer_f32::blocked:abc::f0 dst_layer_f32::blocked:abc::f0,,"
    "alg:vanilla_lstm direction:unidirectional_left2right activation:undef,l1t9mb4sic64slc64dhc64dic64"
)
WORK = steady(matmul(), 3)
TINY = matmul("4x64:64x64")
HEAVY = conv(batch=32, channels=128)
ACTIVATION = "1x64x56x56"
SPIKY = [1, 1, 1, 30, 1, 1, 45, 1, 1, 1, 38, 1]
WEIGHTS_ONLY = matmul().replace("wei_f32", "wei_bf16")

# The name's first word is the finding.
RAISED = {
    "reference-fallback cpu": WORK + steady(conv(impl="ref:any"), 50),
    "reference-fallback gpu": steady(matmul(impl="ocl:ref:any", engine="gpu:0"), 5),
    "reference-fallback inside a wrapper": steady(conv(impl="conv:any+ref:any"), 50),
    "reference-fallback on one thread": header(threads=1) + steady(conv(batch=32, impl="ref:any"), 900),
    "reference-fallback on many threads": header(threads=64) + steady(matmul("4x64:64x64", "ref:any"), 2),
    "reorder-overhead weights": WORK + steady(reorder(), 4),
    "reorder-overhead there and back": steady(conv(), 2, 3) + steady(reorder(ACTIVATION, "abcd", "acdb"), 1, 3) + steady(reorder(ACTIVATION, "acdb", "abcd"), 1, 3),
    "thread-count many": header(threads=96) + steady(TINY, 4),
    "thread-count stalls reorders too": header(threads=48) + steady(TINY, 2) + steady(reorder("2x16x16x16", "abcd", "acdb"), 5),
    "thread-count one": header(threads=1) + steady(HEAVY, 400),
    "thread-count one, in long calls of less work": header(threads=1) + steady(conv(batch=4), 60),
    "reorder-overhead on many threads": header(threads=56) + steady(conv(), 2) + steady(reorder(ACTIVATION, "abcd", "acdb"), 5),
    "isa-limit no wider kernel and no header": steady(matmul(impl="gemm:jit"), 3) + steady(on_data("eltwise", ACTIVATION, "jit:sse41"), 3),
    "isa-limit header": header("Intel SSE4.1") + steady(matmul(impl="gemm:jit"), 3),
    "isa-limit first AVX": header("Intel AVX") + steady(matmul(impl="gemm:jit"), 3),
    "isa-limit kernels alone": steady(conv(impl="jit:sse41"), 9),
    "isa-limit kernels below the header": header() + steady(conv(impl="jit:sse41"), 9),
    "isa-limit AMX": header(FP16) + steady(matmul(impl="brg:avx512_core_bf16", dtype="bf16"), 3),
    "emulated-dtype bf16": header(VNNI) + steady(matmul(impl="gemm:jit:bf16", dtype="bf16"), 9),
    "emulated-dtype in 0.x": [f"mkldnn_verbose,info,Detected ISA is {VNNI}", f"mkldnn_verbose,exec,convolution,jit_bf16:avx512_core,forward_inference,fsrc:nChw16c fwei:OIhw8i16o2i fbia:x fdst:nChw16c,alg:convolution_direct,{conv().rpartition(',')[2]},9"],
    "emulated-dtype f16": header(BF16) + steady(matmul(impl="brg:avx512_core", dtype="f16"), 9),
    "creation-overhead once": built([matmul()], 900, 3, 10),
    "creation-overhead that rivals execution": built([matmul()], 90, 10, 10),
    "creation-overhead that dwarfs execution": built([matmul()], 18, 0.3, 4),
    "creation-overhead without a cache": built([matmul()] * 10, 2, 3),
    "creation-overhead before caches": calls(matmul(), 900, operation="create") + WORK,
    "shape-churn rows": built([matmul(f"{m}x512:512x1024") for m in range(90, 110)], 0.3, 3),
    "shape-churn images": built([conv(size) for size in range(40, 52)], 0.3, 3),
    "shape-churn a few close sizes": built([matmul(f"{m}x512:512x1024") for m in (37, 52, 41, 66, 29, 58)], 0.3, 3),
    "shape-churn attention scores": built([attention(n, 64, n) for n in range(17, 90, 7)], 0.3, 3),
    "shape-churn a growing key cache": built([attention(1, n, 128) for n in range(10, 24)], 0.3, 3),
    "shape-churn clips of sound": built([on_data("eltwise", f"1x80x{n}") for n in range(100, 240, 11)], 0.3, 3),
    "gemm-convolution": steady(conv(impl="x64:gemm:jit"), 9),
    "denormals in one of two layers": steady(conv(), 5) + steady(conv(28, 128), 200),
    "cold-start that takes three calls": calls(matmul(), 90, 15, 12, *[1] * 11),
    "cold-start": calls(matmul(), 200, 3, 3, 3),
    "cold-start two processes": header() * 2 + calls(matmul(), 200, 190, *[3] * 12),
    "cold-start four processes": header() * 4 + calls(matmul(), 200, 190, 210, 205, *[3] * 20),
    "cold-start of a small reference kernel": WORK + calls(conv(8, 8, impl="ref:any"), 90, 0.01, 0.01),
    "cold-start of a reorder": WORK + calls(reorder(), 90, *[0.1] * 9),
    "unstable-timing": calls(matmul(), *SPIKY),
    "unstable-timing with one spike above the rest": calls(matmul(), 1, 1, 18, 1, 1, 24, 1, 180, 1, 1, 16, 1),
    "unstable-timing with two unequal spikes": calls(matmul(), 1, 1, 1, 25, 1, 1, 1, 1, 80, 1, 1),
    "unstable-timing in eight calls": calls(matmul(), 2, 2, 18, 2, 25, 2, 2, 30),
    "unstable-timing mostly slow": calls(matmul(), 20, 1, 20, 24, 1, 22, 20, 19, 1, 21),
    "unstable-timing from the first call": calls(matmul(), 40, *SPIKY),
}  # fmt: skip
QUIET = {
    "a reference kernel that costs little": WORK + steady(conv(8, impl="ref:any"), 0.01),
    "tuned kernels named any": steady(matmul(impl="jit:gemm:any", engine="gpu"), 3) + steady(matmul(impl="gemm:acl"), 3),
    "a fused convolution of tuned parts": steady(conv(impl="ref_fused_convolution:any+jit_1x1:avx2"), 3),
    "the ordinary RNN": steady(RNN, 3),
    "weights reordered at load": calls(reorder(), 90) + WORK,
    "weights reordered at load by ref": calls(reorder(impl="ref:any"), 90) + WORK,
    "twelve equal layers at load": steady(reorder(), 20, 12) + steady(matmul(), 3, 24) + steady(conv(), 5, 2),
    "each process loads its weights": header() * 3 + steady(reorder(), 50, 3) + steady(matmul(), 3, 12),
    "a test that fills and checks": steady(reorder("256x256"), 5, 3) + calls(matmul("256x256:256x256"), 1),
    "a benchmark of reorders": steady(reorder(), 4),
    "many cheap reorders": WORK + steady(reorder("16x16"), 0.002, 500),
    "small kernels on one thread": header(threads=1) + WORK,
    "one thread in each of several processes": header(threads=1) * 2 + steady(HEAVY, 400),
    "many threads at work": header(threads=96) + steady(HEAVY, 12) + steady(TINY, 0.02),
    "many threads and a product bound by memory": header(threads=96) + steady(matmul("1x1024:1024x1024"), 1.2),
    "many threads and an RNN": header(threads=96) + steady(RNN.replace(",ref,", ",brgemm:avx2,"), 12),
    "a few threads and an inefficient kernel": header(threads=16) + steady(conv(28, 8), 1.5),
    "many threads that start in the only call": header(threads=96) + calls(TINY, 9),
    "many threads beside a GPU": header(threads=96) + steady(matmul("4x64:64x64", "jit:gemm:any", engine="gpu"), 4),
    "one thread beside a GPU": header(threads=1) + steady(matmul("4096x4096:4096x4096", "jit:gemm:any", engine="gpu"), 90),
    "AVX2": header() + WORK,
    "AVX2 as 0.x spells it": header("Intel(R) Advanced Vector Extensions 2 (Intel(R) AVX2)") + WORK,
    "a header cut short": header("Intel AVX") + WORK,
    "Arm": header("AArch64 SVE (256 bits)") + steady(matmul(impl="gemm:acl", dtype="bf16"), 3),
    "SSE4.1 beside a GPU": header("Intel SSE4.1") + steady(matmul(impl="jit:gemm:any", dtype="f16", engine="gpu"), 3),
    "f32 does not use AMX": header(AMX) + WORK,
    "f32 would not use AMX": header(FP16) + WORK,
    "bf16 on a processor that never had AMX": header(BF16) + steady(matmul(dtype="bf16"), 3),
    "16 bits under the name AVX10": header("Intel AVX10.2") + steady(matmul(dtype="bf16"), 3) + steady(matmul(dtype="f16"), 3),
    "bf16 with no header": steady(matmul(dtype="bf16"), 3),
    "bf16 weights alone": header(VNNI) + steady(WEIGHTS_ONLY, 3),
    "a reorder that converts to bf16": header(VNNI) + WORK + steady(reorder(dtype="bf16"), 0.6),
    "cheap creation in a short run": built([matmul(), conv()], 2, 0.5, 2),
    "creation that a long run repays": built([matmul()], 60, 30, 20),
    "cache hits": built([TINY], 0.3, 0.004, 900) + calls(TINY, *[0.005] * 900, operation="create:cache_hit"),
    "nested creation": calls(matmul(), 20, operation="create_nested:cache_miss") + built([conv()], 21, 3, 10),
    "the first pass through a network": built([conv(56, 16 * n) for n in range(1, 20)], 1, 2),
    "the first pass through an MLP": built([matmul(f"8x{n}00:{n}00x{n + 1}00") for n in range(1, 20)], 1, 2),
    "a feature pyramid": built([conv(size) for size in (7, 14, 28, 56, 112)], 1, 2),
    "a feature pyramid of seven levels": built([conv(2 << n) for n in range(7)], 1, 2),
    "a dense block": built([on_data("concat", ACTIVATION + ":1x32x56x56" * n, sources=n + 1) for n in range(1, 13)], 1, 2),
    "an SSE4 kernel beside wider ones": WORK + steady(on_data("eltwise", ACTIVATION, "jit:sse41"), 3),
    "buckets that are reused": built([conv(size) for size in range(16, 192, 16)], 1, 2, 10),
    "a kernel seen once": WORK + calls(conv(), 90),
    "a slow first call that does not matter": steady(matmul(), 30) + calls(conv(), 9, 0.1, 0.1),
    "one spike later in the run": calls(matmul(), 1, 1, 1, 1, 80, 1, 1, 1, 1, 1, 1),
    "a slow product that memory binds": WORK + steady(matmul("2x8192:8192x8192"), 90),
    "a slow layer seen twice": steady(conv(), 5) + steady(conv(28, 128), 200, 2),
    "different shapes": steady(conv(), 90) + steady(conv(7), 1),
    "sizes given at run time": calls(matmul("*x512:512x1024"), 300, *SPIKY),
    "microsecond kernels": calls(TINY, *[time / 500 for time in SPIKY]),
    "too few calls": calls(matmul(), 1, 30, 1, 40),
    "one lucky call": calls(matmul(), *[10] * 9, 1, *[10] * 9),
    "ordinary noise": calls(matmul(), 3, 3, 4, 6, 3, 5, 3, 7, 4, 3, 3, 5),
    "no time at all": steady(conv(impl="ref:any"), 0),
}  # fmt: skip


@pytest.fixture
def findings(tmp_path):
    def of(*launches):
        paths = [tmp_path / f"{number}.log" for number in range(len(launches))]
        for path, lines in zip(paths, launches, strict=True):
            path.write_text("\n".join(lines) + "\n")
        profile = load([str(path) for path in paths], "log", Request())
        assert profile.losses.count == 0
        return find(profile)

    return of


def ids(found):
    return [finding.id for finding in found]


@pytest.mark.parametrize("name", RAISED)
def test_a_cause_raises_its_finding_and_no_other(findings, name):
    (finding,) = findings(RAISED[name])

    assert finding.id == name.split()[0]
    assert finding.cost_ms > 0
    assert any(kernel in finding.evidence for kernel in finding.kernels)


@pytest.mark.parametrize("name", QUIET)
def test_a_trap_raises_nothing(findings, name):
    assert findings(QUIET[name]) == []


@pytest.mark.parametrize("name", CASES)
def test_pasted_logs_get_exactly_their_model_labelled_findings(fixtures, name):
    found = find(kernlens.load(fixtures / "cases" / name))

    assert sorted(ids(found)) == sorted(CASES[name]["findings"])
    assert set(ids(found)).isdisjoint(CASES[name].get("not_findings", ()))


@pytest.mark.parametrize("name", FIELD)
def test_logs_from_the_field_get_their_findings(fixtures, name):
    found = ids(find(kernlens.load(fixtures / "findings" / "field" / name)))

    assert set(FIELD[name]["findings"]) <= set(found)
    assert set(found).isdisjoint(FIELD[name].get("not_findings", ()))


@pytest.mark.parametrize("delimiter", [None, "END OF WARMUP"])
@pytest.mark.parametrize("name", ["base_a", "base_b", "busy_a", "channels_last", "nocache", "train", "sse41"])  # fmt: skip
def test_real_logs(fixtures, name, delimiter):
    found = find(kernlens.load(fixtures / "onednn" / f"{name}.log", delimiter=delimiter))

    assert ids(found) == (["isa-limit"] if name == "sse41" else [])


@pytest.mark.parametrize(
    "name", ["traces/torch_resnet.json", "traces/ort_minilm.json.gz", "cachegrind/v3.27_sim.out"]
)
def test_healthy_profiles_of_other_kinds_get_none(fixtures, name):
    assert find(kernlens.load(fixtures / name)) == []


def test_openvino_runs_each_listed_node_in_every_step():
    launch = Run()
    for op, impl in (("Reorder", "jit_uni_f32"), ("MVN", "ref_any_f32"), ("LSTMCell", "ref_any")):
        launch.cost(
            EXEC_TIME, Kernel(op, op, impl=impl, is_reference=is_reference(op, impl))
        ).add_call(5)

    found = find(Profile("", "openvino", [EXEC_TIME], [launch]))

    assert {f.id: f.cost_ms for f in found} == {"reference-fallback": 5, "reorder-overhead": 5}


def test_a_gpu_kernel_named_ref_gets_no_advice_about_onednn(tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "naive_conv_ref_fwd", "pid": 0, "tid": 7}
    events = [kernel | {"ts": 9000 * call, "dur": 8900} for call in range(9)]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))

    profile = kernlens.load(tmp_path / "trace.json")

    assert profile.calls == 9
    assert "reference-fallback" not in ids(find(profile))


def test_a_cold_first_block_of_a_vulkan_log(findings):
    def block(mean):
        row = f"MUL_MAT_VEC q4_K m=4096 n=1 k=4096: 32 x {mean} us"
        return ["Vulkan Timings:", row, f"Total time: {32 * mean} us."]

    assert ids(findings(block(900) + block(50) + block(52))) == ["cold-start"]
    assert findings(block(55) + block(50) + block(52)) == []


@pytest.mark.parametrize(
    ("lines", "environment", "delimiter", "absent"),
    [
        (header(threads=1) + calls(matmul(), *SPIKY), {}, None, "fewer threads"),
        (calls(matmul(), *SPIKY), {"OMP_NUM_THREADS": "1"}, None, "fewer threads"),
        (header() + calls(matmul(), *SPIKY), {"OMP_PROC_BIND": "close"}, None, "pin them"),
        (header(threads=96) + steady(TINY, 4), {"OMP_WAIT_POLICY": "passive"}, None, "PASSIVE"),
        (steady(conv(impl="ref:any"), 50), {"ONEDNN_VERBOSE": "1,dispatch"}, None, "dispatch"),
        (steady(conv(impl="gemm:jit"), 9), {}, None, "channels-last"),
        (steady(conv(), 2) + steady(reorder(ACTIVATION, "acdb", "aBcd8b"), 3), {}, None, "channels-last"),
        (["warm", *calls(matmul(), 200, 3, 3, 3)], {}, "warm", "--delimiter"),
    ],
)  # fmt: skip
def test_no_advice_that_the_run_already_follows(tmp_path, lines, environment, delimiter, absent):
    (tmp_path / "run.log").write_text("\n".join(lines) + "\n")
    profile = kernlens.load(tmp_path / "run.log", delimiter=delimiter)
    profile.runs[0].environment = environment

    (finding,) = find(profile)

    assert absent not in finding.message


def test_findings_are_ranked_by_the_time_at_stake(findings):
    found = findings(calls(matmul(), 503, 3, 3) + steady(conv(impl="ref:any"), 100))

    assert [(f.id, f.cost_ms) for f in found] == [("reference-fallback", 1000), ("cold-start", 500)]


def test_launches_are_judged_apart_and_the_majority_decides(findings):
    spiky = calls(matmul(), *SPIKY)

    assert findings(steady(matmul(), 1), steady(matmul(), 9)) == []
    assert findings(spiky, WORK, WORK) == []
    assert "Seen in 2 of 3 launches" in findings(spiky, WORK, spiky)[0].evidence


def test_quotes_the_reason_that_is_about_this_kernel(findings):
    def passed_over(body, reason):
        return (
            f"onednn_verbose,primitive,create:dispatch,convolution,{body},{reason},src/cpu/a.cpp:1"
        )

    (finding,) = findings(
        [
            passed_over(conv(impl="jit:avx512_core"), "unsupported isa"),
            passed_over(conv(7), "unsupported datatype"),
            passed_over(conv(), "unsupported post-ops"),
            *steady(conv(impl="ref:any"), 50),
        ]
    )

    assert finding.cause.endswith(': "unsupported post-ops" (jit:avx2).')


@pytest.mark.skipif("BENCHDNN" not in os.environ, reason="needs $BENCHDNN")
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--binary --mode=C 64x256:64x256 64x256:1x256", []),
        ("--conv --mode=C --dir=FWD_B,BWD_D,BWD_W ic16ih14oc16oh14kh3ph1", []),
        ("--conv --mode=R --stag=aBcd4b --dtag=abcd mb1ic8ih14oc8oh14kh3ph1", ["reference-fallback"]),
    ],
)  # fmt: skip
def test_benchdnn_fills_and_checks_are_no_finding(findings, arguments, expected):
    env = os.environ | {"ONEDNN_VERBOSE": "1,dispatch", "OMP_NUM_THREADS": "1"}
    log = subprocess.check_output([os.environ["BENCHDNN"], *arguments.split()], env=env, text=True)

    # On a busy machine any first call can be slow.
    assert [id for id in ids(findings([log])) if id != "cold-start"] == expected


@given(st.integers(1, 50), st.integers(1, 500), st.floats(0.01, 10), st.floats(1, 100))
def test_the_moments_give_the_number_of_equal_spikes(slow, fast, base, extra):
    spread = Spread()
    for value in [base] * fast + [base + extra] * slow:
        spread.add(value)

    assert above_fastest(spread) == pytest.approx((slow, slow * extra))


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=20))
def test_the_slowest_call_can_be_taken_out_of_the_moments(times):
    whole, rest = Spread(), Spread()
    for time in times:
        whole.add(time)
    for time in sorted(times)[:-1]:
        rest.add(time)

    found = without_slowest(whole)

    assert (found.total, found.squares) == pytest.approx((rest.total, rest.squares), abs=1e-6)


def test_summary_ends_with_the_findings(run_kernlens, fixtures, golden):
    done = run_kernlens("summary", fixtures / "cases" / "onednn3-tqdm-shape-churn.log")

    golden("shape-churn.txt", done.stdout[done.stdout.index("Findings") :])
