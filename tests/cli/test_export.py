import shutil

import polars as pl
import pytest


def test_folded_goes_to_standard_output(run_kernlens, fixtures):
    log = (fixtures / "onednn/base_a.log").read_bytes()

    result = run_kernlens("export", "--to", "folded", "--op", "reorder", stdin=log)

    values = [int(line.rpartition(" ")[2]) for line in result.stdout.splitlines()]
    assert sum(values) / 1e6 == pytest.approx(52.396, abs=1e-3)
    assert (result.exit_code, result.stderr) == (0, "The values are nanoseconds.\n")


def test_launches_stay_apart_in_a_file(run_kernlens, fixtures, tmp_path):
    launches = [f"-frun:{fixtures}/onednn/base_{name}.log" for name in "ab"]

    result = run_kernlens("export", *launches, "--to", "parquet", "-o", tmp_path / "run.parquet")

    by_launch = pl.read_parquet(tmp_path / "run.parquet").group_by("launch")
    totals = dict(by_launch.agg(pl.sum("total_ms")).rows())
    assert totals == pytest.approx({0: 417.97, 1: 486.774}, abs=1e-3)
    assert "divide sums by 2" in result.stderr


@pytest.mark.parametrize("command", [["export", "--to", "pprof"], ["report"]])
@pytest.mark.parametrize(
    ("target", "message"),
    [("run.log", "is an input"), (".", "is a folder"), ("no/file", "there is no folder no")],
)
def test_bad_destination_loses_nothing(command, target, message, run_kernlens, fixtures, tmp_path):
    shutil.copy(fixtures / "onednn/base_a.log", tmp_path / "run.log")

    result = run_kernlens(*command, "run.log", "-o", target, cwd=tmp_path)

    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [
        (fixtures / "onednn/base_a.log").read_bytes()
    ]


def test_two_formats_in_one_log_are_never_added(run_kernlens, fixtures):
    names = ("onednn/base_a.log", "cases/mkl-mixed-units.log")
    log = b"".join((fixtures / name).read_bytes() for name in names)
    profiles = run_kernlens("summary", "--format", "json", stdin=log).json["profiles"]
    other = profiles[1]["format"]

    main = run_kernlens("export", "--to", "folded", stdin=log)
    part = run_kernlens("export", "--to", "folded", "--part", other, stdin=log)
    astray = run_kernlens("export", "--to", "folded", "--op", "DGEMM", stdin=log)

    assert f"--part {other}" in main.stderr
    assert (astray.exit_code, "--part mkl" in astray.stderr) == (2, True)
    for result, profile in zip((main, part), profiles, strict=True):
        values = [int(line.rpartition(" ")[2]) for line in result.stdout.splitlines()]
        assert sum(values) / 1e6 == pytest.approx(profile["total_ms"])
