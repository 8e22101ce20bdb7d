"""A job's files give one result, whichever way they are read."""

import gzip
import os
import signal
import socket
import threading

import pytest
from gpu_traces import job

import kernlens
from kernlens import KernlensError
from kernlens.readers import ranks
from kernlens.readers.load import load
from kernlens.readers.request import Request


def result(path="job", **options):
    return kernlens.summarize(load([path], "job", Request(**options))).to_dict()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Six ranks, of which one is corrupt and one cut short. Paths to it are relative."""
    monkeypatch.chdir(tmp_path)
    job(tmp_path / "job", [1000, 1000, 1000, 1700, 1000, 1000])
    corrupt, cut = (tmp_path / f"job/rank-{rank}.json" for rank in (1, 4))
    packed = gzip.compress(corrupt.read_bytes())
    corrupt.write_bytes(packed[:20] + bytes(20) + packed[40:])
    cut.write_bytes(cut.read_bytes()[:-30])
    return tmp_path / "job"


def test_a_bad_rank_is_named_and_the_others_are_read(folder):
    host = result()["profiles"][0]

    assert [device["rank"] for device in host["devices"]] == [0, 2, 3, 4, 5]
    assert [device["rank"] for device in host["devices"] if device["straggler"]] == [3]
    assert host["warnings"][1].startswith("job/rank-1.json: its gzip data is corrupt")
    assert kernlens.load(folder).incomplete


def test_processes_give_what_one_does(folder, run_kernlens):
    run = run_kernlens("summary", "job", "--jobs", "2", "--format", "json", cwd=folder.parent)

    assert run.json == result(jobs=1)


def test_processes_are_started_only_for_large_files_and_never_unasked(folder, monkeypatch):
    paths = sorted(folder.iterdir())
    monkeypatch.setattr(ranks, "cores", lambda: 4)

    assert ranks._processes(paths, 0) < 2
    monkeypatch.setattr(ranks, "_WORTH_A_PROCESS", 100)
    assert [ranks._processes(paths, jobs) for jobs in (0, 2, 99, None)] == [4, 2, 6, 1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as running:
        yield running


def test_a_cluster_gives_what_one_process_does(cluster, folder):
    assert result(cluster=cluster.scheduler_address) == result(jobs=1)


def test_a_cluster_gives_the_same_when_a_worker_is_killed_in_the_middle_of_a_file(cluster, folder):
    expected, rank = result(jobs=1), folder / "rank-2.json"
    whole = rank.rename(folder.parent / "whole.json")
    os.mkfifo(rank)  # its reader waits here, so it is certain to die with the file open
    killed = []

    def kill_the_reader():
        with rank.open("wb"):
            inode = rank.stat().st_ino
            whole.replace(rank)
            while not killed:
                for worker in cluster.workers.values():
                    if inode in open_inodes(worker.pid):
                        os.kill(worker.pid, signal.SIGKILL)
                        killed.append(worker.pid)

    killer = threading.Thread(target=kill_the_reader, daemon=True)
    killer.start()
    found = result("job/*.json", cluster=cluster.scheduler_address)
    killer.join()

    assert killed
    assert found == expected


def open_inodes(process):
    found = set()
    for entry in os.scandir(f"/proc/{process}/fd"):
        try:
            found.add(entry.stat().st_ino)
        except FileNotFoundError:
            continue
    return found


def test_a_scheduler_that_is_not_there_gets_one_message(folder, monkeypatch):
    monkeypatch.setattr(ranks, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))

        with pytest.raises(KernlensError, match="no Dask scheduler answers there"):
            result(cluster=f"127.0.0.1:{reserved.getsockname()[1]}")
