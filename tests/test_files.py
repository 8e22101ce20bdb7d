"""No command harms the user's files."""

import os
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from kernlens import KernlensError
from kernlens.files import whole_file, whole_folder


@pytest.fixture
def work(tmp_path, fixtures):
    (tmp_path / "ranks").mkdir()
    for name in ("r0.log", "r1.log", "verbose.log"):
        shutil.copy(fixtures / "onednn/base_a.log", tmp_path / "ranks" / name)
    shutil.copytree(fixtures / "recording-v1", tmp_path / "rec")
    (tmp_path / "link").symlink_to("ranks/r0.log")
    (tmp_path / "folder-link").symlink_to("ranks")
    os.link(tmp_path / "ranks/r1.log", tmp_path / "twin")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "report ranks -o ranks/r0.log",
        "report ranks/*.log -o folder-link/../ranks/r0.log",
        "report -f a:ranks -o link",
        "report ranks -o twin",
        "export rec --to folded -o rec/run.json",
        "export rec --to folded -o rec/launch-1/output.log.gz",
        "repro ranks/verbose.log -o ranks --force",
    ],
)
def test_an_input_is_never_replaced_by_any_path(command, work, run_kernlens):
    before = contents(work)

    result = run_kernlens(*command.split(), cwd=work)

    assert result.exit_code == 2
    assert "is an input, and would be lost" in result.stderr
    assert contents(work) == before


def test_nor_is_the_file_on_standard_input(work):
    before = contents(work)

    with (work / "link").open() as log:
        words = [sys.executable, "-m", "kernlens", "report", "-o", "ranks/r0.log"]
        assert subprocess.run(words, stdin=log, cwd=work, capture_output=True).returncode == 2

    assert contents(work) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export link --to folded -o out/stacks", "stacks"),
        ("repro link -o out --force", "report.md"),
    ],
)
def test_a_replaced_file_keeps_its_mode(command, name, work, run_kernlens):
    (work / "out").mkdir()
    (work / "out" / name).touch(0o600)

    assert run_kernlens(*command.split(), cwd=work).exit_code == 0
    after = (work / "out" / name).stat()
    assert after.st_size
    assert stat.S_IMODE(after.st_mode) == 0o600


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_write_leaves_no_draft(number, work):
    script = f"""
import os, signal
from kernlens.cli.main import main
from kernlens.render.exports import folded
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
folded.write = lambda *_: os.kill(os.getpid(), {number})
main()
"""
    before = contents(work)

    words = [sys.executable, "-c", script, "export", "link", "--to=folded", "-o", "stacks"]
    done = subprocess.run(words, cwd=work, capture_output=True)

    assert (done.returncode, done.stderr) == (130, b"Interrupted.\n")
    assert contents(work) == before


def test_an_old_file_outlives_a_failed_write(tmp_path):
    (tmp_path / "out").write_text("old")

    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyboardInterrupt

    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_that_is_not_empty_needs_force_and_keeps_its_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")

    with pytest.raises(KernlensError, match="is not empty"), whole_folder(tmp_path):
        pass
    with whole_folder(tmp_path, force=True) as draft:
        (draft / "new").write_text("ours")

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "notes": "mine",
        "new": "ours",
    }
