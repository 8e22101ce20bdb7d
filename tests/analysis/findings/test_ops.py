"""The findings about ops, on models that run now. A busy machine adds `cpu-starved` to any."""

import gzip
import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import kernlens
from kernlens.analysis.findings import find

# For each case of torch_causes.py: its finding, layer, remedy, and a word of its explanation.
FAULTS = {
    "python_loop": ("python-overhead", "mix", "compile", "A Python loop"),
    "tolist": ("python-overhead", "mix", None, ".tolist()"),
    "float64": ("float64", "mix", "float32", "float32"),
    "layouts": ("copy-overhead", "mix", None, "layout"),
    "converted_weights": ("weight-conversion", "mix", None, "s8"),
    "loader": ("outside-model", None, "loader-workers", "num_workers"),
    "sleep": ("outside-model", None, None, "out of the loop"),
    "gradients": ("autograd-in-inference", "conv0", "inference-mode", "inference_mode"),
    "no_onednn": ("gemm-convolution", "conv", "onednn", "mkldnn.enabled"),
    "recompiled": ("recompilation", "mix", None, "dynamic=True"),
}
HEALTHY = ["healthy", "kept_weights", "training", "compiled", "recurrent"]
TRACED = ["python_loop", "float64", "layouts", "converted_weights", "loader", "gradients"]
ABOUT_OPS = {id for id, *_ in FAULTS.values()}


def about_ops(profile):
    return [finding for finding in find(profile) if finding.id in ABOUT_OPS]


@pytest.fixture(scope="module")
def script(fixtures):
    return fixtures / "findings" / "torch_causes.py"


@pytest.fixture(scope="module")
def probed(script, run_kernlens, tmp_path_factory):
    """Each case's profile. A recording would show only the longest of their loops."""
    folder = tmp_path_factory.mktemp("probed")
    command = [sys.executable, script, *FAULTS, *HEALTHY]
    done = run_kernlens("record", "--with", "torch", "-o", folder / "all", "--", *command)
    assert done.exit_code == 0, done.stderr
    profiles = {}
    with gzip.open(folder / "all" / "launch-1" / "probe.jsonl.gz") as processes:
        for line in processes:
            for phase in json.loads(line)["phases"][:1]:
                (path := folder / f"{phase['name']}.jsonl").write_bytes(line)
                profiles[phase["name"]] = kernlens.load(path)
    return profiles


@pytest.fixture(scope="module")
def traced(script, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    command = [sys.executable, script, "--trace", *TRACED, "healthy", "training"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {path.stem: kernlens.load(path) for path in folder.glob("*.json")}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_with_its_layer_line_and_fix(probed, script, case):
    id, layer, remedy, word = FAULTS[case]

    (finding,) = about_ops(probed[case])

    assert (finding.id, finding.remedy) == (id, remedy)
    assert finding.layers[0].startswith(layer) if layer else not finding.layers
    assert word in finding.message
    assert finding.cost_ms > 0
    lines = script.read_text().splitlines()
    marked = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {case}")]
    called = [n for n, line in enumerate(lines, 1) if "model(batch)" in line]
    assert finding.lines[0] == f"torch_causes.py:{(marked or called)[0]}"


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_model_gets_none(probed, case):
    assert about_ops(probed[case]) == []


def test_the_calls_of_one_step_are_neither_cold_nor_erratic(probed):
    companions = [part for profile in probed.values() for part in profile.companions]

    found = {finding.id for part in companions for finding in find(part)}

    assert companions
    assert found.isdisjoint({"cold-start", "unstable-timing", "denormals"})


@pytest.mark.parametrize("case", TRACED)
def test_a_plain_trace_shows_the_fault_too(traced, case):
    assert FAULTS[case][0] in [finding.id for finding in about_ops(traced[case])]


@pytest.mark.parametrize("case", ["healthy", "training"])
def test_a_plain_trace_of_a_healthy_model(traced, case):
    # A trace has no typical step: one interruption can inflate any share.
    ids = {finding.id for finding in about_ops(traced[case])}

    assert ids <= {"python-overhead", "copy-overhead"}


def test_a_librarys_finding_names_the_layer_that_called_it(fixtures):
    profile = kernlens.load(fixtures / "findings" / "torch-sse41.jsonl.gz")

    (finding,) = (f for part in profile.companions for f in find(part) if f.id == "isa-limit")

    assert set(finding.layers) == {"conv0", "conv1", "conv2"}
    assert finding.lines[0].startswith("torch_causes.py:")
    assert "of a step" in finding.evidence


@pytest.mark.parametrize(
    ("weights", "expected"),
    [(np.int8, ["weight-conversion"]), (np.float64, ["float64"]), (np.float32, [])],
)
def test_onnx_nodes(weights, expected, tmp_path):
    given = np.ones((1, 1024), np.float64 if weights is np.float64 else np.float32)
    kind = "double" if weights is np.float64 else "float"
    source = "DequantizeLinear(kept, scale)" if weights is np.int8 else "Identity(kept)"
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 19]>
        net ({kind}[1, 1024] x) => ({kind}[1, 2048] y) <float scale = {{1.0}}> {{
            w = {source}
            y = MatMul(x, w)
        }}"""
    )
    kept = onnx.numpy_helper.from_array(np.ones((1024, 2048), weights), "kept")
    model.graph.initializer.append(kept)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_profiling, options.intra_op_num_threads = True, 1
    options.profile_file_prefix = str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(40):
        session.run(None, {"x": given})

    profile = kernlens.load(session.end_profiling())

    assert [finding.id for finding in about_ops(profile)] == expected
