"""`ab` by turns, on real programs. Planted faults are large, so that no load can hide them."""

import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

QUICK = ("--launches", "2", "--steps", "12")


@pytest.fixture
def ab(run_kernlens, tmp_path):
    def run(old, new, *flags, tool="auto"):
        return run_kernlens("ab", "--with", tool, old, new, *flags, cwd=tmp_path)

    return run


def test_sides_alternate_and_the_waiting_one_is_stopped(ab, session, tmp_path, all_gone):
    command = session("sleep=30 ticks=1 log=log")

    run = ab(command, command, "--launches", "2", "--steps", "20", "--format", "json")

    assert run.json["method"] == "turns"
    lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    turns = [
        (pid, [what for _, what in of]) for pid, of in itertools.groupby(lines, lambda x: x[0])
    ]
    assert len({pid for pid, _ in turns}) == 4
    assert len(turns) >= 10
    # Were the waiting side's thread to run, the log would change sides at nearly every tick.
    assert sum(what == "tick" for _, what in lines) > 3 * len(turns)
    assert len(turns) < 100
    assert all_gone(tmp_path / "log")


def test_a_sleep_stops_it_early_fails_the_gate_and_is_kept(ab, session, run_kernlens, tmp_path):
    flags = ("--steps", "12", "--fail-on", "5", "-o", "runs", "--format", "json")

    run = ab(session("sleep=2"), session("sleep=40"), *flags)
    again = run_kernlens("compare", "runs/old", "runs/new", "--format", "json", cwd=tmp_path)

    assert (run.exit_code, run.json["verdict"]) == (1, "worse")
    assert run.json["baseline"]["launches"] < 13
    assert run.json["candidate"]["total"] == pytest.approx(42, rel=0.25)
    assert run.json["blame"]["op"] == "(outside the model)"
    assert "So far" in run.stderr
    for name in ("method", "total_ratio", "interval"):
        assert again.json[name] == run.json[name]


def test_a_stall_in_every_tenth_step_is_in_the_total_and_the_tail(
    ab, session, run_kernlens, tmp_path
):
    flags = ("--launches", "2", "--steps", "60", "--by", "op", "-o", "runs", "--format", "json")

    run = ab(session("sleep=2"), session("sleep=2 stall=100"), *flags)

    assert run.json["total_ratio"] > 2
    assert run.json["rows"][0]["op"] == "(slow steps)"
    for launch in json.loads((tmp_path / "runs/new/run.json").read_text())["launches"]:
        times = launch["details"]["turns"]
        assert times["median_ms"] < 20 < times["p95_ms"]
    words = ("summary", tmp_path / "runs/new")
    kept = run_kernlens(*words, "--format", "json").json["profiles"][0]
    for whole in (kept["steps"]["mean_ms"], run.json["candidate"]["total"]):
        assert sum(row["total_ms"] for row in kept["rows"]) == pytest.approx(whole)
    assert "\nMean of " in run_kernlens(*words).stdout


def test_pytorch_names_the_layer_in_a_script_that_ends_by_itself(ab, module):
    run = ab(module(), module("repeat"), "--launches", "2", "--format", "json", tool="torch")

    assert run.json["total_ratio"] > 1.5
    assert (run.json["blame"]["layer"], run.json["blame"]["op"]) == ("", "aten::sin")
    assert run.json["blame"]["line"].startswith("module.py:")


@pytest.mark.parametrize("allocator", ["", "MALLOC_ARENA_MAX=2 "])
def test_faults_that_come_and_go_steady_the_heaps_unless_the_allocator_is_set(
    ab, session, allocator
):
    sides = allocator + session("sleep=3"), session("sleep=3 faults=2")

    run = ab(*sides, "--launches", "2", "--steps", "30", "--format", "json")

    assert any("keep the memory" in note for note in run.json["notes"]) == (not allocator)


def test_threads_that_are_short_of_cores_are_pointed_out(ab, session):
    one_core = f"taskset -c {min(os.sched_getaffinity(0))} {session('batch=16384 threads=4')}"

    run = ab(one_core, one_core, *QUICK)

    assert run.stderr.count("threads are short of cores") == 1


def test_fewer_steps_and_other_shapes_are_said(ab, session):
    run = ab(session("sleep=1"), session("sleep=1 steps=14 batch=4"), "--launches", "2")

    text = " ".join(run.stdout.split())
    assert "the new command ends after about 14" in text
    assert "f32[8x64]" in text and "f32[4x64]" in text


def test_a_crash_is_named_and_ends_the_other_side(ab, session, tmp_path, all_gone):
    run = ab(session("log=log"), session("crash=9 log=log"), *QUICK)

    assert (run.exit_code, run.stdout) == (2, "")
    assert "error: The new command, launch 1:" in run.stderr
    assert "RuntimeError: out of luck" in run.stderr.partition("error: ")[2]
    assert all_gone(tmp_path / "log")


