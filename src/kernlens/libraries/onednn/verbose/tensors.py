"""Memory descriptors: the field of a verbose line that lists the tensors."""

import re
from functools import lru_cache
from typing import NamedTuple

from kernlens.libraries.onednn.verbose.grammar import (
    CACHED,
    DIMS,
    Dims,
    format_dims,
    malformed,
    parse_dims,
)
from kernlens.libraries.onednn.verbose.tags import split_tag, tag_of_v0_name

TYPE_BITS = {
    "f64": 64, "s64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16, "s16": 16,
    "s8": 8, "u8": 8, "f8_e4m3": 8, "f8_e5m2": 8, "e8m0": 8, "boolean": 8,
    "s4": 4, "u4": 4, "f4_e2m1": 4, "f4_e3m0": 4,
}  # fmt: skip

S8S8_COMPENSATION = 1
ZERO_POINT_COMPENSATION = 8

OVERFLOW = "#"
"""What versions before 2.3 print in place of a field that is too long for their buffer."""


class Tensor(NamedTuple):
    """One memory descriptor. What its dialect does not print is None."""

    name: str
    """As printed. Names repeat: a binary primitive has two tensors named `src`."""
    dtype: str | None
    kind: str = "blocked"
    """`blocked`, `any`, `wino`, `rnn_packed`, `sparse`, ...; `undef` for an absent tensor."""
    tag: str | None = None
    """`aBcd8b`; `*` for run-time strides; the encoding of a sparse tensor."""
    strides: Dims = ()
    """Printed from 3.2, for a tensor that is not dense."""
    chosen: bool | None = None
    """Whether the caller asked for `any`, so that the library chose the tag. Printed from 3.2."""
    properties: str = ""
    """`p` padded, `o` padded offsets, `0` an offset."""
    flags: int = 0
    extras: tuple[str, ...] = ()
    """What follows the flags: `s8m1`, `zpm1`, `sa0.5`."""
    mask: int | None = None
    """For the bias of a matmul, the dimensions that are not broadcast."""
    v0_format: str | None = None
    """The name that 0.x printed for the layout."""

    @property
    def present(self) -> bool:
        return self.kind != "undef"

    @property
    def layout(self) -> str | None:
        """The layout in a word, for people."""
        name = self.tag if self.kind == "blocked" else self.kind
        return f"{name}:{format_dims(self.strides)}" if self.strides else name

    def __str__(self) -> str:
        flags = f"f{self.flags}" if self.present or self.chosen is None else ""
        end = ":".join((flags, *self.extras)) + ("" if self.mask is None else f"_mask{self.mask}")
        layout = f"{self.properties}:{self.kind}:{self.tag or ''}"
        if self.chosen is None:
            return f"{self.name}_{self.dtype}:{layout}:{end}"
        strides = format_dims(self.strides)
        chosen = "a" if self.chosen else ""
        return f"{self.name}:{self.dtype}:{chosen}{layout}:{strides}:{end}"


# The name is lazy and a type has a digit, which splits `diff_src_layer_f8_e4m3` in the right place.
_DESCRIPTOR = re.compile(
    r"([a-z][a-z0-9_]{0,40}?)[_:](undef|boolean|[a-z]+[0-9][a-z0-9_]*|(?<=:)[a-z_]+)"
    rf":([a-z0]{{0,5}}):([a-z][a-z0-9_]*):"
    rf"(grouped:[0-9]{{1,9}}:[0-9]{{1,19}}|[A-Za-z0-9_*]*)(?::({DIMS}|))?"
    r":(?:f(0|[1-9][0-9]{0,9}|[1-9a-f][0-9a-f]{0,5})"  # hexadecimal before 2.3
    r"((?::[a-z][a-z0-9]*(?:[.-][a-z0-9]+)*)*)(?:_mask([0-9]{1,9}))?)?"
)


@lru_cache(CACHED)
def parse_tensors(text: str) -> tuple[Tensor, ...]:
    """Read the descriptors of 1.0 and later."""
    if text.startswith(OVERFLOW) or not text:
        return ()
    if text != text.strip(" "):
        raise malformed("a list of tensors", text)
    return tuple(_parse_tensor(word) for word in text.split(" ") if word)


