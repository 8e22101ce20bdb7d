"""The report in real Chromium, used as a reader would use it."""

import shlex
from collections import Counter

import pytest
from playwright.sync_api import expect

import kernlens
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.model.caveats import Caveat
from kernlens.model.costs import EXEC_TIME
from kernlens.model.profile import Calls, Detail, Profile, Run
from kernlens.model.sites import Kernel
from kernlens.readers.load import load
from kernlens.readers.request import Request

MARKUP = '</script><!--<img src=x onerror=alert(1)><a href="x">%{y}&amp;`a`'


@pytest.fixture
def read(fixtures):
    def read_(names, label="run"):
        paths = [str(fixtures / name) for name in names.split()]
        return load(paths, label, Request(detail=Detail.ALL))

    return read_


def column(page, table, number):
    texts = page.locator(f"{table} .row > td:nth-child({number})").all_inner_texts()
    return [float(text.replace(",", "")) for text in texts]


def plotted(page, chart, field):
    return page.locator(chart).evaluate("(chart, field) => chart.data.map(t => t[field])", field)


def test_pair_opens_with_the_verdict_and_a_waterfall_that_adds_up(open_report, read):
    old, new = read("onednn/base_a.log", "old"), read("onednn/sse41.log", "new")

    page = open_report(old, new)

    expect(page.locator(".verdict")).to_contain_text("Worse: 417.97 → 1,111.28 ms, 2.66x")
    ((*steps, total),) = plotted(page, "#waterfall", "x")
    assert [sum(steps), total] == pytest.approx([new.total_ms - old.total_ms] * 2)
    assert plotted(page, "#calls .chart", "name") == ["old", "new"]
    assert plotted(page, "#intensity .chart", "name") == ["old", "new"]
    expect(page.locator("#waterfall .waterfalllayer .point")).to_have_count(len(steps) + 1)
    rates = [rate for trace in plotted(page, "#intensity .chart", "y") for rate in trace]
    low, high = page.locator("#intensity .chart").evaluate("chart => chart.layout.yaxis.range")
    assert 10**low < min(rates) < max(rates) < 10**high
    page.locator("#changes .opener").first.click()
    expect(page.locator("#changes .more")).to_contain_text("impl: jit:avx2 → jit:sse41")
    expect(page.locator("#changes .more pre")).to_have_count(4)
    page.locator("#findings button.id").first.click()
    expect(page.locator("#sites .more")).to_contain_text("jit:sse41")
    page.locator("#sites .switch").get_by_text("old").click()
    expect(page.locator("#sites .row").first).to_contain_text("jit:avx2")


