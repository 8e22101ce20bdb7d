import json
import os
import shlex
import subprocess
import sys

import pytest
from replaying import AS_LOGGED, COPY, KINDS, OVERFLOW, RELU, START, executions

import kernlens
from kernlens.libraries import reproducing

HEADER = "onednn_verbose,v1,info,oneDNN v{} (commit 0)\nonednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1\n"
FAST = f"{START}convolution,jit:avx2,forward_inference,src:f32::blocked:aBcd8b::f0 wei:f32::blocked:ABcd8b8a::f0 bia:undef::undef::: dst:f32::blocked:aBcd8b::f0,,alg:convolution_direct,mb1_ic16oc16_ih12oh12kh3sh1dh0ph1_iw12ow12kw3sw1dw0pw1,0.02"
SLOW = FAST.replace("jit:avx2", "ref:any").replace("ABcd8b8a", "dcba").replace(",0.02", ",9")
STEADY = RELU.replace(",0.5", ",50")


def build_and_run(folder, prefix):
    subprocess.run(["make", "-s", f"DNNLROOT={prefix}", "CXXFLAGS=-O0"], cwd=folder, check=True)
    env = os.environ | {"OMP_NUM_THREADS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    return subprocess.run(["./repro"], cwd=folder, capture_output=True, text=True, env=env)


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "home" / "someone"
    folder.mkdir(parents=True)
    (folder / "old.log").write_text(HEADER.format("3.11.1") + f"{STEADY}\n{FAST}\n" * 3)
    (folder / "new.log").write_text(HEADER.format("3.12.1") + f"{STEADY}\n{SLOW}\n" * 3)
    return folder / "old.log", folder / "new.log"


def test_the_program_prints_each_kinds_line_again(prefix, run_kernlens, tmp_path):
    view = f"{START}reorder,jit:uni,undef,src:f32:0:blocked:aBcd8b:1600x200x40x8:f0 dst:f32::blocked:acdb::f0,,,2x16x5x5,1"
    log = KINDS.read_text() + f"{RELU}\n{view}\n{RELU}\n"
    assert run_kernlens("repro", "-", "--sequence", "-o", tmp_path, stdin=log).exit_code == 0

    ran = build_and_run(tmp_path, prefix)

    assert ran.returncode == 0, ran.stderr
    assert executions(ran.stdout) == executions(log)
    assert "time: median" in ran.stdout and "padding: intact" in ran.stdout
    assert subprocess.run([tmp_path / "repro", "gpu"], capture_output=True).returncode == 2


def test_the_program_and_the_report_show_a_real_overflow(prefix, run_kernlens, tmp_path):
    run = run_kernlens(
        "repro", OVERFLOW, "-o", tmp_path, "--lib", "3.12.1", "--check-bounds", *AS_LOGGED
    )

    ran = build_and_run(tmp_path, prefix)

    assert (run.exit_code, ran.returncode) == (1, 1)
    assert "write past the end of scratchpad" in (tmp_path / "report.md").read_text()
    assert "out-of-bounds write: scratchpad" in ran.stdout
    assert not (tmp_path / "private_fields.hpp").exists()
    assert len((tmp_path / "repro.cpp").read_text().splitlines()) < 90


def test_one_input_gives_its_costliest_kernel(run_kernlens, logs, tmp_path):
    run = run_kernlens("repro", logs[1], "-o", tmp_path / "bug")

    assert run.exit_code == 0
    assert {path.name: path for path in (tmp_path / "bug").iterdir()}.keys() == {
        "Makefile", "benchdnn.sh", "eltwise.txt", "harness.hpp", "report.md", "repro.cpp", "verbose.log",
    }  # fmt: skip
    assert (tmp_path / "bug" / "verbose.log").read_text() == f"{STEADY}\n"
    assert "Not confirmed" in (tmp_path / "bug" / "report.md").read_text()


def test_two_inputs_give_the_kernel_that_lost_most_and_replay_confirms_it(
    prefix, run_kernlens, logs, tmp_path
):
    run = run_kernlens("repro", *logs, "-o", tmp_path / "bug", "--lib", prefix, "--isa", "avx2")

    report = (tmp_path / "bug" / "report.md").read_text()
    assert run.exit_code == 0
    for words in (
        "450.0x",
        "Confirmed by replay",
        "| oneDNN | 3.11.1 | 3.12.1 |",
        "| threads | 1 | 1 |",
        FAST,
        SLOW,
    ):
        assert words in report
    everything = "".join(path.read_text() for path in (tmp_path / "bug").iterdir())
    for private in ("someone", str(tmp_path), str(prefix), "old.log"):
        assert private not in everything


def test_one_library_cannot_confirm_a_change_between_two(prefix, run_kernlens, logs, tmp_path):
    logs[1].write_text(HEADER.format("3.12.1") + FAST.replace(",0.02", ",9\n"))

    run = run_kernlens("repro", *logs, "-o", tmp_path / "bug", "--lib", "3.12.1", *AS_LOGGED)

    assert "needs a second --lib" in " ".join(run.stdout.split())


def test_the_batch_file_runs_from_the_folder(run_kernlens, tmp_path):
    if not (benchdnn := os.environ.get("BENCHDNN")):
        pytest.skip("needs $BENCHDNN")
    run_kernlens("repro", COPY, "-o", tmp_path)
    (command,) = [x for x in (tmp_path / "report.md").read_text().splitlines() if "--batch" in x]
    words = benchdnn, *shlex.split(command.replace("--mode=P", "--mode=R"))[1:]

    env = os.environ | {"ONEDNN_VERBOSE": "1"}
    ran = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert executions(ran.stdout)[-1:] == executions(COPY)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((RELU.replace(",,alg", ",attr-future:1,alg"),), "attr-future"),
        ((RELU, "--lib", "missing.so"), "no such file"),
        ((RELU, "--check-bounds"), "--lib"),
    ],
)
def test_a_refusal_leaves_no_folder(run_kernlens, tmp_path, arguments, words):
    run = run_kernlens("repro", *arguments, "-o", tmp_path / "bug")

    assert (run.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert words in run.stderr


def test_a_folder_is_replaced_only_by_force(run_kernlens, logs, tmp_path):
    folder = tmp_path / "bug"
    run_kernlens("repro", *logs, "-o", folder)

    assert run_kernlens("repro", COPY, "-o", folder).exit_code == 2
    forced = run_kernlens("repro", COPY, "-o", folder, "--force")
    assert forced.exit_code == 0
    assert "verbose-old.log, from before" in forced.stderr
    assert not (folder / "conv.txt").exists()
    assert (folder / "verbose.log").read_text() == f"{COPY}\n"


def test_the_program_carries_the_check_of_accuracy(prefix, faulty, run_kernlens, tmp_path):
    line = "benchdnn --matmul --attr-post-ops=sum+relu 5x12:12x7"
    run = run_kernlens(
        "repro", line, "-o", tmp_path, "--lib", prefix, "--check-accuracy", *AS_LOGGED
    )

    right = build_and_run(tmp_path, prefix)
    env = os.environ | {"LD_PRELOAD": str(faulty), "FAULT": "corrupt"}
    wrong = subprocess.run(["./repro"], cwd=tmp_path, capture_output=True, text=True, env=env)

    assert (run.exit_code, right.returncode, wrong.returncode) == (0, 0, 1)
    assert "accuracy: 0 of 35 values of dst are wrong" in right.stdout
    assert "wrong output: dst[0] is" in wrong.stdout and "1 of 35" in wrong.stdout


def test_a_reproducer_in_an_input_folder_is_no_input(run_kernlens, logs):
    folder = logs[0].parent
    before = run_kernlens("summary", folder, "--format", "json")

    assert run_kernlens("repro", folder, "-o", folder, "--force").exit_code == 0

    after = run_kernlens("summary", folder, "--format", "json")
    assert after.json["profiles"][0]["calls"] == before.json["profiles"][0]["calls"] == 12


def test_copied_commands_run_the_logged_kernel(prefix, tmp_path):
    header = HEADER.format("3.12.1") + "onednn_verbose,v1,info,cpu,isa:Intel SSE4.1\n"
    (tmp_path / "run.log").write_text(f"{header}{RELU.replace('avx2', 'sse41')}\n")
    profile = kernlens.load(tmp_path / "run.log")

    benchdnn, replay = reproducing.commands(*profile.pooled(), profile)

    words = sys.executable, "-m", *shlex.split(replay.text), "--format", "json"
    found = json.loads(subprocess.run(words, capture_output=True).stdout)
    assert found["rows"][0]["results"][0]["identical"]
    assert (found["libraries"][0]["version"], found["libraries"][0]["threads"]) == ("3.12.1", 1)
    assert benchdnn.text.startswith("ONEDNN_MAX_CPU_ISA=SSE41 OMP_NUM_THREADS=1 benchdnn --eltwise")
    assert benchdnn.text.endswith("# oneDNN 3.12.1")


def test_a_closed_pipe_changes_neither_the_folder_nor_the_failure(faulty, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    words = "repro", RELU, "-o", tmp_path, "--lib", faulty, "--check-accuracy", *AS_LOGGED
    command = [sys.executable, "-m", "kernlens", *map(str, words)]

    done = subprocess.run(
        command, stdout=writing, stderr=writing, env=os.environ | {"FAULT": "nan"}
    )

    os.close(writing)
    assert done.returncode == 1
    assert "is nan" in (tmp_path / "report.md").read_text()
