"""Names and values from oneDNN's public headers. None has changed since 3.0.

A name is spelled as the log, the C API (after its prefix) and the C++ API all spell it. A name
from a log is used only if it stands here, so it is safe to write into source code.
"""

from typing import NamedTuple


class EnumType(NamedTuple):
    cpp_type: str
    c_prefix: str
    values: dict[str, int]


def _numbered(first: int, names: str, prefix: str = "") -> dict[str, int]:
    return {prefix + name: value for value, name in enumerate(names.split(), first)}


_ELTWISE = (
    "relu tanh elu square abs sqrt linear soft_relu hardsigmoid logistic exp gelu_tanh swish log "
    "clip clip_v2 pow gelu_erf round mish hardswish"
)
_ELTWISE_FROM_DST = " ".join(
    f"{name}_use_dst_for_bwd"
    for name in ("relu", "tanh", "elu", "sqrt", "logistic", "exp", "clip_v2")
)
_REDUCTIONS = "max min sum mul mean norm_lp_max norm_lp_sum norm_lp_power_p_max norm_lp_power_p_sum"

ALGORITHM = EnumType(
    "algorithm",
    "dnnl_",
    {
        **_numbered(0x1, "direct winograd auto", "convolution_"),
        **_numbered(0xA, "direct winograd", "deconvolution_"),
        **_numbered(0x20, _ELTWISE, "eltwise_"),
        **_numbered(0x100, _ELTWISE_FROM_DST, "eltwise_"),
        "pooling_max": 0x1FF,
        "pooling_avg_include_padding": 0x2FF,
        "pooling_avg_exclude_padding": 0x3FF,
        "lrn_across_channels": 0xAFF,
        "lrn_within_channel": 0xBFF,
        **_numbered(0x1FFF0, "add mul max min div sub ge gt le lt eq ne select", "binary_"),
        **_numbered(0x2FFF0, "nearest linear", "resampling_"),
        **_numbered(0x2FFF2, _REDUCTIONS, "reduction_"),
        **_numbered(0x30000, "accurate log", "softmax_"),
    },
)
DATA_TYPE = EnumType(
    "memory::data_type",
    "dnnl_",
    _numbered(0, "undef f16 bf16 f32 s32 s8 u8 f64")
    | _numbered(9, "f8_e5m2 f8_e4m3 s4 u4 e8m0 f4_e2m1 f4_e3m0 s64"),
)
PROP_KIND = EnumType(
    "prop_kind",
    "dnnl_",
    {"forward_training": 64, "forward_inference": 96, "backward": 128, "backward_data": 160},
)
DIRECTION = EnumType(
    "rnn_direction",
    "dnnl_",
    _numbered(1, "left2right right2left", "unidirectional_")
    | _numbered(3, "concat sum", "bidirectional_"),
)
SCRATCHPAD = EnumType("scratchpad_mode", "dnnl_scratchpad_mode_", _numbered(0, "library user"))
FPMATH = EnumType("fpmath_mode", "dnnl_fpmath_mode_", _numbered(0, "strict bf16 f16 any tf32"))
ACCUMULATION = EnumType(
    "accumulation_mode", "dnnl_accumulation_mode_", _numbered(0, "strict relaxed any s32 f32 f16")
)
ROUNDING = EnumType("rounding_mode", "dnnl_rounding_mode_", _numbered(0, "environment stochastic"))
QUANTIZATION = EnumType(
    "quantization_mode",
    "dnnl_quantization_mode_",
    _numbered(1, "static_sazp dynamic_mx dynamic_fp"),
)
NORMALIZATION = EnumType(
    "normalization_flags",
    "dnnl_",
    {
        "use_global_stats": 1,
        "use_scale": 2,
        "use_shift": 4,
        "fuse_norm_relu": 8,
        "fuse_norm_add_relu": 16,
        "rms_norm": 32,
    },
)
RNN_FLAGS = EnumType("rnn_flags", "dnnl_rnn_flags_", {"diff_weights_overwrite": 1})

_TENSOR_ARGS = {
    **dict.fromkeys(("SRC", "SRC_0", "SRC_LAYER"), 1),
    **dict.fromkeys(("SRC_1", "SRC_ITER"), 2),
    **dict.fromkeys(("SRC_2", "SRC_ITER_C"), 3),
    "AUGRU_ATTENTION": 4,
    "DST": 17,
    **_numbered(17, "LAYER ITER ITER_C", "DST_"),
    "WEIGHTS": 33,
    **_numbered(33, "LAYER ITER PEEPHOLE PROJECTION", "WEIGHTS_"),
    "BIAS": 41,
}
ARGS = {
    **_TENSOR_ARGS,
    **{f"DIFF_{name}": value + 128 for name, value in _TENSOR_ARGS.items()},
    **_numbered(49, "MEAN VARIANCE SCALE SHIFT"),
    "WORKSPACE": 64,
    "SCRATCHPAD": 80,
    **_numbered(255, "DIFF_SCALE DIFF_SHIFT"),
    **_numbered(507, "DROPOUT_OFFSET ROUNDING_SEED DROPOUT_MASK DROPOUT_PROBABILITY", "ATTR_"),
    "ATTR_DROPOUT_SEED": 511,
    "ATTR_PRECOMPUTED_REDUCTIONS": 512,
    "MULTIPLE_SRC": 1024,
    "ATTR_SCALES": 4096,
    "ATTR_ZERO_POINTS": 8192,
    "ATTR_POST_OP_DW": 16384,
    "ATTR_MULTIPLE_POST_OP_BASE": 32768,
}
"""`DNNL_ARG_*`, without the prefix."""

RUNTIME_DIM = -(1 << 63)
MAX_DIMS = 12

BITS = {
    **dict.fromkeys(("s4", "u4", "f4_e2m1", "f4_e3m0"), 4),
    **dict.fromkeys(("s8", "u8", "f8_e5m2", "f8_e4m3", "e8m0"), 8),
    **dict.fromkeys(("f16", "bf16"), 16),
    **dict.fromkeys(("f32", "s32"), 32),
    **dict.fromkeys(("f64", "s64"), 64),
}
