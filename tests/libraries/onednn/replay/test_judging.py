import pytest
from replaying import RELU

from kernlens.libraries.onednn.problem import PrimitiveProblem
from kernlens.libraries.onednn.replay.echo import compare_lines
from kernlens.libraries.onednn.reproducer import REPRODUCER
from kernlens.libraries.onednn.verbose.line import parse_line
from kernlens.libraries.reproducing import judging
from kernlens.libraries.reproducing.jobs import Loaded
from kernlens.libraries.reproducing.result import Replay, Result, Row
from kernlens.libraries.reproducing.setups import Installation, Options, Setup
from kernlens.libraries.reproducing.workload import Workload
from kernlens.model.costs import EXEC_TIME, Cost
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel
from kernlens.render.views.replay import blocks
from kernlens.render.writers import markdown


def judged(times_by_version, launches=10):
    jitter = [1 + 0.004 * (number % 3) for number in range(launches)]
    found = [
        Result(
            "ok",
            verbose=RELU,
            identical=True,
            time_ms=ms,
            best_ms=ms,
            launches_ms=[ms * x for x in jitter],
        )
        if ms
        else Result("unsupported", "it lacks something")
        for ms in times_by_version.values()
    ]
    rows, loaded = (
        [Row(Kernel("k", "eltwise"), 1.0, (), found)],
        list(map(Loaded, times_by_version)),
    )
    judging.judge_rows(rows, judging.chain(loaded), 0.02)
    profile = Profile("log", "onednn", [EXEC_TIME], [Run()])
    work = Workload(REPRODUCER, profile, {rows[0].kernel: Cost(1, 1.0)}, 1.0)
    setups = [Setup(Installation(name, None, "given")) for name in times_by_version]
    return Replay(work, setups, loaded, rows, launches, Options())


def test_the_version_that_changed_is_named_whatever_the_order():
    replay = judged({"3.13.4": 2.0, "3.2.0": 1.0, "3.12.1": 2.0, "3.11.1": 1.0})

    assert replay.to_dict()["rows"][0]["changed_in"] == ["3.12.1"]
    assert "changed between 3.11.1 and 3.12.1: 2.00x slower" in "".join(
        markdown.lines(blocks(replay))
    )


def test_a_change_is_placed_only_as_exactly_as_the_versions_tried_allow():
    wide = judged({"3.1.0": 1.0, "3.2.0": 1.0, "3.11.1": 2.0})
    narrow = judged({"3.2.0": 1.0, "3.12.0": 1.0, "3.12.1": 2.0})

    text = "".join(markdown.lines(blocks(wide)))
    assert wide.to_dict()["rows"][0]["changed_between"] == [["3.2.0", "3.11.1"]]
    assert "changed between 3.2.0 and 3.11.1" in text and "changed in" not in text
    assert "for 3.6.1, run \\`pip install onednn==2025.0.1" in text
    text = "".join(markdown.lines(blocks(narrow)))
    assert "changed in 3.12.1" in text and "not tried" not in text


def test_a_library_that_cannot_run_it_is_passed_over():
    results = judged({"3.1.0": 3.0, "3.2.0": None, "3.3.0": 1.0}).to_dict()["rows"][0]["results"]

    assert [(r["against"], r["verdict"]) for r in results][1:] == [
        (None, None),
        ("3.1.0", "better"),
    ]


@pytest.mark.parametrize(
    ("ms", "launches", "verdict"),
    [(1.2, 10, "worse"), (1.02, 10, "same"), (1.2, 1, "same"), (1.6, 1, "worse")],
)
def test_one_launch_needs_a_larger_change_and_gets_no_interval(ms, launches, verdict):
    change = judged({"3.1.0": 1.0, "3.2.0": ms}, launches).results[1].change

    assert (change.verdict, change.interval is None) == (verdict, launches == 1)


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        (",0.5", ",7", []),
        ("data:f32::blocked:ab::f0", "data_f32::blocked:ab:f0", []),
        ("f32::", "f32:a:", ["tensors"]),
        ("f32::", "f32:0:", ["tensors"]),
        ("f32", "bf16", ["dtype"]),
        ("alpha:0", "alpha:0.1", ["parameters"]),
        (",,alg", ",attr-fpmath:bf16,alg", ["attributes"]),
    ],
)
def test_within_a_dialect_every_character_counts(old, new, fields):
    logged = Kernel("k", "eltwise", line=RELU, problem=PrimitiveProblem(parse_line(RELU).primitive))

    assert [found.field for found in compare_lines(logged, RELU.replace(old, new))] == fields
