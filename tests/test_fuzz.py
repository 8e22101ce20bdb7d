"""Whatever the input, the outcome is a result or KernlensError, which `exercise` asserts."""

import pytest
from fuzz import FIXTURES, SEEDS, exercise, seeds
from hypothesis import given
from hypothesis import strategies as st

FINDS = sorted(FIXTURES.glob("fuzz/*/*"))


@pytest.mark.parametrize("path", FINDS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_the_fuzzer_found(path, tmp_path):
    exercise(path.parent.name, path.read_bytes(), tmp_path)


@pytest.mark.parametrize("target", SEEDS)
@given(data=st.data())
def test_a_real_input_with_a_part_replaced(target, data, tmp_path):
    seed = data.draw(st.sampled_from(list(seeds(target))))
    start = data.draw(st.integers(0, len(seed)))
    end = start + data.draw(st.integers(0, 40))
    part = data.draw(
        st.binary(max_size=4)
        | st.sampled_from([b"0", b"-1", b"9" * 400, b"1e999", b",", b"\n", b"null"])
    )

    exercise(target, seed[:start] + part + seed[end:], tmp_path)
