"""Algorithms under their short names, which every benchdnn accepts; the printed ones came later."""

from kernlens.libraries.onednn.benchdnn.flags import Flags, Since

_IRREGULAR = {
    "convolution_winograd": "wino",
    "deconvolution_winograd": "wino",
    "pooling_avg_include_padding": "avg_p",
    "pooling_avg_exclude_padding": "avg_np",
    "softmax_accurate": "softmax",
    "softmax_log": "logsoftmax",
    "softmax_accurate_inf_as_zero": "softmax_inf_as_zero",
    "lrn_across_channels": "across",
    "lrn_within_channel": "within",
}
_SINCE: dict[str, Since] = {
    **dict.fromkeys(("clip_v2", "clip_v2_dst", "logsigmoid", "sub"), (2, 1)),
    **dict.fromkeys(("hardswish", "mish", "eq", "ge", "gt", "le", "lt", "ne"), (2, 2)),
    **dict.fromkeys(("hardsigmoid", "soft_relu_v2"), (2, 7)),
    "select": (3, 7),
    "softmax_inf_as_zero": (3, 8),
}


def short_name(flags: Flags, printed: str, alpha: float = 1.0) -> str:
    name = _IRREGULAR.get(printed) or printed.partition("_")[2] or printed
    name = name.replace("_use_dst_for_bwd", "_dst")
    if name == "soft_relu" and alpha != 1 and flags.target < (3, 0):  # it had no parameter yet
        name = "logsigmoid" if alpha == -1 else "soft_relu_v2"
    flags.require(_SINCE.get(name, (0, 0)), printed)
    return name
