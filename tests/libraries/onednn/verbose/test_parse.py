import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from verbose_lines import ALL, DIALECTS, KINDS, body, conv, matmul, md, old

from kernlens.libraries.onednn.verbose import (
    RUNTIME,
    Incomplete,
    MalformedLine,
    PostOp,
    Quantization,
    Tensor,
    Window,
    differences,
    modernize,
    parse_primitive,
    problem_key,
)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_dimensions_of_its_tensors(kind):
    text, dims = KINDS[kind]
    primitive = parse_primitive(text)

    assert (primitive.kind, list(primitive.dims)) == (kind, dims)
    assert str(primitive) == text


def test_fields_for_people():
    primitive = parse_primitive(conv("attr-post-ops:sum+eltwise_relu:0.1", dtype="u8"))

    assert (primitive.dtype, primitive.layout) == ("u8:s8:u8", "acdb:abcd:acdb")
    assert primitive.fusion == "sum+relu"
    assert primitive.problem.windows == (Window(3, 1, 0, 0),) * 2


def test_what_0x_does_not_print_is_unknown():
    primitive = parse_primitive(DIALECTS["0.x convolution"][0])

    assert (primitive.dtype, primitive.attributes, primitive.fusion) == (None, None, None)
    assert (primitive.engine, primitive.layout) == ("cpu", "acdb:abcd:acdb")
    assert {tensor.chosen for tensor in primitive.tensors} == {None}


@pytest.mark.parametrize(
    ("text", "tensor"),
    [
        ("diff_src_layer_f8_e4m3::blocked:abc:f0", Tensor("diff_src_layer", "f8_e4m3", tag="abc")),
        ("src_0_bf16:p:blocked:aBc16b::f0", Tensor("src_0", "bf16", tag="aBc16b", chosen=False, properties="p")),
        ("src:f4_e2m1:a0:blocked:ab:12x1:f0", Tensor("src", "f4_e2m1", "blocked", "ab", (12, 1), True, "0")),
        ("wei_s8::blocked:AB4b:fb:s8m1:sa0.5", Tensor("wei", "s8", tag="AB4b", flags=11, extras=("s8m1", "sa0.5"))),
        ("wei_f32::wino::f0", Tensor("wei", "f32", "wino")),
        ("src:f32::sparse:csr::f0", Tensor("src", "f32", "sparse", "csr", chosen=False)),
        ("src:f32::blocked:*::f0", Tensor("src", "f32", tag="*", chosen=False)),
        ("src:f6_e3m2:z:tiled:t4::f64:q2", Tensor("src", "f6_e3m2", "tiled", "t4", (), False, "z", 64, ("q2",))),
    ],
)  # fmt: skip
def test_memory_descriptors(text, tensor):
    assert parse_primitive(body("reorder", "undef", [text], "", "4x4")).tensors == (tensor,)


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("oscale:0:0.25;", "output_scale", Quantization("", 0, value=0.25)),
        ("scales:'src:0:2_src:0:0.5';", "scales", (Quantization("src0", 0, value=2), Quantization("src1", 0, value=0.5))),
        ("zero_points:'src:0:*_dst:0:-3';", "zero_points", (Quantization("src0", 0), Quantization("dst", 0, value=-3))),
        ("attr-scales:wei:3:f16:32x1+src0:0:f32:host_scalar", "scales", (Quantization("wei", 3, "f16", (32, 1)), Quantization("src0", 0, "f32", extras=("host_scalar",)))),
        ("attr-post-ops:eltwise_linear:1e+06:-1+sum:2:3:u8 ", "post_ops", (PostOp("eltwise_linear", 1e6, -1), PostOp("sum", scale=2, zero_point=3, dtype="u8"))),
        ("attr-post-ops:dw_k3s2p1:u8", "post_ops", (PostOp("dw", dtype="u8", window=Window(3, 2, 0, 1)),)),
        ("attr-post-ops:binary_add:f32:3:ab:9x1+prelu:2", "post_ops", (PostOp("binary_add", dtype="f32", mask=3, tag="ab", strides=(9, 1)), PostOp("prelu", mask=2))),
        ("attr-acc:f16 attr-dropout", "options", (("attr-acc-mode", "f16"), ("attr-dropout", ""))),
        ("lda:40 ldb:16 ", "options", (("lda", "40"), ("ldb", "16"))),
    ],
)  # fmt: skip
def test_attributes(text, field, value):
    assert getattr(parse_primitive(matmul(text)).attributes, field) == value


