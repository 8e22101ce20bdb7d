import math
import os
import random
from dataclasses import replace

import numpy as np
import pytest
from made_up import kernel, timed
from scipy import stats

from kernlens.analysis import student
from kernlens.analysis.compare.build import CompareOptions, compare
from kernlens.analysis.significance import (
    EARLY_LOOK,
    EARLY_ROUNDS,
    FINAL_LOOK,
    balanced_order,
    holm,
    judge,
)
from kernlens.experiments.stopping import is_clear_by_launches

KERNELS = [kernel(f"shape{number}") for number in range(40)]
TRIALS = int(os.environ.get("TRIALS", 100))  # for closer figures, raise it and pass -s


def test_the_interval_is_welchs_on_log_times():
    old, new = [10.2, 9.7, 11.5, 10.1], [12.0, 14.9, 13.1, 11.2, 15.5, 12.8]
    expected = stats.ttest_ind(np.log(new), np.log(old), equal_var=False)

    (found,) = judge([(old, new)])

    assert found.interval == pytest.approx(np.exp(expected.confidence_interval(0.95)))
    assert judge([(old, new)], expected.pvalue * 1.01)[0].verdict == "worse"
    assert judge([(old, new)], expected.pvalue * 0.99)[0].verdict == "inconclusive"


@pytest.mark.parametrize("freedom", [1, 1.003, 1.5, 2, 3.7, 9, 30.2, 500, 5000, 200_000])
def test_the_t_distribution_is_scipys(freedom):
    for t in (-3, 0, 1e-9, 0.2, 1, 1.7, 1.8, 2.5, 8, 30, 1e6, 1e200, math.inf):
        expected = stats.t.sf(t, freedom)
        assert student.tail(t, freedom) == pytest.approx(expected, rel=1e-8, abs=1e-190)
    for chance in (0.025, 0.5, 0.51, 0.8, 0.975, 0.9995, 1 - 1e-8):
        expected = stats.t.ppf(chance, freedom)
        assert student.quantile(chance, freedom) == pytest.approx(expected, rel=1e-6, abs=1e-12)


def test_paired_launches_are_tested_by_their_ratios():
    old, new = [10.0, 20.0, 14.0, 31.0], [10.2, 20.5, 14.3, 31.6]
    expected = stats.ttest_rel(np.log(new), np.log(old))

    (found,) = judge([(old, new)], smallest=0.01, paired=True, confidence=0.99)

    assert found.interval == pytest.approx(np.exp(expected.confidence_interval(0.99)))
    assert found.verdict == "worse"
    assert judge([(old, new)], smallest=0.01)[0].verdict == "inconclusive"
    assert judge([([0, 2, 4], [0, 4, 8])], paired=True)[0].interval == pytest.approx((2, 2))


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert holm([0.04, 0.01, 0.016, 0.03], 0.05) == [False, True, True, False]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([10, 10.1, 9.9, 10], [10, 10.05, 9.95, 10.1], "same"),
        ([10, 10.01, 9.99, 10], [10.3, 10.31, 10.29, 10.3], "same"),  # real, but under 5%
        ([10, 14, 7, 10], [11, 15, 8, 9], "inconclusive"),
        ([10, 10.1, 9.9, 10], [8, 8.1, 7.9, 8], "better"),
        ([5, 5], [5, 5], "same"),
        ([5, 5], [6, 6], "worse"),
        ([0, 0, 9], [3, 3, 4], "inconclusive"),
    ],
)
def test_verdicts(old, new, verdict):
    assert judge([(old, new)])[0].verdict == verdict


def noisy(rng, count, noise=0.1, factor=1.0):
    return [factor * rng.lognormvariate(0, noise) for _ in range(count)]


def test_the_detectable_change_is_found_about_four_times_in_five():
    rng = random.Random(1)
    sizes = sorted(judge([(noisy(rng, 10), noisy(rng, 10))])[0].detectable for _ in range(101))
    trials = [judge([(noisy(rng, 10), noisy(rng, 10, factor=1 + sizes[50]))]) for _ in range(400)]

    assert 0.7 < sum(found.verdict == "worse" for (found,) in trials) / 400 < 0.9


