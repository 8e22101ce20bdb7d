"""Limits and faults, across the commands."""

import gzip
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from kernlens.cli.main import cli

KERNLENS = [sys.executable, "-m", "kernlens"]
COMMANDS = cli.list_commands(click.Context(cli))
REORDER = "dnnl_verbose,exec,cpu,reorder,jit:uni,undef,src_f32::blocked:ab:f0 dst_f32::blocked:ba:f0,,,{}x8,1\n"


def capped(*args, **limits):
    """Run kernlens under resource limits, named as in `resource` less the prefix."""

    def cap():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    # -B: a cap on file sizes would leave bytecode files cut short.
    return subprocess.run(
        [sys.executable, "-B", *KERNLENS[1:], *args], capture_output=True, text=True, preexec_fn=cap
    )


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"onednn_verbose,exec,",
        b'{"traceEvents": [{"ph": "X", "name": "',
        b"events: Ir\nfl=a.c\nfn=",
    ],
)
def test_a_gzip_file_with_one_line_of_2_gb_is_refused_in_little_time_and_memory(start, tmp_path):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"a" * (8 << 20)) * 256)

    done = capped("summary", path, DATA=600 << 20, CPU=20)

    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {path}: ")
    assert "MiB" in done.stderr


def test_json_nested_without_end_is_refused(tmp_path):
    path = tmp_path / "deep.json"
    path.write_text(
        '{"traceEvents": [{"ph": "X", "ts": 0, "dur": 1, "name": "a", "args": ' + '{"a":' * 10**6
    )

    done = capped("summary", path, DATA=600 << 20, CPU=20)

    assert (done.returncode, done.stdout) == (2, "")
    assert "nest" in done.stderr


@pytest.mark.parametrize("command", ["stat", "benchdnn", "stat --format=json"])
def test_a_closed_pipe_is_a_clean_stop(command, tmp_path):
    (tmp_path / "run.log").write_text("".join(map(REORDER.format, range(1, 3000))))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen([*KERNLENS, *command.split(), tmp_path / "run.log"], **pipes) as child:
        assert child.stdout.read(10)
        child.stdout.close()
        assert child.stderr.read() == b""

    assert child.returncode == 0


def with_closed_pipe(*args):
    """Run as in `2>&1 | true`, but with the reader surely gone."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*KERNLENS, *args], stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize(("candidate", "status"), [("sse41", 1), ("base_a", 0), ("missing", 2)])
def test_a_closed_pipe_leaves_the_exit_status_alone(candidate, status, fixtures):
    logs = fixtures / "onednn/base_a.log", fixtures / f"onednn/{candidate}.log"

    assert with_closed_pipe("compare", *logs, "--fail-on=10") == status


def test_a_closed_pipe_does_not_stop_the_launches(fixtures, tmp_path):
    program = "cat", fixtures / "onednn/base_a.log"

    assert with_closed_pipe("record", "-o", tmp_path, "--launches=3", "--", *program) == 0
    assert len(json.loads((tmp_path / "run.json").read_text())["launches"]) == 3


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_standard_error_that_takes_nothing_changes_nothing(redirection, fixtures):
    log = fixtures / "onednn/base_a.log"
    words = shlex.join([*KERNLENS, "compare", str(log), str(log), "--fail-on=10", "--format=json"])

    done = subprocess.run(f"{words} {redirection}", shell=True, stdout=subprocess.PIPE)

    assert (done.returncode, json.loads(done.stdout)["total_ratio"]) == (0, 1)


def test_a_full_disk_under_standard_output_is_one_message(fixtures):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [*KERNLENS, "summary", fixtures / "onednn/base_a.log"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)

    assert (done.returncode, done.stderr) == (2, "error: No space left on device.\n")


@pytest.mark.parametrize(
    "command", ["report", "export --to parquet", "export --to perfetto", "repro", "benchdnn"]
)
def test_a_write_that_fails_leaves_nothing_half_written(command, fixtures, tmp_path):
    flag = "--batch" if command == "benchdnn" else "-o"

    done = capped(
        *command.split(), fixtures / "onednn/train.log", flag, tmp_path / "out", FSIZE=500
    )

    assert done.returncode == 2
    assert "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_terminal_that_is_not_utf_8_gets_plain_bars(encoding, run_kernlens, fixtures):
    result = run_kernlens(
        "summary", "-f", f"模型:{fixtures}/onednn/base_a.log", env={"PYTHONIOENCODING": encoding}
    )

    assert result.exit_code == 0
    assert result.stdout.isascii()
    assert "####" in result.stdout


def test_a_file_name_that_is_not_utf_8_and_holds_an_escape_code(run_kernlens, fixtures, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9 \x1b[31m[red].log")
    shutil.copy(fixtures / "onednn/base_a.log", path)

    for output_format in ("table", "json", "csv", "markdown"):
        result = run_kernlens("summary", path, "--format", output_format)

        assert result.exit_code == 0
        assert "\x1b" not in result.stdout
        assert "[red" in result.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_and_fits_80_columns(command, run_kernlens):
    text = run_kernlens(command, "--help").stdout

    assert f"kernlens {command}" in text.partition("Example:")[2]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "offer"),
    [("kernlens su", "plain,summary"), ("kernlens summary --format j", "plain,json")],
)
def test_shell_completion(words, offer, run_kernlens):
    env = {
        "_KERNLENS_COMPLETE": "bash_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }

    assert run_kernlens(env=env).stdout.split() == [offer]
