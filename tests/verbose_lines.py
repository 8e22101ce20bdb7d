"""Bodies of verbose lines, composed from the library's print formats."""


def md(name, tag, dtype="f32", props="", end=":f0"):
    """A descriptor of 3.6 and later."""
    return f"{name}:{dtype}:{props}:blocked:{tag}:{end}"


def old(name, tag, dtype="f32", end="f0"):
    """A descriptor of 1.0 to 3.1."""
    return f"{name}_{dtype}::blocked:{tag}:{end}"


def body(kind, prop_kind, tensors, aux, problem, attributes="", impl="ref:any", engine="cpu"):
    return ",".join((engine, kind, impl, prop_kind, " ".join(tensors), attributes, aux, problem))


INFER, TRAIN = "forward_inference", "forward_training"
NO_BIAS = "bia:undef::undef:::"
WINDOW = "ih9oh7kh3sh1dh0ph0_iw9ow7kw3sw1dw0pw0"


def conv(attributes="", src="acdb", dtype="f32", impl="ref:any", bias=NO_BIAS, weights=None):
    weights = weights or md("wei", "abcd", "s8" if "8" in dtype else dtype)
    tensors = [md("src", src, dtype), weights, bias, md("dst", src, dtype)]
    return body(
        "convolution",
        INFER,
        tensors,
        "alg:convolution_direct",
        f"mb3_ic6oc10_{WINDOW}",
        attributes,
        impl,
    )


def matmul(attributes="", problem="5x12:12x7", types=("f32", "f32", "f32"), tag="ab", aux=""):
    tensors = [
        md(name, tag, dtype) for name, dtype in zip(("src", "wei", "dst"), types, strict=True)
    ]
    return body("matmul", "undef", tensors, aux, problem, attributes)


def pair(tag="abcd", props=""):
    return [md("src", tag), md("dst", tag, props=props)]


_LSTM = [
    md("src_layer", "abc"), md("src_iter", "abcd"), md("wei_layer", "abcde"), md("wei_iter", "abcde"),
    md("bias", "abcd", props="a"), md("dst_layer", "abc"), md("dst_iter", "abcd"),
]  # fmt: skip

# One of each of the 20 kinds, with the dimensions of its tensors.
KINDS = {
    "convolution": (conv(), [(3, 6, 9, 9), (10, 6, 3, 3), None, (3, 10, 7, 7)]),
    "deconvolution": (
        body("deconvolution", TRAIN, [md("src", "abc"), md("wei", "abcd"), md("bia", "a", props="a"), md("dst", "abc")], "alg:deconvolution_direct", "g2mb3_ic6oc10_iw5ow11kw3sw2dw0pw0"),
        [(3, 6, 5), (2, 5, 3, 3), (10,), (3, 10, 11)],
    ),
    "inner_product": (
        body("inner_product", "backward_weights", [md("src", "abcd"), md("wei", "abcd"), md("bia", "a", props="a"), md("dst", "ab")], "", "mb3ic6ih2iw5oc10"),
        [(3, 6, 2, 5), (10, 6, 2, 5), (10,), (3, 10)],
    ),
    "matmul": (
        body("matmul", "undef", [md("src", "abc"), md("wei", "acb"), md("bia", "abc", props="a", end=":f0_mask4"), md("dst", "abc")], "", "3x5x12:1x12x7"),
        [(3, 5, 12), (1, 12, 7), (1, 1, 7), (3, 5, 7)],
    ),
    "reorder": (
        body("reorder", "undef", [md("src", "abcd"), md("dst", "aBcd8b", "s8", "p")], "", "3x6x9x9", "attr-scales:dst:2:f32"),
        [(3, 6, 9, 9)] * 2,
    ),
    "pooling": (
        body("pooling", INFER, pair("acdb", "a"), "alg:pooling_avg_exclude_padding", f"mb3ic6_{WINDOW}"),
        [(3, 6, 9, 9), (3, 6, 7, 7)],
    ),
    "batch_normalization": (
        body("batch_normalization", "backward", [md("data", "abcd"), md("diff", "abcd", props="a")], "flags:CH", "mb3ic6ih9iw9"),
        [(3, 6, 9, 9)] * 2,
    ),
    "layer_normalization": (
        body("layer_normalization", TRAIN, [*pair("abc"), md("stats", "ab"), md("scale", "a")], "flags:C", "3x5x12"),
        [(3, 5, 12), (3, 5, 12), (3, 5), (12,)],
    ),
    "group_normalization": (body("group_normalization", INFER, pair(), "flags:", "g2mb3ic6ih9iw9"), [(3, 6, 9, 9)] * 2),
    "lrn": (body("lrn", INFER, [md("data", "abcd")], "alg:lrn_within_channel", "mb3ic6ih9iw9ls3beta0.5"), [(3, 6, 9, 9)]),
    "eltwise": (body("eltwise", INFER, [md("data", "ab")], "alg:eltwise_linear alpha:1e+06 beta:-2", "5x12"), [(5, 12)]),
    "binary": (
        body("binary", "undef", [md("src", "ab"), *pair("ab")], "alg:binary_mul", "5x12:1x12", "attr-post-ops:eltwise_tanh"),
        [(5, 12), (1, 12), (5, 12)],
    ),
    "softmax": (body("softmax", INFER, pair("abc"), "alg:softmax_log axis:2", "3x5x12"), [(3, 5, 12)] * 2),
    "sum": (body("sum", "undef", [md("src", "ab"), md("src", "ba"), *pair("ab")], "", "5x12"), [(5, 12)] * 4),
    "concat": (body("concat", "undef", [md("src", "ab"), *pair("ab")], "axis:1", "5x12:5x3"), [(5, 12), (5, 3), (5, 15)]),
    "shuffle": (body("shuffle", TRAIN, [md("data", "abcd")], "axis:1 group:3", "3x6x9x9"), [(3, 6, 9, 9)]),
    "resampling": (
        body("resampling", INFER, pair("abc", "a"), "alg:resampling_nearest", "mb3ic6_iw5ow11"),
        [(3, 6, 5), (3, 6, 11)],
    ),
    "reduction": (body("reduction", "undef", pair("ab"), "alg:reduction_sum p:0 eps:0", "5x12:5x1"), [(5, 12), (5, 1)]),
    "prelu": (body("prelu", TRAIN, [md("data", "ab"), md("wei", "ab")], "", "5x12:1x12"), [(5, 12), (1, 12)]),
    "rnn": (
        body("rnn", INFER, _LSTM, "alg:vanilla_lstm direction:bidirectional_concat activation:undef flags:", "l1t5mb3sic6slc12dhc6dic6"),
        [(5, 3, 12), (1, 2, 3, 6), (1, 2, 12, 4, 6), (1, 2, 6, 4, 6), (1, 2, 4, 6), (5, 3, 12), (1, 2, 3, 6)],
    ),
}  # fmt: skip

