"""From a kernel to its launch, op, layer and line."""

import json

import pytest
from gpu_traces import Trace, device_ms, summary

import kernlens
from kernlens.readers.timeline.kernel_names import short_name


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def test_a_kernel_counts_for_the_innermost_op_and_what_has_none_keeps_a_named_row(path):
    trace = Trace().op("aten::linear", 0, 50).op("aten::addmm", 10, 30).op("other", 0, 99, tid=5)
    trace.kernel("gemm", 100, 1000, at=20).kernel("bias", 1100, 100, at=45)
    trace.kernel("Memset (Device)", 90, 10, at=12).kernel("early", 0, 20)
    trace.kernel("triton_poi_0", 1200, 300, at=60, call="cuLaunchKernel")
    trace.op("compiled", 70, 20).kernel("first", 1500, 400, at=75, call="cudaGraphLaunch")
    trace.add("kernel", "second", 1900, 400, 0, 7, correlation=trace.launches)

    assert device_ms(trace.write(path), "host_op") == {
        "aten::addmm": 1,
        "aten::addmm (copies)": 0.01,
        "aten::linear": 0.1,
        "(graph launch)": 0.8,
        "(launched outside any op)": 0.3,
        "(no launch in the trace)": 0.02,
    }
    under = {(row["host_op"], row["op"]) for row in summary(path, ("host_op", "op"))[1]["rows"]}
    assert {("(graph launch)", "first"), ("(graph launch)", "second")} < under


def test_a_launch_that_outlasts_its_op_by_another_clock_is_still_that_op_s(path):
    trace = Trace().op("outer", 0, 100).op("aten::mm", 10, 20).kernel("gemm", 50, 1000, at=(25, 9))

    assert device_ms(trace.write(path), "host_op") == {"aten::mm": 1}


def test_joined_processes_with_the_same_correlation_are_not_guessed_at(path):
    trace = Trace().op("mine", 0, 9).kernel("gemm", 50, 1000, at=1)
    trace.op("theirs", 0, 9, pid=8).call("cudaLaunchKernel", 1, 2, pid=8, correlation=1)

    assert device_ms(trace.write(path), "host_op") == {"(no launch in the trace)": 1}


def test_a_backward_kernel_has_the_layer_and_line_of_its_forward_op(path):
    trace = Trace().frame("train.py(3): <module>", 0, 900).frame("nn.Module: Net_0", 1, 200)
    for number, start in enumerate((10, 100)):
        trace.frame(f"net.py({10 + number}): block", start, 80)
        trace.frame(f"nn.Module: Linear_{number}", start + 1, 70)
        trace.frame("torch/nn/modules/linear.py(124): forward", start + 2, 60)
        trace.frame("contextlib.py(78): inner", start + 3, 50)
        trace.op("aten::mm", start + 5, 20, Sequence_number=number, Fwd_thread_id=0)
        # It shows the next number without making a node, in the wrong layer.
        trace.op("aten::view", start + 30, 5, Sequence_number=number + 1, Fwd_thread_id=0)
        trace.kernel("forward", 1000 + start, 10, at=start + 6)
        back = 500 - start
        name = "autograd::engine::evaluate_function: MmBackward0"
        trace.op(name, back, 50, tid=10, Sequence_number=number, Fwd_thread_id=1)
        trace.op("aten::mm", back + 1, 20, tid=10)
        trace.kernel("backward", 2000 + 10 * start, 100 * (number + 1), at=back + 2, tid=10)
    trace.op("aten::add", 300, 5, tid=11, Sequence_number=0)  # another thread counts by itself
    trace.frame("nn.Module: MSELoss_0", 210, 20).kernel("loss", 1500, 5, at=211).write(path)

    assert device_ms(path, "layer") == {"Linear_0": 0.11, "Linear_1": 0.21, "MSELoss_0": 0.005}
    assert device_ms(path, "line") == {"net.py:10": 0.11, "net.py:11": 0.21, "train.py:3": 0.005}
    assert device_ms(path, "layer_type") == {"Linear": 0.32, "MSELoss": 0.005}


def test_a_script_s_ops_name_their_own_layer_and_line(path):
    stack = (
        "/env/site-packages/torch/nn/modules/linear.py(134): forward;/home/u/net.py(7): forward;"
    )
    modules = "TOP(Net)::forward.0(Block)::forward.SELF(Block)::helper.a(Linear)::forward."
    Trace().op("aten::addmm", 0, 1000, Call_stack=stack, Module_Hierarchy=modules).write(path)

    (row,) = summary(path, ("layer", "layer_type", "line"))[0]["rows"]

    assert (row["layer"], row["layer_type"], row["line"]) == ("0.a", "Linear", "net.py:7")


def test_waiting_is_ranked_after_all_work(path):
    trace = Trace().op("aten::mm", 0, 10).kernel("gemm", 10, 9000, at=1)
    trace.kernel("Memcpy DtoH (Device -> Pageable)", 9010, 10, at=(20, 9005))
    trace.kernel("gemm", 9040, 5000, at=9030).call("cudaDeviceSynchronize", 9040, 5000)

    ops = [row["op"] for row in summary(trace.write(path))[0]["rows"]]

    assert ops[-2:] == ["blocking cudaMemcpyAsync", "cudaDeviceSynchronize"]


