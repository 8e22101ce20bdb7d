"""Installing as users do, and working away from the checkout. It needs a package index."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LOGS = [ROOT / "examples/resnet-old.log", ROOT / "examples/resnet-new.log"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
COMPILERS = {"compiled": {"CFLAGS": "-O0"}, "plain": {"CC": "no-such-cc"}}
WAYS = ["pip wheel compiled", "uv git plain"]
WAYS += [pytest.param(w, marks=pytest.mark.slow) for w in ("pip git compiled", "uv wheel compiled")]
SCRIPT = """
import importlib.util, numpy, onnxruntime
from onnxruntime.datasets import get_example
assert not importlib.util.find_spec("kernlens")
session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"))
for _ in range(200):
    session.run(None, {"x": numpy.ones((3, 4, 5), "float32")})
"""


def run(*command, cwd=None, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def files(folder):
    return {p.relative_to(folder) for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uv")
    if subprocess.call([*PIP, "install", "--retries=0", "--target", folder, "uv"]):
        pytest.skip("can't reach a package index")
    return folder / "bin/uv"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("*.pyc", "*.so"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=WAYS)
def installed(request, uv, repository, tmp_path_factory):
    """Return the way, and the environment that it made."""
    tool, source, path = request.param.split()
    folder = tmp_path_factory.mktemp("install")
    environment, compiler = folder / "kernlens", COMPILERS[path]
    if source == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
        run(*build, cwd=repository, **compiler)
        (wanted,) = folder.glob("*.whl")
        assert {"compiled": "-cp311-abi3-", "plain": "-py3-none-any"}[path] in wanted.name
    else:
        wanted = f"git+{repository.as_uri()}"
    if tool == "pip":
        venv.create(environment, symlinks=True)
        bytecode = "--compile" if request.param == WAYS[0] else "--no-compile"  # for its size
        run(*PIP, "--python", environment, "install", bytecode, wanted, **compiler)
    else:
        places = {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": str(folder / "bin")}
        places["UV_CACHE_DIR"] = str(uv.parents[1] / "cache")
        run(uv, "tool", "install", "--python", sys.executable, wanted, **places, **compiler)
        assert (folder / "bin/kernlens").resolve() == (environment / "bin/kernlens").resolve()
    yield request.param, environment
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def other_python(tmp_path_factory):
    """An environment with a framework, and without kernlens."""
    venv.create(folder := tmp_path_factory.mktemp("other"), symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in ("numpy", "onnxruntime"):
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    return folder / "bin/python"


def test_it_brings_every_file_and_stays_small(installed, repository):
    way, environment = installed
    (package,) = environment.glob("lib/*/site-packages/kernlens")
    sources = {p for p in files(repository / "src/kernlens") if ".ruff_cache" not in p.parts}
    built = {p.with_suffix(".abi3.so") for p in sources if p.match("_*.c") and "compiled" in way}

    assert {path for path in files(package) if path.suffix != ".pyc"} == sources | built
    megabytes = sum(path.lstat().st_blocks for path in environment.rglob("*")) * 512 / 1e6
    print(f"{way}: {megabytes:.0f} MB")
    assert megabytes < 150


def test_it_profiles_a_script_in_another_environment(installed, other_python, tmp_path):
    (tmp_path / "infer.py").write_text(SCRIPT)
    kernlens = installed[1] / "bin/kernlens"

    done = run(kernlens, "profile", "--format=json", "--", other_python, "infer.py", cwd=tmp_path)

    profile = json.loads(done.stdout)["profiles"][0]
    assert profile["steps"]["count"] > 0
    assert "Sigmoid" in {row["op"] for row in profile["rows"]}


def test_it_reads_a_long_log(installed, tmp_path):
    line = (ROOT / "tests/fixtures/field/onednn27-gemm-api.log").read_text().splitlines(True)[-1]
    (tmp_path / "run.log").write_text(line * 1000)

    done = run(installed[1] / "bin/kernlens", "summary", "run.log", "--format=json", cwd=tmp_path)

    assert json.loads(done.stdout)["profiles"][0]["calls"] == 1000


def test_without_the_extras_the_main_job_runs_and_the_rest_names_what_to_install(
    installed, tmp_path
):
    way, environment = installed
    (tmp_path / "model.onnx").write_bytes(b"")

    def kernlens(*words, status=0):
        program = environment / "bin/kernlens"
        return run(program, *words, cwd=tmp_path, status=status, XDG_CACHE_HOME=str(tmp_path))

    assert json.loads(kernlens("compare", *LOGS, "--format=json").stdout)["verdict"] == "worse"
    if way == WAYS[0]:  # the rest does not depend on the way
        kernlens("repro", *LOGS, "-o", "bug")
        kernlens("report", *LOGS, "-o", "report.html")
        assert "'kernlens[onnx]'" in kernlens("onnx", "model.onnx", status=2).stderr
        assert "'kernlens[replay]'" in kernlens("replay", LOGS[0], "--lib=3.12.1", status=2).stderr
