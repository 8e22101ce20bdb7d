"""The views of a whole model, in both browsers: layers, steps, lines, the roof and a tuning."""

import shutil
from collections import Counter

import pytest
from render.html.browsers import cut_off, number, numbers, one_browser, plotted

import kernlens
from kernlens import machine
from kernlens.experiments.tuning import result
from kernlens.experiments.tuning.result import Attempt, Best, Tuning
from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel
from kernlens.model.steps import OUTSIDE, Steps
from kernlens.render.html.page import write_tuning

SCRIPT = "def forward(x):\n    for block in blocks:\n        x = block(x)\n    return head(x)\n"


@pytest.fixture
def model(tmp_path):
    """Four blocks of 2 ms each, and a head. A step has 1 ms more outside the model."""
    script = tmp_path / "net.py"
    script.write_text(SCRIPT)

    def profile(label, head_ms=3.0, dtype="f32"):
        step = 9 + head_ms
        times = [(0, 50 * step), *((n, step + n % 3 - 1) for n in range(1, 31))]
        launch = Run(steps=Steps(30, 1, step, times=times), threads=1, machine=machine.identity())
        head = Kernel(dtype, "aten::addmm", shape="8x8", dtype=dtype, flops=6e7, bytes_moved=1e6)
        places = [
            *((Origin(f"blocks.{n}.conv", "Conv2d", str(script), 3), Kernel("c", "aten::conv2d"), 2) for n in range(4)),
            (Origin("head", "Linear", str(script), 4), head, head_ms),
            (Origin(), Kernel(OUTSIDE, OUTSIDE), 1),
        ]  # fmt: skip
        for origin, kernel, ms in places:
            launch.cost(EXEC_TIME, kernel).add_bulk(ms, 1)
            launch.cost_from(origin, kernel).add_bulk(ms, 1)
        return Profile(label, "torch-probe", [EXEC_TIME], [launch])

    return profile


def test_layers_fold_open_and_lead_to_their_lines(open_report, model):
    page = open_report(model("net"))

    assert page.text(".verdict").startswith("12.0 ms a step, 66.7% of it in aten::conv2d")
    assert "66.7%: blocks.0-3.conv (Conv2d, 4 repeats), at net.py:3" in page.text(".verdict")
    assert page.texts("#layers .row") == [
        "(model) net.py:3 11.0 91.7%",
        "blocks.0-3.conv \N{MULTIPLICATION SIGN}4 Conv2d net.py:3 8.00 66.7%",
        "head Linear net.py:4 3.00 25.0%",
        "(outside the model) 1.00 8.3%",
    ]
    page.click("#layers .opener", "head")
    assert page.texts("#layers .of-op") == ["aten::addmm 3.00 25.0%"]
    whole, head = (page.each(".frame", "e.offsetWidth", name)[0] for name in ("all", "head"))
    assert head / whole == pytest.approx(0.25, abs=0.005)
    assert page.text("#source .hottest") == "8.00 66.7% 3 x = block(x)"
    page.click("#layers button.id", "net.py:4")
    assert page.text("#source .hottest") == "3.00 25.0% 4 return head(x)"


@one_browser
def test_a_layers_line_in_a_package_leads_to_its_code(open_report, model, tmp_path):
    (script := tmp_path / "infer.py").write_text("model(x)\n")
    profile = model("net")
    launch = profile.runs[0]
    found = list(launch.by_origin(EXEC_TIME))
    launch.origins.clear()
    for origin, kernel, cost in found:
        called = origin._replace(caller=(str(script), 1)) if origin.file else origin
        launch.cost_from(called, kernel).add_bulk(cost.total, 1)

    page = open_report(profile)

    assert page.texts(".hot-line")[:2] == [
        "91.7% infer.py:1 model(x)",
        "66.7% net.py:3 x = block(x)",
    ]
    assert "overlap" in page.text("#source-overlap")
    page.click("#layers button.id", "net.py:4")
    assert page.text("#source .hottest") == "3.00 25.0% 4 return head(x)"


@one_browser
def test_a_small_layer_of_a_small_model_is_not_folded_away(open_report, model):
    profile = model("net", head_ms=0.1)
    launch, step = profile.runs[0], Kernel("s", "aten::add_")
    launch.cost(EXEC_TIME, step).add_bulk(0.1, 1)
    launch.cost_from(Origin("(optimizer)", "Adam"), step).add_bulk(0.1, 1)

    page = open_report(profile)

    assert {"head", "(optimizer)"} < set(page.texts("#layers .row b"))
    assert "aten::addmm" in (row := page.each("#sites .row", "e.innerText", "8x8")[0])
    assert "f32" in row


