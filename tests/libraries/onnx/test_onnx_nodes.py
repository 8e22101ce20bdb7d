import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

HOSTILE = 'x\'"""\n# */ @CHECK@ \\\nraise SystemExit(9)'
SCRIPT = """
import sys, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
names = [x.name for x in session.get_inputs()]
values = np.arange(8)[None], np.ones((1, 16, 12, 12), "f"), np.ones((8, 64), "f")
for _ in range(12):
    session.run(None, dict(zip(names, values)))
"""
RANDOM = np.random.default_rng(1)
SECRET = RANDOM.normal(size=(64, 48)).astype("f")


def model():
    constants = {
        "table": RANDOM.normal(size=(30, 64)).astype("f"),
        "secret": SECRET,
        "gain": np.ones(64, "f"),
        "filters": RANDOM.normal(size=(16, 16, 3, 3)).astype("f"),
        "bytes": RANDOM.integers(-99, 99, (64, 32), "b"),
        "scale": np.float32(0.1),
        "zero": np.int8(0),
        "first": np.array([0]),
        "second": np.array([1]),
    }
    node = helper.make_node
    nodes = [
        node("Gather", ["table", "ids"], ["words"], "lookup"),
        node("LayerNormalization", ["words", "gain"], ["normal"], "norm"),
        node(
            "MatMul",
            [HOSTILE, "secret"],
            ["product"],
            "it's # */ @CHECK@",
            doc_string="/home/someone/model.py",
        ),
        node("Conv", ["image", "filters"], ["features"], "conv", pads=[1, 1, 1, 1]),
        node("Relu", ["features"], ["active"]),
        node("DynamicQuantizeLinear", ["normal"], ["q", "q_scale", "q_zero"], "quantise"),
        node("MatMulInteger", ["q", "bytes", "q_zero", "zero"], ["sums"], "integers"),
        node("Cast", ["sums"], ["floats"], "cast", to=TensorProto.FLOAT),
        node("Mul", ["q_scale", "scale"], ["both"], "scales"),
        node("Mul", ["floats", "both"], ["scaled"], "rescale"),
        node("Shape", ["ids"], ["shape"], "shape"),
        node("Slice", ["shape", "second", "limit"], ["length"], "length"),
        node("Slice", ["table", "first", "length", "first"], ["positions"], "positions"),
        node("Concat", ["length", "rest"], ["target"], "target", axis=0),
        node("Reshape", ["scaled", "target"], ["folded"], "fold"),
        node("Softmax", ["folded"], ["shares"]),
    ]
    constants |= {"limit": np.array([2]), "rest": np.array([4, -1])}
    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "length"]),
        helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 16, 12, 12]),
        helper.make_tensor_value_info(HOSTILE, TensorProto.FLOAT, [8, 64]),
    ]
    names = "product", "active", "positions", "shares"
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    tensors = [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


@pytest.fixture(scope="module")
def recording(tmp_path_factory, run_kernlens):
    folder = tmp_path_factory.mktemp("nodes")
    onnx.save(model(), folder / "model.onnx")
    (folder / "infer.py").write_text(SCRIPT)
    words = "--", sys.executable, "infer.py", "model.onnx"
    run = run_kernlens("profile", "-o", "run", *words, cwd=folder)
    assert run.exit_code == 0, run.stderr
    return folder / "run"


def test_every_node_runs_with_its_recorded_shapes(recording, run_kernlens):
    run = run_kernlens("replay", recording, "--repeat", 1, "--check-accuracy", "--format", "json")

    results = {row["op"]: row["results"][0] for row in run.json["rows"]}
    assert (run.exit_code, run.json["coverage"]) == (0, pytest.approx(1)), run.stderr
    assert results.keys() >= {"DynamicQuantizeMatMul", "Slice", "Reshape", "Softmax", "Gather"}
    for op in ("MatMul", "LayerNormalization", "DynamicQuantizeMatMul"):
        assert results[op]["accuracy"]["passed"]


def test_like_nodes_have_a_share_of_peak_unless_their_arithmetic_is_unknown(
    recording, run_kernlens
):
    runs = (
        run_kernlens("summary", recording, "--by", by, "--top", 99, "--format", "json")
        for by in ("kernel", "op,shape")
    )

    alone, grouped = (
        {row["op"]: row["share_of_peak"] for row in run.json["profiles"][0]["rows"]} for run in runs
    )
    assert grouped["MatMul"] == pytest.approx(alone["MatMul"]) and alone["MatMul"] > 0
    assert alone["DynamicQuantizeMatMul"] is None


@pytest.mark.parametrize("op", ["DynamicQuantizeMatMul", "Conv"])
def test_a_fused_node_is_a_valid_model(recording, run_kernlens, tmp_path, op):
    assert (
        run_kernlens("repro", recording, "--match", op, "-o", tmp_path, "--repeat", 1).exit_code
        == 0
    )

    saved = onnx.load(tmp_path / "node.onnx")
    onnx.checker.check_model(saved)
    (node,) = saved.graph.node
    assert op in node.op_type and node.domain.startswith("com.microsoft")


@pytest.mark.parametrize("real", [False, True])
def test_weights_are_random_unless_asked_for_and_names_stay_text(
    recording, run_kernlens, tmp_path, real
):
    flags = ["--real-weights"] if real else ["--check-accuracy"]
    run = run_kernlens("repro", recording, "--op", "MatMul", "-o", tmp_path, "--repeat", 1, *flags)

    ran = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)

    (weights,) = map(numpy_helper.to_array, onnx.load(tmp_path / "node.onnx").graph.initializer)
    assert (run.exit_code, ran.returncode) == (0, 0), ran.stderr
    assert ran.stdout.splitlines()[-1].startswith("time_ms: ")
    assert ("'passed': True" in ran.stdout) != real
    assert weights.shape == SECRET.shape and np.isin(weights, SECRET).all() == real
    assert b"someone" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_two_installations_take_turns(recording, run_kernlens):
    pythons = "--python", sys.executable, "--python", sys.prefix

    run = run_kernlens(
        "replay", recording, "--op", "MatMul", *pythons, "--launches", 2, "--format", "json"
    )

    first, second = run.json["rows"][0]["results"]
    assert (run.json["launches"], second["against"]) == (2, sys.executable)
    assert second["ratio"] == pytest.approx(second["time_ms"] / first["time_ms"])
    assert second["interval"][0] <= second["ratio"] <= second["interval"][1]


def test_a_model_that_was_not_profiled_here_must_be_named(recording, run_kernlens, tmp_path):
    words, env = ("repro", recording, "-o", tmp_path / "bug"), {"XDG_CACHE_HOME": str(tmp_path)}

    run = run_kernlens(*words, env=env)

    assert run.exit_code == 2 and "--model" in run.stderr
    assert not (tmp_path / "bug").exists()
