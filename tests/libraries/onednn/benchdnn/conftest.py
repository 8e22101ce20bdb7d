import os
import shutil

import pytest


@pytest.fixture(scope="session")
def benchdnn():
    path = shutil.which(os.environ.get("BENCHDNN") or "benchdnn")
    if path is None:
        pytest.skip("needs benchdnn: set BENCHDNN")
    return path
