import json
from collections import Counter

import pytest

import kernlens
from kernlens.readers.traces import ort_profile, torch_trace


def by_op(profile):
    totals = Counter()
    for site, cost in profile.pooled().items():
        totals[site.op] += cost.total
    return totals


def write(tmp_path, events):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(events))
    return path


def test_fixture_gives_pytorchs_own_totals(fixtures, run_kernlens):
    expected = json.loads((fixtures / "expected.json").read_text())["traces/torch_resnet.json"]

    run = run_kernlens("summary", fixtures / "traces/torch_resnet.json", "--format", "json")

    (profile,) = run.json["profiles"]
    assert (run.stderr, profile["format"], profile["calls"]) == ("", "torch-trace", 426)
    assert profile["total_ms"] == pytest.approx(expected["total_ms"], abs=0.001)
    assert profile["rows"][0]["op"] == expected["top"]
    assert profile["rows"][0]["total_ms"] == pytest.approx(expected["top_ms"], abs=0.001)


def test_kernels_have_shapes_and_only_the_op_that_computes_has_flops(fixtures):
    kernels = kernlens.load(fixtures / "traces/torch_resnet.json").pooled()

    stem = {k.op: k for k in kernels if k.shape == "2x3x224x224, 64x3x7x7"}
    convolution = stem["aten::mkldnn_convolution"]
    assert (convolution.dtype, convolution.layout) == ("f32", "contiguous")
    assert convolution.flops == 2 * (2 * 64 * 112 * 112) * (3 * 7 * 7)
    assert stem["aten::conv2d"].flops is None


@pytest.mark.parametrize("indent", [None, 2])
def test_a_trace_saved_again_with_sorted_keys_and_reversed_reads_the_same(
    fixtures, tmp_path, indent
):
    original = fixtures / "traces/torch_resnet.json"
    trace = json.loads(original.read_text())
    trace["traceEvents"].reverse()
    path = tmp_path / "no-extension"
    path.write_text(json.dumps(trace, sort_keys=True, indent=indent), encoding="utf-16")

    again, first = (kernlens.load(p).pooled() for p in (path, original))

    assert list(again) == list(first)
    assert [c.total for c in again.values()] == pytest.approx([c.total for c in first.values()])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_live_training_step_agrees_with_the_profilers_table(tmp_path):
    torch = pytest.importorskip("torch")
    layers = [torch.nn.Conv2d(3, 8, 3, stride=2), torch.nn.Flatten(), torch.nn.Linear(392, 10)]
    model = torch.nn.Sequential(*layers)
    images = torch.randn(4, 3, 16, 16).to(memory_format=torch.channels_last)
    with torch.profiler.profile(record_shapes=True, with_flops=True) as profiler:
        for _ in range(2):
            with torch.profiler.record_function('my "step"'):
                model(images).sum().backward()
    profiler.export_chrome_trace(str(tmp_path / "live.json"))
    table = {row.key: row for row in profiler.key_averages()}
    outside_ms = table.pop('my "step"').self_cpu_time_total / 1000

    profile = kernlens.load(tmp_path / "live.json")

    expected = {name: row.self_cpu_time_total / 1000 for name, row in table.items()}
    assert by_op(profile) == pytest.approx(expected, abs=0.001)
    outside = profile.runs[0].facts["outside the ops"].split()[0].replace(",", "")
    assert float(outside) == pytest.approx(outside_ms, abs=0.002)
    assert (profile.losses.count, profile.warnings) == (0, [])
    kernels = {kernel.op: kernel for kernel in profile.pooled()}
    assert kernels["aten::conv2d"].layout.startswith("channels_last:")
    # It is None when a busy machine holds up an inner op for longer than the arithmetic takes.
    assert kernels["aten::addmm"].flops in (table["aten::addmm"].flops / 2, None)


