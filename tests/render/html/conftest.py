import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from kernlens.analysis.comparison import CompareOptions
from kernlens.analysis.sources import SourceSearch
from kernlens.render.html import page as html

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def open_report(browser, tmp_path, fixtures):
    """Open the page of some profiles. Any console message or request fails the test."""
    complaints = []

    def open_(*profiles, options=None, **context_options):
        search = SourceSearch(folders=(fixtures / "workloads",))
        path = tmp_path / "report.html"
        path.write_bytes(html.render(html.analyse(profiles, options or CompareOptions(), search)))
        context = stack.enter_context(browser.new_context(offline=True, **context_options))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
        page.goto(path.as_uri())
        expect(page.locator("[aria-busy]")).to_have_count(0)
        return page

    with ExitStack() as stack:
        yield open_
    assert complaints == []
