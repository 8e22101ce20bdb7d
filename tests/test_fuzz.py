"""Whatever the input, the outcome is a result or KernlensError, which `exercise` asserts."""

import subprocess
import sys

import pytest
from fuzz import FIXTURES, ROOT, SANITIZED, TARGETS, exercise, sanitized, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

FINDS = sorted(FIXTURES.glob("fuzz/*/*"))
SCAN_AT_RANDOM = """
import pathlib, random, sys, fuzz
fuzz.use_sanitized()
for target in fuzz.SANITIZED:
    for seed in fuzz.seeds(target)[:3]:
        for data in (seed, seed[: len(seed) // 2]):
            (path := pathlib.Path(sys.argv[1], "input")).write_bytes(data)
            fuzz.CHECKS[target](path)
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


# Each C module has a property test of its own, beside its reader's.
@pytest.mark.parametrize("target", [target for target in TARGETS if target not in SANITIZED])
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


def test_the_c_modules_are_clean_under_sanitizers(tmp_path):
    command = [sys.executable, "-c", SCAN_AT_RANDOM, tmp_path]

    subprocess.run(command, env=sanitized(tmp_path), cwd=ROOT / "tests", check=True)
