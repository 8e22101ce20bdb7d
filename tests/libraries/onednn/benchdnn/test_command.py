import shlex
import subprocess
import sys

import pytest
from verbose_lines import KINDS, conv, matmul

import kernlens
from kernlens.libraries.onednn.benchdnn import NEWEST
from kernlens.libraries.onednn.benchdnn.script import write_script
from kernlens.libraries.onednn.benchdnn.verify import Benchdnn

ELTWISE, UNKNOWN = KINDS["eltwise"][0], matmul().replace("matmul", "sdpa")
MATMUL_FLAGS = "--dt=f32:f32:f32 --stag=ab --wtag=ab --dtag=ab 5x12:12x7"
MATMUL_COMMAND = f"benchdnn --matmul {MATMUL_FLAGS}"


def log(*bodies, version=None):
    header = f"onednn_verbose,info,oneDNN v{version} (commit N/A)\n" if version else ""
    lines = (f"onednn_verbose,v1,primitive,exec,{body},{ms}\n" for ms, body in enumerate(bodies, 1))
    return header + "".join(lines)


def drivers(text):
    return [line.split()[1] for line in text.splitlines() if line.startswith("benchdnn ")]


def test_one_command_for_each_kernel_and_a_comment_in_place_of_the_rest(run_kernlens):
    result = run_kernlens("benchdnn", stdin=log(matmul(), UNKNOWN, ELTWISE, matmul()))

    first, second, third = result.stdout.splitlines()
    assert (result.exit_code, first) == (0, MATMUL_COMMAND)
    assert second.startswith("# skipped: benchdnn has no driver for sdpa (sdpa 5x12:12x7, kernel ")
    assert third.startswith("benchdnn --eltwise ")
    assert result.stderr == "warning: 1 of 3 kernels skipped. A `# skipped` line says why.\n"


def test_nothing_to_translate_is_an_error(run_kernlens, tmp_path):
    result = run_kernlens("benchdnn", "--batch", tmp_path / "cases", stdin=log(UNKNOWN))

    assert result.exit_code == 2
    assert result.stdout.startswith("# skipped: ")
    assert "no driver for sdpa" in result.stderr
    assert not (tmp_path / "cases").exists()


def test_a_log_of_creations_alone(run_kernlens):
    result = run_kernlens("benchdnn", stdin=log(matmul()).replace(",exec,", ",create:cache_miss,"))

    assert (result.exit_code, result.stdout) == (0, f"{MATMUL_COMMAND}\n")


def test_another_tools_profile_is_refused(run_kernlens, fixtures):
    result = run_kernlens("benchdnn", fixtures / "cases/mkl-mixed-units.log")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "benchdnn runs only oneDNN's kernels" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        f"[rank0]: {log(matmul()).strip()}",
        f"onednn_verbose,v1,primitive,create:cache_miss,{matmul()}",
        f"exec,{matmul()},0.25",
        matmul(),
    ],
)
def test_a_line_as_the_argument(run_kernlens, line):
    result = run_kernlens("benchdnn", line, "--mode", "p")

    assert (result.stdout, result.stderr) == (f"benchdnn --matmul --mode=P {MATMUL_FLAGS}\n", "")


def test_a_cut_line_as_the_argument(run_kernlens):
    result = run_kernlens("benchdnn", log(matmul())[:90])

    assert result.exit_code == 2
    assert "neither a file nor a whole verbose line" in result.stderr


def test_the_target_is_the_logs_own_version_unless_given(run_kernlens):
    text = log(conv(), version="3.1.1")

    assert " --cfg=f32 " in run_kernlens("benchdnn", stdin=text).stdout
    assert " --dt=f32:f32:f32 " in run_kernlens("benchdnn", "--target", "3.2", stdin=text).stdout


def test_top_and_filters_pick_the_costliest_in_their_order(run_kernlens):
    text = log(ELTWISE, matmul(), conv())

    assert drivers(run_kernlens("benchdnn", "--top", 2, stdin=text).stdout) == [
        "--matmul",
        "--conv",
    ]
    assert drivers(run_kernlens("benchdnn", "--op", "eltwise", stdin=text).stdout) == ["--eltwise"]


def test_json(run_kernlens):
    result = run_kernlens("benchdnn", "--format", "json", stdin=log(matmul(), UNKNOWN)).json

    assert [row["command"] for row in result["rows"]] == [MATMUL_COMMAND, None]
    assert result["rows"][0]["line"] == log(matmul()).strip()


def test_a_batch_file_for_each_driver_with_the_calls_in_order(run_kernlens, tmp_path):
    other = matmul(problem="2x3:3x4")
    text = log(matmul(), other, ELTWISE, matmul())
    result = run_kernlens("benchdnn", "--batch", "my cases", "--sequence", stdin=text, cwd=tmp_path)

    assert result.stdout == (
        "benchdnn --matmul '--batch=my cases/matmul.txt'\n"
        "benchdnn --eltwise '--batch=my cases/eltwise.txt'\n"
    )
    assert "replay --sequence" in result.stderr
    lines = (tmp_path / "my cases/matmul.txt").read_text().splitlines()
    assert [line.split()[-1] for line in lines] == ["5x12:12x7", "2x3:3x4", "5x12:12x7"]
    assert lines[0] == f"--reset {MATMUL_FLAGS}"

    again = run_kernlens("benchdnn", "--batch", "my cases", stdin=text, cwd=tmp_path)
    assert (again.exit_code, "--force" in again.stderr) == (2, True)


