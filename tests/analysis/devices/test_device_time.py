"""A device's span: its parts, the causes of its idle time, the limit, and each finding."""

import pytest
from gpu_traces import A100, ALL_REDUCE, Trace, findings, job, summary
from hypothesis import given
from hypothesis import strategies as st

import kernlens
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def idle_us(path):
    (device,) = summary(path)[0]["devices"]
    return {part["cause"]: round(1000 * part["ms"], 6) for part in device["idle"]}


def busy(name="gemm", card=A100):
    """The host runs far ahead of ten kernels, which follow each other at once."""
    trace = Trace(card=card)
    for number in range(10):
        trace.op("aten::mm", 10 * number, 8).kernel(name, 1000 * number + 5, 1000, 10 * number + 1)
    return trace.call("cudaDeviceSynchronize", 100, 9910)


def tiny_kernels():
    trace = Trace()
    for start in range(0, 1000, 100):
        trace.op("aten::add", start, 8).kernel("add", start + 5, 5, at=start + 1)
        trace.call("cudaStreamSynchronize", start + 50, 1)  # the device is long done
    return trace


def synchronised():
    trace = Trace().frame("train.py(8): step", 0, 9000)
    for start in range(0, 6000, 1500):
        trace.kernel("gemm", start + 5, 1000, at=start).op("aten::item", start + 10, 1000)
        trace.op("aten::_local_scalar_dense", start + 11, 998)
        trace.call("cudaStreamSynchronize", start + 12, 995)
    return trace


def starved():
    trace = Trace()
    for start in range(0, 8000, 2000):
        trace.kernel("gemm", start + 5, 1000, at=start)
        trace.add("user_annotation", LOADER, start + 10, 1980)
    return trace


WORKLOADS = {
    None: ("device", busy),
    "launch-bound": ("host", tiny_kernels),
    "host-sync": ("host", synchronised),
    "input-bound": ("input", starved),
    "exposed-communication": ("communication", lambda: busy().kernel(ALL_REDUCE, 9005, 9000, 99)),
    "pageable-copy": (
        "device",
        lambda: busy().kernel("Memcpy HtoD (Pageable -> Device)", 10_005, 900),
    ),
    "no-tensor-cores": ("device", lambda: busy("ampere_sgemm_128x64_nn")),
}


@pytest.mark.parametrize("id", WORKLOADS)
def test_each_workload_has_its_limit_and_only_its_own_finding(path, id):
    limit, make = WORKLOADS[id]

    host, gpu = summary(make().write(path))

    assert [found["id"] for found in host["findings"] + gpu["findings"]] == ([id] if id else [])
    assert host["devices"][0]["limit"] == limit
    alone = kernlens.summarize(kernlens.load(path, format="torch-trace-gpu")).to_dict()
    assert alone["profiles"][0]["findings"] == host["findings"]


@pytest.mark.parametrize(
    "trace",
    [
        busy().kernel(ALL_REDUCE, 1000, 9000, at=99, stream=20),
        busy().kernel("Memcpy HtoD (Pinned -> Device)", 10_005, 900),
        busy().add("user_annotation", LOADER, 200, 9000),
        busy("sm80_xmma_gemm_tf32f32_tf32f32_f32_nn"),
        busy("sgemm_32x32x32_NT", A100 | {"name": "GeForce GTX 1080", "computeMajor": 6}),
    ],
    ids=["overlapped", "pinned", "loads ahead", "tf32", "no tensor cores to use"],
)
def test_what_only_looks_like_a_cause_is_no_finding(path, trace):
    assert not findings(trace.write(path))


def test_a_wait_is_blamed_with_its_op_and_line_but_for_no_more_than_it_lasted(path):
    found = findings(synchronised().write(path))["host-sync"]

    assert (found["cost_ms"], found["lines"]) == (1.5, ["train.py:8"])
    assert "cudaStreamSynchronize, called by aten::item" in found["message"]
    trace = Trace().kernel("a", 5, 100, at=0).call("cudaStreamSynchronize", 5, 101)
    trace.kernel("b", 1105, 10, at=1100).write(path)
    assert idle_us(path) == {"host launch": 899, "synchronisation": 101}


def test_one_long_host_op_is_named(path):
    trace = Trace().kernel("a", 5, 100, at=0).op("aten::sort", 10, 5000)

    found = findings(trace.kernel("b", 5105, 100, at=5100).write(path))["launch-bound"]

    assert "the host is in aten::sort" in found["message"]