def test_dark_narrow_page_shows_its_tables_before_the_charts(open_report, read):
    pair = read("onednn/base_a.log", "old"), read("onednn/train.log", "new")

    page = open_report(*pair, scheme="dark", width=380)

    tops = page.evaluate("rowTops()")
    assert len(tops) == 12
    assert page.evaluate("atFirst") == {"plotly": False, "rowTops": tops}
    page.locator("#changes .opener").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_label("Switch to the light theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    expect(page.locator("#waterfall .ytick text").first).to_have_css("fill", "rgb(25, 32, 42)")


def test_intervals_and_a_third_input(open_report, read):
    old = read("onednn/base_a.log onednn/base_b.log", "old")
    busy = read("onednn/busy_a.log onednn/busy_b.log", "busy")
    page = open_report(old, read("onednn/sse41.log", "sse"), busy)

    page.get_by_label("Comparison").select_option("old → busy")

    expect(page.locator("[aria-busy]")).to_have_count(0)
    expected = kernlens.compare(old, busy).to_dict()
    (ratio,), bars = plotted(page, "#ratios", "x")[-1], plotted(page, "#ratios", "error_x")[-1]
    drawn = [ratio - bars["arrayminus"][0], ratio + bars["array"][0]]
    assert drawn == pytest.approx(expected["interval"])
    expect(page.locator(".verdict")).to_have_count(2)
    assert plotted(page, "#calls .chart", "name") == ["old", "sse", "busy"]


def test_sorting_filtering_and_drilling_to_the_commands(open_report, read, run_kernlens, fixtures):
    page = open_report(read("onednn/base_a.log"))
    calls = page.locator("#sites th", has_text="calls")

    calls.get_by_role("button").press("Enter")
    assert column(page, "#sites", 4) == sorted(column(page, "#sites", 4), reverse=True)
    calls.get_by_role("button").press("Enter")
    assert column(page, "#sites", 4) == sorted(column(page, "#sites", 4))
    expect(calls).to_have_attribute("aria-sort", "ascending")

    page.locator("#sites input").fill("REORDER")
    page.locator("#sites .show-more").click()
    assert sum(column(page, "#sites", 2)) == pytest.approx(52.396, abs=0.1)

    expect(page.locator(".step").first).to_contain_text("365.6 ms")
    page.locator(".step").first.focus()
    for level in ("by implementation", "by shape"):
        page.keyboard.press("Enter")
        expect(page.locator(".crumbs")).to_contain_text(level)
    page.keyboard.press("Enter")
    expect(page.locator("#sites .opener")).to_be_focused()

    page.get_by_label("Copy the benchdnn command").click()
    expect(page.get_by_label("Copy the benchdnn command")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    kernel = page.locator("#sites .row .id").inner_text()
    log = fixtures / "onednn/base_a.log"
    assert copied in run_kernlens("benchdnn", log, "--kernel", kernel, "--mode", "P").stdout
    *program, line = shlex.split(page.locator("#sites pre").last.inner_text())
    assert program == ["kernlens", "replay"]
    assert line in log.read_text().splitlines()


def test_flame_graph_zooms_and_searches_by_keyboard(open_report, read):
    profile = read("perf/minilm_ggml_dwarf.txt.gz")
    stacks = profile.runs[0].stacks
    matched = sum(ms for stack, ms in stacks.items() if any("ggml_vec" in name for name in stack))
    page = open_report(profile)
    root, below = page.locator(".frame").first, page.locator(".frame").nth(1)

    root.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert below.bounding_box()["width"] == root.bounding_box()["width"]
    page.keyboard.press("Escape")
    assert below.bounding_box()["width"] < root.bounding_box()["width"]

    page.get_by_label("Highlight frames").fill("ggml_vec")
    expect(page.locator("#flame .status")).to_contain_text(f"match: {matched:,.1f} ms")


def test_source_shows_the_line_that_misses(open_report, read):
    page = open_report(read("cachegrind/v3.19_sim.out"), options=CompareOptions(metric="D1mr"))

    expect(page.locator("#sites .row").first).to_contain_text("5,571,195")
    expect(page.locator("#source option:checked")).to_contain_text("matvec")
    expect(page.locator("#source .hottest")).to_contain_text("+=")
    page.locator("#sites .opener", has_text="conv_forward").click()
    page.get_by_text("Show its source").click()
    expect(page.locator("#source .hottest")).to_contain_text("69,821")


def test_text_from_an_input_stays_text(open_report):
    def profile(ms):
        kernel = Kernel("k", MARKUP, shape=MARKUP, impl=MARKUP, flops=1e6, bytes_moved=1e3)
        launch = Run(isa=MARKUP, stacks=Counter({(MARKUP, MARKUP): ms}), calls=[Calls([kernel])])
        launch.cost(EXEC_TIME, kernel).add_call(ms)
        (calls,) = launch.calls
        calls.index.append(0), calls.duration_ms.append(ms), calls.start_ms.append(0)
        return Profile(
            f"{MARKUP}{ms}", "onednn", [EXEC_TIME], [launch], caveats=[Caveat("test", None, MARKUP)]
        )

    page = open_report(profile(1.0), profile(9.0))
    page.locator("#changes .opener").click()
    page.locator("#waterfall").evaluate(
        "c => Plotly.Fx.hover(c, [{curveNumber: 0, pointNumber: 0}])"
    )

    for place in (
        "h1",
        ".input .note",
        ".step",
        ".frames",
        "#changes .more",
        ".legendtext",
        ".hovertext",
    ):
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator("main img, main a")).to_have_count(0)
    assert "<" not in page.locator("#data").text_content()


def test_two_formats_in_one_log_each_have_a_breakdown(open_report, fixtures, tmp_path):
    names = ("cases/ggml-vulkan-new.log", "cases/mkl-mixed-units.log")
    (tmp_path / "two").write_bytes(b"\n".join((fixtures / name).read_bytes() for name in names))
    profile = kernlens.load(tmp_path / "two")
    page = open_report(profile)

    expect(page.locator(".verdict")).to_contain_text(f"of the {profile.format} time is in")
    for part in kernlens.summarize(profile, by=("op",)).to_dict()["profiles"]:
        page.locator("#breakdown .switch").get_by_text(f"two ({part['format']})").click()
        expect(page.locator(".step").first).to_contain_text(part["rows"][0]["op"])
        expect(page.locator(".step").first).to_contain_text(f"{part['rows'][0]['share']:.1%}")


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("cachegrind/v3.19_sim.out perf/cnn.txt", "beside real (sampled) time"),
        ("cases/ggml-vulkan-new.log perf/minilm_ggml_dwarf.txt.gz", "The bases differ"),
        ("cases/torch-profiler-table.log gprofng/cnn_lo.txt", "Not compared"),
    ],
)
def test_inputs_of_different_kinds(names, text, open_report, read):
    page = open_report(*(read(name, name) for name in names.split()))

    expect(page.locator("main")).to_contain_text(text)
    for button in page.locator("#sites .switch button").all():
        button.click()
        expect(page.locator("#sites .row").first).to_be_visible()
