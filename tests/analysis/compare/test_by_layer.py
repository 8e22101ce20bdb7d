import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import conv_line, kernel, timed

import kernlens
from kernlens.analysis.compare.build import CompareOptions, compare
from kernlens.analysis.compare.names import pair_modules, pair_nodes
from kernlens.errors import KernlensError
from kernlens.model.origins import Origin
from kernlens.model.sites import Role
from kernlens.render.views.compare import blocks
from kernlens.render.writers import terminal

MM, ADD = kernel("8x8", op="aten::mm"), kernel("8", op="aten::add")


def printed(comparison):
    return " ".join(terminal.lines(blocks(comparison), terminal.Screen()))


def by_turns(stepped, seed, slower=1.0):
    """Eight pairs of launches whose weather differs by 30%, and is the same within a pair."""
    rng = random.Random(seed)
    sides = [], []
    for _ in range(8):
        weather = rng.lognormvariate(0, 0.3)
        for side in sides:
            side.append({f"fc{n}": 5 * weather * rng.lognormvariate(0, 0.004) for n in range(10)})
        sides[1][-1]["fc3"] *= slower
    return stepped("old", *sides[0], pairs=True), stepped("new", *sides[1], pairs=True)


def test_turns_find_two_percent_under_noise_that_both_sides_share(stepped):
    old, new = by_turns(stepped, 1, slower=1.2)

    comparison = compare(old, new)

    result = comparison.to_dict()
    assert (result["method"], result["verdict"]) == ("turns", "worse")
    assert 1.01 < result["interval"][0] < 1.02 < result["interval"][1] < 1.03
    assert [row["layer"] for row in result["rows"] if row["verdict"] == "worse"] == ["fc3"]
    assert result["blame"]["layer"] == result["rows"][0]["layer"] == "fc3"
    assert result["candidate"]["steps"]["p95_ms"] == pytest.approx(1.2 * comparison.candidate.total)
    assert f"{comparison.total_ratio:.3f}x" in printed(comparison)


def test_launches_that_did_not_take_turns_together_are_not_paired(stepped):
    old, new = by_turns(stepped, 1, slower=1.2)
    new.runs[0].steps.pair = "another"

    comparison = compare(old, new)

    assert (comparison.method, comparison.verdict) == ("launches", "inconclusive")


def test_identical_programs_are_rarely_called_changed_in_any_layer(stepped):
    found = [compare(*by_turns(stepped, seed)) for seed in range(40)]

    assert sum(bool(c.with_verdict("worse", "better")) or c.verdict != "same" for c in found) <= 2


def test_steps_are_never_scaled(stepped):
    old, new = (
        stepped(s, {f"fc{n}": (ms, ms) for n in range(5)}) for s, ms in (("a", 1), ("b", 3))
    )

    comparison = compare(old, new, CompareOptions(fail_on=10))

    assert (comparison.total_ratio, comparison.gate.outcome) == (3, "fail")
    assert "now calls aten::mm 3 times instead of 1" in comparison.explanation[0]


def test_a_slow_machine_does_not_hide_the_layer_that_changed(stepped):
    where = Origin("small", "Linear", "model.py", 9)
    others = {"a": 50, "b": 20, "c": 20}
    old = others | {(where, kernel("8", dtype="f32")): 2}
    new = {name: 1.7 * ms for name, ms in others.items()} | {(where, kernel("8", dtype="f64")): 9}

    comparison = compare(stepped("old", old), stepped("new", new))

    assert [entry.name for entry in comparison.with_verdict("worse")] == ["small"]
    assert comparison.explanation[0].startswith(
        "Most to blame is layer small (Linear) at model.py:9: it now computes in float64"
    )


def test_with_one_launch_a_spike_does_not_outweigh_changed_work(stepped):
    where, others = Origin("small"), {"a": 50, "b": 20, "c": 20, "d": 2}
    old = stepped("old", others | {(where, kernel("8", dtype="f32")): 2})
    cast = {(where, kernel("8", dtype="f64")): 2.4}

    spiked = compare(old, stepped("new", others | cast | {"d": 40}))
    stalled = compare(old, stepped("new", others | cast | {"d": 400}))

    assert (spiked.entries[0].name, spiked.blame.cause) == ("small", "dtype")
    assert spiked.explanation[-1].startswith("Where the work is unchanged, d moved most (+38.0 ms")
    assert stalled.blame.layer == "d"


