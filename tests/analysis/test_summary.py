import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlens
from kernlens.analysis.grouping import SITE_FIELDS
from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import SummaryOptions, summarize

INPUTS = [
    "onednn/train.log",
    "onednn/nocache.log",
    "cases/ggml-vulkan-new.log",
    "perf/minilm_ggml_dwarf.txt.gz",
    "cachegrind/v3.27_sim.out",
    "traces/torch_resnet.json",
]


@pytest.fixture(scope="module")
def profiles(fixtures):
    return [kernlens.load(fixtures / name) for name in INPUTS]


@given(
    which=st.integers(0, len(INPUTS) - 1),
    by=st.lists(st.sampled_from([*SITE_FIELDS, "kernel"]), min_size=1, unique=True).map(tuple),
    top=st.none() | st.integers(1, 5),
    threshold=st.none() | st.floats(0, 100),
)
def test_rows_come_costliest_first_and_add_up_to_the_totals(profiles, which, by, top, threshold):
    options = SummaryOptions(by=by, top=top, threshold=threshold)

    (result,) = summarize([profiles[which]], options).to_dict()["profiles"]

    for metric, total in result["totals"].items():
        assert sum(row["totals"][metric] for row in result["rows"]) == pytest.approx(total)
    assert sum(row["calls"] or 0 for row in result["rows"]) == (result["calls"] or 0)
    shares = [row["share"] for row in result["rows"] if row["op"] != "(others)"]
    assert shares == sorted(shares, reverse=True)
    assert len(shares) <= (top or len(shares))


def test_a_kernel_s_rate_is_its_work_over_its_time(tmp_path):
    opening = "onednn_verbose,exec,cpu,"
    (tmp_path / "run.log").write_text(
        f"{opening}matmul,gemm:jit,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,100x200:200x50,2\n"
        * 2
        + f"{opening}reorder,jit:uni,undef,src_f32::blocked:ab:f0 dst_s8::blocked:ba:f0,,,1000x1000,1\n"
    )

    rows = kernlens.summarize(kernlens.load(tmp_path / "run.log"), by="kernel").rows

    assert [(row["gflop_per_s"], row["gb_per_s"]) for row in rows] == [(1, None), (None, 5)]


@pytest.mark.parametrize(
    ("selection", "calls"),
    [
        (Selection(ops=("Convolution",)), 177),
        (Selection(prop_kinds=("backward",)), 117),
        (Selection(ops=("convolution",), prop_kinds=("backward_weights", "forward")), 120),
    ],
)
def test_filters_narrow_the_totals_while_shares_stay_of_the_whole(profiles, selection, calls):
    (result,) = summarize(profiles[:1], SummaryOptions(selection=selection)).to_dict()["profiles"]

    assert result["calls"] == calls
    assert sum(r["share"] for r in result["rows"]) == pytest.approx(
        result["total_ms"] / profiles[0].total_ms
    )


def test_the_negative_counts_of_a_difference_are_ranked_by_size(tmp_path):
    counts = {"grew": 900, "shrank": -500, "small": 2, "other": 100}
    body = "".join(f"fn={name}\n0 {count}\n" for name, count in counts.items())
    (tmp_path / "diff").write_text(f"cmd: a; b\nevents: Ir\nfl=a.c\n{body}summary: 502\n")

    rows = summarize([kernlens.load(tmp_path / "diff")], SummaryOptions(threshold=1)).rows

    assert [row["Ir"] for row in rows] == [900, -500, 100, 2]


def test_json_says_where_simulation_and_sampling_disagree(fixtures):
    names = ["cachegrind/v3.27_sim.out", "perf/cnn.txt"]
    simulated, sampled = (kernlens.load(fixtures / name) for name in names)

    found = summarize([sampled, simulated]).to_dict()["disagreements"]

    assert [item["function"] for item in found] == ["conv_forward", "matvec"]
    assert summarize([simulated]).to_dict()["disagreements"] == []
