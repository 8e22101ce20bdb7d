"""Python imports this at start-up, because kernlens put its folder first on PYTHONPATH."""

import importlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120 - pathlib is slow to load
_PACKAGE = "_kernlens_probe"


def _start_probe() -> None:
    folder = os.path.dirname(_HERE)  # noqa: PTH120
    spec = importlib.util.spec_from_file_location(_PACKAGE, f"{folder}/__init__.py")
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{_PACKAGE}.start").install()


def _run_the_users_own() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)  # the import in progress looks it up


sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]  # noqa: PTH100
try:
    if sys.version_info >= (3, 9) and "KERNLENS_PROBE" in os.environ:
        _start_probe()
finally:
    _run_the_users_own()
