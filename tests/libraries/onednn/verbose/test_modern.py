import pytest
from verbose_lines import DIALECTS, KINDS, body, conv, matmul, old

from kernlens.libraries.onednn.verbose import Incomplete, modernize, parse_primitive


def modern(text):
    return modernize(parse_primitive(text))


@pytest.mark.parametrize("kind", KINDS)
def test_a_current_line_is_left_alone(kind):
    primitive = parse_primitive(KINDS[kind][0])

    assert modernize(primitive) == (primitive, ())


@pytest.mark.parametrize("case", DIALECTS)
def test_an_old_line_becomes_a_complete_one(case):
    primitive = modern(DIALECTS[case][0]).primitive
    current = parse_primitive(DIALECTS[case][1])

    assert parse_primitive(str(primitive)) == primitive
    assert modernize(primitive) == (primitive, ())
    assert all(t.dtype and t.chosen is not None for t in primitive.tensors)
    assert {t.name for t in primitive.tensors} <= {t.name for t in current.tensors}


def test_all_that_0x_leaves_out_is_listed():
    primitive, assumptions = modern(DIALECTS["0.x convolution"][0])

    assert str(primitive) == conv()
    assert assumptions == (
        "f32 (the line does not show types)",
        "no post-ops or scales (the line does not show attributes)",
    )


def test_compensated_weights_give_away_the_types_and_need_any():
    primitive, assumptions = modern(DIALECTS["0.x convolution"][0].replace("oihw", "hwio_s8s8"))

    assert (primitive.dtype, primitive.tensor("wei").chosen) == ("s8", True)
    assert "a layout of the library's choice for wei" in assumptions


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("oscale:0:0.25;", "attr-scales:wei:0:f32:0.25"),
        ("attr-oscale:2 ", "attr-scales:wei:1:f32"),
        ("post_ops:'eltwise_gelu;eltwise_soft_relu;';", "attr-post-ops:eltwise_gelu_tanh+eltwise_soft_relu:1"),
        ("attr-post-ops:eltwise_relu:0:0:0.5 ", "attr-post-ops:eltwise_relu+eltwise_linear:0.5"),
    ],
)  # fmt: skip
def test_attributes_that_3_0_removed(before, after):
    assert str(modern(conv(before)).primitive.attributes) == after


@pytest.mark.parametrize(
    ("case", "aux", "shape"),
    [
        ("0.x batch normalization", (("flags", "CH"),), "mb3ic6ih9iw9"),
        ("0.x concat", (("axis", "1"),), "5x8:5x7"),
        ("0.x lrn", (("alg", "lrn_within_channel"),), "mb3ic6ih9iw9ls5beta0.75"),
    ],
)
def test_parameters_and_sizes(case, aux, shape):
    primitive = modern(DIALECTS[case][0]).primitive

    assert (primitive.aux, primitive.shape) == (aux, shape)


def test_a_gemm_call_becomes_a_strided_matmul():
    tensors = [old("src", "ab"), old("wei", "ba"), old("dst", "ab")]
    primitive = modern(
        body("gemm_api", "undef", tensors, "", "5x12:12x7", "lda:16 ldb:20 ", "")
    ).primitive

    assert (primitive.kind, primitive.layout) == ("matmul", "ab:16x1:ba:1x20:ab")


@pytest.mark.parametrize(
    "text",
    [
        matmul(problem="*x12:12x7"),
        "reorder,simple:any,undef,in:f32_oihw out:f32_wino_fmt,num:1,8x8x3x3",
    ],
)
def test_what_no_assumption_can_replace_is_refused(text):
    with pytest.raises(Incomplete, match="the line does not"):
        modern(text)


def test_the_fused_relu_of_0_x_is_a_convolution_with_a_post_op():
    text = (
        "convolution_relu,jit:avx2,forward_inference,fsrc:nchw fwei:oihw fbia:x fdst:nchw,"
        "alg:convolution_direct,mb3_ic6oc10_ih9oh7kh3sh1dh0ph0_iw9ow7kw3sw1dw0pw0"
    )
    printed, primitive = parse_primitive(text), modern(text).primitive

    assert (str(printed), printed.fusion) == (text, "relu")
    assert printed.flops == 2 * 3 * 10 * 7 * 7 * 6 * 3 * 3
    assert (primitive.op, primitive.fusion) == ("convolution", "relu")


def test_a_run_time_dimension_that_is_printed_as_a_number():
    tensors = [old(name, "ab") for name in ("src", "wei", "dst")]
    text = body("matmul", "undef", tensors, "", f"m{-(2**63)}n7k12", "oscale:0:nan;")

    assert parse_primitive(text).shape == "*x12:12x7"
    with pytest.raises(Incomplete, match="at run time"):
        modern(text)


def test_the_parts_of_an_old_concat_are_whole_blocks():
    text = "concat,simple:any,undef,in:f32_nChw8c out:f32_nChw8c,num:3,2x40x5x5"

    assert modern(text).primitive.shape == "2x16x5x5:2x16x5x5:2x8x5x5"


@pytest.mark.parametrize(("tag", "mask"), [("ABcd2b8a4b", "s8m1"), ("Abcd16a", "s8m3")])
def test_sizes_of_1_mean_groups_only_in_a_depthwise_layout(tag, mask):
    tensors = [old("src", "abcd"), old("dst", tag, "s8", "f1")]

    primitive = modern(body("reorder", "undef", tensors, "", "16x1x1x3")).primitive

    assert primitive.tensors[1].extras == (mask,)
