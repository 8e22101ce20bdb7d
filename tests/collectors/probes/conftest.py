import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import kernlens

SCRIPTS = Path(__file__).parent / "scripts"


@dataclass
class Recorded:
    folder: Path
    exit_code: int
    stdout: str
    stderr: str

    def __post_init__(self):
        self._profile = None

    @property
    def profile(self):
        self._profile = self._profile or kernlens.load(self.folder)
        return self._profile

    @property
    def run(self):
        return self.profile.runs[0]

    @property
    def kinds(self):
        return {caveat.kind for caveat in self.profile.caveats}

    def calls(self, op):
        """Return an op's calls in a step, by layer."""
        found = {}
        for origin, site, cost in self.run.by_origin(self.profile.metric):
            if site.op == op:
                found[origin.layer] = found.get(origin.layer, 0) + cost.count
        return found

    def sources(self, op):
        """Return the text of the lines that asked for an op."""
        return {
            Path(origin.file).read_text().splitlines()[origin.number - 1].strip()
            for origin, site, _ in self.run.by_origin(self.profile.metric)
            if site.op == op and origin.file
        }


@pytest.fixture(scope="session")
def profiled(run_kernlens, tmp_path_factory):
    """Run `kernlens profile` among a copy of the scripts. Rows must add up to the step."""

    def run(*words, options=(), exit_code=0, python=sys.executable, env=None):
        cwd = shutil.copytree(SCRIPTS, tmp_path_factory.mktemp("probed") / "scripts")
        program = (python, *words) if python else words
        done = run_kernlens("profile", "-o", "run", *options, "--", *program, cwd=cwd, env=env)
        assert done.exit_code == exit_code, done.stderr
        recorded = Recorded(cwd / "run", done.exit_code, done.stdout, done.stderr)
        if exit_code == 0 and (steps := recorded.run.steps):
            assert "probe-failed" not in recorded.kinds, done.stderr
            parts = recorded.run.by_origin(recorded.profile.metric)
            assert sum(cost.total for _, _, cost in parts) == pytest.approx(steps.median_ms)
            assert recorded.profile.total_ms == pytest.approx(steps.median_ms)
        return recorded

    return run


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    from onnx import TensorProto, helper, numpy_helper, save

    weights = numpy_helper.from_array(np.full((64, 64), 0.01, np.float32), "w")
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], name="/dense/MatMul"),
        helper.make_node("Softmax", ["h"], ["y"], name="/Softmax"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 64]) for name in "xy")
    graph = helper.make_graph(nodes, "tiny", [x], [y], [weights])
    path = tmp_path_factory.mktemp("model") / "tiny.onnx"
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