def test_the_launches_needed_are_enough():
    spread = [math.exp(0.1 * z) for z in (-1, 0, 1)]
    (first,) = judge([(spread, [1.1 * value for value in spread])])
    rng, count = random.Random(2), first.launches_needed
    trials = [judge([(noisy(rng, count), noisy(rng, count, factor=1.1))]) for _ in range(400)]

    assert first.verdict == "inconclusive"
    assert 0.7 < sum(found.verdict == "worse" for (found,) in trials) / 400 < 0.9


@pytest.mark.parametrize("arms", [2, 3, 4])
def test_the_order_gives_each_arm_the_same_mean_place(arms):
    orders = balanced_order(arms, 10)

    assert all(sorted(order) == list(range(arms)) for order in orders)
    assert len({sum(order.index(arm) for order in orders) for arm in range(arms)}) == 1


def test_all_looks_together_risk_under_five_percent():
    assert sum(FINAL_LOOK) + len(EARLY_ROUNDS) * sum(EARLY_LOOK) < 0.05


def launches(rng, own, shared, factors=None):
    """Ten launches of 40 kernels. Noise is each kernel's own, or shared by a whole launch."""
    made = []
    for _ in range(10):
        luck = rng.lognormvariate(0, shared)
        made.append(
            {
                site: [(1 + n) * luck * (factors or {}).get(site, 1) * rng.lognormvariate(0, own)]
                for n, site in enumerate(KERNELS)
            }
        )
    return timed("side", *made)


def flags(comparison):
    return comparison.verdict in ("worse", "better") or comparison.with_verdict("worse", "better")


def as_ab_would(old, new, options=CompareOptions()):  # noqa: B008
    for rounds in EARLY_ROUNDS:
        so_far = (replace(side, runs=side.runs[:rounds]) for side in (old, new))
        if is_clear_by_launches(early := compare(*so_far, replace(options, risk=EARLY_LOOK))):
            return early
    return compare(old, new, options)


NOISES = pytest.mark.parametrize(("own", "shared"), [(0.05, 0), (0.01, 0.05)])


@NOISES
def test_identical_code_is_rarely_flagged_even_with_early_looks(own, shared):
    rng = random.Random(3)
    pairs = ((launches(rng, own, shared), launches(rng, own, shared)) for _ in range(TRIALS))
    rate = sum(bool(flags(as_ab_would(*pair))) for pair in pairs) / TRIALS

    print(f"false alarms: {rate:.1%}")
    assert rate <= 0.05


@NOISES
def test_a_loss_of_a_fifth_in_one_kernel_is_found(own, shared):
    rng = random.Random(4)
    found = 0
    for _ in range(TRIALS):
        slow = rng.choice(KERNELS)
        old, new = launches(rng, own, shared), launches(rng, own, shared, {slow: 1.2})
        comparison = compare(old, new)
        found += slow in [entry.site for entry in comparison.with_verdict("worse")]

    print(f"found: {found / TRIALS:.1%}")
    assert found / TRIALS >= 0.95


def test_a_clear_loss_stops_early_and_spares_the_other_kernels():
    rng = random.Random(5)
    slow = dict.fromkeys(KERNELS[20:], 2.8)
    results = [
        as_ab_would(launches(rng, 0.03, 0.04), launches(rng, 0.03, 0.04, slow)) for _ in range(60)
    ]
    blamed = [{e.site for e in result.with_verdict("worse", "better")} for result in results]

    assert all(result.verdict == "worse" and result.baseline.launches <= 6 for result in results)
    assert sum(bool(sites - slow.keys()) for sites in blamed) <= 3


def test_a_gate_is_never_passed_early():
    rng = random.Random(6)
    old, new = launches(rng, 0.01, 0), launches(rng, 0.01, 0, dict.fromkeys(KERNELS, 0.5))

    assert as_ab_would(old, new).baseline.launches == 4
    assert as_ab_would(old, new, CompareOptions(fail_on=10)).baseline.launches == 10
    assert as_ab_would(new, old, CompareOptions(fail_on=10)).baseline.launches == 4