def test_run_time_dimensions():
    assert parse_primitive(matmul(problem="*x12:12x*")).dims[2] == (RUNTIME, RUNTIME)


def test_a_fused_depthwise_convolution_changes_the_destination():
    tensors = [md(name, "abcd") for name in ("src", "wei", "src_fused", "wei_fused", "dst")]
    problem = "mb1_ic4oc8_ih9oh9kh1sh1dh0ph0_iw9ow9kw1sw1dw0pw0"
    text = body("convolution", "forward_inference", tensors, "alg:convolution_direct", problem, "attr-post-ops:dw:k3s2p1")  # fmt: skip

    assert parse_primitive(text).dims[2:] == ((1, 8, 9, 9), (8, 1, 1, 3, 3), (1, 8, 5, 5))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (matmul("attr-tiling:auto:4 attr-post-ops:rope:2+eltwise_new:1:2:3:4"), "attr-tiling:auto:4"),
        (matmul("attr-post-ops:rope:2+eltwise_new:1:2:3:4"), "rope:2+eltwise_new:1:2:3:4"),
        (matmul(aux="split_k:4"), "split_k:4"),
        (matmul(types=("f6_e3m2", "posit", "f32")), "wei:posit"),
        (matmul() + ",stream:2", "stream:2"),
        (matmul().replace(",,,", ",,,stream:2 queue:a,"), "stream:2 queue:a"),
        (conv().replace(",alg:", ",stream:2,alg:"), "stream:2"),
        (body("rotary", "undef", [md("src", "ab")], "base:1e+04", "b4h8_d64", engine="npu:1"), "b4h8_d64"),
    ],
)  # fmt: skip
def test_what_a_later_version_adds_is_kept(text, kept):
    primitive = parse_primitive(text)

    assert kept in str(primitive)
    assert parse_primitive(str(primitive)) == primitive


@pytest.mark.parametrize(
    ("text", "kind", "shape"),
    [
        ("zero_pad, unknown info", "zero_pad", ""),
        ("gpu,zero_pad,ocl:ref:any,undef,,,,", "zero_pad", ""),
        ("gpu,gemm,ocl:gemm:any,undef,,,,m8n4k2_lda8ldb2ldc8 trans:NT a_dt:f32", "gemm", "m8n4k2_lda8ldb2ldc8 trans:NT a_dt:f32"),
        ("gpu,sdpa,ocl:micro:any,,query:f16:1x2x8x4,key:f16:1x2x4x8:abdc,val:f16:1x2x8x4,msk:causal", "sdpa", "1x2x8x4:1x2x4x8:1x2x8x4"),
        ("cpu,concat,simple:any,undef,#:f0 dst_f32::blocked:ab:f0,,axis:1,2x3:2x3 2x6", "concat", "2x3:2x3"),
        ("rnn,ref:any,forward_inference,,alg:vanilla_lstm,l1d1mb2t3_ic4sc4oc4_wi4ws4", "rnn", "l1d1mb2t3_ic4sc4oc4_wi4ws4"),
    ],
)  # fmt: skip
def test_irregular_lines(text, kind, shape):
    primitive = parse_primitive(text)

    assert (primitive.kind, primitive.shape, primitive.bytes_moved) == (kind, shape, None)
    assert parse_primitive(str(primitive)) == primitive


def test_decimal_commas_inside_the_body():
    tensors = [old("data", "abcd")]
    eltwise = body("eltwise", "forward_inference", tensors, "alg:eltwise_elu alpha:0.5 beta:0", "2x3x4x4", "oscale:0:0.25;")  # fmt: skip
    lrn = body("lrn", "forward_inference", tensors, "alg:lrn_across_channels", "mb2ic3ih4iw4ls5beta0.75")  # fmt: skip

    for text in eltwise, lrn:
        assert parse_primitive(text.replace(".", ",")) == parse_primitive(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        conv() + ",0",
        conv() + ",0.25",
        conv() + ",Epoch 1",
        conv() + ",loss is low",
        conv() + "Epoch 1/3",
        conv()[:-3],
        conv().rpartition("_")[0],
        conv().replace("ih9oh7", "..."),
        conv().replace("ref:any", "ref..."),
        conv().replace("wei:f32::blocked:abcd::f0", "..."),
        conv("attr-post-ops:sum+…"),
        conv().replace(":f0 wei", ":f0wei"),
        conv().replace("acdb", "acddb"),
        conv().replace(",,", ","),
        conv("attr-scratchpad:userattr-post-ops:sum"),
        conv().replace("ref:any", "refonednn_verbose"),
        KINDS["eltwise"][0].replace(" alpha", "alpha"),
        KINDS["eltwise"][0].replace(" beta", "beta"),
        matmul(problem="5x12"),
        matmul(problem="5x12:12x"),
        matmul(problem="5x12:12x" + "9" * 5000),
        matmul(problem="5x12:12x٧"),  # noqa: RUF001
        matmul("attr-fpmath:$(id)"),
        matmul("attr-post-ops:eltwise:_tanh"),
        matmul("#"),
    ],
)
def test_damage_is_refused(text):
    with pytest.raises(MalformedLine):
        parse_primitive(text)