def test_engines_get_batch_files_of_their_own(run_kernlens, tmp_path):
    run_kernlens(
        "benchdnn", "--batch", tmp_path, stdin=log(matmul(), matmul().replace("cpu", "gpu"))
    )

    assert sorted(path.name for path in tmp_path.iterdir()) == ["matmul-cpu.txt", "matmul-gpu.txt"]


def test_every_saved_onednn_log_translates(fixtures):

    paths = [*(fixtures / "cases").glob("*dnn*.log"), *(fixtures / "onednn").glob("*.log")]
    assert len(paths) >= 27
    for path in paths:
        assert write_script(kernlens.load(path), NEWEST).skipped == 0, path


def test_the_workshop_translates(run_kernlens, shared):
    result = run_kernlens("benchdnn", shared / "onednn/workshop.log")

    assert len(drivers(result.stdout)) == result.stdout.count(" --engine=gpu ") == 13


def test_verify_needs_a_benchdnn(run_kernlens, tmp_path):
    result = run_kernlens(
        "benchdnn", "--verify", "--benchdnn", tmp_path / "none", stdin=log(matmul())
    )

    assert (result.exit_code, result.stdout) == (2, "")
    assert "--benchdnn PATH" in result.stderr


def test_verify_goes_on_after_a_crash(run_kernlens, tmp_path):
    program = tmp_path / "benchdnn"
    program.write_text(
        "#!/bin/sh\ncase $1 in\n--matmul) kill -KILL $$;;\n"
        "--conv) echo '0:SKIPPED (Data type not supported) (0 ms) __REPRO: --conv';;\n"
        f"*) echo '{log(ELTWISE)}';;\nesac\n"
    )
    program.chmod(0o755)
    text = log(matmul(), conv(), ELTWISE)
    result = run_kernlens(
        "benchdnn", "--verify", "--benchdnn", program, "--format", "json", stdin=text
    )

    assert [row["status"] for row in result.json["rows"]] == ["crashed", "skipped", "identical"]
    assert result.json["rows"][1]["detail"] == "data type not supported"
    assert result.exit_code == 1


def test_the_real_benchdnn_runs_batch_files_and_confirms_its_own_lines(
    run_kernlens, benchdnn, tmp_path
):
    text = log(
        conv("attr-post-ops:sum", dtype="u8"), conv("attr-scales:wei:0:f32", dtype="u8"), conv()
    )
    (command,) = run_kernlens("benchdnn", "--batch", tmp_path, stdin=text).stdout.splitlines()
    _, driver, batch = shlex.split(command)
    done = subprocess.run([benchdnn, driver, "--mode=R", batch], env={"ONEDNN_VERBOSE": "1"}, capture_output=True, text=True, check=True)  # fmt: skip

    same = run_kernlens("benchdnn", "--verify", "--op", "convolution", stdin=done.stdout, env={"BENCHDNN": benchdnn})  # fmt: skip
    assert (same.exit_code, same.stdout.count("# verify: identical\n")) == (0, 3)

    other = run_kernlens("benchdnn", "--verify", "--benchdnn", benchdnn, stdin=log(matmul()))
    assert other.exit_code == 1
    assert "# verify: differs in impl (ref:any -> " in other.stdout


def test_the_real_benchdnn_reproduces_the_corpus(run_kernlens, benchdnn, shared, tmp_path):
    corpus = shared / "onednn/corpus/lines.log"
    version = Benchdnn.find(benchdnn).version
    if version != (3, 12):
        pytest.skip(f"the corpus is from 3.12, and this benchdnn is {version}")
    (tmp_path / "commands").write_text(run_kernlens("benchdnn", corpus).stdout)
    checker = [sys.executable, shared / "tools/roundtrip.py", corpus, tmp_path / "commands"]
    done = subprocess.run(
        [*checker, "--benchdnn", benchdnn, "--show", "3"], capture_output=True, text=True
    )

    assert done.stdout == "900/900 reproduced\n"


def test_a_limited_isa_stands_before_each_command(run_kernlens):
    header = "onednn_verbose,info,cpu,runtime:OpenMP,nthr:3\nonednn_verbose,info,cpu,isa:Intel {}\n"

    limited, whole = (
        run_kernlens("benchdnn", stdin=header.format(isa) + log(matmul(), version="3.12.1"))
        for isa in ("SSE4.1", "AVX2")
    )

    variables = "ONEDNN_MAX_CPU_ISA={} OMP_NUM_THREADS=3"
    assert limited.stdout.splitlines()[1] == f"{variables.format('SSE41')} {MATMUL_COMMAND}"
    assert whole.stdout.splitlines() == [
        f"# as logged: oneDNN 3.12.1, {variables.format('AVX2')}",
        MATMUL_COMMAND,
    ]


def test_force_removes_stale_batch_files_and_no_others(run_kernlens, tmp_path):
    run_kernlens("benchdnn", "--batch", tmp_path, stdin=log(matmul(), ELTWISE))
    (tmp_path / "conv.txt").write_text("my notes on convolution\n")

    run_kernlens("benchdnn", "--batch", tmp_path, "--force", stdin=log(matmul()))

    assert sorted(path.name for path in tmp_path.iterdir()) == ["conv.txt", "matmul.txt"]
