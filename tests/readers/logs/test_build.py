"""The wheel, built with a compiler and without one."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
READ = """
import sys, kernlens
from kernlens.readers.logs import scanner
assert kernlens.__file__.startswith(sys.argv[1])
print(scanner.IS_COMPILED, kernlens.load(sys.argv[2]).calls)
"""


@pytest.mark.parametrize(
    ("environment", "tag", "compiled"),
    [({"CFLAGS": "-O0"}, "-cp311-abi3-", True), ({"CC": "no-such-cc"}, "-py3-none-any", False)],
)
def test_a_wheel_reads_a_long_log(environment, tag, compiled, tmp_path):
    line = (ROOT / "tests/fixtures/field/onednn27-gemm-api.log").read_text().splitlines(True)[-1]
    (tmp_path / "run.log").write_text(line * 1000)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]

    subprocess.run(build, cwd=ROOT, env=os.environ | environment, check=True)

    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    command = [sys.executable, "-c", READ, site, tmp_path / "run.log"]
    printed = subprocess.check_output(command, env={"PYTHONPATH": str(site)}, text=True)
    assert tag in wheel.name
    assert printed == f"{compiled} 1000\n"