def test_a_hang_is_ended(ab, session, tmp_path, all_gone):
    run = ab(session("hang=7 log=log"), session("log=log"), *QUICK, "--timeout", "8")

    assert run.exit_code == 2
    assert "The old command, launch 1: It was held up at step" in run.stderr
    assert all_gone(tmp_path / "log")


@pytest.mark.parametrize(("flags", "steps"), [((), 3), (("--no-turns",), 30)])
def test_whole_launches_when_asked_or_when_steps_are_too_few(ab, session, flags, steps):
    command = session(f"steps={steps}")

    run = ab(command, command, "--launches", "2", "--format", "json", *flags)

    assert (run.json["method"], run.json["baseline"]["launches"]) == ("launches", 2)
    assert any("too few steps" in note for note in run.json["notes"]) == (not flags)


def test_a_program_without_steps_falls_back_to_its_log(ab, fixtures):
    command = shlex.join(["cat", str(fixtures.parents[1] / "examples/resnet-old.log")])

    run = ab(command, command, "--launches", "2", "--format", "json")

    assert (run.json["method"], run.json["total_ratio"]) == ("launches", 1)
    assert "the old command has no steps" in run.json["notes"][0]


def started(tmp_path, *words):
    command = [sys.executable, "-m", "kernlens", "ab", "--with", "ort", *words]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True)


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_prints_the_whole_pairs(session, tmp_path, all_gone, run_kernlens):
    command = session("sleep=5 log=log")
    with started(tmp_path, command, command, "--steps", "12", "--launches", "99", "-o", "r") as ab:
        next(line for line in ab.stderr if line.startswith("Round 2"))
        ab.send_signal(signal.SIGINT)
        stdout, _ = ab.communicate(timeout=60)

    assert ab.returncode == 130
    assert "Interrupted after" in stdout
    assert all_gone(tmp_path / "log")
    kept = run_kernlens("compare", "r/old", "r/new", "--format", "json", cwd=tmp_path)
    assert kept.json["method"] == "turns"


@pytest.mark.parametrize("prefix", ["", "setsid --wait "], ids=["plain", "own session"])
def test_nothing_outlives_a_killed_kernlens(session, tmp_path, all_gone, prefix):
    command, log = prefix + session("sleep=5 log=log"), tmp_path / "log"
    with started(tmp_path, command, command, "--steps", "100000") as ab:
        while not log.exists() or log.read_text().count(" 20\n") < 2:
            assert ab.poll() is None
            time.sleep(0.05)
        ab.kill()

    assert all_gone(log)


def test_a_closed_pipe_changes_neither_the_work_nor_the_status(session, tmp_path):
    flags = ("--steps", "12", "--fail-on", "5", "-o", "runs")
    with started(tmp_path, session("sleep=1"), session("sleep=30"), *flags) as ab:
        ab.stdout.close()
        ab.stderr.close()

    assert ab.returncode == 1
    assert len(json.loads((tmp_path / "runs/new/run.json").read_text())["launches"]) >= 3


def test_two_models_take_turns_and_their_outputs_are_compared(model, run_kernlens):
    old, new = model(), model(repeats=40, output="renamed")
    flags = ("--shape", "x=256x64", "--launches", 2, "--iterations", 20, "--depth", 1)

    run = run_kernlens("onnx", old, new, *flags, "--format", "json")

    assert run.json["method"] == "turns"
    assert run.json["total_ratio"] > 2
    assert (run.json["blame"]["layer"], run.json["blame"]["line"]) == ("/sine", None)
    (output,) = run.json["output_differences"]
    assert (output["name"], output["candidate"]) == ("y", "float32[256x64]")
    assert 0.5 < output["max_error"] < 1


def test_one_model_at_two_levels(model, run_kernlens):
    levels = ("--optimization", "off", "--optimization", "all")

    run = run_kernlens(
        "onnx", model(folded=4), *levels, "--shape", "batch=8", "--launches", 2, "--iterations", 10
    )

    assert "The outputs are identical." in run.stdout
    assert "MatMul" in run.stdout


def test_one_model_takes_launches_a_level_and_a_provider(model, run_kernlens, tmp_path):
    words = ("onnx", model(folded=2), "--shape", "batch=8", "--iterations", 3, "--format", "json")

    run = run_kernlens(*words, "--launches", 2, "--optimization", "off", "--provider", "CPU")
    unknown = run_kernlens(*words, "--provider", "abacus")

    (profile,) = run.json["profiles"]
    assert profile["launches"] == 2
    assert {row["op"]: row["calls"] for row in profile["rows"]}["MatMul"] == 9
    assert unknown.exit_code == 2
    assert "It has no provider abacus. Choose one of:" in unknown.stderr
