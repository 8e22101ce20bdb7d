"""What a user sees of a recorded model: layers, lines, and the library calls under the ops."""

import re

import pytest

import kernlens


@pytest.fixture(scope="module")
def torch_run(fixtures):
    return fixtures / "recording-torch"


@pytest.mark.parametrize("name", ["recording-torch", "recording-ort"])
def test_the_first_screen_gives_the_step_then_layers_then_ops(name, fixtures, run_kernlens):
    text = run_kernlens("summary", fixtures / name).answer

    assert re.match(rf"{name} \(\S+\): [\d.]+ ms a step", text)
    assert (
        text.index("\nlayer ")
        < text.index("\n(model) ")
        < text.index(" calls ", text.index("\n(model) "))
    )
    assert text.count("Median of") == 1
    assert max(map(len, text.splitlines())) <= 80


def test_repeated_blocks_and_their_equal_nodes_take_one_row(fixtures, run_kernlens):
    text = run_kernlens("summary", fixtures / "recording-ort").answer

    assert "encoder.layer.0-5 x6" in text
    assert text.count("1x128x384 -> 1x128x1536") == 1


def test_a_library_is_shown_as_its_share_of_the_step(torch_run, run_kernlens):
    step, *libraries = run_kernlens("summary", torch_run, "--format", "json").json["profiles"]
    text = run_kernlens("summary", torch_run).answer

    assert libraries
    for library in libraries:
        assert f"{library['total_ms'] / step['total_ms']:.1%} of the step" in text
    assert "100.0%" not in text


@pytest.mark.parametrize("by", ["layer", "layer_type", "line", "layer,op", "line,kernel", "file"])
def test_rows_add_up_to_the_step(by, torch_run):
    profile = kernlens.summarize(kernlens.load(torch_run), by=by).to_dict()["profiles"][0]

    assert sum(row["total_ms"] for row in profile["rows"]) == pytest.approx(
        profile["steps"]["median_ms"]
    )


def test_depth_folds_layers(torch_run, run_kernlens):
    result = run_kernlens("summary", torch_run, "--by", "layer", "--depth", "1", "--format", "json")

    assert {row["layer"] for row in result.json["profiles"][0]["rows"]} == {
        "",
        "stem",
        "blocks",
        "head",
        None,
    }


def test_annotate_puts_a_line_s_cost_beside_it(torch_run, fixtures, run_kernlens):
    top = kernlens.summarize(kernlens.load(torch_run), by="line").rows[0]

    text = run_kernlens("annotate", torch_run, "--source-dir", fixtures / "workloads/models").stdout

    (line,) = (line for line in text.splitlines() if "self.norm(self.conv(x))" in line)
    assert line.split()[1:3] == [f"{top['share']:.1%}", top["line"].partition(":")[2]]
