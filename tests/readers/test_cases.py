"""Every log format, as people paste and save it."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mangling import ENCODINGS, OTHER_CHANGES, PREFIXES, cut_at

import kernlens

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
CLEAN = [
    "mkldnn0-create-lines.log",
    "onednn2-timestamps-weight-reorders.log",
    "onednn3-graph-wraps-primitives.log",
    "onednn3-slow-creation.log",
    *(name for name, case in EXPECTED.items() if case["format"] != "onednn"),
]
CHANGES = PREFIXES | OTHER_CHANGES | ENCODINGS


def costs(path):
    profile = kernlens.load(path)
    assert profile.losses.count == 0
    return {site.id: (cost.count, round(cost.total, 9)) for site, cost in profile.pooled().items()}


def costs_after(change, name, folder):
    changed = change((CASES / name).read_text())
    path = folder / "meaningless"
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())
    return costs(path)


@pytest.mark.parametrize("name", EXPECTED)
def test_totals_are_the_expected_ones(name, either_path):
    expected = EXPECTED[name]

    (profile,) = kernlens.summarize(kernlens.load(CASES / name)).to_dict()["profiles"]

    calls, times = Counter(), Counter()
    for row in profile["rows"]:
        calls[row["op"]] += row["calls"]
        times[row["op"]] += row["total_ms"]
    assert profile["format"] == expected["format"]
    assert profile["calls"] == expected["calls"]
    assert profile["total_ms"] == pytest.approx(expected["total_ms"])
    assert profile["damaged_lines"] == expected["damaged_lines"]
    assert profile["warnings"] == []
    assert calls == {op: cost["calls"] for op, cost in expected["by_op"].items()}
    assert times == pytest.approx(
        {op: cost["total_ms"] for op, cost in expected["by_op"].items()}, abs=1e-6
    )


@pytest.mark.parametrize("name", CLEAN)
def test_saving_a_log_another_way_changes_nothing(name, tmp_path):
    clean = costs(CASES / name)

    differing = [
        how for how, change in CHANGES.items() if costs_after(change, name, tmp_path) != clean
    ]

    assert differing == []


@given(name=st.sampled_from(CLEAN), width=st.integers(40, 300), trim=st.booleans())
def test_wrapping_at_any_width_changes_nothing(name, width, trim, tmp_path):
    assert costs_after(cut_at(width, trim=trim), name, tmp_path) == costs(CASES / name)


@given(name=st.sampled_from([*CLEAN[:2], "mkl-mixed-units.log", "zendnn-prof.log"]), data=st.data())
def test_a_log_split_between_records_adds_up_to_the_whole(name, data, tmp_path):
    lines = (CASES / name).read_text().splitlines(keepends=True)
    at = data.draw(st.integers(1, len(lines) - 1))
    (tmp_path / "0.log").write_text("".join(lines[:at]))
    (tmp_path / "1.log").write_text("".join(lines[at:]))

    assert costs(tmp_path) == costs(CASES / name)


def test_two_formats_in_one_file_are_both_reported_and_not_added(tmp_path, either_path):
    names = ["onednn3-ci-sse41.log", "mkl-mixed-units.log"]
    first, second = ((CASES / name).read_text().splitlines(keepends=True) for name in names)
    mixed = [line for pair in zip(first, second, strict=False) for line in pair] + first[
        len(second) :
    ]
    (tmp_path / "both.log").write_text("".join(mixed))

    profiles = kernlens.summarize(kernlens.load(tmp_path / "both.log")).to_dict()["profiles"]

    assert [(p["format"], p["calls"], p["total_ms"]) for p in profiles] == [
        (EXPECTED[n]["format"], EXPECTED[n]["calls"], pytest.approx(EXPECTED[n]["total_ms"]))
        for n in names
    ]
    assert kernlens.load(tmp_path / "both.log", format="mkl").calls == 13
