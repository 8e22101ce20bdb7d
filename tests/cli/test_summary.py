import csv
import io
import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

MARKER = "### END OF WARMUP ###"
NEW_AND_OLD = "-f new:onednn/sse41.log -f old:onednn/base_a.log"


@pytest.mark.parametrize(
    ("case", "command"),
    [
        ("summary_training", "summary onednn/train.log"),
        ("summary_side_by_side", f"summary {NEW_AND_OLD} --op convolution"),
        ("summary_by_kernel", "summary onednn/nocache.log --by kernel --top 3"),
        ("summary_by_impl_and_shape", f"summary {NEW_AND_OLD} --by impl,shape --top 2"),
        ("summary_partitions", "summary cases/onednn3-graph-wraps-primitives.log"),
        ("summary_damaged", "summary cases/onednn3-elided-truncated.log --format markdown"),
        ("stat_top", "stat onednn/base_a.log --top 3"),
    ],
)
def test_output_matches_golden(case, command, run_kernlens, golden, fixtures):
    result = run_kernlens(*command.split(), cwd=fixtures)

    assert result.exit_code == 0
    golden(f"{case}.txt", result.stderr + result.stdout)
    assert "markdown" in command or max(map(len, result.answer.splitlines())) <= 80


def test_json_has_the_promised_fields(run_kernlens, fixtures):
    log = (fixtures / "onednn/nocache.log").read_bytes()

    result = run_kernlens("summary", "--delimiter", MARKER, "--format", "json", stdin=log).json

    (profile,) = result["profiles"]
    assert result["schema"] == 1
    assert (profile["label"], profile["format"], profile["calls"]) == ("stdin", "onednn", 158)
    assert profile["totals"] == pytest.approx({"exec_ms": 216.515, "create_ms": 11.799}, abs=1e-3)
    assert (profile["total_ms"], profile["damaged_lines"]) == (profile["totals"]["exec_ms"], 0)
    assert [
        (r["op"], r["prop_kind"], r["calls"], round(r["total_ms"], 3)) for r in profile["rows"]
    ] == [
        ("convolution", "forward_training", 40, 197.968),
        ("reorder", "undef", 118, 18.548),
    ]


def test_stat_gives_each_kernel_s_spread_in_order_of_first_appearance(run_kernlens):
    line = "dnnl_verbose,exec,cpu,reorder,jit:uni,undef,src_f32::blocked:ab:f0 dst_f32::blocked:ba:f0,,,{},{}\n"
    log = "".join(line.format(*call) for call in [("2x2", 1), ("9x9", 50), ("2x2", 3), ("2x2", 2)])

    rows = csv.DictReader(io.StringIO(run_kernlens("stat", "--format", "csv", stdin=log).stdout))

    assert [
        [row[n] for n in ("shape", "calls", "avg_ms", "min_ms", "max_ms", "rsd")] for row in rows
    ] == [
        ["2x2", "3", "2.0", "1.0", "3.0", "0.5"],
        ["9x9", "1", "50.0", "50.0", "50.0", ""],
    ]


def test_an_id_selects_its_kernel_in_another_run(run_kernlens, fixtures):
    def rows(*args):
        return run_kernlens("summary", "--by=kernel", "--format=json", *args, cwd=fixtures).json[
            "profiles"
        ][0]["rows"]

    top = rows("onednn/base_a.log")[0]

    assert [row["shape"] for row in rows("onednn/base_b.log", "--kernel", top["id"])] == [
        top["shape"]
    ]


def test_labels_and_awkward_paths(run_kernlens, fixtures, tmp_path):
    for name in ("é 10:30.log", "a/run.log", "b/run.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(fixtures / "onednn/base_a.log", tmp_path / name)
    inputs = [
        "a/run.log",
        "b/run.log",
        "-f",
        "é 10:30.log",
        "-f",
        "x:é 10:30.log",
        "-f",
        "x:a/run.log",
    ]

    profiles = run_kernlens("summary", *inputs, "--format=json", cwd=tmp_path).json["profiles"]

    assert [(p["label"], p["launches"], p["calls"]) for p in profiles] == [
        ("a/run.log", 1, 316),
        ("b/run.log", 1, 316),
        ("é 10:30.log", 1, 316),
        ("x", 2, 316),
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("summary onednn/base_a.log --op pooling", "Its ops: convolution, reorder."),
        ("summary onednn/base_a.log --by colour", "Can't group by 'colour'."),
        ("summary onednn/base_a.log --match (", "is not a regular expression"),
        ("summary onednn/base_a.log --sort D1mr", "has no metric D1mr"),
        ("summary - -", "can be read only once"),
        ("summary", "standard input: it is empty"),
        ("summary workloads/cnn.c", "workloads/cnn.c: none of its"),
        ("stat perf/cnn.txt", "is a sampled profile, so it has no calls"),
    ],
)
def test_what_can_t_be_done_gets_one_message_and_exit_2(command, message, run_kernlens, fixtures):
    result = run_kernlens(*command.split(), cwd=fixtures)

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_ctrl_c_on_a_pipe_prints_what_was_read_so_far(fixtures):
    command = [sys.executable, "-m", "kernlens", "summary", "--format", "json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    log = (fixtures / "onednn/base_a.log").read_bytes()
    with subprocess.Popen(command, **pipes) as child:
        # More than a pipe holds, so that the first copies have been read when the write returns.
        child.stdin.write(log * 40 + log[:1000])
        child.stdin.flush()
        time.sleep(0.2)
        child.send_signal(signal.SIGINT)
        stdout, stderr = child.stdout.read(), child.stderr.read()

    (profile,) = json.loads(stdout)["profiles"]
    assert child.returncode == 0
    assert 316 * 20 < profile["calls"] <= 316 * 40 + 1
    assert profile["damaged_lines"] == 0
    assert b"interrupted, so this is only what was read so far" in stderr
