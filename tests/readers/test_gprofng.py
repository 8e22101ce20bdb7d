import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.errors import KernlensError
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request

WITH_TREE = """\
Functions sorted by metric: Exclusive Total CPU Time

Excl.     Incl.      Name
Total     Total
CPU sec.  CPU sec.
1.000     1.000      <Total> [<Total>]
0.900     0.900      ggml_vec_dot_f32 [<libggml.so>]
0.100     0.700      ggml_compute_forward_mul_mat [<libggml.so>]
0.        0.300      ggml_compute_forward_conv_2d [<libggml.so>]

Functions Call Tree. Metric: Attributed Total CPU Time

Attr.      Name
Total
CPU sec.
1.000      +-<Total> [<Total>]
0.700        +-ggml_compute_forward_mul_mat [<libggml.so>]
0.600        |  +-ggml_vec_dot_f32 [<libggml.so>]
0.300        +-ggml_compute_forward_conv_2d [<libggml.so>]
0.300          +-ggml_vec_dot_f32 [<libggml.so>]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **request):
        (tmp_path / "input").write_text(text)
        return load([str(tmp_path / "input")], "", Request(**request))

    return read


@pytest.fixture(scope="module")
def minilm(fixtures):
    return (fixtures / "gprofng" / "minilm_ggml_lo.txt").read_text()


def totals(profile):
    return {site.name: round(cost.total, 6) for site, cost in profile.pooled().items()}


@pytest.mark.parametrize("name", ["cnn_lo.txt", "cnn_on_undercount.txt", "minilm_ggml_lo.txt"])
def test_fixtures_give_their_totals(name, fixtures):
    expected = json.loads((fixtures / "expected.json").read_text())[f"gprofng/{name}"]

    profile = load([str(fixtures / "gprofng" / name)], "", Request())

    assert profile.total_ms == pytest.approx(expected["total_ms"])
    assert max(totals(profile).items(), key=lambda item: item[1]) == (
        expected["top"].removesuffix("_hsw"),
        expected["top_ms"],
    )
    assert any("far too low" in text for text in profile.warnings) == ("undercount" in name)
    assert any("too few samples" in text for text in profile.warnings) == ("cnn" in name)


def test_an_unresolved_address_keeps_its_library(read, minilm):
    assert totals(read(minilm))["[unknown] (libc.so.6)"] == 1000


def test_the_tree_splits_a_helper_among_its_ops(read):
    profile = read(WITH_TREE, detail=Detail.STACKS)

    assert {
        (site.name, site.op, site.library): cost.total for site, cost in profile.pooled().items()
    } == {
        ("ggml_vec_dot_f32", "MUL_MAT", "libggml.so"): 600,
        ("ggml_vec_dot_f32", "CONV_2D", "libggml.so"): 300,
        ("ggml_compute_forward_mul_mat", "MUL_MAT", "libggml.so"): 100,
    }
    assert profile.runs[0].stacks["ggml_compute_forward_conv_2d", "ggml_vec_dot_f32"] == 300


@pytest.mark.parametrize(
    "paste",
    [
        lambda line: f"2026-01-02T03:04:05.1234567Z {line}",
        lambda line: f"> {line}".rstrip(),
        lambda line: f"    {line}",
        lambda line: f"\x1b[1m{line}\x1b[0m",
        lambda line: " ".join(line.split()),
        lambda line: re.sub(r"(?<=\d)\.(?=\d*\s)", ",", line),
        html.escape,
        lambda line: line.replace(" ", "\xa0"),
        lambda line: html.escape(line).replace(" ", "&nbsp;"),
    ],
)
def test_pasting_changes_no_cost(paste, read, minilm):
    assert totals(read("\n".join(map(paste, minilm.splitlines())))) == totals(read(minilm))


def test_the_exclusive_column_is_found_wherever_it_stands(read):
    table = """\
Functions sorted by metric: Inclusive Total CPU Time

Incl. Total   Excl. Total    Name
CPU           CPU
 sec.      %   sec.      %
4.000 100.00  4.000 100.00   <Total>
4.000 100.00  1.000  25.00   main
3.000  75.00  3.000  75.00   f
"""

    assert totals(read(table)) == {"main": 1000, "f": 3000}
    with pytest.raises(KernlensError, match="no column of exclusive CPU seconds"):
        read(table.replace("Excl.", "Incl."))


def test_a_table_that_was_cut_keeps_its_total(read, minilm):
    profile = read("\n".join(minilm.splitlines()[:7]) + "\n 1.400   6.")

    assert totals(profile) == {"ggml_vec_dot_f16": 14300, "[not listed]": 8301}
    assert "lists only 63%" in profile.warnings[0]
    assert profile.losses.count == 1


def test_other_tables_are_not_added(read, minilm):
    profile = read(minilm + minilm.replace("Functions", "Lines") + minilm)

    assert profile.total_ms == pytest.approx(22601)
    assert "2 function tables" in profile.warnings[0]


def test_a_table_without_samples_is_refused(read):
    with pytest.raises(KernlensError, match="no samples"):
        read(re.sub(r"\d\.\d+", "0.   ", WITH_TREE))


def test_an_experiment_without_gprofng_says_how_to_get_it(tmp_path, monkeypatch):
    (tmp_path / "log.xml").write_text("")
    monkeypatch.setenv("PATH", "")

    with pytest.raises(KernlensError, match="apt install binutils"):
        load([str(tmp_path)], "", Request())


@given(st.data())
def test_any_damage_gives_a_result_or_a_message(read, data):
    text = WITH_TREE
    for _ in range(data.draw(st.integers(1, 6))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
        text = text[:at] + data.draw(st.text("\n +-|.09<>", max_size=5)) + text[at + length :]

    try:
        profile = read(text, format="gprofng", detail=Detail.ALL)
    except KernlensError as error:
        assert "input" in str(error)
    else:
        assert all(cost.total > 0 for cost in profile.pooled().values())


def test_too_few_samples_of_a_model_ask_for_iterations(read):
    (warning,) = read(WITH_TREE, recorded={"details": {"iterations": 20}}).warnings

    assert warning.endswith("within 10 points. Pass --iterations 400 or more.")
