import ast
import shutil
import subprocess
from collections import UserDict
from pathlib import Path

import numpy as np
import pytest

from kernlens.collectors import probes
from kernlens.collectors.probes.records import shapes_of, shapes_text

MODULES = sorted(Path(probes.__path__[0]).rglob("*.py"))


def test_probes_keep_to_the_syntax_of_python_3_9_and_import_no_kernlens():
    for path in MODULES:
        tree = ast.parse(path.read_text(), str(path), feature_version=(3, 9))
        imports = [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]

        assert not any("kernlens" in ast.unparse(node) for node in imports), path


def test_probes_load_in_python_3_9(profiled):
    found = [shutil.which("python3.9"), *Path.home().glob(".pyenv/versions/3.9*/bin/python")]
    working = (
        p for p in found if p and not subprocess.run([p, "-V"], capture_output=True).returncode
    )
    if not (python := next(working, None)):
        pytest.skip("needs Python 3.9")
    names = [f"_kernlens_probe.{path.stem}" for path in MODULES if path.parent.name == "probes"]
    code = f"import {', '.join(names)}; print('all loaded'); raise SystemExit(7)"

    run = profiled("-c", code, python=python, exit_code=2)

    assert run.stderr.startswith("all loaded\n")
    assert "exited with status 7" in run.stderr


@pytest.mark.parametrize("batch", [dict, UserDict])
def test_inputs_are_found_in_a_tokenizers_batch(batch):
    args, kwargs = (batch(ids=np.ones((4, 9), np.int64), name="text"),), {}

    assert shapes_text(shapes_of((args, kwargs))) == "s64[4x9]"
