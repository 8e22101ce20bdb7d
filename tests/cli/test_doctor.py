import shutil
import sys

from kernlens import doctor
from kernlens.collectors import COLLECTOR_NAMES
from kernlens.collectors.base import ToolCheck
from kernlens.render.views.doctor import blocks
from kernlens.render.writers import data, markdown


def test_tries_every_tool_and_extra(run_kernlens):
    done = run_kernlens("doctor", "--format", "json")

    rows = {row["name"]: row for row in done.json["rows"]}
    assert done.exit_code == 0
    assert rows.keys() >= {*COLLECTOR_NAMES, "onnxruntime", "onnxruntime-ggml", "libdnnl"}
    assert rows["packages"]["works"]
    assert rows["cachegrind"]["works"] == bool(shutil.which("valgrind"))
    assert rows["c++"]["works"] == bool(shutil.which("c++"))


def test_what_is_missing_or_broken_comes_with_its_command(run_kernlens, tmp_path):
    for module in ("onnxruntime", "onnxruntime_ggml", "numpy"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('built for another system')")
    (tmp_path / "libdnnl.so.3").write_text("not a library")
    env = {"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path), "DNNLROOT": str(tmp_path), "CXX": ""}

    done = run_kernlens("doctor", env=env)

    assert done.exit_code == 0
    for remedy in ("linux-perf", "binutils", "install valgrind", "g++", "reinstall onnxruntime"):
        assert remedy in done.stdout
    assert "ImportError: built for another system" in done.stdout
    assert "does not load" in " ".join(done.stdout.split())


def test_csv_and_markdown(capsys):
    checkup = doctor.Checkup([doctor.Check("perf", "record", ToolCheck(False, "absent", "get it"))])

    data.write_csv(checkup.rows, sys.stdout)

    header, row = capsys.readouterr().out.splitlines()
    assert header == "name,needed_for,works,detail,remedy"
    assert row.lower() == "perf,record,false,absent,get it"
    assert list(markdown.lines(blocks(checkup)))[-1] == "| perf | no | record | absent<br>get it |"
