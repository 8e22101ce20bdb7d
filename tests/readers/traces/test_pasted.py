"""Traces as people paste them, and what ONNX Runtime's profiles hold besides CPU nodes."""

import json

import pytest
from gpu_traces import device_ms, summary

import kernlens


def event(category, name, ts, dur, tid=7, **args):
    place = {"cat": category, "pid": 7, "tid": tid}
    return place | {"dur": dur, "ts": ts, "ph": "X", "name": name, "args": args}


def node(name, ts, dur, tid=7, provider="CPUExecutionProvider"):
    op = name.rpartition("/")[2]
    return event("Node", f"{name}_kernel_time", ts, dur, tid, op_name=op, provider=provider)


NODES = [node("/a/MatMul", 0, 2000), node("/a/Relu", 3000, 1000), node("/b/Add", 5000, 500)]
OPS = [event("cpu_op", f"aten::op{n}", one["ts"], one["dur"]) for n, one in enumerate(NODES)]
PASTES = {
    "title": lambda events: f"profile of the [slow] model\n\n{json.dumps(events, indent=1)}",
    "title in brackets": lambda events: f"[run 2] cat trace.json\n{json.dumps(events)}",
    "title and object": lambda events: "run 2\n" + json.dumps({"traceEvents": events}),
    "no list": lambda events: "".join(f"{json.dumps(one)},\n" for one in events),
    "no commas": lambda events: "\n".join(map(json.dumps, events)),
    "fenced end": lambda events: f"See:\n```json\n{json.dumps(events)[1:]}\n```\nWhy?",
    "fenced excerpt": lambda events: f"```\n{json.dumps(events)[1:-1]}\n```\n",
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize(("events", "format"), [(NODES, "ort-profile"), (OPS, "torch-trace")])
def test_a_paste_reads_as_the_file_does(load_text, paste, events, format):
    profile = load_text(PASTES[paste](events))

    assert (profile.format, profile.calls, profile.total_ms) == (format, 3, 3.5)
    assert (profile.warnings, profile.losses.count) == ([], 0)


def test_an_excerpt_that_is_cut_inside_events_says_so(load_text):
    profile = load_text(PASTES["no list"](NODES)[20:-30])

    assert (profile.calls, profile.losses.count) == (1, 1)
    assert "cut short" in profile.warnings[0]


def write(tmp_path, events):
    (path := tmp_path / "profile.json").write_text(json.dumps(events))
    return path


def test_nodes_are_layers(tmp_path):
    rows = summary(write(tmp_path, NODES), ("layer", "layer_type"))[0]["rows"]

    found = [(row["layer"], row["layer_type"], row["total_ms"]) for row in rows]
    assert found == [("/a/MatMul", "MatMul", 2), ("/a/Relu", "Relu", 1), ("/b/Add", "Add", 0.5)]


def test_concurrent_runs_share_their_wall_time(tmp_path):
    events = []
    for thread, start in enumerate((0, 1000, 9000)):
        events += [node("/a/MatMul", start, 3000, thread)]
        events += [event("Session", "model_run", start, 4000, thread)]

    (run,) = kernlens.load(write(tmp_path, events)).runs

    assert run.wall_ms == 9
    assert run.facts["concurrent runs"].startswith("1.3 at a time")
    assert run.facts["outside the ops"] == "3.000 ms, 25.0% of the runs"


def test_cuda_kernels_count_for_their_node_and_make_a_timeline(tmp_path):
    events = []
    for name, start in (("/a/MatMul", 0), ("/a/Relu", 3000)):
        parent = {"parent_name": f"{name}_kernel_time", "op_name": name[3:], "stream": "14"}
        events += [node(name, start, 20, provider="CUDAExecutionProvider")]
        events += [event("Kernel", "void run<float>(float*)", start + 30, 1000, -1, **parent)]
    events += [event("Kernel", "MemcpyDeviceToHost", 4030, 70, -1, **parent)]
    path = write(tmp_path, events)

    assert device_ms(path, "layer") == {"/a/MatMul": 1, "/a/Relu": 1.07}
    (device,) = summary(path)[0]["devices"]
    assert (device["kernels"], device["span_ms"], device["busy_ms"]) == (2, 4.07, 2.07)
    assert device["idle"] == [{"cause": "host launch", "ms": 2}]


def test_webgpu_programs_are_kernels_and_other_api_events_are_not(tmp_path):
    shapes = {"shapes": "inputs[0] = {1,8} outputs[0] = {1,8} ", "cache_key": "k"}
    events = [node("/a/MatMul", 0, 20, provider="WebGpuExecutionProvider")]
    events += [event("Api", "/a/MatMul&MatMul&MatMulNaive", 0, 700, -1, **shapes)]
    events += [event("Api", "hipLaunchKernel", 0, 5)]

    (row,) = summary(write(tmp_path, events), ("layer", "host_op", "impl"))[1]["rows"]

    found = [row[name] for name in ("layer", "host_op", "impl", "total_ms")]
    assert found == ["/a/MatMul", "MatMul", "MatMulNaive", 0.7]
