"""The report in real Chromium and Firefox, used as a reader would use it."""

import math
import re
from collections import Counter

import pytest
from render.html.browsers import MINUS, cut_off, number, numbers, one_browser, plotted

import kernlens
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.model.calls import Calls
from kernlens.model.caveats import Caveat
from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel

MARKUP = '</script><!--<img src=x onerror=alert(1)><a href="x">%{y}&amp;`a`'


def column(page, table, position):
    return numbers(page, f"{table} .row > td:nth-child({position})")


def timed(label, **ms_by_op):
    launch = Run()
    for op, ms in ms_by_op.items():
        launch.cost(EXEC_TIME, Kernel(op, op)).add_call(ms)
    return Profile(label, "onednn", [EXEC_TIME], [launch])


@pytest.fixture
def pair(read):
    return read("onednn/base_a.log", "old"), read("onednn/sse41.log", "new")


def test_pair_opens_with_the_verdict_and_a_waterfall_that_adds_up(open_report, pair):
    old, new = pair

    page = open_report(old, new)

    assert "Worse: 417.97 → 1,111.28 ms, 2.66x" in page.text(".verdict")
    *steps, total = numbers(page, "#waterfall .change")
    assert [sum(steps), total] == pytest.approx([new.total_ms - old.total_ms] * 2, abs=0.5)
    *drops, whole = page.boxes("#waterfall .drop")
    assert drops[-1]["right"] == pytest.approx(whole["right"], abs=1)
    assert drops[0]["width"] / whole["width"] == pytest.approx(steps[0] / total, abs=0.01)
    assert plotted(page, "#calls") == plotted(page, "#intensity") == ["old", "new"]
    page.click("button.fall")
    assert "impl: jit:avx2 → jit:sse41" in page.text("#changes .more")
    assert len(page.texts("#changes .more .side")) == 2
    page.click("#findings button.id")
    assert "jit:sse41" in page.text("#sites .more")


def test_a_large_gain_is_not_lost_behind_small_losses(open_report):
    small = {f"op{n}": 1.0 for n in range(20)}
    old, new = timed("old", gain=90.0, **small), timed("new", gain=9.0, **dict.fromkeys(small, 2.0))

    page = open_report(old, new)

    assert column(page, "#changes", 4)[:2] == [-81, 1]
    assert page.texts("#changes tfoot td")[1:4] == ["110.0", "49.0", f"{MINUS}61.0"]


def test_bars_of_runs_of_different_length_are_scaled_like_the_verdict(open_report, read):
    page = open_report(read("onednn/base_a.log", "old"), read("onednn/nocache.log", "new"))

    assert "313.48 → 361.13 ms" in page.text(".verdict")
    amounts = numbers(page, "#breakdown .measure .number:not(.dim)")
    assert [sum(amounts[::2]), sum(amounts[1::2])] == pytest.approx([313.48, 361.13], abs=0.1)
    assert sum(numbers(page, "#breakdown .measure .dim")) == pytest.approx(200, abs=0.2)
    assert page.text("#breakdown .note").startswith("old is scaled by 0.75")


def test_tables_fit_at_every_width(open_report, read):
    labels = [f"runs/2026-06-01/resnet50-batch2-{end}/verbose.log" for end in ("before", "after")]
    page = open_report(read("onednn/base_a.log", labels[0]), read("onednn/train.log", labels[1]))
    page.click("#changes .opener")
    page.click("#sites .opener")

    assert page.texts("#changes th")[1:3] == ["baseline", "candidate"]
    for width in (960, 800, 721, 380):
        page.resize(width)
        page.evaluate("0")
        assert not any(cut_off(page)), width
        assert "verdict" in page.texts("#changes th")
        assert max(box["right"] for box in page.boxes(".command button, .judged")) < width
    assert "max ms" not in page.texts("#sites th")
    assert "max ms" in page.texts("#sites dt")


def test_the_theme_is_the_systems_until_chosen_and_then_remembered(open_report, pair):
    page = open_report(pair[0])
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(14, 17, 22)"

    page.click("#theme")
    address = page.evaluate("location.href")
    page.visit("about:blank")
    page.visit(address)

    assert page.evaluate(background) == "rgb(245, 246, 248)"
    assert page.each(".plot text", "getComputedStyle(e).fill")[0] == "rgb(88, 99, 115)"
    page.evaluate("localStorage.clear()")


