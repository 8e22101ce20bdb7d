import os
import shlex
import signal
import subprocess
import sys

import pytest
from made_up import conv_line, reorder_line

# It prints a log with the times that it is given, so that no result depends on the machine.
PROGRAM = f"""
echo "$1" >> order
[ "$2" = fail ] && [ "$(wc -l < order)" -gt 2 ] && echo "no more memory" >&2 && exit 3
[ "$2" = hang ] && [ "$(wc -l < order)" -gt 4 ] && echo hanging >&2 && sleep 600
[ "$2" = cut ] && echo "{reorder_line(1)[:-20]}..."
[ "$2" = slow ] && sleep 0.2
echo "{conv_line(500).strip()}"
echo "{reorder_line(1).strip()}"
echo WARM
for pass in 1 2 3; do
  echo "{conv_line("$1.0$(wc -l < order)").strip()}"
  echo "{reorder_line(1).strip()}"
done
"""


@pytest.fixture
def ab(run_kernlens, tmp_path):
    (tmp_path / "model.sh").write_text(PROGRAM)

    def run(old, new, *args):
        return run_kernlens("ab", f"sh model.sh {old}", f"sh model.sh {new}", *args, cwd=tmp_path)

    return run


def test_launches_interleave_and_the_recordings_compare_alike(ab, run_kernlens, tmp_path):
    run = ab(10, 20, "--launches", "4", "-d", "WARM", "-o", "runs", "--format", "json")
    again = run_kernlens("compare", "runs/old", "runs/new", "--format", "json", cwd=tmp_path)

    assert (tmp_path / "order").read_text().split() == "10 20 20 10 20 10 10 20".split()  # noqa: SIM905
    assert (run.json["verdict"], run.json["replicated"]) == ("worse", True)
    assert run.json["baseline"]["total"] == pytest.approx(33.135)
    assert "Round 4 of 4" in run.stderr
    assert again.json["rows"] == run.json["rows"]
    assert "already holds a recording" in ab(10, 20, "-o", "runs").stderr


def test_a_clear_result_stops_early_and_fails_the_gate(ab):
    run = ab(10, 20, "--warmup", "auto", "--fail-on", "10")

    assert run.exit_code == 1
    assert run.stdout.startswith("Baseline: old (4 launches). Candidate: new (4 launches).")
    for words in ("Stopped after 4 of 10 rounds", "Warm-up: cut the first pass", "Wall time:"):
        assert words in run.stdout


def test_wall_time_stands_beside_kernel_time(ab):
    run = ab(10, "10 slow", "--launches", "2", "--format", "json")

    assert run.json["wall"]["baseline"] > 0
    assert run.json["wall"]["candidate"] >= 200


def test_a_warning_names_the_command_once(ab):
    run = ab(10, "10 cut", "--launches", "3")

    (warning,) = [line for line in run.stderr.splitlines() if line.startswith("warning")]
    assert warning.startswith("warning: 1 damaged record left out: the new command line 1")


def test_the_same_program_gets_every_launch_and_passes(ab):
    run = ab(10, 10, "-d", "WARM", "--fail-on", "10", "--format", "json")

    assert (run.exit_code, run.json["verdict"]) == (0, "same")
    assert (run.json["candidate"]["launches"], run.json["detectable_change"]) == (10, 0.05)


def test_max_time_ends_it_after_whole_rounds(ab):
    result = ab(
        "10 slow", "10 slow", "--launches", "99", "--max-time", "3", "--format", "json"
    ).json

    assert 2 <= result["baseline"]["launches"] == result["candidate"]["launches"] < 9
    assert "--max-time" in result["notes"][0]


def test_a_failing_command_is_named_and_what_it_recorded_is_kept(ab, tmp_path):
    run = ab(10, "10 fail", "-o", "runs", "--fail-on", "5")

    assert (run.exit_code, run.stdout) == (2, "")
    assert "The new command, launch 2: sh exited with status 3" in run.stderr
    assert (tmp_path / "runs/new/run.json").exists()


def test_a_mistake_is_reported_after_one_round(ab, tmp_path):
    run = ab(10, 10, "--op", "pooling")

    assert run.exit_code == 2
    assert len((tmp_path / "order").read_text().split()) == 2


@pytest.mark.usefixtures("ab")
def test_ctrl_c_reports_the_whole_rounds_and_passes_no_gate(tmp_path):
    (tmp_path / "scratch").mkdir()
    words = shlex.split("-m kernlens ab 'sh model.sh 10 hang' 'sh model.sh 20 hang' --fail-on 5")
    with subprocess.Popen(
        [sys.executable, *words],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        next(line for line in child.stderr if "hanging" in line)
        child.send_signal(signal.SIGINT)
        printed, _ = child.communicate(timeout=60)

    assert child.returncode == 130
    assert "Interrupted after 2 rounds" in printed
    assert "Gate" not in printed
    assert not list((tmp_path / "scratch").iterdir())
