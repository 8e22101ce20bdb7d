"""Each format is read back by its own reader, and must give the total that `summary` gives."""

import gzip
import io
import json
import math
import os
import re
import shutil
import subprocess
from array import array
from collections import Counter, defaultdict
from typing import NamedTuple

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import kernlens
from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import SummaryOptions, summarize
from kernlens.model.calls import Calls
from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import ORIGIN_FIELDS, Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import KERNEL_FIELDS, Kernel
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.render.exports import EXPORTS, folded, parquet, perfetto, pprof

WRITERS = {"folded": folded, "parquet": parquet, "perfetto": perfetto, "pprof": pprof}
INPUTS = [
    "onednn/train.log",
    "cases/onednn2-timestamps-weight-reorders.log",
    "cases/onednn3-two-processes.log",
    "onednn/base_a.log onednn/base_b.log",
    "cases/ggml-vulkan-new.log",
    "cases/torch-profiler-table.log",
    "traces/torch_resnet.json",
    "traces/ort_minilm.json.gz",
    "perf/minilm_ggml_dwarf.txt.gz",
    "gprofng/cnn_lo.txt",
    "cachegrind/v3.19_sim.out",
    "cachegrind/callgrind.out",
]


class Slice(NamedTuple):
    track: str
    name: str
    start: int
    length: int
    own: int


def slices_in(data):
    """Decode with Perfetto's own classes, and pair events as its trace processor does."""
    tracks, names, clocks, running, found = {}, {}, Counter(), defaultdict(list), []
    for packet in Trace.FromString(data).packet:
        assert packet.trusted_packet_sequence_id == 1
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor.name
        if not packet.HasField("track_event"):
            continue
        event, now = packet.track_event, packet.timestamp
        assert now >= clocks[event.track_uuid]
        clocks[event.track_uuid] = now
        stack = running[event.track_uuid]
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append([names[event.name_iid], now, 0])
            continue
        name, start, children = stack.pop()
        length = now - start
        found.append(Slice(tracks[event.track_uuid], name, start, length, length - children))
        if stack:
            stack[-1][2] += length
    assert not any(running.values())
    return found


def tool(name, *args, data=None):
    path = shutil.which(
        name, path=f"{os.environ['PATH']}{os.pathsep}/usr/share/perl5/Devel/NYTProf"
    )
    if path is None:
        pytest.skip(f"needs {name}")
    done = subprocess.run([path, *map(str, args)], input=data, capture_output=True, check=True)
    assert not done.stderr
    return done.stdout.decode()


def run_pprof(data, folder, *args):
    (folder / "profile.pb.gz").write_bytes(data)
    return tool("go", "tool", "pprof", *args, folder / "profile.pb.gz")


def flame_total(data):
    svg = tool("flamegraph.pl", data=data)
    return int(re.search(r"<title>all \(([\d,]+) samples", svg)[1].replace(",", ""))


def total_in(target, data, profile, folder):
    """Return the main metric of a mean launch, as the format's reader sees it."""
    timed = profile.metric.unit == "ms"
    scale = 1e6 if timed else 1
    if target == "parquet":
        column = pl.read_parquet(data)["total_ms" if timed else profile.metric.name]
        return column.sum() / len(profile.runs)
    if target == "perfetto":
        return sum(found.own for found in slices_in(data)) / scale / len(profile.runs)
    if target == "folded":
        return flame_total(data) / scale
    top = run_pprof(data, folder, "-top", *["-unit=ns"] * timed)
    return int(re.search(r"of (\d+)(ns)? total", top)[1]) / scale


def export(target, profile, selection=None):
    out = io.BytesIO()
    notes = WRITERS[target].write(profile, selection or Selection(), out)
    return out.getvalue(), " ".join(notes)


def read(fixtures, names, target):
    paths = [str(fixtures / name) for name in names.split()]
    return load(paths, "run", Request(detail=EXPORTS[target].detail))


def profile_of(events):
    """Build a profile from (op, start in ms, duration in ms)."""
    launch, calls = Run(), Calls()
    for op, start, duration in events:
        kernel = Kernel(op, op, shape=op)
        if kernel not in calls.kernels:
            calls.kernels.append(kernel)
        calls.index.append(calls.kernels.index(kernel))
        calls.start_ms.append(start)
        calls.duration_ms.append(duration)
        launch.cost(EXEC_TIME, kernel).add_call(duration)
    launch.calls.append(calls)
    return Profile("run", "onednn", [EXEC_TIME], [launch])


@pytest.mark.parametrize("target", EXPORTS)
@pytest.mark.parametrize("names", INPUTS)
def test_total_equals_summarys(names, target, fixtures, tmp_path):
    profile = read(fixtures, names, target)
    expected = kernlens.summarize(profile).to_dict()["profiles"][0]["totals"][profile.metric.name]

    total = total_in(target, export(target, profile)[0], profile, tmp_path)

    assert total == (expected if isinstance(expected, int) else pytest.approx(expected, rel=1e-6))


