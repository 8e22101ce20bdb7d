import subprocess
import sys

import pytest
from replaying import AS_LOGGED, COPY, KINDS, OVERFLOW, RELU, results

SIZE = 7 * 33 * 4


@pytest.fixture
def check(prefix, run_kernlens):
    def run(*arguments, libs, fault=""):
        flags = [word for lib in libs for word in ("--lib", lib)]
        flags += "--check-bounds", "--format", "json", *AS_LOGGED
        return run_kernlens("replay", *arguments, *flags, env={"FAULT": fault})

    return run


def test_a_real_overflow_is_caught_in_the_version_that_has_it(check):
    with_user_scratchpad = OVERFLOW.replace("attr-post", "attr-scratchpad:user attr-post")

    run = check(OVERFLOW, with_user_scratchpad, libs=["3.12.1", "3.13.4"])

    assert run.exit_code == 1
    assert len(run.json["rows"]) == 2
    for faulty, mended in (row["results"] for row in run.json["rows"]):
        (violation,) = faulty["violations"]
        assert (faulty["status"], mended["status"]) == ("out-of-bounds", "ok")
        assert (violation["tensor"], violation["access"]) == ("scratchpad", "write")
        assert violation["offset"] >= violation["size"] > 0


def test_correct_kernels_raise_no_alarm_and_their_outputs_agree(check):
    run = check(KINDS, libs=["3.12.1", "3.13.4"])

    found = [result for row in run.json["rows"] for result in row["results"]]
    assert run.exit_code == 0
    assert {(result["status"], result["wrong_output"]) for result in found} == {("ok", None)}
    assert not any("NaN" in (result["message"] or "") for result in found)


@pytest.mark.parametrize(
    ("fault", "tensor", "access", "offset"),
    [
        ("write-after", "dst", "write", SIZE + 8),
        ("write-before", "dst", "write", -4),
        ("write-far", "dst", "write", SIZE + 400_000),
        ("write-then-crash", "dst", "write", SIZE),
        ("read-after", "src", "read", SIZE),
        ("read-before", "src", "read", -12),
    ],
)
def test_tensor_offset_and_access_are_exact(check, faulty, fault, tensor, access, offset):
    run = check(RELU, COPY, libs=[faulty], fault=fault)

    length = 4 if access == "write" else None
    assert run.exit_code == 1
    assert [result["status"] for result in results(run)] == ["out-of-bounds", "ok"]
    assert results(run)[0]["violations"] == [
        {"tensor": tensor, "access": access, "offset": offset, "size": SIZE, "length": length}
    ]


@pytest.mark.parametrize(("fault", "words"), [("nan", "NaN in 1 of 231"), ("wrong", "at index 5")])
def test_outputs_are_compared(check, faulty, fault, words):
    libs = [faulty, "3.12.1"] if fault == "nan" else ["3.12.1", faulty]

    run = check(RELU, libs=libs, fault=fault)

    wrong = [result["wrong_output"] for result in run.json["rows"][0]["results"]]
    assert run.exit_code == 1
    assert words in wrong.pop(libs.index(faulty))
    assert wrong == [None]


def test_a_crash_fails_the_check(check, faulty):
    run = check(RELU, libs=[faulty], fault="crash")

    assert (run.exit_code, results(run)[0]["status"]) == (1, "crashed")


def test_checking_nothing_is_no_pass(check):
    run = check(RELU.replace("cpu", "gpu"), libs=["3.12.1"])

    assert run.exit_code == 2
    assert "No kernel could be checked" in run.stderr and "--engine cpu" in run.stderr


FAULTING_THREADS = """
import ctypes
from concurrent.futures import ThreadPoolExecutor
from kernlens.libraries.onednn.worker import guards

buffer = guards.GuardedBuffer("dst", 100, at_start=False)
buffer.arm()
with guards.watching([buffer], print), ThreadPoolExecutor(4) as pool:
    # Through CDLL a call lets go of the interpreter's lock, as a kernel's threads do.
    fill = ctypes.CDLL(None).memset
    for page in range(64):
        pool.submit(fill, ctypes.c_void_p(buffer.address + 100 + page * 4096), 0, 1)
print(*buffer.violations())
"""


def test_a_handler_in_python_can_absorb_faults_of_several_threads():
    """The guards rest on this, and on where `siginfo_t` keeps the address."""
    done = subprocess.run([sys.executable, "-c", FAULTING_THREADS], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert f"from offset 100 over {63 * 4096 + 1:,} bytes" in done.stdout
