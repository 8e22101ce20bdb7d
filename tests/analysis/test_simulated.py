import pytest

import kernlens
from kernlens.analysis import simulated
from kernlens.analysis.disagreement import side_by_side
from kernlens.model.costs import CPU_TIME, Basis, Metric
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Function

IR = Metric("Ir", "instructions", Basis.SIMULATED)


def test_rates_need_both_events_and_something_that_could_miss():
    rates = simulated.rates({"Ir": 9, "Dr": 200, "D1mr": 50, "D2mr": 2, "Dw": 0, "D1mw": 0})

    assert {name: rate for name, rate in rates.items() if rate is not None} == {
        "d1_read_miss_rate": 0.25,
        "ll_read_miss_rate": 0.01,
    }


@pytest.mark.parametrize(
    ("event", "advice"),
    [
        ("D1mr", "--cache-sim=yes"),
        ("Bcm", "--branch-sim=yes"),
        ("Ge", "--collect-bus=yes"),
        ("ir", "Write it as Ir"),
        ("Cycles", "It has Ir."),
    ],
)
def test_a_missing_event_names_the_way_out(fixtures, event, advice):
    profile = kernlens.load(fixtures / "cachegrind/v3.27_default.out")

    with pytest.raises(kernlens.KernlensError, match=advice):
        simulated.metric_named(profile, event)


def profile_of(metric, costs):
    launch = Run()
    for name, cost in costs.items():
        launch.cost(metric, Function(name)).add_bulk(cost, cost if metric is CPU_TIME else 0)
    return Profile("x", "x", [metric], [launch])


@pytest.mark.parametrize(("samples", "disputed"), [(1, []), (100, ["a", "b"])])
def test_few_samples_are_no_ground_to_disagree(samples, disputed):
    counts = profile_of(IR, {"a": 30, "b": 70})
    times = profile_of(CPU_TIME, {"a": 3 * samples, "b": 2 * samples})

    assert sorted(d.function for d in side_by_side(counts, times).disagreements) == disputed


def test_overloads_meet_their_sampled_name_and_are_said_to_be_pooled():
    counts = profile_of(IR, {"dot(int)": 30, "dot(float)": 70})

    both = side_by_side(counts, profile_of(CPU_TIME, {"dot": 5}))

    assert both.functions == {"dot": {IR: 100, CPU_TIME: 5}}
    assert (both.pooled, both.notes) == ({"dot": 2}, [])


def test_different_programs_are_noticed():
    both = side_by_side(profile_of(IR, {"a": 9}), profile_of(CPU_TIME, {"b": 500}))

    assert "different programs" in both.notes[0]