@pytest.mark.parametrize(("add_ms", "cause"), [(2, "python"), (12, None)])
def test_python_time_is_a_cause_only_if_it_is_most_of_the_change(stepped, add_ms, cause):
    where, python = Origin("block"), kernel(None, "(python)")
    old = stepped("old", {"a": 50, (where, ADD): 2, (where, python): 1})
    new = stepped("new", {"a": 50, (where, ADD): add_ms, (where, python): 6})

    assert {row.name: row.cause for row in compare(old, new).entries}["block"] == cause


def test_a_loss_that_every_layer_shares_is_said_to_be_shared(stepped):
    old = {f"fc{n}": 10 for n in range(5)}

    comparison = compare(stepped("old", old), stepped("new", dict.fromkeys(old, 20)))

    assert "the typical layer takes 2.00x the time" in comparison.explanation[-1]


def test_a_layout_is_blamed_on_the_layer_that_brought_it_in(stepped):
    def model(layout, ms):
        layers = ("first", "second", "third")
        return {
            (Origin(name), kernel("8", layout=layout)): ms * n for n, name in enumerate(layers, 1)
        }

    copy = kernel("8", op="aten::copy_", layout="nhwc:nchw", role=Role.DATA_MOVEMENT)
    new = {(Origin("first"), copy): 1} | model("nhwc", 6)

    blame = compare(stepped("old", model("nchw", 2)), stepped("new", new)).blame

    assert (blame.layer, blame.cause) == ("first", "layout-copies")


def test_a_change_that_costs_time_does_not_explain_a_gain(stepped):
    conv, copy = (Origin("conv"), MM), (Origin("conv"), kernel("8", role=Role.DATA_MOVEMENT))

    gained = compare(stepped("old", {conv: 10}), stepped("new", {conv: 2, copy: 1}))
    lost = compare(stepped("old", {conv: 2}), stepped("new", {conv: 2, copy: 1}))

    assert (gained.blame.cause, lost.blame.cause) == (None, "copies")


def test_a_step_against_a_whole_run_is_said_and_passes_no_gate(stepped):
    whole = timed("old", {MM: [9]}, format="torch-trace")

    comparison = compare(whole, stepped("new", {(Origin("fc"), MM): 3}), CompareOptions(fail_on=10))

    assert "new counts one step, and old its whole run" in printed(comparison)
    assert comparison.gate.outcome == "unproven"


def test_a_moderate_loss_needs_a_change_in_the_work(stepped):
    where = Origin("fc", "Linear")
    old = stepped("old", {"a": 8, (where, MM): 2})
    wider = stepped("new", {"a": 8, (where, kernel("8x16", op="aten::mm")): 4.7})

    assert compare(old, wider).verdict == "worse"
    assert compare(old, stepped("new", {"a": 10.2, (where, MM): 2.5})).verdict == "inconclusive"
    assert compare(old, old).blame is None


def test_other_input_shapes_are_said_first_and_pass_no_gate(stepped):
    old = stepped("old", {"fc": 9}, inputs=["f32 8x128"], outputs=["f32 8x2"])
    new = stepped("new", {"fc": 3}, inputs=["f32 8x64"], outputs=["f16 8x2"])

    comparison = compare(old, new, CompareOptions(fail_on=5))

    first = "The two sides had different input shapes: f32 8x128 against f32 8x64."
    assert comparison.explanation[0] == first
    assert printed(comparison).startswith(first)
    assert "The outputs differ in shape or type" in printed(comparison)
    assert comparison.gate.outcome == "unproven"
    new.runs[0].steps.inputs = ["f64 8x128"]
    assert compare(old, new).other_inputs is None


def test_a_log_shows_other_inputs_by_its_shapes(tmp_path):
    text = "".join(conv_line(1, channels) for channels in (8, 16, 32))
    (tmp_path / "old").write_text(text)
    (tmp_path / "new").write_text(text.replace("mb2_", "mb8_"))

    result = kernlens.compare(*(kernlens.load(tmp_path / n) for n in ("old", "new"))).to_dict()

    assert result["explanation"][0].startswith("The two sides seem to have had different input")


def test_depth_folds_layers(stepped):
    old = stepped("old", {"a.0.fc": 1, "a.1.fc": 1, "b": 4})
    new = stepped("new", {"a.0.fc": 1, "a.1.fc": 7, "b": 4})

    rows = kernlens.compare(old, new, depth=1).rows

    assert [(row["layer"], row["total_ratio"]) for row in rows] == [("a", 4), ("b", 1)]


def test_lines_pair_by_their_work_when_an_edit_moves_them(stepped):
    def at(file, number, layer, site=MM):
        return Origin(layer, "Linear", file, number), site

    old = {at("m.py", 5, "a"): 1, at("m.py", 6, "b"): 2}
    new = {at("m.py", 5, "", ADD): 9, at("m.py", 6, "a"): 1, at("m.py", 7, "b"): 2}

    rows = kernlens.compare(stepped("old", old), stepped("new", new), by="line").rows

    assert {row["line"]: row["verdict"] for row in rows} == {
        "m.py:5": "added",
        "m.py:6": "same",
        "m.py:7": "same",
    }


