import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]
NEXT = re.compile(r"\nNext\n((?:  kernlens .*\n)+)")

# Tests run side by side, so a pool's spinning threads would only take each other's cores.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

# With --fail-on-skip, these are the only reasons to skip, each by some of its words.
ALLOWED_SKIPS = {
    "BENCHDNN": "no package ships benchdnn",
    "../shared": "the outside test sets are no part of a clone",
    "empty parameter set": "a folder of kept inputs can be empty",
    "needs root": "only root can become another user",
    "no other user": "the clone can be in a private folder",
}


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a missing tool is a failure")


def fail_if_skipped(report, config):
    if report.skipped and config.getoption("--fail-on-skip"):
        reason = str(report.longrepr[-1])
        if not any(words in reason for words in ALLOWED_SKIPS):
            report.outcome, report.longrepr = "failed", f"This test may not be skipped. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


@dataclass
class Run:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def answer(self):
        """Standard output without the commands to run next, which hold paths and are not folded."""
        return NEXT.sub("", self.stdout)

    @property
    def following(self):
        """The commands to run next, each as its words after `kernlens`."""
        found = NEXT.search(self.stdout)
        return [shlex.split(line)[1:] for line in found[1].splitlines()] if found else []


@pytest.fixture(scope="session")
def run_kernlens():
    """Run the real command, as a user in an 80-column pipe would. A traceback fails the test."""

    def run(*args, stdin=b"", env=None, cwd=None, timeout=300):
        # An inherited PYTHONUNBUFFERED would hide the buffering that users meet.
        inherited = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
        done = subprocess.run(
            [sys.executable, "-m", "kernlens", *map(str, args)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=inherited | {"COLUMNS": "80"} | (env or {}),
            cwd=cwd,
            timeout=timeout,
        )
        stdout, stderr = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        assert "kernlens/cli/main.py" not in stderr, stderr
        return Run(done.returncode, stdout, stderr)

    return run


@pytest.fixture(scope="session")
def fixtures():
    """Real output of each tool; `expected.json` there has the right totals."""
    return ROOT / "tests" / "fixtures"


@pytest.fixture(scope="session")
def shared():
    """Outside test sets, which are not part of the project."""
    path = ROOT.parent / "shared"
    if not (path / "onednn").is_dir():
        pytest.skip("needs the outside test sets in ../shared")
    return path


@pytest.fixture
def golden(request):
    """Compare text with `golden/NAME` beside the test. UPDATE_GOLDEN=1 rewrites the file."""

    def check(name, text):
        path, text = request.path.parent / "golden" / name, NEXT.sub("", text)
        if os.environ.get("UPDATE_GOLDEN"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return check
