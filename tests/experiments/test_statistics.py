"""The clock, the stopping rule, and the distance between outputs."""

import json
import math
import mmap
import random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.analysis.significance import FINAL_BY_TURNS, SMALLEST_BY_TURNS, judge
from kernlens.experiments import outputs, stopping
from kernlens.experiments.turns import luck
from kernlens.experiments.turns.timings import Timing, pair


def steps(times, waits=None, alone=True, compiled=()):
    waits = waits or [0] * len(times)
    return {
        n: Timing(n, ms + wait, ms, alone, n in compiled, turn=n // 2)
        for n, (ms, wait) in enumerate(zip(times, waits, strict=True))
    }


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([0], [616, 0, 544], True),
        ([0], [544], False),
        ([0, 544], [544, 0], False),
        ([0], [0, 9], False),
    ],
    ids=["they come and go", "in every step", "on both sides", "too few to matter"],
)
def test_only_page_faults_that_neither_side_needs_are_luck(old, new, expected):
    sides = [
        {n: Timing(n, 50, 50, True, False, faults=faults[n % len(faults)]) for n in range(12)}
        for faults in (old, new)
    ]

    assert luck.faults_are_luck(*sides) == luck.faults_are_luck(*sides[::-1]) == expected


def test_scraps_are_the_small_free_blocks_of_every_zone():
    zones = "Node 0, zone  DMA32  1 1 0 0 0 9 9\nNode 0, zone  Normal  5 0 2 0 1 9 9\n"

    assert luck.scrap_bytes(zones) == 32 * mmap.PAGESIZE


def test_one_threads_wait_for_a_core_is_left_out():
    assert pair(steps([10] * 8), steps([11] * 8, [30] * 8), False).ratio == pytest.approx(1.1)


@pytest.mark.parametrize("alike", [False, True])
def test_waiting_that_one_side_brings_on_itself_is_counted(alike):
    old, new = steps([10] * 8, alone=False), steps([10] * 8, [30] * 8, alone=False)

    assert pair(old, new, alike).ratio == pytest.approx(4)


def test_waiting_that_falls_on_several_threads_at_random_is_left_out():
    old = steps([10] * 8, [0, 5, 40, 30, 0, 0, 20, 10], alone=False)
    new = steps([11] * 8, [20, 5, 0, 10, 40, 30, 0, 20], alone=False)

    assert pair(old, new, True).ratio == pytest.approx(1.1)


def test_a_rare_compilation_is_left_out_and_a_constant_one_is_not():
    rare = pair(steps([10] * 8), steps([10] * 7 + [900], compiled=[7]), False)
    constant = pair(steps([10] * 8), steps([900] * 8, compiled=range(8)), False)

    assert (rare.ratio, rare.compiling_ms) == (1, (10, 900))
    assert constant.ratio == 90


def test_a_slow_start_on_one_side_is_cut_from_both():
    found = pair(steps([10] * 12), steps([50, 20] + [10] * 10), False)

    assert (found.ratio, found.first, len(found.old)) == (1, 2, 10)


@given(st.lists(st.floats(0.01, 1e4), min_size=2, max_size=40), st.floats(0.1, 10))
def test_steps_that_differ_from_each_other_add_no_noise(times, factor):
    found = pair(steps(times), steps([ms * factor for ms in times]), False)
    low, high = found.interval()

    assert found.ratio == pytest.approx(factor)
    assert low <= found.ratio <= high


def simulated(chance, ratio, noise, most):
    """Return the last look of a trial whose rounds have this much noise."""
    found = []
    for rounds in range(1, most + 1):
        found.append(ratio * math.exp(chance.gauss(0, noise)))
        if rounds == most or rounds in stopping.LOOKS_BY_TURNS:
            risk = FINAL_BY_TURNS if rounds == most else stopping.EARLY_BY_TURNS
            (total,) = judge([([1] * rounds, found)], risk.total, SMALLEST_BY_TURNS, paired=True)
            comparison = SimpleNamespace(
                baseline=SimpleNamespace(launches=rounds),
                options=SimpleNamespace(fail_on=None),
                blame=SimpleNamespace(cause="shape"),
                verdict=total.verdict,
                interval=total.interval,
                thresh=1 + SMALLEST_BY_TURNS,
            )
            if rounds == most or stopping.is_clear_by_turns(comparison):
                return comparison
    raise AssertionError


@pytest.mark.parametrize(("noise", "most"), [(0.01, 13), (0.1, 13), (0.2, 200)])
def test_repeated_looks_keep_the_false_alarm_rate_and_the_interval(noise, most):
    chance = random.Random(0)

    trials = [simulated(chance, 1, noise, most) for _ in range(1000)]

    assert sum(trial.verdict in ("worse", "better") for trial in trials) <= 50
    assert sum(trial.interval[0] <= 1 <= trial.interval[1] for trial in trials) >= 915


def test_two_percent_is_found_and_ten_stops_early():
    chance = random.Random(0)

    small = [simulated(chance, 1.02, 0.012, 10) for _ in range(500)]
    large = [simulated(chance, 1.1, 0.012, 10) for _ in range(500)]

    assert sum(trial.verdict == "worse" for trial in small) >= 450
    assert sum(trial.baseline.launches <= 4 for trial in large) >= 450


def difference(tmp_path, *sides):
    for name, values in zip("ab", map(np.asarray, sides), strict=True):
        (tmp_path / name).mkdir()
        values.tofile(tmp_path / name / "0-0-0.bin")
        index = [["y", str(values.dtype), values.shape, str(values.dtype)]]
        (tmp_path / name / "0-0.json").write_text(json.dumps(index))
    (found,) = outputs.differences(tmp_path / "a", tmp_path / "b")
    return found


LOWEST = np.finfo(float).min


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ([1.0, -10.0], [1.5, -10.0], 0.05),
        ([1.0, math.nan, -math.inf], [1.0, math.nan, -math.inf], 0),
        ([1.0, 2.0], [1.0, math.nan], 1),
        ([2.0, LOWEST], [3.0, LOWEST], 0.5),
        ([50_000, 7], [50_001, 7], 1),
        ([0.0], [1e-9], 1),
        ([True, False], [True, True], 1),
        ([1j, 2], [1.5j, 2], 0.25),
        ([1.0], [1.0, 2.0], None),
        ([], [], 0),
    ],
)
def test_the_error_is_relative_to_the_largest_real_output(tmp_path, old, new, error):
    found = difference(tmp_path, old, new)

    assert found.max_error == pytest.approx(error)
    assert str(found).startswith("y ")


def test_another_type_is_said(tmp_path):
    found = difference(tmp_path, np.ones(2, np.float32), np.ones(2, np.float16))

    assert str(found) == "y is float16[2], and was float32[2]; it has identical values"
