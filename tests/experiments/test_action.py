"""The GitHub Action: linted, and its comparing step run as a runner would run it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kernlens import machine

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
# In its own process: a browser test may have left an event loop running in this one.
INSTALL = """
import asyncio, os, sys, rattler
async def install():
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=system)
    await rattler.install(records, sys.argv[1], show_progress=False)
    os._exit(0)
asyncio.run(install())
"""


@pytest.fixture(scope="module")
def linters():
    """Return a PATH with actionlint and shellcheck, from conda-forge unless they are installed."""
    folder = machine.cache_folder() / "test-linters"
    path = os.pathsep.join([os.environ["PATH"], str(folder / "bin")])
    if not shutil.which("actionlint", path=path):
        subprocess.check_call([sys.executable, "-c", INSTALL, folder, "actionlint", "shellcheck"])
    return path


def test_actionlint_accepts_the_manuals_workflow_and_the_steps(tmp_path, linters):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    # actionlint reads a composite action's inputs but not its steps, so those become a job.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows / "manual.yml").write_text(example.replace("OWNER/kernlens@main", "./"))
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))

    def lint():
        env = os.environ | {"PATH": linters}
        return subprocess.run(["actionlint"], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (lint().returncode, lint().stdout) == (0, "")
    (workflows / "manual.yml").write_text(
        example.replace("OWNER/kernlens@main", "./").replace("fail-on", "fail-over")
    )
    assert 'input "fail-over" is not defined' in lint().stdout


@pytest.fixture
def pull_request(tmp_path, model):
    """A shallow clone whose head has a slower model than its parent. Returns a way to run it."""
    origin, clone, temporary = (tmp_path / name for name in ("origin", "work space", "temp"))
    (origin / "src").mkdir(parents=True)

    def git(*words):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        return subprocess.check_output(["git", *who, *words], cwd=origin, text=True).strip()

    git("init", "-q")
    script = (Path(__file__).parent / "programs/session.py").read_text()
    (origin / "infer.py").write_text(
        f"import chosen\n{script}".replace("sys.argv[1]", "chosen.PATH")
    )
    for repeats in (1, 60):
        (origin / "src/chosen.py").write_text(f"PATH = {str(model(repeats=repeats))!r}")
        git("add", ".")
        git("commit", "-qm", f"{repeats} sines")
    git("clone", "-q", "--depth=1", origin.as_uri(), str(clone))
    (temporary / "kernlens/bin").mkdir(parents=True)
    python = temporary / "kernlens/bin/python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)

    def run(**given):
        values = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
        values |= {"base": git("rev-parse", "HEAD~"), **given}
        step = ACTION["runs"]["steps"][1]
        env = {k: values[re.search(r"inputs\.([\w-]+)", v)[1]] for k, v in step["env"].items()}
        env |= {"RUNNER_TEMP": str(temporary), "GITHUB_ACTION_PATH": str(ROOT)}
        env |= {name: str(tmp_path / name) for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
        done = subprocess.run(["bash", "-ec", step["run"]], cwd=clone, env=os.environ | env)
        assert git("-C", str(clone), "worktree", "list").count("\n") == 0
        return done.returncode, (tmp_path / "GITHUB_STEP_SUMMARY").read_text()

    return run


def test_a_slower_pull_request_fails_with_its_layer_in_the_summary(pull_request, tmp_path):
    status, summary = pull_request(
        command=f'test -e built && "{sys.executable}" infer.py - batch=256',
        setup="touch built",
        args="--steps 30 --depth 1",
        **{"fail-on": "5"},
    )

    assert status == 1
    assert re.match(r"## kernlens against \w{7}: the gate failed", summary)
    assert "Worse" in summary
    assert re.search(r"^\|\s*`?/sine", summary, re.MULTILINE)
    recordings = (tmp_path / "GITHUB_OUTPUT").read_text().strip().removeprefix("recordings=")
    assert Path(recordings, "new/run.json").exists()


def test_a_failure_is_explained_in_the_summary(pull_request):
    status, summary = pull_request(command="echo '# no model here'; exit 3")

    assert status == 2
    assert "    error: The old command, launch 1: bash exited with status 3" in summary
    assert "\n# no model here" not in summary