def test_an_input_with_no_layers_says_how_to_get_them():
    log = timed("old", {MM: [1]})

    with pytest.raises(KernlensError, match=r"--by layer: old .* `kernlens profile"):
        compare(log, log, CompareOptions(by=("layer",)))


@pytest.mark.parametrize(
    ("old", "new", "renamed"),
    [
        ("a b", "_orig_mod.a _orig_mod.b", {"a": "_orig_mod.a", "b": "_orig_mod.b"}),
        ("module.a module.b", "a b", {"module.a": "a", "module.b": "b"}),
        ("a fc z", "a dense z", {"fc": "dense"}),
        ("a z", "a extra z", {}),
        ("net net.a net.b net.b.c", "net", {"net.a": "net", "net.b": "net", "net.b.c": "net"}),
    ],
)
def test_modules_pair_when_wrapped_renamed_or_compiled(old, new, renamed):
    assert pair_modules(*(dict.fromkeys(side.split(), "T") for side in (old, new))) == (renamed, {})


def test_a_numbered_node_is_not_its_namesake():
    old = {"/m/Add": "Add", "/m/MatMul": "MatMul"}

    assert pair_nodes(old, old | {"/m/Add_1": "Add"}) == ({}, {})


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download

    profiles = []
    for name in ("model", "model_quantized"):
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.intra_op_num_threads = True, 1
        options.profile_file_prefix = str(tmp_path_factory.mktemp("ort") / name)
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        session = onnxruntime.InferenceSession(path, options)
        for _ in range(2):
            session.run(None, {i.name: np.ones((1, 64), np.int64) for i in session.get_inputs()})
        profiles.append(kernlens.load(session.end_profiling()))
    return profiles


@pytest.mark.parametrize("by", [(), "kernel"])
def test_real_int8_nodes_pair_with_their_float_twins(quantised, by):
    result = kernlens.compare(*quantised, by=by).to_dict()

    lone = [row for row in result["rows"] if row["verdict"] in ("added", "removed")]
    assert {(row["verdict"], row["op"]) for row in lone} <= {("added", "DynamicQuantizeLinear")}
    assert not result["notes"]
    assert "input shapes" not in " ".join(result["explanation"])
    if not by:
        row = next(
            r for r in result["rows"] if r["layer"] == "/encoder/layer.0/output/dense/MatMul"
        )
        assert {"field": "dtype", "baseline": "float32", "candidate": "int8"} in row["changes"]


def test_a_profile_of_another_length_still_scales_by_layer(fixtures, tmp_path):
    events = json.loads(gzip.decompress((fixtures / "traces/ort_minilm.json.gz").read_bytes()))
    end = max(event["ts"] + event["dur"] for event in events)
    later = [event | {"ts": event["ts"] + end} for event in events]
    (tmp_path / "twice.json").write_text(json.dumps(events + later))
    once = kernlens.load(fixtures / "traces/ort_minilm.json.gz")

    rows = kernlens.compare(once, kernlens.load(tmp_path / "twice.json"), by="layer").rows

    assert [row["total_ratio"] for row in rows] == pytest.approx([1] * len(rows))


WHERE = st.tuples(
    st.builds(
        Origin,
        st.sampled_from([None, "", "a", "a.b", "module.a", "c"]),
        st.just("T"),
        st.just("m.py"),
        st.integers(1, 3),
    ),
    st.sampled_from([MM, ADD, kernel("8x8", op="aten::mm", dtype="f64"), kernel(None, "(python)")]),
)
LAUNCHES = st.lists(
    st.dictionaries(WHERE, st.sampled_from([0.0, 0.01, 1.0, 40.0])).map(lambda x: {"z": 1.0} | x),
    min_size=1,
    max_size=2,
)


@given(LAUNCHES, LAUNCHES, st.sampled_from([(), ("line",), ("op", "layer")]), st.integers(1, 4))
@settings(max_examples=30)
def test_rows_add_up_and_print(stepped, old, new, by, top):
    comparison = compare(stepped("a", *old), stepped("b", *new), CompareOptions(by=by, top=top))
    result = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))

    for side, launches in (("baseline", old), ("candidate", new)):
        mean = sum(sum(launch.values()) for launch in launches) / len(launches)
        assert sum(row[side]["total"] for row in result["rows"]) == pytest.approx(mean)
    assert "a step" in printed(comparison)
