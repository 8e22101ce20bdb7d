import gzip
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlens
from kernlens import KernlensError
from kernlens.readers.manifest import RunRecord

MARKER = "### END OF WARMUP ###"
CALLS = 79
TOTALS = [288.38335, 121.17495]


@pytest.fixture
def folder(fixtures, tmp_path):
    return shutil.copytree(fixtures / "recording-v1", tmp_path / "récording: 1")


def edit(folder, launch=None, **fields):
    index = json.loads((folder / "run.json").read_text())
    (index if launch is None else index["launches"][launch]).update(fields)
    (folder / "run.json").write_text(json.dumps(index))


def test_a_version_1_recording_opens_for_ever(fixtures):
    profile = kernlens.load(fixtures / "recording-v1", delimiter=MARKER)

    # The totals are awk's, over the lines after the marker.
    assert [launch.total(profile.metric) for launch in profile.runs] == pytest.approx(TOTALS)
    assert (profile.format, profile.calls, profile.warnings) == ("onednn", CALLS, [])
    launch = profile.runs[0]
    assert launch.command == "OMP_NUM_THREADS=1 python resnet.py --iterations 1 --batch 1"
    assert launch.environment["ONEDNN_VERBOSE"] == "1"
    assert launch.wall_ms == pytest.approx(4231.508, abs=0.01)


@pytest.mark.parametrize(
    ("name", "steps", "median_ms", "calls"), [("torch", 39, 16.0, 93), ("ort", 29, 184.7, 183)]
)
def test_a_version_1_probe_file_opens_for_ever(fixtures, name, steps, median_ms, calls):
    profile = kernlens.load(fixtures / f"recording-{name}")

    assert (profile.format, profile.runs[0].steps.count) == (f"{name}-probe", steps)
    assert (profile.total_ms, profile.calls) == pytest.approx((median_ms, calls), abs=0.05)


def test_an_interruption_in_the_only_traced_step_is_not_its_ops_cost(fixtures, tmp_path):
    saved = (fixtures / "recording-torch/launch-1/probe.jsonl.gz").read_bytes()
    process = json.loads(gzip.decompress(saved))
    (phase,) = process["phases"]
    trace = next(trace for trace in phase["traces"] if trace["tracing"] == "ops")
    phase["traces"] = [one for one in phase["traces"] if one is trace or one["tracing"] == "lines"]
    next(row for row in trace["rows"] if trace["ops"][row[1]][0] == "aten::addmm")[3] += 500
    (tmp_path / "probe.jsonl").write_text(json.dumps(process))

    profile = kernlens.load(tmp_path / "probe.jsonl")

    costs = profile.runs[0].costs[profile.metric]
    ms = sum(cost.total for site, cost in costs.items() if site.op == "aten::addmm")
    assert 0 < ms < 0.25 * profile.total_ms


def test_library_calls_from_a_slow_step_do_not_outweigh_their_ops(fixtures, tmp_path):
    saved = (fixtures / "recording-torch/launch-1/probe.jsonl.gz").read_bytes()
    process = json.loads(gzip.decompress(saved))
    (phase,) = process["phases"]
    for step in phase["times"]:
        step[1:3] = [ms / (1 if step[4] == "lines" else 10) for ms in step[1:3]]
    (tmp_path / "probe.jsonl").write_text(json.dumps(process))

    profile = kernlens.load(tmp_path / "probe.jsonl")

    onednn = next(one for one in profile.companions if one.format == "onednn")
    ops = kernlens.summarize(profile, by="op").rows
    ms = next(row["total_ms"] for row in ops if row["op"] == "aten::mkldnn_convolution")
    assert onednn.total_ms == pytest.approx(ms, rel=0.01)


def test_the_recorded_delimiter_applies_and_says_so(folder):
    profile = kernlens.load(folder)

    assert profile.calls == CALLS
    assert profile.warnings == [
        f"{folder} was recorded with --delimiter '{MARKER}', so what came before that line is left out."
    ]


def test_another_delimiter_has_no_time_so_the_wall_time_is_whole(folder):
    launch = kernlens.load(folder, delimiter="WARMUP").runs[0]

    assert launch.wall_ms == 17694.468
    assert launch.facts["wall time"] == "of the whole run, warm-up included"


def test_unknown_fields_are_ignored_and_absent_ones_have_defaults(folder):
    launch = {"state": "finished", "exit_code": 0, "outputs": ["launch-1/output.log.gz"], "new": 1}
    edit(folder, launches=[launch], more={})

    assert kernlens.load(folder).calls == 2 * CALLS


def test_a_newer_version_is_refused_by_name(folder):
    edit(folder, format_version=2, launches="anything")

    with pytest.raises(KernlensError, match=r"format version 2, .* up to version 1\. Upgrade"):
        kernlens.load(folder)


def test_an_unfinished_launch_is_left_out_beside_whole_ones(folder):
    edit(folder, 1, state="running", exit_code=None)

    profile = kernlens.load(folder, delimiter=MARKER)

    assert profile.total_ms == pytest.approx(TOTALS[0])
    assert not profile.incomplete
    assert "launch 2 was interrupted or is still running, so it is left out" in profile.warnings[0]


@pytest.mark.parametrize("field", ["outputs", "side_files"])
@pytest.mark.parametrize("name", ["../x.log", "/x.log", "a/../../x.log", "C:x", "a\\b", "a\0", ""])
def test_no_path_leaves_the_folder(folder, field, name):
    edit(folder, 0, **{field: [name] if field == "outputs" else {"map": [name]}})

    with pytest.raises(KernlensError, match="paths inside the folder"):
        kernlens.load(folder)


@pytest.mark.parametrize("name", ["launch-1", "launch-1/output.log.gz", "run.json"])
def test_no_link_leaves_the_folder(folder, tmp_path, name):
    (folder / name).rename(tmp_path / "outside")
    (folder / name).symlink_to(tmp_path / "outside")

    with pytest.raises(KernlensError, match="outside the recording"):
        kernlens.load(folder)


def test_only_plain_files_are_read(folder):
    os.mkfifo(folder / "pipe")
    for name in ("pipe", "launch-1"):  # a folder could be an experiment, which a tool would open
        edit(folder, 0, outputs=[name])
        with pytest.raises(KernlensError, match="not a plain file"):
            kernlens.load(folder)


@pytest.mark.parametrize("text", ["", "[]", "{", '{"format_version": true}', "[" * 100_000])
def test_a_broken_index_is_named(folder, text):
    (folder / "run.json").write_text(text)

    with pytest.raises(KernlensError, match=r"run\.json: it"):
        kernlens.load(folder)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@given(st.sampled_from(sorted(vars(RunRecord()))), JSON)
def test_any_value_gives_a_result_or_our_error(fixtures, folder, name, value):
    shutil.copy(fixtures / "recording-v1" / "run.json", folder)
    edit(folder, 0, **{name: value})

    try:
        summary = kernlens.summarize(kernlens.load(folder)).to_dict()
    except KernlensError as error:
        assert str(folder) in str(error)
    else:
        json.dumps(summary, allow_nan=False)
