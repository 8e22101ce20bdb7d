import shlex
import signal
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

PROGRAMS = Path(__file__).parent / "programs"


def save_model(path, *, repeats=1, scale=1.0, folded=0, output="y"):
    """`folded` products of constants cost time only when the graph is not optimised."""
    node, random = onnx.helper.make_node, np.random.default_rng(0)
    weights = {"w": random.standard_normal((64, 64)) * scale / 8, "c0": np.eye(256)}
    nodes = [node("MatMul", ["x", "w"], ["h0"], name="/first/MatMul")]
    nodes += [node("Sin", [f"h{n}"], [f"h{n + 1}"], name=f"/sine/Sin_{n}") for n in range(repeats)]
    nodes += [node("MatMul", [f"c{n}", "c0"], [f"c{n + 1}"]) for n in range(folded)]
    nodes += [
        node("ReduceMin", [f"c{folded}"], ["zero"], keepdims=0),
        node("Add", [f"h{repeats}", "zero"], [output], name="/last/Add"),
    ]
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 64])],
        [onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", 64])],
        [onnx.numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Return a function that saves a small ONNX model."""
    return lambda **how: save_model(tmp_path_factory.mktemp("model") / "model.onnx", **how)


@pytest.fixture(scope="session")
def session(model):
    """Return a function from flags to the command that runs programs/session.py."""
    usual = model()

    def command(flags="", path=usual, script=PROGRAMS / "session.py"):
        return f"{shlex.join([sys.executable, str(script), str(path)])} {flags}"

    return command


@pytest.fixture(scope="session")
def module():
    return lambda words="": f"{shlex.join([sys.executable, str(PROGRAMS / 'module.py')])} {words}"


@pytest.fixture
def ctrl_c_works():
    """A shell's background job ignores it, and so would the programs that a test starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def all_gone():
    """Return a function that waits for the processes in a log of session.py to end."""

    def alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    def check(log):
        pids, deadline = {line.split()[0] for line in log.open()}, time.monotonic() + 30
        while any(map(alive, pids)) and time.monotonic() < deadline:
            time.sleep(0.05)
        return bool(pids) and not any(map(alive, pids))

    return check
