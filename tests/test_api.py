import subprocess
import sys

import pandas
import polars
import pytest

import kernlens


@pytest.fixture
def pair(fixtures):
    return [kernlens.load(fixtures / "onednn" / name) for name in ("base_a.log", "sse41.log")]


def test_the_public_names():
    assert sorted(kernlens.__all__) == ["KernlensError", "Profile", "compare", "load", "summarize"]


def test_a_profile_s_public_attributes(fixtures):
    profile = kernlens.load(str(fixtures / "onednn/base_a.log"), "old", "onednn", "END OF WARMUP")

    assert (profile.label, profile.format, profile.calls) == ("old", "onednn", 237)
    assert profile.total_ms == pytest.approx(295.421, abs=1e-3)


def test_results_are_what_the_commands_print(pair, fixtures, run_kernlens):
    def printed(*command):
        return run_kernlens(*command, "--format=json", cwd=fixtures / "onednn").json

    assert kernlens.summarize(pair[0]).to_dict() == printed("summary", "base_a.log")
    assert kernlens.compare(*pair, thresh=2).to_dict() == printed(
        "compare", "base_a.log", "sse41.log", "--thresh=2"
    )


def test_rows_go_straight_into_data_frames(pair, fixtures):
    simulated = kernlens.load(fixtures / "cachegrind/v3.27_sim.out")
    results = [
        kernlens.summarize(pair, by="kernel"),
        kernlens.compare(*pair),
        kernlens.summarize(simulated),
    ]

    for result in results:
        assert pandas.DataFrame(result.rows).shape == polars.DataFrame(result.rows).shape
    assert polars.DataFrame(results[0].rows)["total_ms"].sum() == pytest.approx(
        417.97 + 1111.278, abs=0.01
    )


def test_polars_takes_a_column_whose_first_value_comes_late(tmp_path):
    line = "dnnl_verbose,exec,cpu,{},jit:uni,undef,src_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,{},{}\n"
    matmuls = [line.format("matmul", f"{m}x64:64x32", 5) for m in range(1, 150)]
    (tmp_path / "run.log").write_text("".join(matmuls) + line.format("reorder", "10x100", 0.004))

    frame = polars.DataFrame(kernlens.summarize(kernlens.load(tmp_path / "run.log"), "kernel").rows)

    assert frame["gb_per_s"][-1] == pytest.approx(2)
    assert frame["calls"].sum() == 150


def test_a_path_in_place_of_a_profile_is_refused(pair):
    for wrong in ("run.log", []):
        with pytest.raises(kernlens.KernlensError, match=r"kernlens\.load"):
            kernlens.summarize(wrong)
    with pytest.raises(kernlens.KernlensError, match=r"kernlens\.load"):
        kernlens.compare(pair[0], "new.log")


def test_a_notebook_gets_a_table_in_which_a_label_stays_text(fixtures):
    result = kernlens.summarize(kernlens.load(fixtures / "onednn/base_a.log", label="<script>"))

    assert "<table>" in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result._repr_html_()
    assert repr(result).startswith("<script> (onednn): 316 calls, 418.0 ms")


@pytest.mark.parametrize("command", ["summary", "stat", "compare"])
def test_a_short_log_needs_no_heavy_module_and_nothing_that_only_unix_has(command, fixtures):
    banned = ["numpy", "pyarrow", "scipy", "rich", "jinja2", "fcntl", "resource", "termios", "pwd"]
    script = f"import sys; sys.modules.update(dict.fromkeys({banned})); from kernlens.cli.main import main; main()"
    logs = [fixtures / "onednn/base_a.log", fixtures / "onednn/sse41.log"]

    done = subprocess.run(
        [sys.executable, "-c", script, command, *logs], capture_output=True, text=True
    )

    assert (done.returncode, done.stderr) == (0, "")
