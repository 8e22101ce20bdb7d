"""What the page holds: right in total, and bounded whatever the input's size."""

import json
import re
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.comparison import CompareOptions
from kernlens.model.calls import Calls
from kernlens.model.costs import EXEC_TIME
from kernlens.model.devices import Device
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel
from kernlens.render.html import assets, devices, page, report, thinning, timeline, trees


def data_in(html):
    return re.search(r'<script type="application/json" id="data">(.*?)</script>', html)[1]


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=300), st.integers(4, 40))
def test_thinning_keeps_the_ends_and_the_extremes(values, limit):
    kept = thinning.thin(np.array(values), limit)

    assert len(kept) <= limit
    assert {0, len(values) - 1, np.argmin(values), np.argmax(values)} <= set(kept)


@given(
    st.dictionaries(st.lists(st.sampled_from("abc"), min_size=1).map(tuple), st.integers(-9, 99)),
    st.integers(1, 30),
)
def test_each_node_of_a_cut_tree_keeps_all_the_cost_under_it(stacks, limit):
    tree = trees.tree(stacks, limit)

    prefixes = {stack[:end] for stack in stacks for end in range(1, len(stack) + 1)}
    assert len(tree["nodes"]) == min(limit, len(prefixes))
    path = ()
    for depth, name, total in tree["nodes"]:
        path = (*path[: depth - 1], tree["names"][name])
        assert total == sum(cost for stack, cost in stacks.items() if stack[:depth] == path)


def test_four_million_calls_of_many_kernels_stay_small_and_keep_their_spikes():
    fusion = "binary_add:f32:2+" * 80
    kernels = [Kernel(str(n), "matmul", shape=f"{n}x512", fusion=fusion) for n in range(2000)]
    index = np.arange(4_000_000, dtype=np.int32) % len(kernels)
    duration = np.random.default_rng(0).uniform(1, 1.1, len(index))
    spikes = {101: 500.0, 977: 600.0, 1500: 700.0}
    duration[[(call - 1) * len(kernels) + 7 for call in spikes]] = list(spikes.values())
    columns = (array(a.dtype.char, a.tobytes()) for a in (index, duration, duration.cumsum()))
    launch = Run(calls=[Calls(kernels, *columns)])
    for kernel, total in zip(kernels, np.bincount(index, duration).tolist(), strict=True):
        launch.cost(EXEC_TIME, kernel).add_bulk(total, 2000)
    profile = Profile("big", "onednn", [EXEC_TIME], [launch])

    text = data_in(
        page.render(report.analyse([profile], CompareOptions(), SourceSearch())).decode()
    )

    assert len(text) < 3_000_000
    (shown,) = json.loads(text)["profiles"]
    calls = shown["sites"][0]["calls"]
    assert spikes.items() <= set(zip(calls["number"], calls["ms"], strict=True))
    assert shown["breakdown"]["nodes"][0][2] == pytest.approx(duration.sum())
    assert f"The other {2000 - len(shown['sites']):,} hold" in shown["left_out"]


def stream(start, length):
    index = array("i", bytes(4 * len(start)))
    return Calls([Kernel("k", "gemm")], index, array("d", length), array("d", start))


@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0, 9)), min_size=1), st.integers(4, 30))
def test_a_merged_lane_keeps_its_time_its_calls_and_its_long_slices(pairs, budget):
    gap, length = np.array(pairs).round(3).T
    start = (gap + length).cumsum() - length
    device = Device("gpu", None, len(gap), 0, 0, 0, streams={"7": stream(start, length)})

    found = timeline.data_of([("gpu", device)], budget)

    (lane,) = found["lanes"]
    assert len(lane["length"]) <= budget or not found["span"]
    assert sum(lane["busy"] or lane["length"]) / 1e6 == pytest.approx(length.sum(), abs=1e-4)
    assert sum(lane["calls"] or [1] * len(lane["length"])) == len(length)
    assert {round(1e6 * ms) for ms in length if ms >= found["resolution"]} <= set(lane["length"])


def test_a_job_of_many_ranks_stays_small_and_shows_its_straggler():
    length = np.random.default_rng(0).uniform(0.002, 0.02, 100_000)
    streams = {"7": stream(2 * length.cumsum(), length)}
    ranks = [
        Device("gpu", rank, 1, 9, 20, 9, communication_ms=1 if rank == 137 else 5, streams=streams)
        for rank in range(200)
    ]

    found = devices.data_of(
        Profile("job", "torch-trace", [EXEC_TIME], [Run(devices=ranks)]), 60_000
    )

    assert len(assets.embedded_json(found)) < 1_800_000
    assert len(found["bars"]) == 200
    assert "rank 137" in [lane["device"] for lane in found["timeline"]["lanes"]]
    assert found["note"].startswith("Of 200 devices, the 8 in the timeline")
