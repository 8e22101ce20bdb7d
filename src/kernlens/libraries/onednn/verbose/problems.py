"""Problem descriptors: the sizes at the end of a verbose line.

This is the one field in which nearly all kernels of a log differ, so it is read without a cache,
and text that is already in the newest spelling is kept rather than printed again.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from kernlens.libraries.onednn.verbose.grammar import (
    CACHED,
    DIMS,
    INTEGER,
    NUMBER,
    Dims,
    format_dims,
    is_value,
    malformed,
    parse_dims,
    parse_number,
)


class Window(NamedTuple):
    """A convolution or pooling along one spatial dimension."""

    kernel: int
    stride: int
    dilation: int
    """0 is dense."""
    padding: int
    """At the start. That at the end is not printed, and follows from the sizes."""


class RnnSizes(NamedTuple):
    layers: int
    steps: int
    batch: int
    sic: int
    slc: int
    dhc: int
    dic: int


class Problem(NamedTuple):
    text: str
    """As 3.x spells it."""
    shapes: tuple[Dims, ...] = ()
    """Source and destination for convolution, deconvolution, pooling, resampling, inner product
    and reduction; the inputs for matmul, binary, concat and prelu; else the one shape.

    A concat before 1.1 (it has `num` in its auxiliary field) gives only its destination.
    """
    groups: int | None = None
    """None for a convolution whose weights have no dimension of groups."""
    windows: tuple[Window, ...] = ()
    local_size: int | None = None
    beta: float | None = None
    rnn: RnnSizes | None = None


class Ranks(NamedTuple):
    """How many dimensions the tags show. Older versions print more sizes than a tensor has."""

    source: int | None = None
    weights: int | None = None


@cache
def _pattern(template: str) -> Callable[[str], re.Match[str] | None]:
    """Compile a pattern on first use. `#` stands for a size and `@` for sizes joined by `x`."""
    return re.compile(template.replace("#", f"({INTEGER})").replace("@", DIMS)).fullmatch


def _match(template: str, text: str) -> re.Match[str]:
    found = _pattern(template)(text)
    if found is None:
        raise malformed("a problem descriptor", text)
    return found


def _convolution(text: str, ranks: Ranks) -> Problem:
    g, mb, old_g, ic, oc, rest = _match("(?:g#)?mb#_(?:g#)?ic#oc#_(.*)", text).groups()
    spatial, ins, outs, windows = _sliding(rest, ranks.source)
    g = g or old_g
    groups = int(g) if g else None
    if groups == 0:
        raise malformed("a problem descriptor", text)
    if old_g == "1" and ranks.weights == len(ins) + 2:  # 0.14 prints g1 for plain weights too
        g = groups = None
    if old_g or spatial != rest:
        text = f"{'g' + g if g else ''}mb{mb}_ic{ic}oc{oc}_{spatial}"
    batch = int(mb)
    return Problem(text, ((batch, int(ic), *ins), (batch, int(oc), *outs)), groups, windows)


def _pooling(text: str, ranks: Ranks) -> Problem:
    mb, ic, rest = _match("mb#ic#_(.*)", text).groups()
    spatial, ins, outs, windows = _sliding(rest, ranks.source)
    lead = int(mb), int(ic)
    return Problem(f"mb{mb}ic{ic}_{spatial}", (lead + ins, lead + outs), None, windows)


@lru_cache(CACHED)
def _sliding(text: str, rank: int | None) -> tuple[str, Dims, Dims, tuple[Window, ...]]:
    parts = text.split("_")
    if len(parts) > 3:
        raise malformed("a problem descriptor", text)
    axes = list(map(_axis, "dhw"[-len(parts) :], parts))
    if rank == 3 and len(axes) == 2 and axes[0][1:3] == (1, 1) and axes[0][3].kernel == 1:
        del axes[0]  # before 2.3, 1D is written as 2D
    texts, ins, outs, windows = zip(*axes, strict=True)
    return "_".join(texts), ins, outs, windows


@lru_cache(CACHED)
def _axis(c: str, text: str) -> tuple[str, int, int, Window]:
    size, out, rest = _match(f"i{c}#o{c}#(.*)", text).groups()
    spelled, window = _window(c, rest)
    return f"i{c}{size}o{c}{out}{spelled}", int(size), int(out), window


@lru_cache(CACHED)
def _window(c: str, text: str) -> tuple[str, Window]:
    # Pooling has no dilation before 1.7, and has it ahead of the stride until 2.2.
    template = f"k{c}#(?:d{c}#)?s{c}#(?:d{c}#)?p{c}(-?{INTEGER})"
    kernel, early, stride, dilation, padding = _match(template, text).groups()
    dilation = dilation or early or "0"
    window = Window(int(kernel), int(stride), int(dilation), int(padding))
    return f"k{c}{kernel}s{c}{stride}d{c}{dilation}p{c}{padding}", window


def _resampling(text: str, ranks: Ranks) -> Problem:
    if text.startswith("mb"):
        found = _match("mb#ic#_(?:(?:id#od#_)?ih#oh#_)?iw#ow#", text)
        mb, ic, *sizes = (int(size) for size in found.groups() if size)
        if ranks.source == 3 and sizes[:-2] == [1, 1]:
            del sizes[:2]
        source, destination = (mb, ic, *sizes[::2]), (mb, ic, *sizes[1::2])
    else:  # 1.x
        source, destination = map(parse_dims, _match("(@) (@)", text).groups())
    alike = 3 <= len(source) == len(destination) <= 5 and source[:2] == destination[:2]
    if not alike or min(source + destination) < 0:
        raise malformed("a problem descriptor", text)
    sizes_by_axis = zip("dhw"[2 - len(source) :], source[2:], destination[2:], strict=True)
    spatial = "_".join(f"i{c}{size}o{c}{out}" for c, size, out in sizes_by_axis)
    return Problem(f"mb{source[0]}ic{source[1]}_{spatial}", (source, destination))


def _named_dims(text: str, rank: int | None) -> tuple[str, Dims]:
    """Read `mb2ic16ih14iw14`, and return it without the sizes that the tensor does not have."""
    found = _match("mb#ic#(?:(?:(?:id#)?ih#)?iw#)?|x#|(@)", text)
    if found[7]:
        return text, parse_dims(text)
    dims = tuple(map(int, filter(None, found.groups())))
    if rank and 2 <= rank < len(dims) and set(dims[2 : 2 + len(dims) - rank]) == {1}:
        dims = dims[:2] + dims[2 + len(dims) - rank :]
        names = ("mb", "ic", *("id", "ih", "iw")[5 - rank :])
        text = "".join(f"{name}{size}" for name, size in zip(names, dims, strict=True))
    return text, dims


def _batch_normalization(text: str, ranks: Ranks) -> Problem:
    text, dims = _named_dims(text, ranks.source)
    return Problem(text, (dims,))


def _group_normalization(text: str, ranks: Ranks) -> Problem:
    groups, rest = _match("g#(.*)", text).groups()
    return Problem(text, (_named_dims(rest, None)[1],), int(groups))


def _inner_product(text: str, ranks: Ranks) -> Problem:
    found = _match("mb#ic#(?:(?:(?:id#)?ih#)?iw#)?oc#", text)
    sizes = tuple(map(int, filter(None, found.groups())))
    return Problem(text, (sizes[:-1], (sizes[0], sizes[-1])))


def _lrn(text: str, ranks: Ranks) -> Problem:
    rest, tail, size, beta = _match(f"([^l]*)(ls#beta({NUMBER}))?", text).groups()
    rest, dims = _named_dims(rest, ranks.source)
    if not tail:  # before 1.1
        return Problem(rest, (dims,))
    return Problem(rest + tail, (dims,), local_size=int(size), beta=parse_number(beta))


def _one_shape(text: str, ranks: Ranks) -> Problem:
    if _pattern("@")(text):
        return Problem(text, (parse_dims(text),))
    dims = _named_dims(text, ranks.source)[1]  # 0.x
    return Problem(format_dims(dims), (dims,))


def _two_shapes(text: str, ranks: Ranks) -> Problem:
    return Problem(text, tuple(map(parse_dims, _match("(@):(@)", text).groups())))


def _inputs(text: str, ranks: Ranks) -> Problem:
    # Until 2.2, the destination follows a space.
    inputs, destination = _match("(@(?::@)*)(?: (@))?", text).groups()
    shapes = tuple(map(parse_dims, inputs.split(":")))
    if destination and {len(shape) for shape in shapes} != {destination.count("x") + 1}:
        raise malformed("a problem descriptor", text)
    return Problem(inputs, shapes)


def _binary(text: str, ranks: Ranks) -> Problem:
    if ":" not in text:
        raise malformed("a problem descriptor", text)
    return _inputs(text, ranks)


def _matmul(text: str, ranks: Ranks) -> Problem:
    if text.startswith(("m", "b")):
        size = rf"({INTEGER}|\*)"
        batch, m, n, k = _match(f"(?:b{size})?m{size}n{size}k{size}", text).groups()
        lead = f"{batch}x" if batch else ""
        source, weights = f"{lead}{m}x{k}", f"{lead}{k}x{n}"
    else:
        source, weights = _match("(@):(@)(?::@)?", text).groups()
    shapes = parse_dims(source), parse_dims(weights)
    if len(shapes[0]) < 2 or len(shapes[1]) < 2:
        raise malformed("a problem descriptor", text)
    return Problem(f"{source}:{weights}", shapes)


def _rnn(text: str, ranks: Ranks) -> Problem:
    if _pattern("l#d#mb#t#_ic#sc#oc#_wi#ws#")(
        text
    ):  # the first RNNs, whose sizes mean other things
        return Problem(text)
    found = _match("l#t#mb#sic#slc#d[hi]c#(dic|dlc)#", text)
    *lead, dhc, last_name, last = found.groups()
    # The older `dlc` counts both directions of a concatenation; it is below dhc under a projection.
    dic = int(last) if last_name == "dic" else min(int(dhc), int(last))
    layers, steps, batch, sic, slc = map(int, lead)
    text = f"l{layers}t{steps}mb{batch}sic{sic}slc{slc}dhc{dhc}dic{dic}"
    return Problem(text, rnn=RnnSizes(layers, steps, batch, sic, slc, int(dhc), dic))


def _other(text: str, ranks: Ranks) -> Problem:
    """Keep the problem of an internal or a future kind."""
    if _pattern("@(?::@)*")(text):
        return _inputs(text, ranks)
    first, *rest = text.split(" ")
    sound = all(map(is_value, (first, *rest))) and all(":" in word for word in rest)
    if not (sound and re.search("[0-9]", first)) or _pattern(NUMBER)(text):
        raise malformed("a problem descriptor", text)
    return Problem(text)


def _zero_pad(text: str, ranks: Ranks) -> Problem:
    return _other(text, ranks) if text else Problem(text)


ProblemReader = Callable[[str, Ranks], Problem]

_READERS: dict[str, ProblemReader] = {
    **dict.fromkeys(("convolution", "deconvolution"), _convolution),
    **dict.fromkeys(("matmul", "gemm_api"), _matmul),
    **dict.fromkeys(("reduction", "prelu"), _two_shapes),
    **dict.fromkeys(("reorder", "sum", "eltwise", "softmax", "shuffle"), _one_shape),
    "layer_normalization": _one_shape,
    "batch_normalization": _batch_normalization,
    "group_normalization": _group_normalization,
    "inner_product": _inner_product,
    "pooling": _pooling,
    "resampling": _resampling,
    "lrn": _lrn,
    "binary": _binary,
    "concat": _inputs,
    "rnn": _rnn,
    "zero_pad": _zero_pad,
}


def problem_reader(kind: str) -> ProblemReader:
    return _READERS.get(kind, _other)
