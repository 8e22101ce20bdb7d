"""Real PyTorch runs. Importing it takes seconds, so one run holds every fault, each in a layer."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import kernlens
from kernlens.model.profile import Run

SCRIPT = Path(__file__).with_name("planted.py")
FAULTS = {
    "float64": ("dtype", "float64 instead of float32", "x.double()"),
    "layout": ("layout-copies", "copies its data to change the layout", "channels_last"),
    "loop": ("python-loop", "as a Python loop does", "plane * 2"),
    "tolist": ("python", "x.tolist()", "x.tolist()"),
    "gradients": ("gradients", "now records gradients", None),
    "wider": ("shape", "16x the arithmetic", "y = functional.conv2d"),
    "mkldnn": ("op", "as when mkldnn is switched off", None),
    "sizes": ("varying-shapes", "input sizes that keep changing", None),
}
LAYERS = {fault: f"blocks.{number}" for number, fault in enumerate(FAULTS)}


@pytest.fixture(scope="module")
def runs(run_kernlens, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    for name, faults in (("old", []), ("new", FAULTS)):
        run = run_kernlens("profile", "-o", name, "--", sys.executable, SCRIPT, *faults, cwd=folder)
        assert run.exit_code == 0, run.stderr
    return folder


def with_one_fault(clean, faulty, layer):
    """Return the clean run with one layer as the faulty run recorded it."""
    old, new = clean.runs[0], faulty.runs[0]
    gradients = [origin for origin in new.conditions.recorded_gradients if origin.layer == layer]
    run = Run(
        steps=old.steps,
        source_digests=new.source_digests,
        conditions=replace(old.conditions, recorded_gradients=gradients),
    )
    for source, inside in ((old, False), (new, True)):
        for origin, site, cost in source.by_origin(clean.metric):
            if (origin.layer == layer) == inside:
                run.cost_from(origin, site).merge(cost)
                run.cost(clean.metric, site).merge(cost)
    return replace(faulty, runs=[run], companions=[])


@pytest.mark.parametrize("fault", FAULTS)
def test_the_top_row_and_the_first_sentence_name_the_layer_and_cause(runs, fault):
    cause, words, code = FAULTS[fault]
    clean, faulty = kernlens.load(runs / "old"), kernlens.load(runs / "new")

    result = kernlens.compare(clean, with_one_fault(clean, faulty, LAYERS[fault])).to_dict()

    top, sentence = result["rows"][0], result["explanation"][0]
    assert (top["layer"], top["cause"]) == (LAYERS[fault], cause)
    assert f"layer {LAYERS[fault]} (Block) at {top['line']}" in sentence
    assert words in sentence
    file, number = top["line"].split(":")
    assert file == "planted.py"
    assert code is None or code in SCRIPT.read_text().splitlines()[int(number) - 1]
    assert result["counts"]["added"] == result["counts"]["removed"] == 0


def test_two_recordings_need_no_flags(runs, run_kernlens):
    run = run_kernlens("compare", "old", "new", cwd=runs)

    assert run.stdout.startswith("Most to blame is layer blocks.")
    assert max(map(len, run.answer.splitlines())) <= 80
    assert [w[0] for w in run.following if w[0] != "repro"] == ["ab", "compare", "report"]
    assert shlex.split(run.following[0][-1])[2:] == list(FAULTS)
    deeper = run_kernlens(*run.following[-2], "--format", "json", cwd=runs).json
    assert (LAYERS["float64"], "aten::copy_") in {(r["layer"], r["op"]) for r in deeper["rows"]}


@pytest.mark.parametrize("by", ["layer", "layer_type", "line", "op", "kernel", "layer,kernel"])
def test_every_grouping_adds_up_to_the_steps(runs, by):
    profiles = [kernlens.load(runs / name) for name in ("old", "new")]

    result = kernlens.compare(*profiles, by=by).to_dict()

    for side, profile in zip(("baseline", "candidate"), profiles, strict=True):
        total = sum(row[side]["total"] for row in result["rows"])
        assert total == pytest.approx(result[side]["total"])
        assert total == pytest.approx(profile.runs[0].steps.median_ms)
        assert result[side]["scale"] == 1
