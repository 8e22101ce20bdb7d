"""`kernlens onnx` on the real runtimes."""

import json
import shlex

import numpy as np
import pytest

import kernlens
from kernlens.cli.commands.onnx import command
from kernlens.collectors import collector
from kernlens.collectors.onnx import runtimes, signature
from kernlens.collectors.onnx.collector import ModelCollector, Plan

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")
node, FLOAT, INT64 = onnx.helper.make_node, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def save(path, nodes, inputs, weights, **how):
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info(name, *spec) for name, spec in inputs.items()],
        [onnx.helper.make_tensor_value_info("y", FLOAT, None)],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path, **how)
    return path


def dense(path, **how):
    nodes = [node("MatMul", ["x", "w"], ["h"], name='my "layer"'), node("Tanh", ["h"], ["y"])]
    weights = {"w": np.ones((256, 256), np.float32)}
    # Older exporters list the weights among the inputs.
    return save(
        path, nodes, {"x": (FLOAT, ["batch", 256]), "w": (FLOAT, [256, 256])}, weights, **how
    )


def embedding(path):
    nodes = [node("Cast", ["ids"], ["i"], to=INT64), node("Gather", ["table", "i"], ["y"])]
    inputs = {"ids": (onnx.TensorProto.INT32, [1, 500])}
    return save(path, nodes, inputs, {"table": np.ones((7, 4), np.float32)})


def pooling(path):
    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("MaxPool", ["h"], ["y"], kernel_shape=[2, 2]),
    ]
    inputs = {"x": (FLOAT, [1, 4, 256, 256])}
    return save(path, nodes, inputs, {"w": np.ones((256, 256), np.float32)})


@pytest.fixture(scope="session")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        pytest.skip(f"Xenova/all-MiniLM-L6-v2 can't be downloaded: {type(error).__name__}")


@pytest.fixture(scope="session")
def ggml():
    for probe in (runtimes.probe("ggml"), collector("sampler").check()):
        if not probe.works:
            pytest.skip(probe.detail)


def test_only_steady_runs_count_and_the_recording_reads_the_same(tmp_path, run_kernlens):
    model, out = dense(tmp_path / "a b: é.onnx"), tmp_path / "run"
    flags = ("--shape", "x=64x256", "--warmup", 3, "--iterations", 5, "--format", "json")

    run = run_kernlens("onnx", model, *flags, "-o", out, env={"N_THREADS": "2"})

    assert run.json == kernlens.summarize(kernlens.load(out)).to_dict()
    (profile,) = run.json["profiles"]
    assert {row["op"]: row["calls"] for row in profile["rows"]} == {"MatMul": 5, "Tanh": 5}
    assert profile["total_ms"] < profile["wall_ms"]
    table = run_kernlens("summary", out, "--by", "kernel").stdout
    for text in ("loading: ", "first run: ", "steady runs: 5,", "outside the ops: ", "2 threads"):
        assert text in table
    assert 'my "layer"  64x256' in table
    saved = json.loads((out / "run.json").read_text())["launches"][0]["command"]
    again = command.make_context("onnx", shlex.split(saved)[2:]).params
    names = ("model", "shapes", "threads", "warmup", "iterations")
    assert [again[name] for name in names] == [str(model), ("x=64x256",), 2, 3, 5]


def test_a_registry_gives_the_shape_and_the_file_with_its_external_weights(tmp_path, run_kernlens):
    (tmp_path / "zoo").mkdir()
    dense(tmp_path / "zoo" / "d.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "r.toml").write_text(
        '[[model]]\nname = "Dense Net"\nfile = "d.onnx"\nshapes.x = "3x256"'
    )

    run = run_kernlens(
        "onnx", "NET", "--models", "r.toml", "--top", 1, env={"ONNX_DIR": "zoo"}, cwd=tmp_path
    )

    assert run.stdout.startswith("Dense Net (ort-profile): 40 calls")
    assert "inputs: x 3x256 (seed 0)" in run.stdout
    assert "1 other" in run.stdout


def test_a_dynamic_dimension_is_named_with_its_flag(tmp_path, run_kernlens):
    run = run_kernlens("onnx", dense(tmp_path / "m.onnx"))

    assert (run.exit_code, run.stdout) == (2, "")
    assert "x [batch, 256]: batch\nPass --shape x=Nx256" in run.stderr


def test_an_index_knows_the_size_of_its_table(tmp_path):
    assert signature.inputs_of(embedding(tmp_path / "m.onnx")) == [("ids", "int32", (1, 500), 7)]


def test_a_failing_run_quotes_the_runtime_and_leaves_no_recording(tmp_path, run_kernlens):
    np.savez(tmp_path / "in.npz", ids=np.full((1, 500), 7))
    model, out = embedding(tmp_path / "m.onnx"), tmp_path / "run"

    run = run_kernlens("onnx", model, "--inputs", tmp_path / "in.npz", "-o", out)

    assert (run.exit_code, run.stdout, out.exists()) == (2, "", False)
    assert "indices element out of data bounds, idx=7" in run.stderr
    assert "Traceback" not in run.stderr


