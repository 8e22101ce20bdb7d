"""Reports and exports a long log, against `summary` of it, and opens the page in Chromium.

The page should hold under 3 MB of data and open within 2 s. Its peer is the whole of
plotly.js with one empty chart.

    python benchmarks/report.py LOG [--rounds 3]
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
from kernlens.render.html import assets

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# Milliseconds until the text and tables are there, and until every chart is drawn.
DRAWN = """async () => {
  do await new Promise(requestAnimationFrame); while (document.querySelector("[aria-busy]"));
  await new Promise(requestAnimationFrame);
  return [performance.getEntriesByType("navigation")[0].loadEventEnd, performance.now()];
}"""


def seconds_to_open(browser: Browser, path: Path) -> list[float]:
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri(), timeout=300_000)
        return [ms / 1000 for ms in page.evaluate(DRAWN)]


def time_opening(report: Path, rounds: int) -> None:
    peer = report.with_name("peer.html")
    peer.write_text(
        f'<meta charset="utf-8"><div id="c"></div><script>{assets.plotly()}</script>'
        '<script>Plotly.newPlot("c", [])</script>',
        encoding="utf-8",
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        times = [
            seconds_to_open(browser, peer) + seconds_to_open(browser, report) for _ in range(rounds)
        ]
    _, empty, loaded, full = map(statistics.median, zip(*times, strict=True))
    print(f"the verdict and tables are there in {loaded:.2f} s")
    print(f"every chart is drawn in {full:.2f} s, {full / empty:.2f}x the time of an empty chart")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", help="a log of about 4 million calls")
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
