"""The layer under both trace readers: streaming, mending, and self time."""

import json
import random
import statistics
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens import KernlensError, limits
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.readers.timeline import nesting
from kernlens.readers.traces import events as trace_events


def op(name, ts, dur, tid=1, **more):
    return {
        "ph": "X",
        "cat": "cpu_op",
        "name": name,
        "pid": 1,
        "tid": tid,
        "ts": ts,
        "dur": dur,
    } | more


@pytest.fixture
def read(tmp_path):
    def read(content, detail=Detail.NONE):
        if isinstance(content, list):
            content = json.dumps({"traceEvents": content}, indent=1)
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load([str(path)], "trace", Request("torch-trace", detail=detail))

    return read


@pytest.fixture(params=[61, 1 << 18], ids=["small batches", "one batch"])
def any_batch_size(request, monkeypatch):
    monkeypatch.setattr(trace_events, "_BATCH_BYTES", request.param)


def self_us(profile):
    return {site.op: round(1000 * cost.total, 6) for site, cost in profile.pooled().items()}


spans = st.lists(
    st.tuples(st.integers(0, 60), st.integers(0, 30), st.sampled_from([1, "1", 2])),
    min_size=1,
    max_size=25,
    unique=True,
)


@given(spans, st.randoms(use_true_random=False), st.sampled_from([0, 1_695_835_572_943_623]))
def test_each_instant_goes_to_the_op_that_started_last(read, spans, shuffler, epoch):
    events = [op(f"op{n}", epoch + ts, dur, tid) for n, (ts, dur, tid) in enumerate(spans)]
    expected = dict.fromkeys((event["name"] for event in events), 0)
    for thread in (1, "1", 2):
        for now in range(epoch, epoch + 90):
            running = [e for e in events if e["tid"] == thread and 0 <= now - e["ts"] < e["dur"]]
            if running:
                expected[max(running, key=lambda e: (e["ts"], -e["dur"]))["name"]] += 1
    shuffler.shuffle(events)

    profile = read(events, Detail.ALL)

    assert self_us(profile) == expected
    launch = profile.runs[0]
    assert sum(launch.stacks.values()) == pytest.approx(profile.total_ms)
    assert sum(launch.calls[0].duration_ms) == pytest.approx(profile.total_ms)


def test_calls_and_stacks_keep_the_nesting(read):
    step = op("ProfilerStep#7", 0, 9000, cat="user_annotation")
    events = [
        op("inner", 2000, 1000),
        op("other", 1500, 500, "stream"),
        op("outer", 1000, 4000),
        step,
    ]

    launch = read(events, Detail.ALL).runs[0]

    (calls,) = launch.calls
    assert [calls.kernels[n].op for n in calls.index] == ["outer", "other", "inner"]
    assert list(calls.start_ms) == [1, 1.5, 2]
    assert list(calls.duration_ms) == [3, 0.5, 1]
    assert list(calls.span_ms) == [4, 0.5, 1]
    assert calls.thread[0] == calls.thread[2] != calls.thread[1]
    assert launch.stacks == {
        ("ProfilerStep", "outer"): 3,
        ("ProfilerStep", "outer", "inner"): 1,
        ("other",): 0.5,
    }


def test_spread_is_that_of_the_calls_and_the_first_is_the_earliest(read, monkeypatch):
    monkeypatch.setattr(nesting, "_SLICE", 4)
    times = [9000, 1000, 2000, 4000, 3000, 2500, 1500, 8000, 500]

    (cost,) = read([op("a", 10_000 * n, t) for n, t in enumerate(times)][::-1]).pooled().values()

    assert (cost.count, cost.first.total, cost.best, cost.later.high) == (9, 9, 0.5, 8)
    assert cost.stdev == pytest.approx(statistics.stdev(times) / 1000)


@pytest.mark.parametrize("seed", range(5))
def test_begin_and_end_events_pair_up_in_any_order(read, seed):
    events = [op("whole", 12, 3)]
    for name, start, end in (("outer", 0, 30), ("a", 5, 10), ("b", 10, 20)):
        events += [
            op(name, start, 0, ph="B"),
            {"ph": "E", "name": name, "pid": 1, "tid": 1, "ts": end},
        ]
    random.Random(seed).shuffle(events)

    assert self_us(read(events)) == {"outer": 15, "a": 5, "b": 7, "whole": 3}


def test_a_begin_without_an_end_is_reported(read):
    nameless_end = {"ph": "E", "pid": 1, "tid": 1, "ts": 7}

    profile = read([op("open", 0, 0, ph="B"), op("a", 2, 0, ph="B"), nameless_end])

    assert self_us(profile) == {"a": 5}
    assert "left out 1 of its begin and end events" in profile.warnings[0]


@pytest.mark.parametrize(
    "name", ['my "step"', 'one " quote', "C:\\Users\\x", "tab\there", "two\nlines", "é}, {x"]
)
def test_names_that_the_producer_did_not_escape_are_mended(read, any_batch_size, name):
    text = json.dumps({"traceEvents": [op("a", 0, 1), op("@", 1, 2), op("b", 3, 4), op("@", 7, 8)]})

    profile = read(text.replace("@", name))

    assert self_us(profile) == {"a": 1, name: 10, "b": 4}
    assert (profile.losses.count, profile.warnings) == (0, [])


