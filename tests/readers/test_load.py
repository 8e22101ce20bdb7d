import gzip
import os

import pytest

import kernlens
from kernlens import KernlensError, limits


@pytest.fixture
def log(fixtures):
    return (fixtures / "onednn/base_a.log").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b" \n\n", "it is empty"),
        (gzip.compress(b"", mtime=0), "it is empty"),
        (bytes(range(256)) * 9, "it is binary data"),
        (b"PK\x03\x04rest", "it is a zip archive"),
        (b"epoch 1: loss 0.5\nepoch 2: loss 0.4\n", "none of its 2 lines is a oneDNN execution"),
        (
            b"onednn_verbose,info,cpu,isa:Intel AVX2\n",
            "its one line is not a oneDNN execution. Run",
        ),
        (b"onednn_verbose,exec,cpu,reorder,jit", "none of its onednn records is whole"),
        (gzip.compress(b"x" * 99, mtime=0)[:-8] + bytes(8), "its gzip data is corrupt"),
    ],
)
def test_what_can_t_be_read_is_refused_with_the_file_and_the_cause(content, cause, load_text):
    with pytest.raises(KernlensError, match=rf"run\.log: {cause}"):
        load_text(content)


def test_a_missing_file_an_empty_folder_and_an_unknown_format(tmp_path):
    with pytest.raises(KernlensError, match=r"nothing\.log: cannot read it: No such file"):
        kernlens.load(tmp_path / "nothing.log")
    with pytest.raises(KernlensError, match="no file matches"):
        kernlens.load(tmp_path / "*.log")
    with pytest.raises(KernlensError, match="the folder is empty"):
        kernlens.load(tmp_path)
    with pytest.raises(KernlensError, match="There is no format 'vtune'"):
        kernlens.load(tmp_path, format="vtune")


def test_a_cut_gzip_file_gives_what_it_holds(log, load_text):
    packed = gzip.compress(log)

    profile = load_text(packed[: len(packed) * 3 // 4])

    assert 100 < profile.calls < 316
    assert "the gzip data is cut short" in profile.warnings[0]


def test_a_folder_or_a_glob_is_one_launch_and_several_paths_are_several(log, tmp_path):
    for rank in range(3):
        (tmp_path / f"rank {rank}").mkdir()
        (tmp_path / f"rank {rank}" / "stdout.log").write_bytes(log)
    (tmp_path / "rank 0" / "stderr.log").write_text("warming up\n")

    folder, pattern = kernlens.load(tmp_path), kernlens.load(tmp_path / "*" / "stdout.log")
    launches = kernlens.load(sorted(tmp_path.glob("*/stdout.log")))

    assert (folder.calls, pattern.calls, launches.calls) == (948, 948, 316)
    assert (len(folder.runs), folder.runs[0].processes, len(launches.runs)) == (1, 3, 3)
    assert all(cost.first.count == 3 for cost in folder.pooled().values())
    assert folder.warnings == [f"No records in 1 of 4 files: {tmp_path / 'rank 0' / 'stderr.log'}."]


def test_launches_of_different_formats_are_refused(fixtures):
    with pytest.raises(KernlensError, match="mkl and onednn"):
        kernlens.load([fixtures / "onednn/base_a.log", fixtures / "cases/mkl-mixed-units.log"])


def test_too_many_distinct_kernels_are_refused(log, load_text, monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_SITES", 10)

    with pytest.raises(KernlensError, match="more than 10 distinct kernels"):
        load_text(log)


def test_a_named_pipe_is_read(log, tmp_path):
    from threading import Thread

    os.mkfifo(tmp_path / "pipe")
    Thread(target=(tmp_path / "pipe").write_bytes, args=[log]).start()

    assert kernlens.load(tmp_path / "pipe").calls == 316


def test_a_rank_s_folder_that_cannot_be_listed_is_not_skipped(log, tmp_path, monkeypatch):
    for rank in ("0", "1"):
        (tmp_path / rank).mkdir()
        (tmp_path / rank / "out.log").write_bytes(log)
    scandir = os.scandir

    def as_another_user(path):  # permissions don't stop root, who may be running this
        if path == str(tmp_path / "1"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)

    with pytest.raises(KernlensError, match="/1: cannot read it: Permission denied"):
        kernlens.load(tmp_path)
