import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.render.html import page as html

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 90_000


# Notes what the page is like in the first frame after its load event.
WATCHER = """
window.rowTops = () => [...document.querySelectorAll("#changes .row")].map(
  (row) => row.getBoundingClientRect().top);
addEventListener("load", () => requestAnimationFrame(() => {
  window.atFirst = {plotly: "Plotly" in window, rowTops: rowTops()};
}));
"""


@pytest.fixture(scope="module")
def tab():
    """One tab for all tests, since each new one starts several processes."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Without a GPU, Chromium emulates one, which costs more than drawing directly.
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])
        page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(WATCHER)
        yield page
        browser.close()


@pytest.fixture
def open_report(tab, tmp_path, fixtures):
    """Open the page of some profiles. Any console message or request fails the test."""
    path = tmp_path / "report.html"
    complaints = []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.message),
        "request": lambda sent: sent.url == path.as_uri() or complaints.append(sent.url),
    }

    def open_(*profiles, options=None, scheme="light", width=1100):
        search = SourceSearch(folders=(fixtures / "workloads",))
        path.write_bytes(html.render(html.analyse(profiles, options or CompareOptions(), search)))
        tab.emulate_media(color_scheme=scheme)
        tab.set_viewport_size({"width": width, "height": 700})
        tab.goto(path.as_uri())
        expect(tab.locator("[aria-busy]")).to_have_count(0)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
