"""The compiled scanner changes nothing but the speed."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fuzz import sanitized
from gpu_traces import Trace
from hypothesis import given, settings
from hypothesis import strategies as st

from kernlens import KernlensError
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.readers.traces import events

PARTS = [*'"\\{}[],: \n\t\0-.e0é', "null", "true", "1e999", "-5", "\\u00e9", "\\ud800", '"ts": 1,']
PARTS += ['"args": {},', '"ph": "B",', '"name": "x",', '"correlation": "2",', "9" * 30]
SCAN_AT_RANDOM = f"""
import random, sys, fuzz
fuzz.use_sanitized()
from kernlens.readers.traces._scanner import scan
names, draw = ((b"Input Dims", b"grid"), (b"correlation",), "sf"), random.Random(0)
text = sys.stdin.buffer.read().partition(b'"traceEvents": [')[2]
for _ in range(3000):
    at = draw.randrange(len(text))
    scan(text[:at], *names)
    scan(text[:at] + draw.choice({PARTS!a}).encode() + text[at + draw.randrange(3) :], *names)
many = b"".join(b'{{"ph":"X","ts":0,"dur":0,"pid":%d}},' % (n % 3000) for n in range(6000))
assert scan(many, *names)[2].count(b"pid") == 3000
assert scan(b'{{"ph":"X","ts":0,"dur":0}},' * 999, *names)[1] == 999
assert scan(b'{{"a":' + b"[" * 100000, *names)[0] == 0
assert "libasan" in open("/proc/self/maps").read()
"""


def small_trace():
    trace = Trace().frame("nn.Module: Net_0", 0, 900.5).add("odd", "thing", 1, 1)
    for step in range(4):
        dims = [[2, 3], [3, 4 + step % 2]]
        trace.op("aten::mm", 100.125 * step, 50, Input_Dims=dims, Sequence_number=step)
        trace.kernel("gemm", 100 * step + 30, 20.001, at=100 * step + 5, grid=[1, 2, 3])
        trace.events.append({"ph": "s", "id": step, "ts": 1.5e12, "bp": [True, None, {}]})
    return json.dumps(trace.header | {"traceEvents": trace.events}, indent=0)


def outcome(path):
    try:
        profile = load([str(path)], "trace", Request("torch-trace", detail=Detail.ALL))
    except KernlensError as error:
        return str(error)
    runs = [part.runs[0] for part in (profile, *profile.companions)]
    return [(run.origins, run.calls, run.devices) for run in runs], profile.warnings, profile.losses


def both(path):
    with patch.object(events, "_compiled_scan", return_value=None):
        plain = outcome(path)
    return outcome(path), plain


def test_it_is_compiled_here_and_takes_a_real_trace(fixtures):
    from kernlens.readers.traces._scanner import scan

    path = fixtures / "traces/torch_resnet.json"
    listed = path.read_bytes().partition(b'"traceEvents": [')[2]

    _, count, _, _ = scan(listed, (), (), "Mi")

    assert count == len(json.loads(path.read_bytes())["traceEvents"]) - 1  # no comma after the last
    compiled, plain = both(path)
    assert compiled == plain


@settings(max_examples=120)
@given(st.floats(0, 1), st.integers(0, 3), st.sampled_from(PARTS))
def test_both_paths_agree_on_a_damaged_trace(tmp_path, place, removed, part):
    text = small_trace()
    at = int(place * len(text))
    (path := tmp_path / "trace.json").write_text(text[:at] + part + text[at + removed :], "utf-8")

    compiled, plain = both(path)

    assert compiled == plain


@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,6})?(e-?0)?", fullmatch=True)))
def test_numbers_are_rounded_as_python_rounds_them(numbers):
    from kernlens.readers.traces._scanner import scan

    text = "".join(f'{{"ph": "X", "dur": 1, "ts": {number}}},' for number in numbers)

    table = np.frombuffer(scan(text.encode(), (), (), "")[3]).reshape(-1, 3)

    assert table[:, 1].tolist() == list(map(float, numbers))


def test_it_is_clean_under_sanitizers(tmp_path):
    subprocess.run(
        [sys.executable, "-c", SCAN_AT_RANDOM],
        input=small_trace().encode(),
        env=sanitized(tmp_path),
        cwd=Path(__file__).parents[2],
        check=True,
    )
