import ast
import io
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from kernlens import machine
from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.libraries.reproducing.setups import Notices
from kernlens.libraries.torch import schemas
from kernlens.libraries.torch.program import program_of
from kernlens.libraries.torch.reproducer import REPRODUCER
from kernlens.model.ops import Argument, FrameworkOp
from kernlens.model.profile import Run

HOSTILE = '1\'"""\n# */ @OP@ \\\nraise SystemExit(9)'


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "trace.json"
    subprocess.run([sys.executable, Path(__file__).with_name("training.py"), path], check=True)
    return path


@pytest.fixture(scope="module")
def listing():
    with redirect_stdout(io.StringIO()) as printed:
        exec(schemas.LISTING, {})
    return printed.getvalue().encode()


def write(folder, listing, name, *inputs, device="cpu", check=False):
    op = FrameworkOp("torch", name, inputs)
    program = program_of(op, schemas.overload_of(listing, name, inputs), listing, device, 1)
    program.write(folder, check=check)
    return str(folder / "repro.py")


def test_every_op_of_a_training_step_runs_accurately_or_says_what_is_missing(trace, run_kernlens):
    run = run_kernlens(
        "replay", trace, "--repeat", 1, "--threads", 1, "--check-accuracy", "--format", "json"
    )

    rows = [(row["op"], row["results"][0]) for row in run.json["rows"] if "aten::" in row["op"]]
    refused = {op: result["message"] for op, result in rows if result["status"] != "ok"}
    checked = {op.removeprefix("aten::") for op, result in rows if result["accuracy"]}
    assert run.exit_code == 0
    assert refused.keys() - {"aten::to"} == {"aten::index", "aten::_index_put_impl_"}
    assert "its argument indices is missing" in refused["aten::index"]
    assert checked >= {
        "addmm", "mkldnn_convolution", "convolution_backward", "native_batch_norm_backward",
        "embedding_dense_backward", "max_pool2d_with_indices_backward", "nll_loss_backward",
        "gather", "scatter_add_", "cat", "_foreach_add_", "masked_fill_",
        "_scaled_dot_product_flash_attention_for_cpu_backward",
    }  # fmt: skip


def test_a_recording_gives_a_program_a_report_and_the_kernel_under_the_op(
    run_kernlens, fixtures, tmp_path
):
    run = run_kernlens(
        "repro", fixtures / "recording-torch", "--op", "aten::mkldnn_convolution", "-o", tmp_path
    )

    ran = subprocess.run(
        [sys.executable, "repro.py", "cpu"], cwd=tmp_path, capture_output=True, text=True
    )

    report, source = ((tmp_path / name).read_text() for name in ("report.md", "repro.py"))
    imports = {x.names[0].name for x in ast.parse(source).body if isinstance(x, ast.Import)}
    assert run.exit_code == 0
    assert float(ran.stdout.splitlines()[-1].removeprefix("time_ms: ")) > 0
    assert imports - sys.stdlib_module_names == {"torch"} and len(source.splitlines()) < 70
    assert "THREADS = 1" in source and "(4, 32, 32, 32)" in source
    for words in ("| PyTorch | 2.", ".conv (Conv2d)", "tiny_cnn.py:16", "python repro.py cpu"):
        assert words in report
    assert "ic32oc32" in (tmp_path / "repro.cpp").read_text()
    assert str(fixtures) not in report and sys.prefix not in report


def test_a_recorded_interpreter_is_run_only_if_the_user_has_profiled_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    logged, notes = Run(interpreter="/bin/sh"), []

    assert REPRODUCER.default(logged, Notices(notes.append)).name == sys.executable
    assert "/bin/sh" in notes[0] and "--python" in notes[0]
    machine.remember("/bin/sh")
    assert REPRODUCER.default(logged, Notices()).name == "/bin/sh"


