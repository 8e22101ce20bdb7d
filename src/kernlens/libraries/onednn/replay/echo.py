"""The library's own line against the logged one."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from kernlens.libraries.onednn.benchdnn.reading.drivers import UNKNOWN_IMPLEMENTATION
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.onednn.verbose import Difference, MalformedLine, Primitive, differences
from kernlens.libraries.onednn.verbose.line import parse_line
from kernlens.model.sites import Kernel

_FIELDS = ("device", "op", "impl", "prop_kind", "tensors", "attributes", "parameters", "shape")
# The first descriptor tells the dialects apart: its name ends in `:` from 3.6 and in `_` before,
# and it has a place for strides from 3.2.
_DIALECTS = tuple(
    re.compile(r"(?:[^,]*,){4}" + descriptor).match
    for descriptor in (r"[a-z_]+:[a-z]+[0-9]", r"[a-z_]+[0-9]\w*(?::[^:, ]*){4}:f[0-9]")
)


def chosen_implementation(logged: Kernel, replayed: str) -> str | None:
    """A benchdnn command names none, so only the library's line tells."""
    if logged.impl == UNKNOWN_IMPLEMENTATION:
        with suppress(MalformedLine):
            if primitive := parse_line(replayed).primitive:
                return primitive.impl
    return None


def compare_lines(logged: Kernel, replayed: str) -> list[Difference]:
    """Return what differs but for the time. Within one dialect, every character counts."""
    try:
        new = parse_line(replayed)
    except MalformedLine:
        return [Difference("line", logged.line or "", replayed)]
    if (primitive := primitive_of(logged)) is None or new.primitive is None:
        return [Difference("line", logged.line or "", replayed)]
    found = differences(primitive, new.primitive)
    if primitive.impl == UNKNOWN_IMPLEMENTATION:
        # A benchdnn command leaves these to the library, and its masks may name sizes of 1.
        return [one for one in found if one.field not in ("impl", "layout", "fusion")]
    if found:
        return found
    try:
        body = parse_line(logged.line or "").body
    except MalformedLine:  # a fork's line, in a frame of its own
        return []
    if _dialect(body) == _dialect(new.body):
        return list(_spelling(body, new.body))
    return list(_lost_padding(primitive, new.primitive))


def _lost_padding(logged: Primitive, replayed: Primitive) -> Iterator[Difference]:
    """A tensor can be padded (`p`), also in front (`o`), in a way that its tag does not imply."""
    for name in dict.fromkeys(tensor.name for tensor in logged.tensors):
        old, new = ([t for t in side.tensors if t.name == name] for side in (logged, replayed))
        for before, after in zip(old, new, strict=False):
            if set("po") & set(before.properties) - set(after.properties):
                yield Difference("layout", f"{name}:padded", f"{name}:{after.layout}")


def _dialect(body: str) -> int | None:
    return next((number for number, match in enumerate(_DIALECTS) if match(body)), None)


def _spelling(logged: str, replayed: str) -> Iterator[Difference]:
    old, new = logged.split(","), replayed.split(",")
    if not len(old) == len(new) == len(_FIELDS):
        if logged != replayed:
            yield Difference("line", logged, replayed)
        return
    for field, before, after in zip(_FIELDS, old, new, strict=True):
        if before.split() != after.split():
            yield Difference(field, _only_in(before, after), _only_in(after, before))


def _only_in(text: str, other: str) -> str:
    words, others = Counter(text.split()), Counter(other.split())
    return text if words == others else " ".join(words - others) or "none"
