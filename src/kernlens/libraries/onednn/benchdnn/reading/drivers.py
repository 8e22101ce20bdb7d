"""For each driver of benchdnn, the line that its flags and their defaults stand for."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kernlens.libraries.onednn.benchdnn.reading.descriptors import Descriptor, shapes
from kernlens.libraries.onednn.benchdnn.reading.settings import Settings, Unreadable
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.grammar import format_dims
from kernlens.libraries.onednn.verbose.line import parse_line

UNKNOWN_IMPLEMENTATION = "unknown"
_COMPENSATIONS = {"s8s8_comp": (1, "s8m"), "zp_comp": (8, "zpm")}
_RNN_DIRECTIONS = {
    "left2right": "unidirectional_left2right", "right2left": "unidirectional_right2left",
    "concat": "bidirectional_concat", "sum": "bidirectional_sum",
}  # fmt: skip


class _Parts(NamedTuple):
    prop_kind: str
    tensors: list[str]
    aux: str
    problem: str


def line_of(driver: str, flags: dict[str, str], problem: str) -> str:
    settings = Settings(driver, flags)
    kind, build = DRIVERS[driver]
    try:
        prop_kind, tensors, aux, sizes = build(settings, problem)
        start = f"onednn_verbose,v1,primitive,exec,{settings.get('engine', 'cpu')},{kind}"
        parts = UNKNOWN_IMPLEMENTATION, prop_kind, " ".join(tensors), settings.attributes(), aux
        settings.require_all_read()
        parse_line(line := ",".join((start, *parts, sizes, "0")))
    except Unreadable:
        raise
    except (MalformedLine, ValueError, LookupError, ArithmeticError) as error:
        raise Unreadable("its sizes or the value of a flag are not valid") from error
    return line


def _described(s: Settings, problem: str) -> Descriptor:
    descriptor = Descriptor(problem, s.get("mb"))
    s.rank, s.has_groups = descriptor.rank, bool(descriptor.groups)
    return descriptor


def _shaped(s: Settings, problem: str, most: int | None = None) -> tuple[int, str]:
    found = shapes(problem)[:most]
    s.rank = len(found[0])
    return len(found), ":".join(format_dims(tuple(dims)) for dims in found)


def _main_tensors(s: Settings, ranks: tuple[int, int, int]) -> list[str]:
    """Return the source, the weights and the destination. `--cfg` named their types until 3.1."""
    named = re.findall("(?:bf|[fsu])[0-9]+", s.get("cfg", "f32"))
    types = s.each("dt", *(named * 3)[:3])
    tags = [s.get(flag, "any") for flag in ("stag", "wtag", "dtag")]
    rows = zip(
        ("src", "wei", "dst"), types, tags, ranks, s.each("strides", "", "", ""), strict=True
    )
    return [s.tensor(*row) for row in rows]


def _weighted(s: Settings, problem: str) -> _Parts:
    d, prop_kind = _described(s, problem), s.direction("FWD_B")
    if s.driver == "ip":
        src, weights, dst = _main_tensors(s, (d.rank, d.rank, 2))
        s.rank, aux, sizes = 2, "", f"{d.image}oc{d.get('oc')}"
    else:
        src, weights, dst = _main_tensors(s, (d.rank, d.rank + s.has_groups, d.rank))
        aux = f"alg:{s.algorithm(DRIVERS[s.driver][0], 'direct')}"
        windows = d.windows(transposed=s.driver == "deconv")
        sizes = f"{d.groups}mb{d.batch}_ic{d.get('ic')}oc{d.get('oc')}{windows}"
    bias = s.get("bia-dt", "undef")
    if bias == "undef" and s.get("dir", "FWD_B").upper().endswith("B"):
        bias = "f32"
    has_bias = bias != "undef" and prop_kind != "backward_data"
    biases = [s.tensor("bia", bias, "any") if has_bias else "bia:undef::undef:::"]
    return _Parts(prop_kind, [src, weights, *biases, dst], aux, sizes)


def _matmul(s: Settings, problem: str) -> _Parts:
    _, sizes = _shaped(s, problem, 2)
    tensors = _main_tensors(s, (s.rank,) * 3)
    mask = int(s.get("bia_mask", "2"))
    if (bias := s.get("bia-dt", s.get("bia_dt", "undef"))) != "undef":
        tensors.insert(2, f"{s.tensor('bia', bias, 'abx')}_mask{mask % (1 << s.rank)}")
    masks = [int(mask) % (1 << s.rank) for mask in s.each("runtime_dims_masks", "0", "0")]
    return _Parts(
        "undef", tensors, "runtime_dims_masks:{}:{}".format(*masks) if any(masks) else "", sizes
    )


def _pair(s: Settings, dtag: str = "any") -> list[str]:
    rows = ("src", "sdt", "stag", "abx"), ("dst", "ddt", "dtag", dtag)
    return [
        s.tensor(name, s.get(dtype, "f32"), s.get(flag, usual), strides=strides)
        for (name, dtype, flag, usual), strides in zip(rows, s.each("strides", "", ""), strict=True)
    ]


def _reorder(s: Settings, problem: str) -> _Parts:
    _, sizes = _shaped(s, problem, 1)
    src, dst = _pair(s, "abx")
    if extras := [text.split(":") for text in s.get("oflag").split("+") if text]:
        flags = sum(_COMPENSATIONS[name][0] for name, _ in extras)
        dst = f"{dst[:-1]}{flags}" + "".join(f":{_COMPENSATIONS[name][1]}{x}" for name, x in extras)
    mask = int(s.get("runtime-dim-mask", "0")) % (1 << s.rank)
    return _Parts("undef", [src, dst], f"runtime-dim-mask:{mask}" if mask else "", sizes)


def _softmax(s: Settings, problem: str) -> _Parts:
    _, sizes = _shaped(s, problem, 1)
    prop_kind, tensors = s.direction(), _pair(s)
    if prop_kind.startswith("backward"):  # then both have the layout of the forward pass
        dtag = s.get("dtag", "any")
        dst = s.tensor("dst", s.get("ddt", "f32"), s.get("stag", "abx") if dtag == "any" else dtag)
        tensors = [tensors[0], dst, f"diff_{dst}"]
    aux = f"alg:{s.algorithm('softmax', 'softmax')} axis:{s.get('axis', '1')}"
    return _Parts(prop_kind, tensors, aux, sizes)


def _reduction(s: Settings, problem: str) -> _Parts:
    _, sizes = _shaped(s, problem)
    aux = f"alg:{s.algorithm('reduction', 'sum')} p:{s.get('p', '1')} eps:{s.get('eps', '0')}"
    return _Parts("undef", _pair(s), aux, sizes)


def _several(s: Settings, problem: str) -> _Parts:
    """Binary, concat and sum."""
    count, sizes = _shaped(s, problem)
    count = len(s.get("sdt", "f32:f32").split(":")) if s.driver == "sum" else count
    tags = s.each("stag", *["abx"] * count)
    *strides, dst_strides = s.each("strides", *[""] * (count + 1))
    if s.driver == "binary" and ":" not in s.get("stag"):
        tags[1] = s.get("stag", "any")
    rows = zip(s.each("sdt", *["f32"] * count), tags, strides, strict=True)
    tensors = [s.tensor("src", dtype, tag, strides=steps) for dtype, tag, steps in rows]
    aux = f"axis:{s.get('axis', '1')}" if s.driver == "concat" else ""
    if s.driver == "binary":
        aux = f"alg:{s.algorithm('binary', 'add')}"
    if aux == "alg:binary_select":
        tensors.append(s.tensor("src", "s8", tags[0]))
        sizes += f":{sizes.partition(':')[0]}"
    dtype = s.get("ddt", "f32")
    if s.driver != "binary" and s.get("dtag", "undef") == "undef":  # then the library chooses it
        dtype = s.get("sdt", "f32").partition(":")[0]
    dst = s.tensor("dst", dtype, s.get("dtag", "any"), strides=dst_strides)
    return _Parts("undef", [*tensors, dst], aux, sizes)


def _in_place(s: Settings, aux: str, sizes: str) -> _Parts:
    prop_kind, dtype = s.direction(), s.get("dt", "f32")
    tag = s.get("tag", "abx")
    if prop_kind.startswith("backward") and s.driver == "shuffle":
        tag = "abx"
    tensors = [s.tensor("data", dtype, tag, strides=s.each("strides", "", "")[0])]
    if prop_kind.startswith("backward") and s.driver != "shuffle":
        tensors.append(s.tensor("diff", dtype, "any"))
    return _Parts(prop_kind, tensors, aux, sizes)


def _eltwise(s: Settings, problem: str) -> _Parts:
    aux = f"alg:{s.algorithm('eltwise')} alpha:{s.get('alpha', '0')} beta:{s.get('beta', '0')}"
    return _in_place(s, aux, _shaped(s, problem, 1)[1])


def _shuffle(s: Settings, problem: str) -> _Parts:
    aux = f"axis:{s.get('axis', '1')} group:{s.get('group', '1')}"
    return _in_place(s, aux, _shaped(s, problem, 1)[1])


def _batch_normalization(s: Settings, problem: str) -> _Parts:
    return _in_place(s, f"flags:{s.get('flags')}", _described(s, problem).image)


def _lrn(s: Settings, problem: str) -> _Parts:
    d = _described(s, problem)
    sizes = f"{d.image}ls{d.get('ls', 5)}beta{d.sizes.get('beta', '0.75')}"
    return _in_place(s, f"alg:{s.algorithm('lrn', 'across')}", sizes)


def _normalization(s: Settings, problem: str) -> _Parts:
    """Group and layer normalization."""
    is_layer, prop_kind, flags = s.driver == "lnorm", s.direction(), s.get("flags")
    sizes = (
        _shaped(s, problem, 1)[1] if is_layer else (d := _described(s, problem)).groups + d.image
    )
    types, (tag, *other) = s.each("dt", "f32", "f32"), s.get("tag", "abx").split(":")
    backward = prop_kind.startswith("backward")
    dst_tag = other[0] if other and other != ["any"] else tag if backward else "any"
    tensors = [s.tensor("src", types[0], tag), s.tensor("dst", types[1], dst_tag)]
    if is_layer:
        stats = s.tensor("stats", "f32", s.get("stat_tag", "any"), s.rank - 1)
        tensors += [stats] if prop_kind != "forward_inference" or "G" in flags else []
        dtype = s.get("ss_dt", "f32")
        names = [name for letter, name in (("C", "scale"), ("H", "shift")) if letter in flags]
        names += [f"diff_{name}" for name in names] if prop_kind == "backward" else []
        tensors += [s.tensor(name, dtype, "a") for name in names]
    tensors += [s.tensor("diff_src", types[0], tag)] if backward else []
    return _Parts(prop_kind, tensors, f"flags:{flags}", sizes)


def _resized(s: Settings, problem: str) -> _Parts:
    """Pooling and resampling."""
    d, prop_kind, tag = _described(s, problem), s.direction(), s.get("tag", "abx")
    if s.driver == "pool":
        named = re.findall("(?:bf|[fsu])[0-9]+", s.get("cfg", "f32"))
        types, windows = s.each("dt", named[0], named[-1]), d.windows()
        aux = f"alg:{s.algorithm('pooling', 'max')}"
    else:
        types, aux = (
            [s.get("sdt", "f32"), s.get("ddt", "f32")],
            f"alg:{s.algorithm('resampling', 'nearest')}",
        )
        windows = "".join(f"_i{x}{d.get(f'i{x}')}o{x}{d.get(f'o{x}')}" for x in d.axes)
    dst_tag = tag if prop_kind.startswith("backward") else "any"
    tensors = [s.tensor("src", types[0], tag), s.tensor("dst", types[1], dst_tag)]
    return _Parts(prop_kind, tensors, aux, f"mb{d.batch}ic{d.get('ic')}{windows}")


def _prelu(s: Settings, problem: str) -> _Parts:
    _, sizes = _shaped(s, problem)
    prop_kind, types = s.direction(), s.each("sdt", "f32", "f32")
    tensors = list(map(s.tensor, ("data", "wei"), types, s.each("stag", "abx", "any")))
    if prop_kind.startswith("backward"):
        tensors += map(s.tensor, ("diff", "diff_wei"), types, ("any", "any"))
    return _Parts(prop_kind, tensors, "", sizes)


def _rnn(s: Settings, problem: str) -> _Parts:
    d, prop_kind, dtype = (
        Descriptor(problem, s.get("mb")),
        s.direction("FWD_I", "prop"),
        s.get("cfg", "f32"),
    )
    if dtype not in ("f32", "bf16", "f16") or prop_kind.startswith("backward"):
        raise Unreadable("kernlens reads only the forward RNNs of one floating-point type")
    src, weights, dst = s.each("tag", "abx", "any", "abx")
    extra = [
        name
        for flag, name in (("with-peephole", "wei_peephole"), ("with-projection", "wei_proj"))
        if s.get(flag) == "true"
    ]
    rows = [("src_layer", dtype, src, 3), ("src_iter", dtype, "abx", 4)]
    rows += [(name, dtype, weights, 5) for name in ("wei_layer", "wei_iter")]
    rows += [(name, "f32" if "peep" in name else dtype, "any", 4) for name in extra]
    rows += [("bias", "f32", "any", 4), ("dst_layer", dtype, dst, 3), ("dst_iter", dtype, "abx", 4)]
    algorithm, activation = s.get("alg", "vanilla_rnn").lower(), s.get("activation", "relu").lower()
    activation = f"eltwise_{activation}" if algorithm == "vanilla_rnn" else "undef"
    direction = _RNN_DIRECTIONS[s.get("direction", "left2right")]
    inner = d.get("sic")
    hidden = d.get("dhc", inner)
    sizes = f"l{d.get('l', 1)}t{d.get('t', 1)}mb{d.batch}sic{inner}slc{d.get('slc', inner)}"
    return _Parts(
        prop_kind,
        [s.tensor(*row) for row in rows],
        f"alg:{algorithm} direction:{direction} activation:{activation} flags:{s.get('flags')}",
        f"{sizes}dhc{hidden}dic{d.get('dic', hidden)}",
    )


DRIVERS: dict[str, tuple[str, Callable[[Settings, str], _Parts]]] = {
    "binary": ("binary", _several),
    "bnorm": ("batch_normalization", _batch_normalization),
    "concat": ("concat", _several),
    "conv": ("convolution", _weighted),
    "deconv": ("deconvolution", _weighted),
    "eltwise": ("eltwise", _eltwise),
    "gnorm": ("group_normalization", _normalization),
    "ip": ("inner_product", _weighted),
    "lnorm": ("layer_normalization", _normalization),
    "lrn": ("lrn", _lrn),
    "matmul": ("matmul", _matmul),
    "pool": ("pooling", _resized),
    "prelu": ("prelu", _prelu),
    "reduction": ("reduction", _reduction),
    "reorder": ("reorder", _reorder),
    "resampling": ("resampling", _resized),
    "rnn": ("rnn", _rnn),
    "shuffle": ("shuffle", _shuffle),
    "softmax": ("softmax", _softmax),
    "sum": ("sum", _several),
}