@one_browser
def test_intervals_and_a_third_input(open_report, read):
    old = read("onednn/base_a.log onednn/base_b.log", "old")
    busy = read("onednn/busy_a.log onednn/busy_b.log", "busy")
    page = open_report(old, read("onednn/sse41.log", "sse"), busy)

    page.choose("#difference select", "old → busy")

    expected = kernlens.compare(old, busy).to_dict()
    one, dot, line = (page.boxes(f"#waterfall {s}")[-1] for s in (".origin", ".dot", ".interval"))
    per_pixel = math.log(expected["total_ratio"]) / (dot["x"] + dot["width"] / 2 - one["x"])
    drawn = [math.exp((line[end] - one["x"]) * per_pixel) for end in ("left", "right")]
    assert drawn == pytest.approx(expected["interval"], rel=0.02)
    assert len(page.texts(".verdict")) == 2
    assert plotted(page, "#calls") == ["old", "sse", "busy"]


def test_a_plot_tells_zooms_hides_and_opens_a_kernel(open_report, pair):
    page = open_report(*pair)
    first = page.text("#calls-note").split("first ")[1].split()[0]

    page.hover("#calls .plot .point")
    assert page.texts("#tip p") == ["old", f"call 1: {first} ms"]
    page.drag("#calls .plot", (0.28, 0.5), (0.59, 0.5))
    assert numbers(page, "#calls text.x") == [5, 6, 7, 8, 9]
    page.click("#calls button", "Reset zoom")
    assert numbers(page, "#calls text.x")[-1] == 16
    page.click("#calls .legend button", "old")
    assert plotted(page, "#calls") == ["new"]
    page.click("#calls-log")
    assert 0 not in numbers(page, "#calls text.y")

    page.hover("#intensity .plot .point")
    kernel = page.text("#tip p")
    page.click("#intensity .plot .point")
    assert page.text("#sites .row").startswith(kernel)
    assert page.text("#sites [aria-pressed=true]") == "old"


def test_sorting_filtering_and_drilling(open_report, pair):
    page = open_report(pair[0])

    page.click("#sites th button", "calls")
    assert column(page, "#sites", 4) == sorted(column(page, "#sites", 4), reverse=True)
    page.press("Enter")
    assert column(page, "#sites", 4) == sorted(column(page, "#sites", 4))
    assert page.text("#sites [aria-sort=ascending]") == "calls"

    page.fill("#sites input", "REORDER")
    assert page.texts("#sites tfoot td")[1:3] == ["52.4", "12.5%"]
    page.click("#sites .show-more")
    assert sum(column(page, "#sites", 2)) == pytest.approx(52.396, abs=0.1)

    page.click(".step", "convolution")
    assert set(page.texts("#sites .row b")) == {"convolution"}
    assert page.texts("#sites tfoot td")[1:3] == ["365.6", "87.5%"]
    page.press("Enter")
    assert "by shape" in page.text(".crumbs")
    page.press("Enter")
    assert page.evaluate("document.activeElement.matches('#sites .opener')")

    page.click("#sites .command button")
    assert page.text("#sites .command button") == "Copied"
    assert page.evaluate("navigator.clipboard.readText()") == page.each("pre", "e.textContent")[0]


def test_switching_input_keeps_the_readers_place(open_report, pair):
    page = open_report(*pair)
    page.click(".step", "convolution")
    page.click("#sites th button", "GFLOP/s")
    page.click("#sites .opener", "ic512oc512")
    page.choose("#calls select", "ic512oc512")
    before = page.place("#calls .switch button", "old")

    page.click("#calls .switch button", "old")

    box = page.boxes("#calls .switch button")[0]
    assert box["top"] < before[1] < box["bottom"]
    assert page.text(".crumbs [aria-current=true]") == "convolution"
    assert page.text("#sites [aria-sort]") == "GFLOP/s"
    assert re.search("jit:avx2.*ic512oc512", page.text("#sites .more"))
    (chosen,) = page.each("#calls select", "e.selectedOptions[0].text")
    assert re.search("ic512oc512.*jit:avx2", chosen)


def test_flame_graph_zooms_and_searches_by_keyboard(open_report, read):
    profile = read("perf/minilm_ggml_dwarf.txt.gz")
    stacks = profile.runs[0].stacks
    matched = {s: ms for s, ms in stacks.items() if any("ggml_" in name for name in s)}
    page = open_report(profile)

    page.fill("#flame input", "ggml_")
    assert number(page.text("#flame .found")) == pytest.approx(sum(matched.values()), abs=0.1)
    page.click(".frame")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.press(key)

    root, zoomed = page.boxes(".frame")[:2]
    assert zoomed["width"] == root["width"]
    inside = sum(ms for stack, ms in matched.items() if stack[0] == page.texts(".frame")[1])
    here, everywhere = map(number, page.text("#flame .found").split("Without the zoom"))
    assert inside < sum(matched.values())
    assert [here, everywhere] == pytest.approx([inside, sum(matched.values())], abs=0.1)
    page.press("Escape")
    assert page.boxes(".frame")[1]["width"] < root["width"]


