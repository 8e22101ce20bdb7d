import json

import pytest

import kernlens
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.readers.traces import ort_profile


def node(name, op, ts, dur, provider="CPUExecutionProvider", **args):
    return {
        "cat": "Node",
        "pid": 1,
        "tid": 1,
        "dur": dur,
        "ts": ts,
        "ph": "X",
        "name": f"{name}_kernel_time",
    } | {"args": {"op_name": op, "provider": provider, **args}}


def session_run(ts, dur):
    return {
        "cat": "Session",
        "pid": 1,
        "tid": 1,
        "dur": dur,
        "ts": ts,
        "ph": "X",
        "name": "model_run",
    }


@pytest.fixture
def read(tmp_path):
    def read(*events, **details):
        path = tmp_path / "profile.json"
        path.write_text(json.dumps(events))
        return load([str(path)], "profile", Request(recorded={"details": details}))

    return read


@pytest.mark.parametrize(
    "name", ["ort_minilm.json.gz", "ort_minilm_ggml.json", "ort_resnet_ggml_fallback.json"]
)
def test_fixtures_give_their_totals(fixtures, name):
    expected = json.loads((fixtures / "expected.json").read_text())[f"traces/{name}"]

    profile = kernlens.load(fixtures / "traces" / name)

    top = kernlens.summarize(profile).rows[0]
    assert (profile.format, profile.calls) == ("ort-profile", expected["calls"])
    assert profile.total_ms == pytest.approx(expected["total_ms"], abs=0.001)
    assert (top["op"], top["total_ms"]) == (expected["top"], pytest.approx(expected["top_ms"]))
    launch = profile.runs[0]
    assert launch.wall_ms == pytest.approx(expected["model_run_ms"])
    assert [launch.facts["providers"]] == expected["providers"]
    assert ["one node" in w for w in profile.warnings] == [True] * (name == "ort_minilm_ggml.json")


def test_loading_and_the_first_run_are_told_apart(fixtures):
    profile = kernlens.load(fixtures / "traces/ort_minilm.json.gz")

    assert profile.runs[0].facts == {
        "loading": "728.2 ms",
        "first run": "100.043 ms, counted below",
        "later runs": "2, median 90.059 ms (68.388 to 111.729)",
        "outside the ops": "6.279 ms, 2.2% of the runs",
        "providers": "CPUExecutionProvider",
    }
    key = next(
        k for k in profile.pooled() if k.node == "/encoder/layer.0/attention/self/key/MatMul"
    )
    assert (key.shape, key.dtype) == ("1x128x384 -> 1x128x384", "f32")
    assert key.flops == 2 * 128 * 384 * 384


@pytest.mark.parametrize(
    ("op", "inputs", "output", "flops", "elements"),
    [
        ("Gemm", [[4, 5]], [4, 6], 240, 74),
        ("Gemm", [[4, 5], [6]], [4, 6], 240, 74),
        ("MatMul", [[2, 4, 5]], [2, 4, 6], 480, 118),
        ("Gemm", [[5, 4], [5, 6]], [4, 6], 240, 74),
        ("FusedMatMul", [[2, 4, 5], [2, 6, 5]], [2, 4, 6], 480, 148),
        ("MatMulNBits", [[4, 5]], [4, 6], 240, None),
        ("Conv", [[1, 4, 9, 9], [8, 2, 3, 3]], [1, 8, 7, 7], 2 * 8 * 49 * 18, 324 + 144 + 392),
        ("Conv", [[1, 4, 9, 9], [8]], [1, 8, 7, 7], None, None),
        ("Add", [[4, 5], [4, 5]], [4, 5], None, None),
    ],
)
def test_flops_and_bytes(read, op, inputs, output, flops, elements):
    shapes = {"input_type_shape": [{"float": dims} for dims in inputs]}

    (kernel,) = read(node("n", op, 0, 1, output_type_shape=[{"float": output}], **shapes)).pooled()

    assert (kernel.flops, kernel.bytes_moved) == (flops, elements and 4 * elements)


def test_a_loops_body_is_taken_out_of_it_and_fences_are_no_calls(read):
    fence = node("loop", "Loop", 0, 0) | {"name": "loop_fence_before"}
    body = [node("add", "Add", ts, 2000) for ts in (1000, 4000)]

    profile = read(fence, *body, node("loop", "Loop", 0, 7000), session_run(0, 8000))

    assert [(k.op, c.count, c.total) for k, c in profile.pooled().items()] == [
        ("Loop", 1, 3),
        ("Add", 2, 4),
    ]
    assert profile.runs[0].facts["outside the ops"] == "1.000 ms, 12.5% of the runs"


def test_waiting_for_nodes_on_other_threads_is_not_called_overhead(read):
    profile = read(node("a", "Add", 0, 900) | {"tid": 2}, session_run(0, 1000))

    assert "outside the ops" not in profile.runs[0].facts


def test_gpu_kernels_stay_apart_from_the_nodes_that_launched_them(read):
    kernel = node("", "Conv", 500, 9000, parent_name="c_kernel_time") | {
        "cat": "Kernel",
        "name": "sgemm",
    }

    profile = read(node("c", "Conv", 0, 1000, "CUDAExecutionProvider"), kernel)

    (gpu,) = profile.companions
    assert (profile.total_ms, gpu.total_ms) == (1, 9)
    assert [(k.op, k.impl, k.node) for k in gpu.pooled()] == [("Conv", "sgemm", "c")]
    assert "may be only their launches" in profile.warnings[0]


TWO_RUNS = (
    node("a", "Add", 0, 5000),
    session_run(0, 6000),
    node("a", "Add", 6000, 1000),
    session_run(6000, 2000),
)


def test_a_recordings_warm_up_is_left_out(read):
    profile = read(*TWO_RUNS, warmup_runs=1)

    assert (profile.calls, profile.total_ms, profile.runs[0].wall_ms) == (1, 1, 2)
    assert profile.runs[0].facts["first run"] == "6.000 ms"


@pytest.mark.parametrize(
    ("count", "message"), [(2, "no steady one"), ("1", "no count"), (-1, "no count")]
)
def test_an_impossible_warm_up_is_refused(read, count, message):
    with pytest.raises(kernlens.KernlensError, match=message):
        read(*TWO_RUNS, warmup_runs=count)


def test_a_full_profile_is_reported(read, monkeypatch):
    monkeypatch.setattr(ort_profile, "EVENT_LIMIT", 4)

    profile = read(*TWO_RUNS)

    assert "stops recording at 4 events" in profile.warnings[0]
    assert profile.runs[0].wall_ms is None


def test_events_of_an_unknown_category_are_reported(read):
    profile = read(*TWO_RUNS, node("b", "Add", 0, 1) | {"cat": "Future"})

    assert profile.calls == 2
    assert "left out events of unknown categories: 'Future' (1)." in profile.warnings[0]


@pytest.mark.parametrize("name", ["ort_resnet_ggml_fallback.json", "torch_resnet.json"])
def test_a_trace_in_a_code_fence_is_read(fixtures, tmp_path, name):
    original = fixtures / "traces" / name
    (tmp_path / "pasted").write_text(f"# my run\n```json\n{original.read_text()}\n```\n")

    pasted = kernlens.load(tmp_path / "pasted")

    assert (pasted.total_ms, pasted.warnings) == (kernlens.load(original).total_ms, [])
