"""`--fail-on`, as CI meets it: by its outcome and its exit status."""

import shlex
import subprocess
import sys

import pytest
from made_up import conv_line, kernel, timed

from kernlens.analysis.compare.build import CompareOptions, compare

KERNLENS = shlex.join([sys.executable, "-m", "kernlens"])
A, B = kernel("a"), kernel("b")


def log(ms=1, passes=10):
    return "".join(conv_line(ms, channels) for channels in (8, 16, 32, 64)) * passes


@pytest.fixture
def gate(run_kernlens, tmp_path):
    def run(old, new, *flags):
        (tmp_path / "old").write_text(old)
        (tmp_path / "new").write_text(new)
        return run_kernlens("compare", "old", "new", "--fail-on", "10", *flags, cwd=tmp_path)

    return run


def outcome(old, new, **facts):
    """Each side is the ms of its one kernel in each launch."""
    sides = [timed(s, *({A: [ms]} for ms in times)) for s, times in (("old", old), ("new", new))]
    for name, values in facts.items():
        for side, each in zip(sides, values, strict=True):
            for run, value in zip(side.runs, each, strict=True):
                setattr(run, name, value)
    return compare(*sides, CompareOptions(fail_on=10)).gate


def test_three_times_the_calls_is_unproven_and_says_why(gate):
    run = gate(log(), log(passes=30), "--format", "json")

    assert (run.exit_code, run.json["gate"]["outcome"]) == (0, "unproven")
    assert "a longer run can't be told from more work in each step" in run.stderr
    assert "the ratio is 3.00x" in run.json["notes"][0]
    strict = gate(log(), log(passes=30), "--strict")
    assert strict.exit_code == 1
    assert "Gate unproven" in strict.stdout


def test_identical_logs_pass_even_when_strict(gate):
    run = gate(log(), log(), "--strict", "--format", "json")

    assert (run.exit_code, run.json["gate"]["outcome"]) == (0, "pass")


def test_a_log_cut_in_the_middle_of_a_record_is_refused(gate):
    run = gate(log(), log(3)[: len(conv_line(3)) * 3 + 90])

    assert (run.exit_code, run.stdout) == (2, "")
    assert "new was cut short" in run.stderr


def test_a_log_that_was_cut_short_is_never_better():
    old, new = timed("old", {A: [9]}), timed("new", {A: [1]})
    new.incomplete = True

    assert (compare(old, new).verdict, compare(new, old).verdict) == ("inconclusive",) * 2


@pytest.mark.parametrize("new", [{A: [3]}, {A: [3] * 2, B: [3]}])
def test_a_log_cut_between_two_lines_is_unproven(new):
    old = timed("old", {A: [1] * 10, B: [1] * 10})

    found = compare(old, timed("new", new), CompareOptions(fail_on=10)).gate

    assert (found.outcome, found.doubts[0].kind) == ("unproven", "fewer-calls")


def test_damaged_records_count_where_they_could_hold_the_loss():
    old, new = timed("old", {A: [1] * 100}), timed("new", {A: [1] * 100})

    for lost, expected in ((1, "pass"), (20, "unproven")):
        new.losses.count = lost
        assert compare(old, new, CompareOptions(fail_on=10)).gate.outcome == expected


def test_two_launches_fail_when_the_whole_interval_is_over_the_limit():
    old, new = timed("old", {A: [10]}, {A: [10.1]}), timed("new", {A: [43]}, {A: [47]})

    comparison = compare(old, new, CompareOptions(fail_on=10))

    assert (comparison.verdict, comparison.gate.outcome) == ("inconclusive", "fail")


def test_ab_with_two_launches_fails_on_a_large_loss(run_kernlens, tmp_path):
    line = conv_line("$1$(wc -l < launches)").strip()
    (tmp_path / "model.sh").write_text(f'echo >> launches; echo "{line}"')
    commands = "sh model.sh 10.", "sh model.sh 45."

    run = run_kernlens("ab", *commands, "--launches", "2", "--fail-on", "10", cwd=tmp_path)

    assert run.exit_code == 1
    assert "Gate failed: the total" in run.stdout


def test_a_closed_pipe_does_not_cut_a_recording_short(tmp_path):
    (tmp_path / "model.sh").write_text(f"echo >> launches; echo hello; echo '{conv_line(1)}'")
    command = f"{KERNLENS} record --launches 3 -o run -- sh model.sh 2>&1 | head -1"

    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], cwd=tmp_path, capture_output=True
    )

    assert (done.returncode, (tmp_path / "launches").read_text()) == (0, "\n" * 3)


def test_noise_that_could_hide_the_loss_is_unproven():
    assert outcome([10, 13, 9], [11, 9, 14]).outcome == "unproven"
    assert outcome([10, 10.1, 9.9], [10.2, 10.1, 10]).outcome == "pass"


@pytest.mark.parametrize(
    ("wall", "expected"),
    [
        (([100, 101, 99], [169, 170, 168]), "fail"),
        (([100, 104, 96], [112, 116, 108]), "unproven"),
        (([100, 130, 90], [120, 95, 110]), "pass"),
        (([100], [169]), "unproven"),
        (([100, 120], [150, 220]), "unproven"),
    ],
)
def test_wall_time_counts_when_the_kernels_are_the_same(wall, expected):
    kernels = [10, 10.01, 9.99][: len(wall[0])]

    assert outcome(kernels, kernels, wall_ms=wall).outcome == expected


@pytest.mark.parametrize(
    ("ms", "redirect", "status"),
    [(3, "2>&1 | true", 1), (3, ">&- 2>&-", 1), (1, "2>/dev/full", 0), (1, "2>&1 | true", 0)],
)
def test_where_the_output_goes_does_not_change_the_status(tmp_path, ms, redirect, status):
    (tmp_path / "old").write_text(log())
    (tmp_path / "new").write_text(log(ms))
    command = f"set -o pipefail; {KERNLENS} compare old new --fail-on 10 {redirect}"

    done = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True)

    assert done.returncode == status


def test_strict_needs_a_gate(run_kernlens):
    run = run_kernlens("compare", "old", "new", "--strict")

    assert run.exit_code == 2
    assert "--fail-on PERCENT" in run.stderr
