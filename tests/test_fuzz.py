"""Whatever the input, the outcome is a result or KernlensError, which `exercise` asserts."""

import subprocess
import sys

import pytest
from fuzz import FIXTURES, ROOT, TARGETS, exercise, sanitized, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

FINDS = sorted(FIXTURES.glob("fuzz/*/*"))
SCAN_AT_RANDOM = """
import random, fuzz
fuzz.use_sanitized()
from kernlens.readers.logs import scanner
draw = random.Random(0)
parts = b"x_v, x_v, x_v, _v, x k k 1, 1.5, ,1 ,0.25 ,1e-05 , . e - 0 \\xff \\0".split(b" ")
parts += [b"\\n", b"\\n", b"\\r\\n", b"9" * 70, b",1\\n"]
many = b"".join(b"x_v,k%d,1\\n" % n for n in range(3000))
for _ in range(300):
    compiled = scanner.Scanner(True)
    for block in (b"".join(draw.choices(parts, k=draw.randrange(60))) for _ in range(20)):
        compiled.scan(block, 1, b"x_v,", b"_v,", lambda *_: draw.choice([None, -1, 0, 1, 700]))
    compiled.take_totals()
assert compiled.scan(many * 2, 1, b"x_v,", b"_v,", lambda line, *_: line)[1] == 6000
assert "libasan" in open("/proc/self/maps").read() and scanner.IS_COMPILED
"""


@pytest.mark.parametrize("path", FINDS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_the_fuzzer_found(path, tmp_path):
    exercise(path.parent.name, path.read_bytes(), tmp_path)


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=20)
@given(data=st.data())
def test_a_real_input_with_a_part_replaced(target, data, tmp_path):
    seed = seeds(target)[data.draw(st.integers(0, len(seeds(target)) - 1))]
    start = data.draw(st.integers(0, len(seed)))
    end = start + data.draw(st.integers(0, 40))
    part = data.draw(
        st.binary(max_size=4)
        | st.sampled_from([b"0", b"-1", b"9" * 400, b"1e999", b",", b"\n", b"null"])
    )

    exercise(target, seed[:start] + part + seed[end:], tmp_path)


def test_the_scanner_is_clean_under_sanitizers(tmp_path):
    command = [sys.executable, "-c", SCAN_AT_RANDOM]

    subprocess.run(command, env=sanitized(tmp_path), cwd=ROOT / "tests", check=True)
