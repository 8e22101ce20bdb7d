import pytest

import kernlens
from kernlens.readers import source
from kernlens.readers.logs import read as logs


@pytest.fixture(params=["line by line", "fast path"])
def either_path(request, monkeypatch):
    """Run a test once as a short log is read, and once as a long one is, in many blocks."""
    if request.param == "fast path":
        monkeypatch.setattr(logs, "FAST_PATH_BYTES", 0)
        monkeypatch.setattr(source, "BLOCK_BYTES", 2000)
        monkeypatch.setattr(source, "HEAD_BYTES", 2000)


@pytest.fixture
def load_text(tmp_path):
    def load(text, **options):
        path = tmp_path / "run.log"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return kernlens.load(path, **options)

    return load
