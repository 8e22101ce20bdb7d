import pytest
from scanning import WAYS, reading

import kernlens


@pytest.fixture(params=WAYS)
def either_path(request):
    with reading(request.param):
        yield


@pytest.fixture
def load_text(tmp_path):
    def load(text, **options):
        path = tmp_path / "run.log"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return kernlens.load(path, **options)

    return load