@pytest.mark.parametrize("target", EXPORTS)
@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("onednn/train.log", "reorder"),
        ("traces/torch_resnet.json", "aten::conv2d"),
        ("perf/minilm_ggml_dwarf.txt.gz", "MUL_MAT"),
    ],
)
def test_selection_gives_summarys_total(name, op, target, fixtures, tmp_path):
    profile, selection = read(fixtures, name, target), Selection(ops=(op,))
    (expected,) = summarize([profile], SummaryOptions(selection=selection)).profiles

    total = total_in(target, export(target, profile, selection)[0], profile, tmp_path)

    assert total == pytest.approx(expected.totals[profile.metric], rel=1e-4)


@pytest.mark.parametrize("target", EXPORTS)
def test_odd_names_change_no_total(target, tmp_path):
    names = ["a;b", "two\nlines 7", "ends in 12", "\x1b[31m", "caf\udce9", "<b>&"]
    profile = profile_of((name, math.nan, 1.5) for name in names)

    assert total_in(target, export(target, profile)[0], profile, tmp_path) == 9


def test_folded_name_that_ends_in_a_number_is_not_a_second_value():
    profile = profile_of([("op", 0, 2)])
    profile.runs[0].stacks[("main", "worker 12")] = 2

    assert export("folded", profile)[0] == b"main;worker_12 2000000\n"


@pytest.mark.parametrize("target", ["folded", "perfetto", "pprof"])
@pytest.mark.parametrize("start", [0, math.nan])
def test_time_past_64_bits_is_refused(target, start):
    with pytest.raises(kernlens.KernlensError, match="too large"):
        export(target, profile_of([("op", start, 1e200)]))


@pytest.mark.parametrize("target", EXPORTS)
def test_negative_counts_are_kept_or_refused(target, tmp_path):
    (tmp_path / "diff").write_text(
        "cmd: x\nevents: Ir\nfl=a.c\nfn=f\n1 -500\nfn=g\n2 200\nsummary: -300\n"
    )
    profile = read(tmp_path, "diff", target)

    if target == "parquet":
        assert sorted(pl.read_parquet(export(target, profile)[0])["Ir"]) == [-500, 200]
    elif target == "pprof":
        assert re.search(r"-500 .* f\n", run_pprof(export(target, profile)[0], tmp_path, "-top"))
    else:
        with pytest.raises(kernlens.KernlensError, match="negative counts"):
            export(target, profile)


def test_calls_without_timestamps_are_laid_end_to_end():
    data, notes = export("perfetto", profile_of([("a", math.nan, 2), ("b", math.nan, 0.5)]))

    track = "Calls, laid end to end (the log has no timestamps)"
    assert [found[:4] for found in slices_in(data)] == [
        (track, "a a", 0, 2_000_000),
        (track, "b b", 2_000_000, 500_000),
    ]
    assert "no timestamps" in notes


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12), st.integers(0, 6)), min_size=1),
    st.booleans(),
)
def test_every_call_keeps_its_start_and_length_however_they_overlap(events, nest):
    profile = profile_of(events)
    (calls,) = profile.runs[0].calls
    calls.span_ms = array("d", calls.duration_ms) if nest else None
    origin = min(calls.start_ms)

    found = slices_in(export("perfetto", profile)[0])

    assert Counter((s.name[0], s.start / 1e6 + origin, s.length / 1e6) for s in found) == Counter(
        events
    )
    assert nest or all(s.own == s.length for s in found)


def test_pprof_has_every_event_and_the_source_lines(fixtures, tmp_path):
    profile = read(fixtures, "cachegrind/v3.19_sim.out", "pprof")
    misses = next(metric for metric in profile.metrics if metric.name == "D1mr")
    line, counts = max(profile.runs[0].lines.items(), key=lambda item: item[1][misses])

    top = run_pprof(export("pprof", profile)[0], tmp_path, "-top", "-lines", "-sample_index=D1mr")

    assert f"of {profile.total(misses)} total" in top
    assert re.search(rf"\n *{counts[misses]} .* {line.function.name} \S+:{line.number}\n", top)


def test_parquet_has_a_row_for_each_call(fixtures):
    table = pl.read_parquet(export("parquet", read(fixtures, "onednn/base_a.log", "parquet"))[0])

    assert table.height == table["calls"].sum() == 316
    assert table.schema["op"] == pl.String
    assert dict(table.group_by("op").agg(pl.sum("total_ms")).rows()) == pytest.approx(
        {"convolution": 365.574, "reorder": 52.396}, abs=1e-3
    )