@one_browser
def test_a_slow_first_step_does_not_flatten_the_others(open_report, model):
    page = open_report(model("net"))

    assert len(page.boxes("#steps .plot .point")) == 30
    assert "The first step took 600.0 ms" in page.text("#steps > .note")
    page.click("#steps-warmup")
    page.hover("#steps .hollow")
    assert page.texts("#tip p") == ["net", "step 1: 600.0 ms, warm-up"]


@one_browser
def test_a_comparison_is_by_layer_and_also_by_kernel(open_report, model):
    page = open_report(model("old"), model("new", 9.0, "f64"))

    assert all(word in page.text(".verdict") for word in ("head", "net.py:4", "float64"))
    assert page.text("button.fall") == "head Linear · net.py:4 · aten::addmm +6.00 3.00x"
    assert plotted(page, "#steps") == ["old", "new"]
    page.click("#difference .switch button", "By kernel")
    assert page.text("button.fall").endswith("8x8 +6.00 3.00x")


@one_browser
def test_only_a_recording_from_this_machine_has_a_roof(open_report, model, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    machine.keep_peak(machine.Peak({"f32": 80.0}, [(1 << 30, 10.0)], 15.0, 2))
    profile = model("net")

    page = open_report(profile)

    assert page.texts("#intensity .halo") == ["f32 peak: 80.0 GFLOP/s"]
    page.hover("#intensity .plot .point")
    assert page.texts("#tip p")[-1] == "25.0% of peak"
    profile.runs[0].machine = "another"
    assert open_report(profile).texts("#intensity .guide, #roof-note") == []


@pytest.mark.parametrize("name", ["recording-torch", "recording-ort"])
@one_browser
def test_the_tree_of_a_real_recording_adds_up_at_every_level(name, open_report, read):
    profile = read(name)
    page = open_report(profile, width=800)

    page.click("#layers button", "Open all")

    depths = list(map(number, page.each("#layers .row", "e.getAttribute('style')")))
    totals = numbers(page, "#layers .row .number:not(.number + *)")
    under, path = Counter(), [None]
    for at, (depth, ms) in enumerate(zip(map(int, depths), totals, strict=True)):
        path[depth + 1 :] = [at]
        under[path[depth]] += ms
    step = kernlens.summarize(profile).to_dict()["profiles"][0]["steps"]["median_ms"]
    assert under.pop(None) == pytest.approx(step, rel=0.01)
    assert under == pytest.approx({at: totals[at] for at in under}, rel=0.02)
    assert not any(cut_off(page))


@one_browser
def test_a_librarys_shares_say_how_much_of_the_step_they_cover(open_report, read):
    profile = read("recording-torch")
    library = profile.companions[0]
    page = open_report(profile)
    assert page.texts(".scope") == []

    page.click("#sites .switch button", library.format)

    share = number(page.text("#sites .scope").split("which is")[1])
    assert share == pytest.approx(100 * library.total_ms / profile.total_ms, abs=0.1)


def test_a_tuning_shows_its_gain_code_and_remedies(open_page, fixtures, tmp_path):
    code = "# Before the loop:\nif a < b:\n    model = model.to(memory_format=torch.channels_last)"
    trials = [
        Attempt("channels-last", "", 0.5, (0.4, 0.625), "better", 0.0),
        Attempt("threads", "", 1.25, (1.2, 1.3), "worse", 0.0),
        Attempt("compile", status="failed", reason="No <compiler>"),
        Attempt("bf16", status="skipped", reason="needs --tolerance"),
    ]
    best = Best(["channels-last"], 0.625, (0.6, 0.65), 0.0, {"A": "b c"}, code, 4)
    result.save(Tuning("python <net>.py", 16.0, trials, best), tmp_path)
    for name in ("old", "new"):
        shutil.copytree(fixtures / "recording-torch", tmp_path / name)

    page = open_page(write_tuning(tmp_path), width=800)

    assert page.text("h1") == "python <net>.py"
    assert page.texts(".verdict .figure") == ["1.60x"]
    assert "No <compiler>" in page.texts("#tuning tbody tr")[2]
    one, faster, slower = page.boxes("#tuning .origin")[0], *page.boxes("#tuning .interval")
    assert slower["right"] < one["x"] < faster["left"]
    page.click("#tuning .code:has(+ h2 + .scroll) button")
    assert page.evaluate("navigator.clipboard.readText()") == code
    assert page.text("#difference h2") == "Which layers gained"
    assert page.text("#changes th") == "layer"
    assert not any(cut_off(page))


@one_browser
def test_a_tuning_with_no_winner_and_no_recording(open_page, tmp_path):
    result.save(Tuning("python net.py", 16.0), tmp_path)

    page = open_page(write_tuning(tmp_path))

    assert page.texts("main h2") == ["Nothing helped: a step takes 16.0 ms."]
