import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kernlens.experiments.tuning import result as tuning


def offered(page, op):
    """Return the commands that a page offers for the costliest kernel of an op, by name."""
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    site = next(site for site in data["profiles"][0]["sites"] if site["name"] == op)
    return {command["name"]: command["text"] for command in site["commands"]}


def pasted(command, folder, *programs):
    """Run a command in a shell, as whoever copied it would."""
    folders = [str(Path(program).parent) for program in (sys.executable, *programs)]
    env = os.environ | {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "COLUMNS": "200"}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_baseline_comes_first_whatever_the_order(run_kernlens, fixtures, tmp_path):
    inputs = [f"-fold:{fixtures}/onednn/base_a.log", f"-fnew:{fixtures}/onednn/sse41.log"]

    result = run_kernlens("report", *reversed(inputs), "-o", tmp_path / "report.html")

    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "<h1>old → new</h1>" in html
    assert "default-src 'none'" in html
    assert not re.search(r"https?://", html)


def test_it_says_when_the_page_holds_source(run_kernlens, fixtures):
    profile = fixtures / "cachegrind/v3.19_sim.out"

    result = run_kernlens("report", profile, "--source-dir", fixtures / "workloads", "-o", "-")

    assert "sum += image[c]" in result.stdout
    assert "holds source code" in result.stderr


def test_a_log_beside_its_samples_is_not_a_failed_comparison(run_kernlens, fixtures):
    inputs = (fixtures / "perf" / name for name in ("resnet_jit.txt.gz", "resnet_jit.onednn.log"))

    result = run_kernlens("report", *inputs, "-o", "-")

    assert result.exit_code == 0
    assert "Not compared" not in result.stdout + result.stderr


def test_a_failure_leaves_the_old_page(run_kernlens, fixtures, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")

    result = run_kernlens("report", fixtures / "onednn/base_a.log", "--op", "none", "-o", page)

    assert result.exit_code == 2
    assert "Nothing in base_a.log matches --op none" in result.stderr
    assert page.read_text() == "old"


@pytest.fixture(scope="module")
def onednn_commands(run_kernlens, fixtures):
    """From a log with an ISA limit, in the version that the other tests have fetched."""
    log = (fixtures / "onednn/sse41.log").read_text().replace("v3.12.0", "v3.12.1")
    return offered(run_kernlens("report", "-o", "-", stdin=log).stdout, "convolution")


def test_the_replay_command_runs_the_logged_kernel_without_the_log(onednn_commands, tmp_path):
    printed = pasted(onednn_commands["replay"], tmp_path)

    assert all(words in printed for words in ("3.12.1", "jit:sse41", "1 thread"))


def test_the_benchdnn_command_runs_the_logged_kernel(onednn_commands, tmp_path):
    if not (benchdnn := shutil.which(os.environ.get("BENCHDNN") or "benchdnn")):
        pytest.skip("needs benchdnn: set BENCHDNN")

    assert "jit:sse41" in pasted(onednn_commands["benchdnn"], tmp_path, benchdnn)


@pytest.mark.slow
def test_the_command_for_an_op_replays_it(run_kernlens, fixtures, tmp_path):
    shutil.copytree(fixtures / "recording-torch", tmp_path / "my run")
    page = run_kernlens("report", "my run", "-o", "-", cwd=tmp_path).stdout

    assert "aten::addmm" in pasted(offered(page, "aten::addmm")["replay"], tmp_path)


def test_a_tuning_gets_a_page_of_its_own(run_kernlens, fixtures, tmp_path):
    tuning.save(tuning.Tuning("python net.py", 16.0), tmp_path)
    kept = (tmp_path / tuning.NAME).read_bytes()

    alone = run_kernlens("report", tmp_path, "-o", "-")
    mixed = run_kernlens("report", tmp_path, fixtures / "onednn/base_a.log", "-o", "-")
    over = run_kernlens("report", tmp_path, "-o", tmp_path / tuning.NAME)

    assert "<h2>Nothing helped: a step takes 16.0 ms.</h2>" in alone.stdout
    assert (mixed.exit_code, over.exit_code) == (2, 2)
    assert "Name it alone" in " ".join(mixed.stderr.split())
    assert (tmp_path / tuning.NAME).read_bytes() == kept