def test_bytes_that_are_not_utf8_and_numbers_that_are_not_json_lose_nothing(read, any_batch_size):
    text = json.dumps([op("caf@", 0, 1), op("b", 1, 2, args={"rate": "#"}), op("c", 3, 4)])

    profile = read(text.encode().replace(b"@", b"\xe9").replace(b'"#"', b"inf"))

    assert self_us(profile) == {"caf\ufffd": 1, "b": 2, "c": 4}


def test_what_looks_like_events_inside_one_or_after_the_list_is_not_taken(read, any_batch_size):
    decoys = [op("decoy", 0, 100)] * 5
    events = [
        op("a", 0, 1, args={"list": decoys}),
        op("b", 1, 2, args={"text": json.dumps(decoys)}),
    ]

    profile = read(json.dumps({"traceEvents": events, "devices": [{"id": 0}, {"id": 1}]}))

    assert self_us(profile) == {"a": 1, "b": 2}
    assert (profile.losses.count, profile.warnings) == (0, [])


def test_damaged_events_are_counted_with_their_lines(read, any_batch_size):
    lines = [json.dumps(op(f"op{n}", 10 * n, 1)) for n in range(8)]
    lines[1] = lines[1][:45]
    lines[3] = json.dumps(op("negative", 0, -5))
    lines[5] = json.dumps(op("wordy", "soon", 1))

    profile = read("[\n" + ",\n".join(lines) + "\n]")

    assert list(self_us(profile)) == ["op0", "op2", "op4", "op6", "op7"]
    assert [loss.line for loss in profile.losses.examples] == [3, 5, 7]


def test_a_trace_cut_anywhere_gives_its_whole_events_and_a_warning(read, any_batch_size):
    events = [
        json.dumps(op("é", 10 * n, 1, args={"Input Dims": [[1]]}), ensure_ascii=False)
        for n in range(3)
    ]
    text = ("[" + ",\n".join(events) + "]").encode()

    for cut in range(len(events[0]) + 2, len(text), 3):
        profile = read(text[:cut])

        assert profile.calls == text[:cut].count(b"}}")
        assert "cut short" in profile.warnings[0]
        assert profile.losses.count == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no list of trace events"),
        ('{"traceEvents": []}', "none of its 0 events is an op"),
        ('{"traceEvents": [{"ph": "X", "na', "cut short"),
        (json.dumps([op("a", 0, 1)]) * 2, "more events follow the end"),
        ('[{"ph": "X", "args": {"a": ' + "[" * 100_000, "nested more than 200 deep"),
        ('[{"ph": "X", "args": {"a": ' + "[" * 201 + "]" * 201 + "}}]", "nested more than 200"),
    ],
    ids=["empty", "no events", "cut early", "two traces", "very deep", "just too deep"],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(KernlensError, match=message):
        read(text)


def test_an_endless_event_and_endless_variety_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "DISTINCT_SITES", 10)

    with pytest.raises(KernlensError, match="the event at line 1 is longer than 1 MiB"):
        read('[{"ph": "X", "name": "' + "x" * (3 << 20))
    with pytest.raises(KernlensError, match="more than 10 distinct"):
        read([op(f"op{n}", n, 1) for n in range(20)])


def test_memory_follows_the_events_and_not_the_text(tmp_path):
    path = tmp_path / "large.json"
    path.write_text(json.dumps([op("a", n, 1, args={"x": "x" * 4000}) for n in range(10_000)]))

    tracemalloc.start()
    profile = load([str(path)], "large", Request())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert profile.calls == 10_000
    assert peak < path.stat().st_size / 3


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(0, 4)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("float"), inner),
    max_leaves=12,
)
ARGUMENTS = ["Input Dims", "Input type", "Input Strides", "Concrete Inputs", "grid", "op_name"]
ARGUMENTS += ["input_type_shape", "output_type_shape"]
odd_events = st.fixed_dictionaries(
    {
        "ph": st.sampled_from("XXXBE"),
        "cat": st.sampled_from(["cpu_op", "kernel", "Node", "Kernel", "Session"]),
        "name": st.sampled_from(["aten::mm", "aten::mkldnn_convolution", "model_run", "Conv"]),
        "ts": st.floats() | st.integers(0, 9),
        "dur": st.floats() | st.integers(0, 9),
        "args": st.dictionaries(st.sampled_from(ARGUMENTS), values, max_size=4),
    }
)


@given(st.lists(odd_events, max_size=5), st.sampled_from(["torch-trace", "ort-profile"]))
def test_any_events_give_a_profile_or_a_refusal(tmp_path, events, format):
    path = tmp_path / "odd.json"
    path.write_text(json.dumps(events))

    try:
        profile = load([str(path)], "odd", Request(format, detail=Detail.ALL))
    except KernlensError as error:
        assert "odd.json" in str(error)
    else:
        assert 0 <= profile.total_ms < 1e30
