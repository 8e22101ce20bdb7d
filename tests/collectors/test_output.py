import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.collectors.onednn import verbose
from kernlens.collectors.output import Log, without_records
from kernlens.process import Command
from kernlens.process.echo import Echo

RECORD = b"onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,,,,16,0.1\n"
ERROR = b"onednn_verbose,v1,primitive,error,runtime,out of memory\n"


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"a\n" + RECORD * 2 + b"b\n", b"a\nb\n"),
        (b"[1,0]<stdout>:" + RECORD, b""),
        (b"\r 10%|#" + RECORD + b"\r 20%|##\n", b"\r 10%|#\r 20%|##\n"),
        (RECORD + ERROR, ERROR),
        (b"mkldnn_verbose,exec,reorder\nMKL_VERBOSE SGEMM(N,N) 1us\n", b""),
        (b"[PROF:I][0.4] zendnn_primitive_execute,cpu\n", b""),
        (b"set MKL_VERBOSE=1 or onednn_verbose\n", b"set MKL_VERBOSE=1 or onednn_verbose\n"),
    ],
)
def test_only_records_are_hidden(printed, shown):
    assert without_records(printed) == shown


@given(st.integers(1, 80))
def test_the_cuts_between_reads_change_nothing(tmp_path, size):
    printed = b"one\n" + RECORD + b"READY\n" + RECORD + b"two"
    echo = Echo(False, without_records)
    with (tmp_path / "log").open("wb") as file:
        log = Log(file, "READY")
        for start in range(0, len(printed), size):
            echo.write(printed[start : start + size])
            log.write(printed[start : start + size])
        log.close()

    assert echo.finish() == ("one", "READY", "two")
    assert log.delimiter_ms is not None


@pytest.mark.parametrize(
    ("asked", "newest", "older"),
    [
        ({}, "1", "1"),
        ({"ONEDNN_VERBOSE": "0"}, "1", "1"),
        ({"ONEDNN_VERBOSE": "2"}, "2", "2"),
        ({"MKLDNN_VERBOSE": "2"}, "2", "2"),
        ({"ONEDNN_VERBOSE": "ALL"}, "all", "2"),
        ({"ONEDNN_VERBOSE": "dispatch"}, "1,dispatch", "1"),
        ({"ONEDNN_VERBOSE": "profile_create"}, "1,profile_create", "2"),
        ({"ONEDNN_VERBOSE": "1,filter=conv"}, "1,filter=conv", "1"),
    ],
)
def test_every_version_logs_at_least_its_executions(monkeypatch, asked, newest, older):
    for prefix in ("ONEDNN", "DNNL", "MKLDNN"):
        monkeypatch.delenv(f"{prefix}_VERBOSE", raising=False)

    assert verbose(Command(("run",), asked)).env == {
        "ONEDNN_VERBOSE": newest,
        "DNNL_VERBOSE": older,
        "MKLDNN_VERBOSE": older,
        "PYTHONUNBUFFERED": "1",
    }
