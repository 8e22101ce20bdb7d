import pytest

from kernlens.model.sites import Function
from kernlens.render.views.simulated import function_labels


@pytest.mark.parametrize(
    ("case", "arguments"),
    [
        ("default", ["v3.27_sim.out"]),
        ("branches", ["v3.19_sim.out", "--show", "Bc,Bcm", "--sort", "Bcm", "--threshold", "2"]),
        ("jit", ["callgrind_python_window.out.gz", "--top", "4"]),
    ],
)
def test_summary_matches_golden(run_kernlens, fixtures, golden, case, arguments):
    result = run_kernlens("summary", *arguments, cwd=fixtures / "cachegrind")

    assert (result.exit_code, result.stderr) == (0, "")
    assert max(map(len, result.stdout.splitlines())) <= 80
    golden(f"simulated_{case}.txt", result.stdout)


def test_beside_real_time_matvec_is_pointed_out(run_kernlens, fixtures):
    result = run_kernlens("summary", "cachegrind/v3.27_sim.out", "perf/cnn.txt", cwd=fixtures)

    text = " ".join(result.stdout.split())
    assert "10.0% 79.0% 0.0% <0.1% 17.3% 286.4 matvec *" in text
    assert "matvec has 10% of the instructions but 17% of the time. It has 79% of the" in text


def test_labels_are_only_as_long_as_it_takes_to_tell_them_apart():
    labels = {
        Function("sum(float const*)", file="/x/a.cc"): "a.cc:sum",
        Function("dot(int)", file="/x/a.cc"): "a.cc:dot(int)",
        Function("dot(float)", file="/x/a.cc"): "a.cc:dot(float)",
        Function("init", file="/x/u.c"): "/x/u.c:init",
        Function("init", file="/y/u.c"): "/y/u.c:init",
    }

    assert function_labels(labels) == labels


def test_a_file_of_differences_says_so(run_kernlens):
    result = run_kernlens("summary", stdin="events: Ir\nfl=a.c\nfn=f\n0 -5\nsummary: -5\n")

    assert "Some counts are negative" in result.stdout
