import re
import subprocess
from pathlib import Path

import pytest
from replaying import DATA

from kernlens.libraries.onednn.install import libraries


@pytest.fixture(scope="session")
def prefix():
    """oneDNN 3.12.1, in the user's cache. The logged lines name its AVX2 kernels."""
    cpu = Path("/proc/cpuinfo")
    if not (cpu.exists() and re.search(r"\bavx2\b", cpu.read_text())):
        pytest.skip("needs Linux on a CPU with AVX2")
    return libraries.resolve("3.12.1", libraries.Notices()).path.parents[1]


@pytest.fixture(scope="session")
def faulty(prefix, tmp_path_factory):
    path = tmp_path_factory.mktemp("faulty") / "libdnnl.so"
    flags = f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ldnnl"
    subprocess.run(["gcc", "-shared", "-fPIC", DATA / "faulty.c", *flags, "-o", path], check=True)
    return path