@lru_cache(CACHED)
def _parse_tensor(text: str) -> Tensor:
    found = _DESCRIPTOR.fullmatch(text) if len(text) < 1000 else None
    if not found:
        raise malformed("a memory descriptor", text)
    name, dtype, properties, kind, tag, strides, flags, extras, mask = found.groups()
    shows_choice = strides is not None or text[len(name)] == ":"
    if kind == "undef":
        return Tensor(name, "undef", kind, chosen=False if shows_choice else None)
    if flags is None or (kind == "blocked" and tag != "*" and not split_tag(tag)):
        raise malformed("a memory descriptor", text)
    return Tensor(
        name,
        dtype,
        kind,
        tag or None,
        parse_dims(strides) if strides else (),
        "a" in properties if shows_choice else None,
        properties.replace("a", ""),
        int(flags, 10 if flags.isdigit() else 16),
        tuple(extras.split(":")[1:]),
        int(mask) if mask else None,
    )


def part_rnn_tensors(text: str) -> str:
    """Mend the first 1.x releases, which run RNN descriptors together and repeat `wei_layer`."""
    text = re.sub(r"(:f[0-9a-f]+?)(?=(?:src|dst)_(?:iter|layer)_)", r"\1 ", text)
    before, name, after = text.rpartition(" wei_layer_")
    return f"{before} wei_iter_{after}" if name and name in before else text


_V0_RNN_NAMES = ("src_layer", "src_iter", "dst_layer", "dst_iter", "wei_layer", "wei_iter", "bias")
_V0_TYPE = "(undef|[a-z]{1,2}[0-9]{1,2})"
_V0_FORMAT = "([A-Za-z0-9_]+)"


@lru_cache(CACHED)
def parse_v0_tensors(text: str) -> tuple[Tensor, ...]:
    """Read the format names of 0.x. The patterns are compiled only for such logs."""
    dt, fmt = _V0_TYPE, _V0_FORMAT
    if re.fullmatch(f"f[a-z]+:{fmt}(?: f[a-z]+:{fmt})*", text):
        pairs = (word[1:].split(":") for word in text.split(" "))
        return tuple(_v0_tensor(name, None, layout) for name, layout in pairs)
    if found := re.fullmatch(f"in:{dt}_{fmt} out:{dt}_{fmt}", text):
        return _v0_tensor("src", found[1], found[2]), _v0_tensor("dst", found[3], found[4])
    if found := re.fullmatch(f"dt:{dt} fmt:{fmt}", text):
        return (_v0_tensor("data", found[1], found[2]),)
    formats = f"fdata:{fmt}-{fmt}-{fmt}-{fmt} fwei:{fmt}-{fmt}-{fmt}"
    if found := re.fullmatch(f"{formats} ddata:{dt}{dt}-{dt}{dt} dwei:{dt}{dt}{dt}", text):
        return tuple(map(_v0_tensor, _V0_RNN_NAMES, found.groups()[7:], found.groups()[:7]))
    if not text:  # the first RNN lines
        return ()
    raise malformed("a list of 0.x formats", text)


def _v0_tensor(name: str, dtype: str | None, layout: str) -> Tensor:
    plain = layout.removesuffix("_s8s8")
    if plain in ("undef", "any", "rnn_packed"):
        return Tensor(name, dtype, plain, v0_format=layout)
    if plain == "wino_fmt" or plain.endswith("_p"):
        return Tensor(
            name, dtype, "wino" if plain == "wino_fmt" else "rnn_packed", v0_format=layout
        )
    flags = S8S8_COMPENSATION if plain != layout else 0
    return Tensor(name, dtype, "blocked", tag_of_v0_name(plain), flags=flags, v0_format=layout)


def format_v0_tensors(tensors: tuple[Tensor, ...]) -> str:
    formats = [tensor.v0_format for tensor in tensors]
    types = [tensor.dtype for tensor in tensors]
    if not any(types):
        return " ".join(f"f{tensor.name}:{tensor.v0_format}" for tensor in tensors)
    if len(tensors) == 1:
        return f"dt:{types[0]} fmt:{formats[0]}"
    if len(tensors) == 2:
        return f"in:{types[0]}_{formats[0]} out:{types[1]}_{formats[1]}"
    return "fdata:{}-{}-{}-{} fwei:{}-{}-{} ddata:{}{}-{}{} dwei:{}{}{}".format(*formats, *types)