@pytest.mark.parametrize(
    ("name", "dims", "values", "flops", "elements"),
    [
        ("aten::mm", [[4, 5], [5, 6]], [], 240, 74),
        ("aten::addmm", [[6], [4, 5], [5, 6], [], []], [], 240, 74),
        ("aten::bmm", [[3, 4, 5], [3, 5, 6]], [], 720, 222),
        ("aten::mkldnn_convolution", [[1, 4, 9, 9], [4, 1, 3, 3]], ["", "", "", "[1]", "[2]", "[1]", "4"], 1800, 324 + 36 + 100),
        ("aten::mkldnn_convolution", [[1, 4, 9, 9], [4, 1, 3, 3]], [], None, None),
        ("aten::_slow_conv2d_forward", [[1, 2, 9, 9], [4, 2, 3, 3]], ["", "", "[3, 3]", "", "[2, 2]", "[0, 0]"], 2304, 162 + 72 + 64),
        ("aten::convolution_backward", [[1, 4, 4, 4], [1, 2, 9, 9], [4, 2, 3, 3]], [*[""] * 7, "False", "", "1", "[True, True, False]"], 4608, 64 + 2 * (162 + 72)),
    ],
)  # fmt: skip
def test_flops_and_bytes(tmp_path, name, dims, values, flops, elements):
    args = {"Input Dims": dims, "Concrete Inputs": values, "Input type": ["c10::Half", "Scalar"]}
    event = {"ph": "X", "cat": "cpu_op", "name": name, "ts": 0, "dur": 1, "args": args}

    (kernel,) = kernlens.load(write(tmp_path, [event])).pooled()

    assert (kernel.flops, kernel.bytes_moved) == (flops, elements and 2 * elements)


def test_gpu_kernels_are_never_added_to_cpu_time(tmp_path):
    host, stream = {"ph": "X", "pid": 9, "tid": 9}, {"ph": "X", "pid": 0, "tid": "stream 7"}
    dims = {"Input Dims": [[4, 5], [5, 6]], "Input type": ["float", "float"]}
    gemm = "void at::(anonymous namespace)::gemm<float, 4>(float*)"
    events = [
        host | {"cat": "cpu_op", "name": "aten::mm", "ts": 0, "dur": 4000, "args": dims},
        host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1000, "dur": 1000},
        stream | {"cat": "gpu_user_annotation", "name": "step", "ts": 1500, "dur": 60000},
        stream | {"cat": "kernel", "name": gemm, "ts": 2000, "dur": 50000},
        stream | {"cat": "gpu_memcpy", "name": "Memcpy DtoH (Device -> Pinned)", "ts": 52000, "dur": 2000},
    ]  # fmt: skip

    profile = kernlens.load(write(tmp_path, {"traceEvents": events}))

    assert by_op(profile) == {"aten::mm": 3, "cudaLaunchKernel": 1}
    assert not any(kernel.flops or kernel.bytes_moved for kernel in profile.pooled())
    (gpu,) = profile.companions
    assert gpu.format == "torch-trace-gpu"
    assert by_op(gpu) == {"at::gemm": 50, "Memcpy DtoH (Device -> Pinned)": 2}
    alone = kernlens.load(tmp_path / "trace.json", format="torch-trace-gpu")
    assert (alone.format, by_op(alone), alone.companions) == (gpu.format, by_op(gpu), [])


def test_older_exports_are_read(tmp_path):
    event = {"name": "addmm", "ph": "X", "ts": 1.5, "dur": 2000, "tid": 1, "args": {}}
    autograd = event | {"pid": "CPU functions"}
    kineto = event | {"cat": "Operator", "pid": 5, "args": {"Input dims": [[2, 3], []]}}

    assert by_op(kernlens.load(write(tmp_path, [autograd]))) == {"addmm": 2}
    (kernel,) = kernlens.load(write(tmp_path, {"traceEvents": [kineto]})).pooled()
    assert kernel.shape == "2x3"


def test_each_reader_claims_only_its_own_fixtures(fixtures):
    heads = {p.name: p.read_bytes()[:65536] for p in fixtures.rglob("*") if p.is_file()}
    heads["docker"] = b'{"schemaVersion": 2, "layers": []}'
    heads["log"] = b'[INFO] {"ph": "X", "cat": "Node", "name": "aten::mm"} "traceEvents"'

    assert {name for name in heads if torch_trace.detect(heads[name])} == {"torch_resnet.json"}
    assert {name for name in heads if ort_profile.detect(heads[name])} == {
        "ort_minilm_ggml.json",
        "ort_resnet_ggml_fallback.json",
    }


def test_compare_names_the_op_and_shape_that_slowed(fixtures, tmp_path, run_kernlens):
    old = fixtures / "traces/torch_resnet.json"
    trace = json.loads(old.read_text())
    pool = next(e for e in trace["traceEvents"] if e["name"] == "aten::max_pool2d_with_indices")
    end, extra = pool["ts"] + pool["dur"] - 0.01, 2 * pool["dur"]
    for event in trace["traceEvents"]:
        if event["ts"] > end:
            event["ts"] += extra
        elif event["ts"] + event.get("dur", 0) > end:
            event["dur"] += extra

    rows = run_kernlens("compare", old, write(tmp_path, trace), "--format", "json").json["rows"]

    worse = [(row["op"], row["shape"]) for row in rows if row["verdict"] == "worse"]
    assert worse == [("aten::max_pool2d_with_indices", "2x64x112x112")]
