"""The library's own line against the logged one."""

import re
from collections import Counter
from collections.abc import Iterator

from kernlens.onednn import Difference, MalformedLine, differences
from kernlens.onednn.line import parse_line

_FIELDS = ("device", "op", "impl", "prop_kind", "tensors", "attributes", "parameters", "shape")
# The first descriptor tells the dialects apart: its name ends in `:` from 3.6 and in `_` before,
# and it has a place for strides from 3.2.
_DIALECTS = tuple(
    re.compile(r"(?:[^,]*,){4}" + descriptor).match
    for descriptor in (r"[a-z_]+:[a-z]+[0-9]", r"[a-z_]+[0-9]\w*(?::[^:, ]*){4}:f[0-9]")
)


def compare_lines(logged: str, replayed: str) -> list[Difference]:
    """Return what differs but for the time. Within one dialect, every character counts."""
    try:
        old, new = parse_line(logged), parse_line(replayed)
    except MalformedLine as error:
        return [Difference("line", "readable", f"unreadable ({error})")]
    if old.body == new.body:
        return []
    if old.primitive is None or new.primitive is None:
        return [Difference("line", old.body, new.body)]
    if found := differences(old.primitive, new.primitive):
        return found
    if _dialect(old.body) != _dialect(new.body):
        return []
    return list(_spelling(old.body, new.body))


def _dialect(body: str) -> int | None:
    return next((number for number, match in enumerate(_DIALECTS) if match(body)), None)


def _spelling(logged: str, replayed: str) -> Iterator[Difference]:
    old, new = logged.split(","), replayed.split(",")
    if not len(old) == len(new) == len(_FIELDS):
        yield Difference("line", logged, replayed)
        return
    for field, before, after in zip(_FIELDS, old, new, strict=True):
        if before.split() != after.split():
            yield Difference(field, _only_in(before, after), _only_in(after, before))


def _only_in(text: str, other: str) -> str:
    words, others = Counter(text.split()), Counter(other.split())
    return text if words == others else " ".join(words - others) or "none"
