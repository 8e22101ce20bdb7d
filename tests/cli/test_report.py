import re


def test_baseline_comes_first_whatever_the_order(run_kernlens, fixtures, tmp_path):
    inputs = [f"-fold:{fixtures}/onednn/base_a.log", f"-fnew:{fixtures}/onednn/sse41.log"]

    result = run_kernlens("report", *reversed(inputs), "-o", tmp_path / "report.html")

    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "<h1>old → new</h1>" in html
    assert "default-src 'none'" in html
    assert not re.search(r"https?://", html)


def test_it_says_when_the_page_holds_source(run_kernlens, fixtures):
    profile = fixtures / "cachegrind/v3.19_sim.out"

    result = run_kernlens("report", profile, "--source-dir", fixtures / "workloads", "-o", "-")

    assert "sum += image[c]" in result.stdout
    assert "holds source code" in result.stderr


def test_a_log_beside_its_samples_is_not_a_failed_comparison(run_kernlens, fixtures):
    inputs = (fixtures / "perf" / name for name in ("resnet_jit.txt.gz", "resnet_jit.onednn.log"))

    result = run_kernlens("report", *inputs, "-o", "-")

    assert result.exit_code == 0
    assert "Not compared" not in result.stdout + result.stderr


def test_a_failure_leaves_the_old_page(run_kernlens, fixtures, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")

    result = run_kernlens("report", fixtures / "onednn/base_a.log", "--op", "none", "-o", page)

    assert result.exit_code == 2
    assert "Nothing in base_a.log matches --op none" in result.stderr
    assert page.read_text() == "old"