@pytest.mark.parametrize("text", [*ALL, conv("attr-scratchpad:user attr-scales:src0:0:f32+wei:1:f32 attr-post-ops:eltwise_relu+binary_add:f32:2")])  # fmt: skip
def test_a_stray_space_in_any_word_is_refused(text):
    for place in re.finditer(r"(?<=[^ ,])(?=[^ ,])", text):
        damaged = f"{text[: place.start()]} {text[place.start() :]}"
        with contextlib.suppress(MalformedLine):
            # Where 1.0 leaves out a space, one does no harm.
            assert parse_primitive(damaged) == parse_primitive(text), damaged


@pytest.mark.parametrize("text", ALL)
def test_a_body_cut_before_its_problem_is_refused(text):
    for end in range(text.rindex(",") + 2):
        with pytest.raises(MalformedLine):
            parse_primitive(text[:end])


@st.composite
def varied_bodies(draw):
    """A body with other sizes, types and attributes."""
    text = draw(st.sampled_from([text for text in ALL if text != DIALECTS["1.x resampling"][0]]))
    head, _, problem = text.rpartition(",")
    problem = re.sub(r"\d+", lambda _: str(draw(st.integers(1, 4096))), problem)
    head = head.replace("f32", draw(st.sampled_from(["f32", "bf16", "u8"])))
    number = st.floats(width=32).map("{:g}".format)
    post_op = st.one_of(
        number.map("sum:{}".format),
        st.tuples(number, number).map(lambda pair: "eltwise_linear:{}:{}".format(*pair)),
        st.integers(0, 31).map("binary_add:f32:{}:any".format),
    )
    if text.count(",") == 7 and (chain := draw(st.lists(post_op, max_size=3))):
        fields = head.split(",")
        fields[5] = f"attr-dropout:any attr-fpmath:bf16 attr-post-ops:{'+'.join(chain)}"
        head = ",".join(fields)
    return f"{head},{problem}"


@settings(max_examples=200)
@given(varied_bodies())
def test_parsing_a_printed_primitive_gives_it_back(text):
    primitive = parse_primitive(text)

    assert parse_primitive(str(primitive)) == primitive
    assert differences(primitive, primitive) == []


@settings(max_examples=300)
@given(st.sampled_from(ALL), st.data())
def test_a_mutated_body_is_refused_or_wholly_usable(text, data):
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text("01x:*_, abf", max_size=2))
    try:
        primitive = parse_primitive(
            text[:start] + patch + text[start + data.draw(st.integers(0, 3)) :]
        )
    except MalformedLine:
        return
    assert parse_primitive(str(primitive)) == primitive
    assert len(primitive.dims) == len(primitive.tensors)
    assert min(primitive.flops or 0, primitive.bytes_moved or 0) >= 0
    hash(problem_key(primitive))
    differences(primitive, parse_primitive(text))
    with contextlib.suppress(Incomplete):
        assert modernize(primitive).primitive.attributes is not None


def test_every_line_of_the_corpus_parses_and_prints_as_it_was(shared):
    lines = (shared / "onednn/corpus/lines.log").read_text().splitlines()
    bodies = [found[1] for line in lines if (found := re.search(",exec,(.*),", line))]

    assert len(bodies) == 900
    for text in bodies:
        primitive = parse_primitive(text)
        assert str(primitive) == text
        assert primitive.flops or primitive.bytes_moved
        for tensor, dims in zip(primitive.tensors, primitive.dims, strict=True):
            if tensor.kind == "blocked":
                assert len(dims) == len(re.match("[a-zA-Z]+", tensor.tag)[0]), text
