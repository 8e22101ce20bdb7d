import re
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replaying import COPY, KINDS, RELU, START, executions

from kernlens.libraries.onednn.plan import Unsupported, constants, plan_of
from kernlens.libraries.onednn.repro import cpp
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import parse_line
from kernlens.libraries.onednn.worker.instance import seeded

LINES = [f"{line},1" for line in executions(KINDS.read_text())]


def plan(line):
    return plan_of(parse_line(line).primitive)


def test_constants_are_those_of_the_headers(prefix):
    expected = {f"DNNL_ARG_{name}": value for name, value in constants.ARGS.items()}
    for enum in vars(constants).values():
        if isinstance(enum, constants.EnumType):
            names = {name: enum.c_prefix + name for name in enum.values}
            expected |= {names[name]: value for name, value in enum.values.items()}
    expected["dnnl_data_type_undef"] = expected.pop("dnnl_undef")
    checks = "".join(
        f'_Static_assert({name} == {value}, "");\n' for name, value in expected.items()
    )

    compiled = subprocess.run(
        ["gcc", "-fsyntax-only", f"-I{prefix}/include", "-xc", "-"],
        input=f'#include "oneapi/dnnl/dnnl.h"\n{checks}',
        capture_output=True,
        text=True,
    )

    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (",,alg", ",attr-future:1,alg", "cannot set the attribute attr-future:1"),
        (",,alg", ",attr-post-ops:newop:3,alg", "cannot set the attribute attr-post-ops:newop:3"),
        (",,alg", ",attr-post-ops:eltwise_new,alg", "no algorithm eltwise_new"),
        (",,alg", ",attr-scales:key:0:f32,alg", "unknown argument key"),
        (",,alg", ",attr-fpmath:f9,alg", "no fpmath_mode f9"),
        ("beta:0", "beta:0 gamma:2", "parameter gamma"),
        (":ab:", ":aB:", "the layout aB does not fit"),
        (":ab:", ":abc:", "the layout abc does not fit"),
        (":ab::", ":aB8b:16x8:", "blocks overlap"),
        ("f32", "f24", "the type f24"),
        ("blocked:ab:", "sparse:csr:", "is sparse"),
        ("7x33", f"7x{1 << 63}", "too large"),
    ],
)
def test_what_cannot_be_set_is_never_dropped(old, new, reason):
    with pytest.raises(Unsupported, match=reason):
        plan(RELU.replace(old, new))


def test_end_padding_is_even_where_that_fits():
    line = f"{START}pooling,any,forward_inference,src:f32::blocked:abcd::f0 dst:f32::blocked:abcd::f0,,alg:pooling_max,mb1ic1_ih112oh56kh3sh2dh0ph1_iw12ow6kw3sw2dw0pw0,1"

    assert plan(line).create.arguments[-1] == ("padding_r", (1, 1))


def test_an_old_line_lists_what_was_assumed():
    line = "mkldnn_verbose,exec,eltwise,jit:avx2,forward_training,fdata:nChw8c fdiff:undef,alg:eltwise_relu,mb2ic16ih5iw5,1"

    assert {phrase.split()[0] for phrase in plan(line).assumptions} >= {"f32", "alpha"}


def test_inputs_are_seeded_finite_and_normal():
    for values in {buffer.values for line in LINES for buffer in plan(line).buffers} - {None}:
        data = seeded(values, 3, 1000)

        assert np.array_equal(data, seeded(values, 3, 1000))
        assert len(np.unique(data)) == values.kinds
        assert np.all((data == 0) | ((abs(data) > 1e-4) & (abs(data) < 10)))


def test_a_line_cannot_escape_its_comment():
    source = cpp.files([("a\nint x; ??/\\", plan(COPY))], [0])["repro.cpp"]

    assert "// a_int x; __/_\n" in source


WORDS = sorted({word for line in LINES for word in re.findall(r"[A-Za-z_]+|\d+", line)})


@settings(max_examples=400)
@given(st.sampled_from(LINES), st.data())
def test_any_line_that_parses_has_a_plan_or_a_reason(line, data):
    parts = re.findall(r"[A-Za-z_]+|\d+|.", line.removeprefix(START))
    for _ in range(data.draw(st.integers(1, 2))):
        place = data.draw(st.integers(0, len(parts) - 1))
        numbers = st.sampled_from(["0", "1", "7", "*", "99999999999"])
        parts[place] = data.draw(numbers if parts[place].isdigit() else st.sampled_from(WORDS))
    try:
        made = plan(START + "".join(parts))
    except (MalformedLine, Unsupported):
        return

    assert "primitive_desc" in cpp.files([("", made)], [0])["repro.cpp"]