def test_gaps_before_queued_work_are_not_the_host_s(path):
    trace = Trace().kernel("a", 100, 100, at=0).kernel("b", 204, 96, at=3)
    trace.kernel("c", 330, 70, at=6, stream=8).kernel("held back", 1400, 100, at=9, stream=8)
    trace.call("cudaStreamWaitEvent", 12, 1).kernel("told", 2000, 100, at=15, stream=8)

    assert idle_us(trace.kernel("no launch", 2150, 1).write(path)) == {
        "between kernels": 4,
        "another stream": 30 + 500,
        "unknown": 1000 + 50,
    }


def test_a_late_launch_is_blamed_only_until_it_is_made(path):
    trace = Trace().kernel("a", 5, 95, at=0).kernel("held back", 50_000, 100, at=398)
    trace.kernel("slow to load", 59_000, 10, at=(200, 59_000))

    assert idle_us(trace.write(path)) == {"host launch": 300 + 8900, "unknown": 49_600}


def test_a_host_that_waits_for_work_that_the_trace_lacks_is_not_the_limit(path):
    trace = Trace().kernel("a", 5, 95, at=0).call("cudaStreamSynchronize", 100, 9000)

    assert idle_us(trace.kernel("b", 9105, 10, at=9101).write(path))["unknown"] == 9000


work = st.tuples(
    st.sampled_from(["gemm", ALL_REDUCE, "Memset (Device)"]),
    st.integers(0, 600),
    st.integers(1, 60),
    st.none() | st.integers(0, 600),
    st.integers(7, 9),
)
host_work = st.tuples(st.booleans(), st.integers(0, 600), st.integers(0, 300))


@given(st.lists(work, min_size=1, max_size=12), st.lists(host_work, max_size=4))
def test_the_figures_are_those_of_counting_each_microsecond(path, kernels, host):
    trace, running = Trace(), {"gemm": set(), ALL_REDUCE: set(), "Memset (Device)": set()}
    for name, ts, dur, at, stream in kernels:
        trace.kernel(name, ts, dur, at, stream)
        running[name] |= set(range(ts, ts + dur))
    for loads, ts, dur in host:
        trace.op(LOADER, ts, dur) if loads else trace.call("cudaEventSynchronize", ts, dur)
    used = set.union(*running.values())

    profile = load([str(trace.write(path))], "trace", Request(detail=Detail.CALLS))

    (device,) = profile.runs[0].devices
    figures = (device.span_ms, device.busy_ms, device.exposed_communication_ms, device.compute_ms)
    exposed = running[ALL_REDUCE] - running["gemm"]
    expected = (max(used) + 1 - min(used), len(used), len(exposed), len(running["gemm"]))
    assert [1000 * ms for ms in figures] == pytest.approx(expected, abs=1e-6)
    assert all(ms > 0 for ms in device.idle.values())
    assert device.busy_ms + sum(device.idle.values()) == pytest.approx(device.span_ms)
    assert {cause: sum(ms) for cause, (_, ms) in device.gaps.items()} == pytest.approx(device.idle)
    assert sum(len(calls.index) for calls in device.streams.values()) == len(kernels)


def test_the_straggler_is_found_without_a_common_clock(tmp_path):
    folder = job(tmp_path / "job", [1000, 1010, 1600, 990])

    found = findings(folder)["straggler"]

    assert found["cost_ms"] == pytest.approx(6 * 0.6)
    assert "rank 2, which comes last to 6 of 6" in found["message"]
    assert "3.60 ms more in aten::mm" in found["message"]
    assert [one["rank"] for one in summary(folder)[0]["devices"] if one["straggler"]] == [2]
    assert "straggler" not in findings(job(tmp_path / "even", [1000, 1010, 1020, 990]))


def test_the_screen_opens_with_the_limit_and_bounds_the_ranks(tmp_path, run_kernlens, golden):
    job(tmp_path / "job", [1000 + rank for rank in range(11)] + [1800])

    run = run_kernlens("summary", "job", cwd=tmp_path)

    assert run.stderr == ""
    golden("job.txt", run.stdout)


BF16 = "c10::BFloat16"
HEADS = [[2, 4, 128, 64]] * 3


