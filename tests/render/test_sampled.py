import pytest


@pytest.mark.parametrize(
    ("case", "arguments"),
    [
        ("ggml_stacks", "perf/minilm_ggml_dwarf.txt.gz --top 6"),
        ("ggml_table", "gprofng/minilm_ggml_lo.txt --top 4"),
        ("no_kernels", "perf/cnn.txt"),
        ("pattern", "perf/cnn.txt --kernel-pattern ^(?P<op>conv|pool)_"),
        ("by_op", "perf/resnet_jit.txt.gz --by op --top 3"),
    ],
)
def test_output_matches_golden(case, arguments, fixtures, run_kernlens, golden):
    result = run_kernlens("summary", *arguments.split(), cwd=fixtures)

    assert (result.exit_code, result.stderr) == (0, "")
    golden(f"sampled_{case}.txt", result.stdout)


@pytest.mark.parametrize("name", ["perf/minilm_ggml_dwarf.txt.gz", "gprofng/minilm_ggml_lo.txt"])
def test_the_two_halves_add_up_to_the_run(name, fixtures, run_kernlens):
    (profile,) = run_kernlens("summary", fixtures / name, "--format", "json").json["profiles"]

    def total(rows):
        return pytest.approx(sum(row["total_ms"] for row in rows))

    assert profile["kernel_ms"] + profile["overhead_ms"] == pytest.approx(profile["total_ms"])
    assert profile["kernel_ms"] == total(profile["ops"])
    assert profile["kernel_ms"] == total(r for r in profile["rows"] if r["kind"] == "kernel")
    assert profile["overhead_ms"] == total(profile["overhead"])


def test_with_stacks_all_of_ggml_has_an_op(fixtures, run_kernlens):
    path = fixtures / "perf" / "minilm_ggml_dwarf.txt.gz"

    ops = run_kernlens("summary", path, "--format", "json").json["profiles"][0]["ops"]

    assert (ops[0]["op"], ops[0]["total_ms"]) == ("MUL_MAT", pytest.approx(324 * 10.10101))
    assert all(row["op"] for row in ops)


def test_samples_given_with_their_log_are_shown_by_shape(fixtures, run_kernlens):
    inputs = ["resnet_jit.txt.gz", "resnet_jit.onednn.log"]

    result = run_kernlens("summary", *inputs, cwd=fixtures / "perf")

    assert "mb2_ic64oc64_ih56" in result.stdout.partition("oneDNN calls by shape")[2]
