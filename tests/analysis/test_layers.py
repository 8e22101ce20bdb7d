"""Cost by layer and line: rows add up however they are grouped, and folding hides nothing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import kernel, timed

from kernlens.analysis.layers import layer_tree
from kernlens.analysis.summary import SummaryOptions, summarize
from kernlens.errors import KernlensError
from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run


def by_layer(*costs):
    """Each cost is a layer, an op and its ms."""
    run = Run()
    for number, (layer, op, ms) in enumerate(costs, 1):
        origin = Origin(layer, layer and "Block", "/src/net.py", number)
        run.cost(EXEC_TIME, kernel("1", op)).add_call(ms)
        run.cost_from(origin, kernel("1", op)).add_call(ms)
    return Profile("net", "torch-trace", [EXEC_TIME], [run])


def outline(profile, **options):
    tree = layer_tree(profile, **options)
    return [(depth, layer.name, layer.repeats, layer.total) for depth, layer in tree.model.walk()]


def blocks(*times):
    return by_layer(*((f"encoder.layer.{n}.dense", "addmm", ms) for n, ms in enumerate(times)))


def test_repeated_blocks_fold_into_one():
    assert outline(blocks(2, 2, 2)) == [(0, "", 1, 6), (1, "encoder.layer.0-2.dense", 3, 6)]


def test_a_slow_block_stays_apart():
    assert outline(blocks(2, 2, 9, 2))[2:] == [(2, "0-1,3.dense", 3, 6), (2, "2.dense", 1, 9)]


def test_numbered_leaves_are_not_a_repeated_block():
    profile = by_layer(("stem.0", "conv2d", 1), ("stem.1", "conv2d", 1))

    assert [name for _, name, _, _ in outline(profile)] == ["", "stem", "0", "1"]


def test_onnx_nodes_nest_by_slashes():
    profile = by_layer(("/layer.0/MatMul", "MatMul", 1), ("/layer.1/MatMul", "MatMul", 1))

    rows = summarize([profile], SummaryOptions(("layer",), depth=1)).rows

    assert [row["layer"] for row in rows] == ["/layer.0", "/layer.1"]
    assert outline(profile)[1] == (1, "layer.0-1.MatMul", 2, 2)


def test_a_trace_s_modules_fold_although_each_has_its_own_number():
    paths = [f"Block_{n // 2}.Linear_{n}" for n in range(4)]
    profile = by_layer(*((path, "addmm", 1 + n % 2) for n, path in enumerate(paths)))

    assert outline(profile)[1:] == [
        (1, "Block_0-1", 2, 6),
        (2, "Linear_*", 1, 2),
        (2, "Linear_*", 1, 4),
    ]


def test_an_input_without_layers_says_how_to_get_them():
    profile = timed("old.log", {kernel("1"): [1]})

    with pytest.raises(KernlensError, match=r"Nothing in old\.log has a layer.*kernlens profile"):
        summarize([profile], SummaryOptions(("layer",)))


layers = st.none() | st.lists(st.sampled_from(["a", "b", "0", "1", "2"]), max_size=4).map(".".join)
costs = st.lists(st.tuples(layers, st.sampled_from(["mm", "add"]), st.integers(1, 99)), max_size=20)
groupings = st.lists(st.sampled_from(["layer", "layer_type", "line", "op", "kernel"]), min_size=1)


@given(costs, groupings, st.none() | st.integers(0, 3))
def test_rows_and_the_tree_add_up_to_the_total(costs, by, depth):
    profile = by_layer(("a", "mm", 1), *costs)

    rows = summarize([profile], SummaryOptions(tuple(dict.fromkeys(by)), depth=depth)).rows
    tree = layer_tree(profile, depth=depth)

    assert sum(row["total_ms"] for row in rows) == profile.total_ms
    assert sum(row["calls"] for row in rows) == profile.calls
    assert tree.model.total + sum(tree.outside.values()) == profile.total_ms
    for _, layer in tree.model.walk():
        assert layer.total == sum(layer.ops.values()) + sum(c.total for c in layer.children)
