"""Reports and exports a large input, against `summary` of it, and opens the page in Chromium.

The page's peer is an empty one. For a GPU trace it also times a redraw of the timeline.

    python benchmarks/report.py INPUT [--rounds 3]
"""

import argparse
import re
import shlex
import shutil
import statistics
import tempfile
from pathlib import Path

from harness import KERNLENS, race
from playwright.sync_api import Browser, sync_playwright

from kernlens.render.exports import EXPORTS

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# Milliseconds until the first frame after the page has loaded, with every chart in it.
DRAWN = """async () => {
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now();
}"""
# Milliseconds for each draw of the whole timeline, which is its costliest view.
REDRAWN = """() => {
  if (!document.querySelector("canvas").checkVisibility()) return null;
  const started = performance.now();
  for (let n = 0; n < 20; n++) document.querySelector("[data-key=Escape]").click();
  return (performance.now() - started) / 20;
}"""


def milliseconds(browser: Browser, path: Path, script: str) -> float | None:
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri(), timeout=300_000)
        return page.evaluate(script)


def time_opening(report: Path, rounds: int) -> None:
    peer = report.with_name("peer.html")
    peer.write_text("<!doctype html><p>Empty", encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        pages = (peer, report)
        times = [[milliseconds(browser, page, DRAWN) for page in pages] for _ in range(rounds)]
        redraw = milliseconds(browser, report, REDRAWN)
    empty, full = map(statistics.median, zip(*times, strict=True))
    print(f"the page is drawn in {full / 1000:.2f} s, {full / empty:.1f}x the time of an empty one")
    if redraw is not None:
        print(f"the timeline is redrawn in {redraw:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", metavar="INPUT", help="such as a log of 4 million calls")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    log = shlex.quote(arguments.log)
    with tempfile.TemporaryDirectory() as name:
        outputs = {"report": Path(name, "report.html")}
        outputs |= {f"export --to {target}": Path(name, target) for target in EXPORTS}
        commands = {
            words: f"{KERNLENS} {words} {log} -o {shlex.quote(str(path))} 2>/dev/null"
            for words, path in outputs.items()
        }
        race({"summary": f"{KERNLENS} summary {log}"} | commands, arguments.rounds)
        for words, path in outputs.items():
            print(f"{words:32}{path.stat().st_size / 1e6:8.2f} MB")
        data = re.search(rb'id="data">(.*?)</script>', outputs["report"].read_bytes())[1]
        print(f"{'data in the report':32}{len(data) / 1e6:8.2f} MB")
        time_opening(outputs["report"], arguments.rounds)


if __name__ == "__main__":
    main()
