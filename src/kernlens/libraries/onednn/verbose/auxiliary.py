"""The auxiliary field: a primitive's algorithm, flags and other parameters."""

import re
from functools import lru_cache
from typing import TypeAlias

from kernlens.libraries.onednn.verbose.grammar import CACHED, is_number, is_value, malformed

Auxiliary: TypeAlias = tuple[tuple[str, str], ...]

_NUMBERS = frozenset(("alpha", "beta", "p", "eps"))
_INTEGERS = frozenset(("axis", "group", "num", "runtime-dim-mask"))
_WORDS = frozenset(("alg", "direction", "activation", "flags"))
_OLD_ALGORITHMS = {
    "softmax": "softmax_accurate",
    "logsoftmax": "softmax_log",
    "pooling_avg": "pooling_avg_exclude_padding",
    "gru_linear_before_reset": "lbr_gru",
}

_REQUIRED = {
    **dict.fromkeys(("convolution", "deconvolution", "pooling", "eltwise", "lrn"), "alg"),
    **dict.fromkeys(("binary", "reduction", "resampling"), "alg"),
    **dict.fromkeys(("batch_normalization", "layer_normalization", "group_normalization"), "flags"),
    "shuffle": "group",
}


@lru_cache(CACHED)
def parse_auxiliary(kind: str, text: str) -> Auxiliary:
    """Return the keys and values, in their newest spelling."""
    respelled = _respell(kind, text)
    pairs = tuple(map(_pair, respelled.split(" "))) if respelled else ()
    required = {_REQUIRED[kind]} if kind in _REQUIRED else set()
    if kind == "eltwise" and len(pairs) > 1:  # only 0.x prints the algorithm alone
        required |= {"alpha", "beta"}
    if not required <= dict(pairs).keys():
        raise malformed(f"the auxiliary field of {kind}", text)
    return pairs


def _respell(kind: str, text: str) -> str:
    if kind == "eltwise":
        return re.sub(r"^(alg:\w+):([^: ]+):([^: ]+)$", r"\1 alpha:\2 beta:\3", text)
    if kind == "rnn" and "direction:" not in text:
        return re.sub("_(?=(?:uni|bi)directional)", " direction:", text)
    if kind.endswith("_normalization") and re.fullmatch("flags:[0-9]{1,9}", text):
        bits = int(text.removeprefix("flags:"))
        return "flags:" + "".join(flag for i, flag in enumerate("GSR") if bits >> i & 1)
    return text.replace("group_size:", "group:") if kind == "shuffle" else text


def _pair(word: str) -> tuple[str, str]:
    key, colon, value = word.partition(":")
    if key in _NUMBERS:
        sound = is_number(value)
    elif key in _INTEGERS:
        sound = re.fullmatch("-?[0-9]{1,19}", value)
    elif key in _WORDS:
        sound = re.fullmatch("[A-Za-z0-9_]*" if key == "flags" else "[a-z][a-z0-9_]*", value)
    elif key == "runtime_dims_masks":
        sound = re.fullmatch("[0-9]{1,9}:[0-9]{1,9}", value)
    else:
        sound = re.fullmatch("(?!attr-)[a-z][a-z0-9_-]*", key) and is_value(value)
    if not (sound and colon):
        raise malformed("an auxiliary value", word)
    return key, _OLD_ALGORITHMS.get(value, value) if key == "alg" else value
