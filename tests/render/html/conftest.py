import functools
import itertools
import shutil

import pytest
from render.html import browsers

from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.render.html.page import render
from kernlens.render.html.report import analyse

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
_numbers = itertools.count()


@pytest.fixture(
    scope="package", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def tab(request, tmp_path_factory):
    """One tab for all tests, since each new one starts several processes."""
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if program is None:
        pytest.skip(f"needs {request.param}")
    with getattr(browsers, request.param)(program, tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture(scope="session")
def read(fixtures):
    @functools.cache
    def read_(names, label="run"):
        paths = [str(fixtures / name) for name in names.split()]
        return load(paths, label, Request(detail=Detail.ALL))

    return read_


@pytest.fixture
def open_page(tab):
    """Open a file. Any console message, error or request fails the test."""

    def open_(path, width=1100):
        tab.resize(width)
        tab.visit(path.as_uri())
        return tab

    tab.complaints.clear()
    yield open_
    tab.evaluate("0")
    assert tab.complaints == []


@pytest.fixture
def open_report(open_page, tmp_path, fixtures):
    def open_(*profiles, options=None, width=1100):
        search = SourceSearch(folders=(fixtures / "workloads",))
        path = tmp_path / f"report{next(_numbers)}.html"
        path.write_bytes(render(analyse(profiles, options or CompareOptions(), search)))
        return open_page(path, width)

    return open_