def test_source_leads_to_the_hottest_line_of_each_event(open_report, read):
    profile = read("cachegrind/v3.19_sim.out")
    page = open_report(profile, width=721)

    assert not any(cut_off(page))
    assert "Bcm" in page.texts("#sites th")
    assert "conv_forward" in page.text("#sites .row")
    for event in profile.metrics:
        if event.name in ("Ir", "D1mr", "Bcm"):
            line, costs = max(profile.runs[0].lines.items(), key=lambda item: item[1][event])
            page.click("#source .heat button", event.name)
            assert f"cnn.c:{line.number} " in page.text(".hot-line")
            assert page.text("#source .hottest .line") == str(line.number)
            assert f"{costs[event]:,}" in page.text("#source .hottest")
            assert page.each("#source .hottest", "e.getAttribute('style')") == ["--heat-level:1"]
    page.click("#sites .opener", "matvec")
    assert "overhead" not in page.text("#sites .more")
    page.click("#sites button", "Show its source")
    assert "matvec" in page.text("#source .listing")


@one_browser
def test_another_metric_ranks_the_page(open_report, read):
    page = open_report(read("cachegrind/v3.19_sim.out"), options=CompareOptions(metric="D1mr"))

    assert "5,571,195" in page.text("#sites .row")
    assert "+=" in page.text("#source .hottest")


def test_text_from_an_input_stays_text(open_report):
    def profile(ms):
        kernel = Kernel("k", MARKUP, shape=MARKUP, impl=MARKUP, flops=1e6, bytes_moved=1e3)
        launch = Run(isa=MARKUP, stacks=Counter({(MARKUP, MARKUP): ms}), calls=[Calls([kernel])])
        launch.cost(EXEC_TIME, kernel).add_call(ms)
        launch.cost_from(Origin("a", MARKUP, MARKUP, 1, MARKUP), kernel).add_call(ms)
        (calls,) = launch.calls
        calls.index.append(0), calls.duration_ms.append(ms), calls.start_ms.append(0)
        caveats = [Caveat("test", None, MARKUP)]
        return Profile(f"{MARKUP}{ms}", "onednn", [EXEC_TIME], [launch], caveats=caveats)

    page = open_report(profile(1.0), profile(9.0))
    page.click("#changes .opener")
    page.hover("#intensity .plot .point")

    places = "h1 .input .step .frames .fall .more .legend .askers #tip #layers #source"
    for place in places.split():
        assert MARKUP in page.text(place), place
    assert page.evaluate("document.querySelectorAll('main img, main a').length") == 0
    assert "<" not in page.evaluate("document.querySelector('#data').textContent")


@one_browser
def test_two_formats_in_one_log_each_have_a_breakdown(open_report, fixtures, tmp_path):
    names = ("cases/ggml-vulkan-new.log", "cases/mkl-mixed-units.log")
    (tmp_path / "two").write_bytes(b"\n".join((fixtures / name).read_bytes() for name in names))
    profile = kernlens.load(tmp_path / "two")
    page = open_report(profile)

    assert f"of the {profile.format} time is in" in page.text(".verdict")
    for part in kernlens.summarize(profile, by=("op",)).to_dict()["profiles"]:
        page.click("#breakdown .switch button", f"two ({part['format']})")
        assert part["rows"][0]["op"] in page.text(".step")
        assert f"{part['rows'][0]['share']:.1%}" in page.text(".step")


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("cachegrind/v3.19_sim.out perf/cnn.txt", "beside real (sampled) time"),
        ("cases/ggml-vulkan-new.log perf/minilm_ggml_dwarf.txt.gz", "The bases differ"),
        ("cases/torch-profiler-table.log gprofng/cnn_lo.txt", "Not compared"),
    ],
)
@one_browser
def test_inputs_of_different_kinds(names, text, open_report, read):
    page = open_report(*(read(name, name) for name in names.split()), width=800)

    assert text in page.text("main")
    for label in page.texts("#sites .switch button"):
        page.click("#sites .switch button", label)
        assert page.texts("#sites .row")
        assert not any(cut_off(page))


@one_browser
def test_long_names_are_cut_where_they_are_alike(open_report):
    names = [f"dnnl::impl::cpu::x64::{'nested::' * 9}kernel<{end}>::run" for end in ("f32", "bf16")]

    cut = open_report(timed("run", op=1.0)).evaluate(f"shortenApart({names}, 40)")

    assert [len(name) for name in cut] == [40, 40]
    assert ("<f32>" in cut[0], "<bf16>" in cut[1]) == (True, True)
