"""The wheel, away from the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXTRAS = ["onnx", "onnxruntime", "onnxruntime_ggml", "rattler"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_every_file_of_the_package(installed):
    def files(folder):
        return {
            p.relative_to(folder) for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"
        }

    assert files(installed / "kernlens") == files(ROOT / "src" / "kernlens")
    assert (installed / "kernlens" / "py.typed").exists()


def test_without_the_extras_the_main_job_runs_and_the_rest_names_what_to_install(
    installed, tmp_path
):
    script = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRAS}))
import kernlens.cli.main
assert kernlens.__file__.startswith({str(installed)!r})
kernlens.cli.main.main()
"""

    def run(*args):
        env = {"PYTHONPATH": str(installed), "XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run(
            [sys.executable, "-c", script, *args],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )

    logs = [ROOT / "examples/resnet-old.log", ROOT / "examples/resnet-new.log"]
    (tmp_path / "model.onnx").write_bytes(b"")

    assert json.loads(run("compare", *logs, "--format=json").stdout)["verdict"] == "worse"
    assert run("repro", *logs, "-o", "bug").returncode == 0
    for extra, done in {
        "onnx": run("onnx", "model.onnx"),
        "replay": run("replay", logs[0], "--lib=3.12.1"),
    }.items():
        assert done.returncode == 2
        assert f"pip install 'kernlens[{extra}]'" in done.stderr
