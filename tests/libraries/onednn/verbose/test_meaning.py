from itertools import combinations

import pytest
from verbose_lines import DIALECTS, KINDS, conv, matmul, md

from kernlens.libraries.onednn.verbose import differences, parse_primitive, problem_key


def changes(first, second):
    return [tuple(change) for change in differences(*map(parse_primitive, (first, second)))]


@pytest.mark.parametrize("case", DIALECTS)
def test_spelling_is_no_difference(case):
    old, new = DIALECTS[case]

    assert problem_key(parse_primitive(old)) == problem_key(parse_primitive(new))
    assert changes(old, new) == changes(new, old) == []


def test_other_problems_have_other_keys():
    texts = [text for text, _ in KINDS.values()]
    texts += [
        conv().replace("mb3", "mb4"),
        conv().replace("mb3", "g2mb3"),
        conv().replace("ph0", "ph1"),
    ]
    texts += [
        KINDS["binary"][0].replace("_mul", "_add"),
        KINDS["softmax"][0].replace("_log", "_accurate"),
    ]

    for first, second in combinations(map(parse_primitive, texts), 2):
        assert problem_key(first) != problem_key(second)


def test_the_algorithm_of_a_convolution_is_a_change_of_the_same_problem():
    winograd = conv().replace("_direct", "_winograd")

    assert problem_key(parse_primitive(winograd)) == problem_key(parse_primitive(conv()))
    assert changes(conv(), winograd) == [
        ("parameters", "alg:convolution_direct", "alg:convolution_winograd")
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (conv(impl="jit:avx2"), conv(impl="jit:sse41"), ("impl", "jit:avx2", "jit:sse41")),
        (conv(), conv(dtype="bf16"), ("dtype", "f32", "bf16")),
        (conv(), conv(src="abcd"), ("layout", "src:acdb dst:acdb", "src:abcd dst:abcd")),
        (DIALECTS["0.x convolution"][0], conv(weights=md("wei", "cdba")), ("layout", "wei:abcd", "wei:cdba")),
        (matmul(), matmul().replace("ab::", "ab:16x1:", 1), ("layout", "src:ab", "src:ab:16x1")),
        (conv("attr-post-ops:eltwise_relu"), conv(), ("fusion", "relu", "none")),
        (conv("attr-post-ops:sum"), conv("attr-post-ops:sum:0.5"), ("fusion", "sum", "sum:0.5")),
        (conv(), conv(bias=md("bia", "a")), ("fusion", "none", "bias")),
        (conv(), conv("attr-fpmath:bf16"), ("attributes", "none", "fpmath:bf16")),
        (conv("attr-scales:wei:0:f32"), conv("attr-scales:wei:1:f32"), ("attributes", "scales:wei:0:f32", "scales:wei:1:f32")),
        (conv("attr-oscale:0:2 "), conv("attr-scales:wei:1:f32"), ("attributes", "scales:wei:0", "scales:wei:1:f32")),
        (conv(), conv().replace("cpu", "gpu"), ("device", "cpu", "gpu")),
        (conv(), conv().replace("_inference", "_training"), ("prop_kind", "forward_inference", "forward_training")),
        (matmul(), matmul(problem="6x12:12x7"), ("shape", "5x12:12x7", "6x12:12x7")),
        (KINDS["softmax"][0], KINDS["softmax"][0].replace("axis:2", "axis:1"), ("parameters", "axis:2", "axis:1")),
    ],
)  # fmt: skip
def test_a_change_is_named(first, second, expected):
    field, old, new = expected

    assert changes(first, second) == [expected]
    assert changes(second, first) == [(field, new, old)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (conv(), conv(weights=md("wei", "abcd", props="a"))),
        (conv("attr-oscale:0:0.25 "), conv("attr-oscale:0:0.500000 ")),
        (conv("attr-scales:wei:1 "), conv("attr-scales:wei:1:f32")),
        (conv("attr-acc:f16 "), conv("attr-acc-mode:f16")),
        (conv("attr-post-ops:binary_add:f32:2"), conv("attr-post-ops:binary_add:f32:2:any")),
        (conv(impl="jit:sse42"), conv(impl="jit:sse41")),
        (matmul(problem="1x1:1x1"), matmul(problem="1x1:1x1", tag="ba")),
        (DIALECTS["0.x convolution"][0], conv("attr-post-ops:sum", dtype="u8")),
    ],
)
def test_what_changes_nothing_is_not_reported(first, second):
    assert changes(first, second) == []


@pytest.mark.parametrize(
    ("kind", "old", "new", "same"),
    [
        ("batch_normalization", "jit:avx2", "bnorm_jit:avx2", True),
        ("batch_normalization", "jit:sse42", "bnorm_jit:avx2", False),
        ("lrn", "jit:avx512_common", "lrn_jit:avx512_common", True),
        ("rnn", "ref:any", "ref", True),
    ],
)
def test_a_renamed_implementation_is_the_same_one(kind, old, new, same):
    primitive = parse_primitive(KINDS[kind][0])

    assert (not differences(primitive._replace(impl=old), primitive._replace(impl=new))) == same
