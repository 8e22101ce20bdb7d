"""Attributes: scales, zero points, post-ops and modes, in their 1.x and their later spelling."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kernlens.libraries.onednn.verbose.grammar import (
    CACHED,
    Dims,
    format_dims,
    format_number,
    is_dims,
    is_name,
    is_number,
    is_value,
    malformed,
    parse_dims,
    parse_integer,
    parse_number,
)
from kernlens.libraries.onednn.verbose.post_ops import PostOp, parse_post_op


class Quantization(NamedTuple):
    """The scale or the zero point of one argument."""

    arg: str
    """`src0`, `src1`, `wei`, `dst`, `msrc0`, ...; empty for an output scale."""
    mask: int
    dtype: str | None = None
    """Printed from 3.4."""
    groups: Dims = ()
    value: float | None = None
    """Printed before 3.0, for mask 0."""
    extras: tuple[str, ...] = ()
    """`host_scalar`, or a quantization mode."""

    def __str__(self) -> str:
        value = None if self.value is None else format_number(self.value)
        parts = (self.arg, str(self.mask), self.dtype, format_dims(self.groups), value)
        return ":".join(filter(None, (*parts, *self.extras)))


class Attributes(NamedTuple):
    output_scale: Quantization | None = None
    """Before 3.0, which replaced it with scales by argument."""
    scales: tuple[Quantization, ...] = ()
    zero_points: tuple[Quantization, ...] = ()
    post_ops: tuple[PostOp, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    """All others under their newest name: ("attr-scratchpad", "user"), ("lda", "40")."""

    def option(self, name: str) -> str | None:
        return dict(self.options).get(name)

    def __str__(self) -> str:
        lists = {
            "attr-oscale": (self.output_scale,) if self.output_scale else (),
            "attr-scales": self.scales,
            "attr-zero-points": self.zero_points,
            "attr-post-ops": self.post_ops,
        }
        first = [item for item in self.options if item[0] not in _PRINTED_LAST]
        middle = [(name, "+".join(map(str, items))) for name, items in lists.items() if items]
        last = [item for item in self.options if item[0] in _PRINTED_LAST]
        words = (f"{k}:{v}" if v else k for k, v in first + middle + last)
        return " ".join(f"{word};" if word.startswith("rnn_") else word for word in words)


_PRINTED_LAST = ("rnn_data_qparams", "attr-dropout")
_LISTS = ("attr-oscale", "attr-scales", "attr-zero-points", "attr-post-ops")
# OpenVINO's fork prints these with no space before them, or with two after.
_FORK_NAMES = ("attr-legacy-", "src_dyn_quant_")
_FORK_S_OWN = re.compile(
    r"(attr-legacy-[a-z-]+:[0-9:]*[0-9]|src_dyn_quant_[a-z_]+:[0-9]+(?:;|$|(?= )))"
)
_FORK_SIZES = re.compile(r"(?<=[0-9]):[0-9]::([0-9x]*)")
_RENAMED = {
    "scratchpad_mode": "attr-scratchpad",
    "oscale": "attr-oscale",
    "scales": "attr-scales",
    "zero_points": "attr-zero-points",
    "post_ops": "attr-post-ops",
    "attr-acc": "attr-acc-mode",
}


@lru_cache(CACHED)
def parse_attributes(text: str) -> Attributes:
    text = _respell_fork(text)
    old = text.endswith(";") and " " not in text and not text.startswith(_FORK_NAMES)
    items = list(_old_items(text) if old else _items(text))
    if len(dict(items)) < len(items):
        raise malformed("a list of attributes", text)
    lists = {name: _split_list(value) for name, value in items if name in _LISTS}
    options = (item for item in items if item[0] not in _LISTS)
    output_scale = lists.get("attr-oscale")
    return Attributes(
        _quantization("", output_scale[0].split(":")) if output_scale else None,
        parse_quantizations(lists.get("attr-scales", [])),
        parse_quantizations(lists.get("attr-zero-points", [])),
        tuple(map(parse_post_op, lists.get("attr-post-ops", []))),
        tuple(sorted(options, key=lambda item: item[0] in _PRINTED_LAST)),
    )


def _respell_fork(text: str) -> str:
    """Mend what OpenVINO's fork adds. A scale's sizes matter only where it has groups."""
    text = _FORK_SIZES.sub(lambda m: f":sizes_{m[1]}" if m[1].count("x") > 1 else "", text)
    return " ".join(_FORK_S_OWN.sub(r" \1 ", text).split()) if _FORK_S_OWN.search(text) else text


def _items(text: str) -> Iterator[tuple[str, str]]:
    previous = None
    for word in text.removesuffix(" ").split(" ") if text else ():
        name, colon, value = word.removesuffix(";").partition(":")
        # After a list or a bare name, an unknown word is the rest of it, cut off by a stray space.
        named = name.startswith(("attr-", "rnn_", *_FORK_NAMES)) or (colon and previous is None)
        whole = re.fullmatch("[a-z][a-z0-9_-]*[a-z0-9]", name) and bool(colon) == bool(value)
        if not (named and whole and is_value(value)) or "attr-" in word[1:]:
            raise malformed("an attribute", word)
        previous = name if name in _LISTS or not colon else None
        yield _RENAMED.get(name, name), value


def _old_items(text: str) -> Iterator[tuple[str, str]]:
    """Respell the attributes of 1.1 to 2.2: `oscale:0:0.5;post_ops:'sum;eltwise_relu;';`."""
    item = "([a-z][a-z0-9_]*[a-z0-9]):(?:'([^']+)'|([^';]+));"
    if not re.fullmatch(f"(?:{item})+", text):
        raise malformed("a list of attributes", text)
    for name, quoted, plain in re.findall(item, text):
        value = (quoted or plain).removesuffix(";").replace(";", "+")
        if name in ("scales", "zero_points"):
            value = re.sub("_(?=src|wei|dst)", "+", value)
        elif name == "scratchpad_mode":
            value = {"0": "library", "1": "user"}.get(value, value)
        if not value or not is_value(value) or "attr-" in value:
            raise malformed("an attribute", name)
        yield _RENAMED.get(name, name), value


def _split_list(text: str) -> list[str]:
    return re.split(r"\+(?![0-9])", text)  # not at the plus of 1e+06


def parse_quantizations(items: list[str]) -> tuple[Quantization, ...]:
    found: list[Quantization] = []
    for item in items:
        arg, *parts = item.split(":")
        if not is_name(arg):
            raise malformed("a scale or zero point", item)
        if arg == "src":  # before 2.3, both inputs of a binary primitive have this name
            arg += str(sum(other.arg.startswith("src") for other in found))
        found.append(_quantization(arg, parts))
    return tuple(found)


def _quantization(arg: str, parts: list[str]) -> Quantization:
    if not (parts and all(parts)):
        raise malformed("a scale or zero point", ":".join((arg, *parts)))
    mask = 0 if parts[0] == "common" else parse_integer(parts[0])
    rest = [part for part in parts[1:] if part != "*"]
    dtype = rest.pop(0) if rest and is_name(rest[0]) and not is_number(rest[0]) else None
    groups = parse_dims(rest.pop(0)) if rest and "x" in rest[0] and is_dims(rest[0]) else ()
    value = parse_number(rest.pop(0)) if rest and is_number(rest[0]) else None
    return Quantization(arg, mask, dtype, groups, value, tuple(rest))
