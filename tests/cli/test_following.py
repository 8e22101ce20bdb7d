"""A result ends with the commands to run next, and those work."""

import shutil

import pytest


@pytest.mark.parametrize(
    ("command", "offered"),
    [
        (["summary", "my run.log", "-d", "END OF WARMUP"], ["summary", "report"]),
        (["summary", "-f", "new:my run.log", "-f", "old:base_a.log"], ["compare", "report"]),
        (["summary", "sim.out"], ["annotate", "report"]),
        (["stat", "--", "-dash.log"], ["report"]),
    ],
)
def test_the_next_commands_work(command, offered, run_kernlens, fixtures, tmp_path):
    shutil.copy(fixtures.parents[1] / "examples/resnet-old.log", tmp_path / "my run.log")
    shutil.copy(fixtures / "onednn/base_a.log", tmp_path)
    shutil.copy(fixtures / "onednn/base_a.log", tmp_path / "-dash.log")
    shutil.copy(next(fixtures.rglob("v3.19_sim.out")), tmp_path / "sim.out")

    following = run_kernlens(*command, cwd=tmp_path).following

    assert [words[0] for words in following] == offered
    for words in following:
        result = run_kernlens(*words, cwd=tmp_path)
        assert result.exit_code == 0, result.stderr


def test_the_next_command_reads_the_input_in_the_same_way(run_kernlens, fixtures):
    log = fixtures.parents[1] / "examples/resnet-old.log"

    words = run_kernlens("summary", log, "-d", "END OF WARMUP").following[0]

    assert run_kernlens(*words, "--format", "json").json["profiles"][0]["calls"] == 237


def test_a_pipe_is_not_offered_again(run_kernlens, fixtures):
    result = run_kernlens("summary", stdin=(fixtures / "onednn/base_a.log").read_bytes())

    assert result.exit_code == 0
    assert result.following == []