@pytest.mark.parametrize(
    ("op", "dims", "values", "flops", "elements"),
    [
        ("aten::mm", [[64, 32], [32, 16]], [], 2 * 64 * 32 * 16, 64 * 32 + 32 * 16 + 64 * 16),
        ("aten::cudnn_convolution", [[1, 4, 9, 9], [8, 4, 3, 3]], ["", "", "[1, 1]", "[2, 2]", "[1, 1]"], 2 * 200 * 36, 324 + 288 + 200),
        ("aten::miopen_convolution", [[1, 4, 9, 9], [8, 4, 3, 3]], ["", "", "", "[1, 1]", "[2, 2]", "[1, 1]"], 2 * 200 * 36, 324 + 288 + 200),
        ("aten::_scaled_dot_product_flash_attention", HEADS, ["", "", "", "0.", "False"], 4 * 8 * 128 * 128 * 64, 4 * 65536),
        ("aten::_scaled_dot_product_flash_attention", HEADS, ["", "", "", "0.", "True"], 2 * 8 * 128 * 128 * 64, 4 * 65536),
    ],
)  # fmt: skip
def test_an_op_is_rated_by_the_time_of_its_kernels(path, op, dims, values, flops, elements):
    given = {"Input_Dims": dims, "Input_type": [BF16] * len(dims), "Concrete_Inputs": values}
    trace = Trace()
    for start in (0, 100):
        trace.op(op, start, 50, **given).op("inner", start + 1, 40)
        trace.kernel("a", start + 10, 3, at=start + 2).kernel("b", start + 20, 1, at=start + 5)

    (row,) = (row for row in summary(trace.write(path), "kernel")[0]["rows"] if row["op"] == op)

    assert row["gflop_per_s"] == pytest.approx(flops / 4000)
    assert row["gb_per_s"] == pytest.approx(2 * elements / 4000)
    shares = (row["gflop_per_s"] / 312_000, row["gb_per_s"] / 1555)
    assert row["share_of_peak"] == pytest.approx(max(shares))


def test_each_gradient_of_an_old_convolution_is_rated_by_its_own_kernels(path):
    image, result, weights, outer = (
        [1, 4, 9, 9],
        [1, 8, 5, 5],
        [8, 4, 3, 3],
        "aten::cudnn_convolution_backward",
    )
    trace = Trace().op(outer, 0, 50, Input_Dims=[image, result, weights])
    trace.op(f"{outer}_input", 1, 9, Input_Dims=[[], result, weights]).kernel("a", 9, 2, at=2)
    trace.op(f"{outer}_weight", 20, 9, Input_Dims=[[], result, image]).kernel("b", 29, 4, at=22)

    (device,) = kernlens.load(trace.write(path)).runs[0].devices

    assert {work.op: (work.ms, work.flops) for work in device.work} == {
        f"{outer}_input": (0.002, 2 * 200 * 36),
        outer: (0.004, 2 * 200 * 36),
    }


def test_the_places_of_arguments_are_those_of_pytorch_s_schemas():
    torch = pytest.importorskip("torch")
    from kernlens.readers.traces.torch_work import _ATTENTION, _CONVOLUTIONS

    def names(op, *places):
        schema = getattr(torch.ops.aten, op.removeprefix("aten::")).default._schema
        return [schema.arguments[place].name for place in places]

    for op, places in _CONVOLUTIONS.items():
        assert names(op, 1, *places) == ["weight", "padding", "stride", "dilation"], op
    for op, (first, _, causal) in _ATTENTION.items():
        if op.startswith("aten::"):
            assert names(op, first, first + 2, causal) == ["query", "value", "is_causal"], op


def test_an_unknown_device_has_a_share_of_peak_only_from_the_user(path, run_kernlens):
    given = {"Input_Dims": [[1000, 1000]] * 2, "Input_type": ["float"] * 2}
    trace = Trace(card={"id": 0, "name": "New"}).op("aten::mm", 0, 9, **given)
    trace.kernel("gemm", 10, 1000, at=1).write(path)

    assert {row["share_of_peak"] for row in summary(path, "kernel")[0]["rows"]} == {None}
    screen = run_kernlens("summary", path, "--peak", "8").stdout
    assert ["2.00", "12.0", "25%"] in [line.split()[-3:] for line in screen.splitlines()]