def test_a_long_wait_is_never_summed_with_other_rows(path, run_kernlens):
    trace = Trace().op("aten::mm", 0, 30).kernel("gemm", 10, 9000, at=1).op("aten::add", 30, 10)
    trace.call("cudaDeviceSynchronize", 40, 8970).write(path)

    lines = run_kernlens("summary", path, "--top", "1").stdout.splitlines()

    wait = next(line for line in lines if line.startswith("cudaDeviceSynchronize (waiting)"))
    assert "8.97" in wait and "█" not in wait
    assert lines[lines.index(wait) + 1].split()[:4] == ["2", "others", "2", "0.0120"]


@pytest.mark.parametrize(("ahead", "waits"), [(1000, True), (10, False)])
def test_a_slow_launch_is_a_wait_only_if_the_queue_is_full(path, ahead, waits):
    trace = Trace()
    for number in range(ahead):
        trace.kernel("gemm", 5000 + 1000 * number, 1000, at=3 * number)
    trace.kernel("gemm", 5000 + 1000 * ahead, 1000, at=(4000, 1000))
    trace.kernel("much later", 2_000_005, 10, at=2_000_000)

    host, _ = summary(trace.write(path))

    times = {row["op"]: row["total_ms"] for row in host["rows"]}
    assert times.get("cudaLaunchKernel on a full queue") == (1 if waits else None)
    assert not host["devices"][0]["synchronisations"]


def test_devices_and_rank_are_found_after_the_events_too(path):
    trace = Trace(rank=5).kernel("gemm", 10, 10, at=1)
    path.write_text(json.dumps({"traceEvents": trace.events} | trace.header))

    (device,) = summary(path)[0]["devices"]

    assert (device["name"], device["rank"]) == ("NVIDIA A100-SXM4-40GB", 5)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"),
        ("void at::(anonymous namespace)::gemm<float, 4>(float*)", "at::gemm"),
        ("void cutlass::Kernel2<cutlass_80_gemm_64x64>(cutlass_80_gemm_64x64::Params)", "cutlass::Kernel2<cutlass_80_gemm_64x64>"),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float, cublasGemvParams<float> >(cublasGemvParams<float>)", "internal::gemvx::kernel<cublasGemvParams>"),
        ("void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, at::native::MulFunctor<float> >, std::array<char*, 3ul> >(int)", "at::native::vectorized_elementwise_kernel<MulFunctor>"),
        ("scale(float*, int) [clone .kd]", "scale"),
        ("_Z5scalePfi.kd", "scale"),
    ],
)  # fmt: skip
def test_short_names_keep_what_tells_kernels_apart(name, short):
    assert short_name(name) == short


@pytest.mark.filterwarnings("ignore")
def test_a_real_trace_with_stacks_has_layers_lines_and_its_conditions(path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))

    def record(work):
        options = {"record_shapes": True, "with_stack": True, "profile_memory": True}
        with torch.profiler.profile(**options) as profiler:
            work()
        profiler.export_chrome_trace(str(path))
        return kernlens.load(path)

    trained = record(lambda: model(torch.ones(2, 8, requires_grad=True)).sum().backward())

    rows = summary(path, ("layer", "line", "op", "shape"))[0]["rows"]
    backward = {row["shape"]: row["layer"] for row in rows if row["op"] == "aten::mm"}
    assert (backward["2x4, 4x16"], backward["2x16, 16x8"]) == ("Linear_1", "Linear_0")
    assert {row["line"].partition(":")[0] for row in rows if row["layer"]} == {"test_linking.py"}
    assert sum(row["total_ms"] for row in rows) == pytest.approx(trained.total_ms)
    assert (trained.warnings, trained.runs[0].conditions.trains) == ([], True)
    forgot = record(lambda: model(torch.ones(2, 8))).runs[0].conditions
    assert forgot.recorded_gradients and not forgot.trains
    with torch.no_grad():
        assert not record(lambda: model(torch.ones(2, 8))).runs[0].conditions.recorded_gradients

    dense = torch.ones(8, 8)
    kernels = record(lambda: (dense.to_sparse() @ dense, dense @ dense.to_sparse_csr())).pooled()
    assert {kernel.flops for kernel in kernels if kernel.op.endswith("mm")} == {None}


def test_waiting_for_a_forked_task_is_no_work(path):
    trace = Trace().op("forward", 0, 10_000).op("aten::relu", 2000, 1000)
    trace.op("<forked function>", 1000, 8000, tid=10).op("aten::mm", 1000, 8000, tid=10)

    (host,) = summary(trace.write(path))

    times = {row["op"]: row["total_ms"] for row in host["rows"]}
    assert times == {"aten::mm": 8, "forward": 2, "aten::relu": 1, "<forked function>": 0}
    assert host["facts"]["waiting for forked tasks"].startswith("7.000 ms")


def test_recompilations_are_the_compilations_of_later_versions(path):
    trace = Trace().add("cpu_instant_event", "[memory]", 0, 0)
    for version in range(3):
        trace.add("user_annotation", "entire_frame_compile", 10_000 * version, 4000)
        trace.op(f"Torch-Compiled Region: 0/{version}", 10_000 * version + 5000, 10)

    profile = kernlens.load(trace.write(path))

    (found,) = profile.runs[0].conditions.recompilations
    assert (found.times, found.ms, profile.warnings) == (2, 8, [])
