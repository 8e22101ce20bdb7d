"""Inputs shaped like public bug reports, with their right answers."""

import json
from pathlib import Path

import pytest
from mangling import WRAPPERS

import kernlens

FIELD = Path(__file__).parents[1] / "fixtures" / "field"
EXPECTED = json.loads((FIELD / "expected.json").read_text())


def check(path, expected):
    profile = kernlens.summarize(kernlens.load(path), by="kernel").to_dict()["profiles"][0]

    found = {
        **profile,
        "kernels": len(profile["rows"]),
        "partitions": len(profile["partitions"]),
        "ops": [row["op"] for row in profile["rows"]],
        "warns": bool(profile["warnings"]),
    }
    wanted = {"warns": False, "damaged_lines": 0} | expected
    wanted.pop("about")
    wanted["total_ms"] = pytest.approx(wanted["total_ms"], rel=1e-6)
    assert {name: found[name] for name in wanted} == wanted


@pytest.mark.parametrize("name", EXPECTED)
def test_it_gives_the_expected_answer(name, either_path):
    check(FIELD / name, EXPECTED[name])


@pytest.mark.parametrize("how", WRAPPERS)
def test_a_wrapper_changes_neither_names_nor_times(how, load_text):
    for name in EXPECTED:
        text = (FIELD / name).read_text()

        assert load_text(WRAPPERS[how](text)).pooled() == load_text(text).pooled(), name