_OLD_CONV = [old("src", "acdb"), old("wei", "abcd"), "bia_undef::undef::f0", old("dst", "acdb")]
_OLD_PAIR = [old("src", "acdb"), old("dst", "acdb"), "ws_undef::undef::f0"]
_OLD_LSTM = (
    f"{old('src_layer', 'abc')}{old('src_iter', 'abcd')} {old('wei_layer', 'abcde')} {old('wei_layer', 'abcde')} "
    f"{old('bias', 'abcd')}{old('dst_layer', 'abc')}{old('dst_iter', 'abcd')}"
)

# An older line, and how 3.x prints the same kernel.
DIALECTS = {
    "0.x convolution": (f"convolution,ref:any,{INFER},fsrc:nhwc fwei:oihw fbia:undef fdst:nhwc,alg:convolution_direct,mb3_ic6oc10_{WINDOW}", conv()),
    "0.14 convolution": (f"convolution,ref:any,{INFER},fsrc:nhwc fwei:oihw fbia:undef fdst:nhwc,alg:convolution_direct,mb3_g1ic6oc10_{WINDOW}", conv()),
    "1.0 convolution": (f"cpu,convolution,ref:any,{INFER},{' '.join(_OLD_CONV)},alg:convolution_direct,mb3_ic6oc10_{WINDOW}", conv()),
    "1.x attributes": (
        body("convolution", INFER, _OLD_CONV, "alg:convolution_direct", f"mb3_ic6oc10_{WINDOW}", "scratchpad_mode:1;post_ops:'sum:0.5;eltwise_bounded_relu:6;';"),
        conv("attr-scratchpad:user attr-post-ops:sum:0.5+eltwise_clip:0:6"),
    ),
    "2.x output scale": (
        body("convolution", INFER, [old("src", "acdb", "u8"), old("wei", "abcd", "s8"), "bia_undef::undef::f0", old("dst", "acdb", "u8")], "alg:convolution_direct", f"mb3_ic6oc10_{WINDOW}", "attr-oscale:2 attr-zero-points:src:0:* "),
        conv("attr-scales:src0:0:f32+wei:1:f32 attr-zero-points:src0:0:s32", dtype="u8"),
    ),
    "0.x 1D written as 2D": (
        f"deconvolution,ref:any,{TRAIN},fsrc:ncw fwei:goiw fbia:x fdst:ncw,alg:deconvolution_direct,mb3_g2ic6oc10_ih1oh1kh1sh1dh0ph0_iw5ow11kw3sw2dw0pw0",
        KINDS["deconvolution"][0],
    ),
    "0.x folded inner product": ("inner_product,ref:any,backward_weights,fsrc:nchw fwei:oihw fbia:x fdst:nc,,mb3ic60oc10", KINDS["inner_product"][0]),
    "1.x matmul": (body("matmul", "undef", [old(name, "ab") for name in ("src", "wei", "dst")], "", "m5n7k12"), matmul()),
    "2.x matmul": (body("matmul", "undef", [old(name, "ab") for name in ("src", "wei", "dst")], "", "5x12:12x7:5x7"), matmul()),
    "0.x reorder": ("reorder,ref:any,undef,in:f32_nchw out:s8_nChw8c,num:1,3x6x9x9", KINDS["reorder"][0]),
    "0.x pooling": (f"pooling,ref:any,{INFER},fdata:nhwc fws:undef,alg:pooling_avg_exclude_padding,mb3ic6_ih9oh7kh3sh1ph0_iw9ow7kw3sw1pw0", KINDS["pooling"][0]),
    "1.7 pooling": (body("pooling_v2", INFER, _OLD_PAIR, "alg:pooling_avg_exclude_padding", "mb3ic6_ih9oh7kh3dh0sh1ph0_iw9ow7kw3dw0sw1pw0"), KINDS["pooling"][0]),
    "0.x batch normalization": ("batch_normalization,ref:any,backward,fdata:nchw fdiff:nchw,flags:2,mb3ic6ih9iw9", KINDS["batch_normalization"][0]),
    "2.x layer normalization": (body("layer_normalization", TRAIN, [old("data", "abc"), old("stats", "ab"), "diff_undef::undef::f0"], "flags:C", "3x5x12"), KINDS["layer_normalization"][0]),
    "0.x lrn": (f"lrn,ref:any,{INFER},fdata:nchw fdiff:undef,alg:lrn_within_channel,mb3ic6ih9iw9", KINDS["lrn"][0]),
    "0.14 eltwise": (f"eltwise,ref:any,{INFER},fdata:nc fdiff:undef,alg:eltwise_linear,mb5ic12ih1iw1", KINDS["eltwise"][0]),
    "1.0 eltwise": (f"cpu,eltwise,ref:any,{INFER},{old('data', 'ab')},alg:eltwise_linear:1e+06:-2,5x12", KINDS["eltwise"][0]),
    "1.x binary": (body("binary", "undef", [old("src", "ab"), old("src", "ab"), old("dst", "ab")], "alg:binary_mul", "5x12:1x12 5x12", "post_ops:'eltwise_tanh;';"), KINDS["binary"][0]),
    "1.x logsoftmax": (body("logsoftmax", INFER, [old("data", "abc")], "alg:logsoftmax axis:2", "3x5x12"), KINDS["softmax"][0]),
    "0.x sum": ("sum,ref:any,undef,in:f32_nc out:f32_nc,num:3,5x12", KINDS["sum"][0]),
    "0.x concat": ("concat,ref:any,undef,in:f32_nc out:f32_nc,num:2,5x15", KINDS["concat"][0]),
    "1.x concat": (body("concat", "undef", [old("src", "ab"), old("src", "ab"), old("dst", "ab")], "axis:1", "5x12:5x3 5x15"), KINDS["concat"][0]),
    "0.x shuffle": (f"shuffle,ref:any,{TRAIN},dt:f32 fmt:nchw,axis:1 group_size:3,3x6x9x9", KINDS["shuffle"][0]),
    "1.x resampling": (body("resampling", INFER, [old("src", "abc"), "", old("dst", "abc")], "alg:resampling_nearest", "3x6x5 3x6x11"), KINDS["resampling"][0]),
    "0.x rnn": (
        f"rnn,ref:any,{INFER},fdata:tnc-ldsnc-tnc-ldsnc fwei:ldigo-ldigo-ldgo ddata:f32f32-f32f32 dwei:f32f32f32,alg:vanilla_lstm_bidirectional_concat,l1t5mb3sic6slc12dic6dlc12",
        KINDS["rnn"][0],
    ),
    "1.0 rnn": (f"cpu,rnn,ref:any,{INFER},{_OLD_LSTM},alg:vanilla_lstm_bidirectional_concat,l1t5mb3sic6slc12dic6dlc12", KINDS["rnn"][0]),
}  # fmt: skip

ALL = [text for text, _ in (*KINDS.values(), *DIALECTS.values())]
