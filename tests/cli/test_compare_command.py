import csv

import pytest
from made_up import conv_line

MARKER = "### END OF WARMUP ###"


@pytest.fixture
def compare(run_kernlens, fixtures):
    return lambda *args, cwd="onednn": run_kernlens("compare", *args, cwd=fixtures / cwd)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("compare_sse41.txt", ["base_a.log", "sse41.log", "-d", MARKER]),
        ("compare_channels_last.md", ["base_a.log", "channels_last.log", "--top", "3", "--format", "markdown"]),
        ("compare_launches.txt", ["-fold:base_a.log", "-fold:base_b.log", "-fnew:busy_a.log", "-fnew:busy_b.log", "--top", "2"]),
    ],
)  # fmt: skip
def test_what_the_user_sees(compare, golden, name, args):
    run = compare(*args)

    assert (run.exit_code, run.stderr) == (0, "")
    assert name.endswith(".md") or max(map(len, run.answer.splitlines())) <= 80
    golden(name, run.stdout)


@pytest.mark.parametrize("cut", [[], ["--delimiter", MARKER], ["--warmup", "auto"]])
def test_identical_code_on_a_busy_machine_is_not_worse(compare, cut):
    result = compare("busy_a.log", "busy_b.log", "--format", "json", *cut).json

    assert "worse" not in {result["verdict"], *(row["verdict"] for row in result["rows"])}
    assert len(result["rows"]) == 31


def test_the_flags_of_the_verbose_toolkit(compare):
    args = "-f after:sse41.log -f before:base_a.log --thresh 3 --show worse --op convolution"
    result = compare(*args.split(), "--prop-kind", "forward_training", "--format", "json").json

    assert (result["baseline"]["label"], result["candidate"]["label"]) == ("before", "after")
    assert {(row["op"], row["verdict"]) for row in result["rows"]} == {("convolution", "worse")}
    assert all(min(row["total_ratio"], row["best_ratio"]) > 3 for row in result["rows"])
    assert result["changes"] == [
        {"field": "isa", "baseline": "Intel AVX2", "candidate": "Intel SSE4.1"}
    ]


def test_lines_are_printed_whole(compare, fixtures):
    printed = compare("base_a.log", "sse41.log", "--lines", "--top", "1").stdout

    for name in ("base_a.log", "sse41.log"):
        (line,) = [x.split(": ", 1)[1] for x in printed.splitlines() if x.startswith(f"  {name}: ")]
        assert line in (fixtures / "onednn" / name).read_text().splitlines()


def test_csv_is_flat(compare):
    run = compare("base_a.log", "sse41.log", "--format", "csv")
    rows = list(csv.DictReader(run.stdout.splitlines()))

    assert sum(float(row["candidate_total"]) for row in rows) == pytest.approx(1111.278, abs=0.001)
    assert rows[0]["changes"] == "impl: jit:avx2 -> jit:sse41"


def test_the_gate_exits_1_and_warns_of_noise(compare):
    failed = compare("base_a.log", "sse41.log", "--fail-on", "10")

    assert failed.exit_code == 1
    assert "noise can trip it" in failed.stderr
    assert compare("sse41.log", "base_a.log", "--fail-on", "10").exit_code == 0


def test_the_next_commands_work(compare, run_kernlens, fixtures, tmp_path):
    logs = [fixtures / "onednn" / name for name in ("sse41.log", "base_a.log")]
    run = compare(f"-fb:{logs[0]}", f"-fa:{logs[1]}", "-d", MARKER)

    assert [words[0] for words in run.following] == ["repro", "report"]
    for words in run.following:
        assert words[words.index("--baseline") + 1] == "a"
        assert run_kernlens(*words, cwd=tmp_path).exit_code == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-fa:base_a.log", "-fb:sse41.log", "--fail-on", "5"], "won't guess the baseline"),
        (["base_a.log", "../cachegrind/v3.27_sim.out"], "they measure different things"),
        (["base_a.log", "sse41.log", "--metric", "Ir"], "base_a.log has only exec_ms"),
        (["base_a.log", "sse41.log", "--op", "pooling"], "matches --op pooling"),
        (["base_a.log", "sse41.log", "--warmup", "auto", "-d", MARKER], "Choose one"),
    ],
)
def test_refusals(compare, args, message):
    run = compare(*args)

    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


def test_cachegrind_differences_are_exact_whatever_the_build_path(compare, fixtures, tmp_path):
    text = (fixtures / "cachegrind/v3.27_sim_row_order.out").read_text()
    (tmp_path / "moved.out").write_text(text.replace("fl=", "fl=/elsewhere/"))
    args = ["v3.27_sim.out", tmp_path / "moved.out", "--metric", "D1mr", "--format", "json"]

    result = compare(*args, cwd="cachegrind").json
    first = result["rows"][0]

    assert (result["metric"], first["function"]) == ("D1mr", "matvec")
    assert first["baseline"]["total"] - first["candidate"]["total"] == 5_238_385
    assert (result["baseline"]["total"], result["candidate"]["total"]) == (7_050_876, 1_812_471)
    assert result["counts"]["added"] == result["counts"]["removed"] == 0


@pytest.mark.parametrize(("percent", "code", "verdict"), [("2", 1, "worse"), ("8", 0, "same")])
def test_instruction_counts_gate_a_few_percent(compare, percent, code, verdict):
    args = ["v3.27_sim_row_order.out", "v3.27_sim.out", "--fail-on", percent, "--format", "json"]

    run = compare(*args, cwd="cachegrind")

    assert (run.exit_code, run.json["verdict"]) == (code, verdict)


@pytest.mark.parametrize(
    ("old", "new", "totals"),
    [
        ("perf/cnn.txt", "gprofng/cnn_lo.txt", (1653.266, 4000)),
        ("traces/torch_resnet.json", "traces/torch_resnet.json", (269.263, 269.263)),
        ("traces/ort_minilm.json.gz", "traces/ort_minilm_ggml.json", (273.881, 596.47)),
    ],
)
def test_samples_and_traces(compare, old, new, totals):
    result = compare(old, new, "--format", "json", cwd=".").json

    found = result["baseline"]["total"], result["candidate"]["total"]
    assert found == pytest.approx(totals, abs=0.001)


def test_markdown_fits_a_pull_request_comment(run_kernlens, tmp_path):
    for name, ms in (("old", 1), ("new", 3)):
        (tmp_path / name).write_text("".join(conv_line(ms, n) for n in range(1, 1000)))
    args = "old new --show worse --lines --format markdown"

    printed = run_kernlens("compare", *args.split(), cwd=tmp_path).stdout

    assert "(959 more)" in printed
    assert len(printed) < 65_536


def test_one_launch_a_side_imports_nothing_heavy(run_kernlens, fixtures):
    logs = fixtures / "onednn/base_a.log", fixtures / "onednn/sse41.log"

    imported = run_kernlens("compare", *logs, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert "kernlens.analysis.compare.build" in imported
    assert not any(name in imported for name in ("numpy", "scipy", "pyarrow"))