def test_a_corrupt_model_gets_the_runtimes_words(tmp_path, run_kernlens):
    model = dense(tmp_path / "m.onnx")
    model.write_bytes(model.read_bytes()[:5000])

    run = run_kernlens("onnx", model)

    assert run.exit_code == 2
    assert "Protobuf parsing failed" in run.stderr


def test_missing_external_weights_are_named(tmp_path, run_kernlens):
    model = dense(tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()

    run = run_kernlens("onnx", model, "--shape", "batch=1")

    assert run.exit_code == 2
    assert "weights.bin" in run.stderr
    assert "x1b" not in run.stderr  # the runtime's warnings are coloured


def test_a_model_in_the_runtimes_own_format_has_a_signature(tmp_path):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    ort.InferenceSession(dense(tmp_path / "m.onnx"), options)

    assert signature.inputs_of(tmp_path / "m.ort") == [("x", "float", ("batch", 256), None)]


def test_a_crash_is_a_result(tmp_path, run_kernlens):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'child.py' in ' '.join(sys.orig_argv):\n"
        "    print('last words', file=sys.stderr, flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )

    run = run_kernlens("onnx", embedding(tmp_path / "m.onnx"), env={"PYTHONPATH": str(tmp_path)})

    assert run.exit_code == 2
    assert "SIGKILL" in run.stderr
    assert "last words" in run.stderr


@pytest.mark.parametrize(
    ("runtime", "module", "extra"), [("ort", "onnx", "onnx"), ("ggml", "onnxruntime_ggml", "ggml")]
)
def test_a_missing_extra_gets_its_install_command(tmp_path, run_kernlens, runtime, module, extra):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{module!r}] = None")
    model = embedding(tmp_path / "m.onnx")

    run = run_kernlens("onnx", model, "--runtime", runtime, env={"PYTHONPATH": str(tmp_path)})

    assert run.exit_code == 2
    assert f"pip install 'kernlens[{extra}]'" in run.stderr


def test_a_fallback_is_never_passed_off_as_ggml(tmp_path, run_kernlens, ggml):
    out = tmp_path / "run"

    run = run_kernlens("onnx", pooling(tmp_path / "m.onnx"), "--runtime", "ggml", "-o", out)

    assert (run.exit_code, run.stdout, out.exists()) == (2, "", False)
    assert "the whole model fell back to CPUExecutionProvider" in run.stderr
    assert "MaxPool" in run.stderr


@pytest.mark.slow
def test_a_partial_fallback_and_too_few_samples_are_reported(tmp_path, run_kernlens, ggml):
    model = pooling(tmp_path / "m.onnx")

    run = run_kernlens("onnx", model, "--runtime", "ggml", env={"ORT_GGML_PARTIAL": "1"})

    assert "1 of 2 nodes fell back to CPUExecutionProvider (MaxPool)" in run.stderr
    assert run.stderr.count("Pass --iterations ") == ("too few samples" in run.stderr)
    assert "--rate" not in run.stderr
    assert "launch-1" not in run.stderr


def test_runs_too_short_for_one_sample_get_a_number_of_iterations(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"runs_ms": [9, 0.5, 0.5]}))
    plan = Plan(tmp_path, None, "ggml", threads=1, warmup=0, iterations=2)

    assert ModelCollector(plan, tmp_path).advice().endswith("Pass --iterations 4000 or more.")


def test_minilm_on_onnx_runtime(minilm, run_kernlens):
    flags = ("--shape", "input_ids=1x128", "--warmup", 0, "--iterations", 3, "--format", "json")

    run = run_kernlens("onnx", minilm, *flags)

    assert "warning" not in run.stderr  # each input's meaning is known
    top = run.json["profiles"][0]["rows"][0]
    assert top["op"] == "MatMul"
    assert top["share"] > 0.5


@pytest.mark.slow
def test_minilm_on_ggml(minilm, run_kernlens, ggml, tmp_path):
    flags = ("--shape", "input_ids=1x128", "--warmup", 0, "--iterations", 5, "--format", "json")

    run = run_kernlens("onnx", minilm, "--runtime", "ggml", *flags, "-o", tmp_path / "run")

    assert run.json == kernlens.summarize(kernlens.load(tmp_path / "run")).to_dict()
    (profile,) = run.json["profiles"]
    assert profile["ops"][0]["op"] == "MUL_MAT"
    assert sum(op["total_ms"] for op in profile["ops"] if op["op"]) >= 0.9 * profile["kernel_ms"]
    assert profile["kernel_ms"] > 0.7 * profile["total_ms"]  # loading is not among the samples