def test_a_python_without_torch_is_refused(run_kernlens, fixtures, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)

    run = run_kernlens("replay", fixtures / "recording-torch", "--python", tmp_path)

    assert run.exit_code == 2
    assert "No module named 'torch'" in run.stderr and "--python" in run.stderr


def test_strides_types_and_scalars_are_those_of_the_trace(listing, tmp_path):
    left, right = Argument("bf16", (3, 4), (1, 3)), Argument("bf16", (4, 5), (0, 1))
    scalars = Argument("Scalar", value="0"), Argument("Scalar", value="2.")

    program = runpy.run_path(
        write(tmp_path, listing, "aten::addmm", Argument("bf16", (5,)), left, right, *scalars)
    )

    _, a, b = given = program["inputs"]("cpu")
    assert (str(a.dtype), a.stride(), b.stride()) == ("torch.bfloat16", (1, 3), (0, 1))
    assert program["op"](*given).allclose(2 * a @ b)


def test_an_op_that_works_in_place_gets_fresh_values_each_time(listing, tmp_path):
    program = runpy.run_path(
        write(
            tmp_path, listing, "aten::mul_", Argument("f32", (4,)), Argument("Scalar", value="0.5")
        )
    )
    seen, calls = [], program["calls"]
    calls.__globals__["op"] = lambda x: seen.append(x.mul_(0.5).tolist())

    timed = calls("cpu", None)
    next(timed), next(timed)

    assert seen[0] == seen[1]


def test_the_check_finds_one_wrong_element(listing, tmp_path):
    scalars = Argument("Scalar", value="-1"), Argument("Scalar", value="False")
    program = runpy.run_path(
        write(tmp_path, listing, "aten::_softmax", Argument("f32", (4, 9)), *scalars, check=True)
    )

    def faulty(x):
        result = program["op"](x)
        result[0, 5] += 0.001 if result.element_size() == 4 else 0
        return result

    assert program["check"]("cpu", None)["passed"]
    program["check"].__globals__["op"] = faulty
    found = program["check"]("cpu", None)
    assert (found["passed"], found["wrong"], found["worst"][:9]) == (False, 1, "element 5")


def test_an_op_that_magnifies_rounding_raises_no_false_alarm(listing, tmp_path):
    program = runpy.run_path(
        write(tmp_path, listing, "aten::sin", Argument("f32", (4, 9)), check=True)
    )
    program["check"].__globals__["op"] = lambda x: (x * 100_001.0).sin()

    with pytest.raises(SystemExit, match="magnifies one rounding"):
        program["check"]("cpu", None)


def test_a_gpu_op_takes_its_device_as_an_argument(listing, tmp_path):
    path = write(tmp_path, listing, "aten::relu", Argument("f16", (4, 9)), device="cuda")
    program = runpy.run_path(path)

    assert program["DEVICE"] == "cuda" and next(program["calls"]("cpu", None)) > 0
    assert program["inputs"]("meta")[0].device.type == "meta"


@pytest.mark.parametrize(
    ("name", "inputs", "words"),
    [
        (f"aten::relu{HOSTILE}", [Argument("f32", (2,))], "no such op"),
        ("aten::relu", [Argument(HOSTILE, (2,))], "cannot make self"),
        (
            "aten::clamp_min",
            [Argument("f32", (2,)), Argument("Scalar", value=HOSTILE)],
            "min is missing",
        ),
        (
            "aten::view",
            [Argument("f32", (2,)), Argument("ScalarList", value=f"[{HOSTILE}]")],
            "size is missing",
        ),
        ("aten::relu", [], "record_shapes=True"),
        ("AddmmBackward0", [], "no operator"),
    ],
)
def test_an_op_that_cannot_be_rebuilt_says_why_and_no_text_becomes_code(
    listing, tmp_path, name, inputs, words
):
    with pytest.raises(Unsupported, match=words):
        write(tmp_path, listing, name, *inputs)

    assert not any(tmp_path.iterdir())