def test_pandas_reads_every_field_and_unknowns_are_null():
    profile = profile_of([("a", math.nan, 2), ("b", 5, 1)])

    table = pd.read_parquet(io.BytesIO(export("parquet", profile)[0]))

    assert {*ORIGIN_FIELDS, *(field.name for field in KERNEL_FIELDS)} <= set(table)
    assert list(table["op"]) == ["a", "b"]
    assert list(table["start_ms"].isna()) == [True, False]
    assert table[["thread", "layer", "flops"]].isna().all(axis=None)


def test_an_interrupt_while_parquet_is_written_stays_an_interrupt(monkeypatch, capfd):
    calls_of = parquet._calls

    def interrupted(*args):
        yield from calls_of(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(parquet, "_calls", interrupted)

    with pytest.raises(KeyboardInterrupt):
        export("parquet", profile_of([("a", 0, 1)]))
    assert capfd.readouterr().err == ""


@pytest.fixture
def layered(tmp_path):
    """One kernel, called once by each of two layers."""
    script = tmp_path / "infer.py"
    script.write_text("x = first(x)\nx = second(x)\n")
    profile = profile_of([("mm", 0, 1), ("mm", 1, 3)])
    (run,) = profile.runs
    (calls,) = run.calls
    calls.origins = [Origin(f"net.{n}", "Linear", str(script), n, "aten::linear") for n in (1, 2)]
    calls.origin_index = array("i", [0, 1])
    for origin, ms in zip(calls.origins, calls.duration_ms, strict=True):
        run.cost_from(origin, calls.kernels[0]).add_call(ms)
    return profile


@pytest.mark.parametrize("singly", [True, False])
def test_parquet_says_who_asked(singly, layered):
    if not singly:
        layered.runs[0].calls.clear()

    table = pl.read_parquet(export("parquet", layered)[0])

    assert table.select(*ORIGIN_FIELDS, "total_ms").rows() == [
        ("net.1", "Linear", "infer.py:1", "aten::linear", 1),
        ("net.2", "Linear", "infer.py:2", "aten::linear", 3),
    ]


def test_a_call_without_an_origin_gets_only_what_all_its_kernels_calls_share(layered):
    layered.runs[0].calls[0].origin_index = None

    table = pl.read_parquet(export("parquet", layered)[0])

    assert table.select("layer", "host_op").rows() == [(None, "aten::linear")] * 2


def test_stacks_go_by_layer_and_line(layered, tmp_path):
    last = export("folded", layered)[0].decode().splitlines()[-1]
    listing = run_pprof(export("pprof", layered)[0], tmp_path, "-list=infer.py:2")

    assert re.fullmatch(r"\(model\);net;2;infer.py:2;aten::linear;mm;mm \[\w+\] 3000000", last)
    assert re.search(r"3ms +2:x = second\(x\)", listing)


def test_a_traces_device_kernels_go_by_layer_and_line(tmp_path):
    def event(category, name, start, length, pid=9, **args):
        where = {"pid": pid, "tid": 1, "ts": start, "dur": length}
        return {"ph": "X", "cat": category, "name": name, "args": args} | where

    events = [
        event("python_function", "infer.py(2): main", 0, 50),
        event("python_function", "nn.Module: Linear_0", 1, 40),
        event("cpu_op", "aten::mm", 2, 30),
        event("cuda_runtime", "cudaLaunchKernel", 3, 5, correlation=1),
        event("kernel", "gemm", 10, 100, 0, correlation=1, device=0, stream=1),
    ]
    (path := tmp_path / "t.json").write_text(
        json.dumps({"schemaVersion": 1, "traceEvents": events})
    )
    (device,) = load([str(path)], "t", Request(detail=EXPORTS["folded"].detail)).companions

    stack = export("folded", device)[0].decode()

    assert stack.startswith("(model);Linear_0;infer.py:2;aten::mm;gemm;")
    assert stack.endswith(" 100000\n")
    assert b"infer.py:2" in gzip.decompress(export("pprof", device)[0])


def test_perfetto_slices_say_who_asked(layered):
    names, values, found = {}, {}, []
    for packet in Trace.FromString(export("perfetto", layered)[0]).packet:
        names |= {entry.iid: entry.name for entry in packet.interned_data.debug_annotation_names}
        values |= {e.iid: e.str for e in packet.interned_data.debug_annotation_string_values}
        if notes := packet.track_event.debug_annotations:
            found.append({names[n.name_iid]: values[n.string_value_iid].decode() for n in notes})

    assert [(slice_["layer"], slice_["line"], slice_["host_op"]) for slice_ in found] == [
        ("net.1", "infer.py:1", "aten::linear"),
        ("net.2", "infer.py:2", "aten::linear"),
    ]
