"""From the text of a verbose line to a Primitive.

The log reader relies on MalformedLine to tell whole records from damage, so every field is checked,
while names and values that a later version may add are kept.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from kernlens.libraries.onednn.verbose.attributes import Attributes, parse_attributes
from kernlens.libraries.onednn.verbose.auxiliary import Auxiliary, parse_auxiliary
from kernlens.libraries.onednn.verbose.grammar import (
    CACHED,
    MalformedLine,
    is_name,
    is_value,
    malformed,
)
from kernlens.libraries.onednn.verbose.primitive import FUSED_RELU, Primitive
from kernlens.libraries.onednn.verbose.problems import ProblemReader, Ranks, problem_reader
from kernlens.libraries.onednn.verbose.tags import rank
from kernlens.libraries.onednn.verbose.tensors import (
    OVERFLOW,
    Tensor,
    parse_tensors,
    parse_v0_tensors,
    part_rnn_tensors,
)

_FIELDS = 8
_MOST_EXTRA_FIELDS = 3
_KINDS = {"logsoftmax": "softmax", FUSED_RELU: "convolution"}
# Before 1.7, a dimension that is given at run time prints as the constant that marks it.
_RAW_RUNTIME = str(-(2**63))

_is_engine = re.compile(r"[a-z]{1,2}pu(?:2[a-z]{1,2}pu)?(?::[0-9]+)?").fullmatch
_is_prop_kind = re.compile(r"undef|(?:for|back)ward(?:_[a-z]+)*").fullmatch

# From 2.3, a primitive that pads a GPU buffer with zeros is created under this name alone.
_BARE_ZERO_PAD = "zero_pad, unknown info"
# In 3.7 and 3.8, attention has fields of its own.
_EARLY_SDPA = (
    r"([^,]+),sdpa,([^,]*),([^, ]*),"
    r"(query:[a-z0-9_]+:([0-9x]+),key:[a-z0-9_]+:([0-9x]+):[A-Za-z0-9]+"
    r",val:[a-z0-9_]+:([0-9x]+)(?:,msk:[^, ]+)?)"
)


class _Head(NamedTuple):
    """All that comes before the problem, and how to read that."""

    fields: tuple[str, str, str, str, str, tuple[Tensor, ...], Attributes | None, Auxiliary]
    read_problem: ProblemReader
    ranks: Ranks


def parse_primitive(body: str) -> Primitive:
    """Read a line from its engine (its primitive kind in 0.x) through its problem descriptor."""
    try:
        return _parse(body, ())
    except MalformedLine:
        for known, extra in _other_readings(body):
            try:
                return _parse(known, extra)
            except MalformedLine:
                continue
        raise


def _parse(body: str, extra_fields: tuple[str, ...]) -> Primitive:
    text, _, problem = body.rpartition(",")
    fields, read_problem, ranks = _parse_head(text)
    return Primitive(*fields, extra_fields, read_problem(problem, ranks))


def _other_readings(body: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Account for other commas than the format has: decimal ones, or those of irregular lines."""
    if "_verbose" in body or body.count(",") > 64:
        return
    if body == _BARE_ZERO_PAD:
        yield "gpu,zero_pad,,undef,,,,", ()
    if ",sdpa," in body and (found := re.fullmatch(_EARLY_SDPA, body)):
        engine, impl, quantization, tensors, *shapes = found.groups()
        aux = tensors.replace(",", " ") + (f" quantization:{quantization}" if quantization else "")
        yield f"{engine},sdpa,{impl},undef,{OVERFLOW},,{aux},{':'.join(shapes)}", ()
    if _RAW_RUNTIME in body:
        head, _, problem = body.rpartition(",")
        yield f"{head},{problem.replace(_RAW_RUNTIME, '*')}", ()
    # Before 2.3, numbers follow the program's locale. The last comma is the problem's own.
    pointed = re.sub(r"(?<=[0-9]),(?=[0-9][^,]*,)", ".", body)
    pointed = re.sub(r"(ls[0-9]+beta[0-9]+),(?=[0-9]+$)", r"\1.", pointed)
    if pointed != body:
        yield pointed, ()
    fields = body.split(",")
    count = len(fields) - _FIELDS
    if 0 < count <= _MOST_EXTRA_FIELDS:
        # Later fields first: that is where a new one is likeliest.
        possible = [i for i in range(len(fields) - 1, 1, -1) if _could_be_new(fields[i])]
        for chosen in combinations(possible, count):
            known = ",".join(field for i, field in enumerate(fields) if i not in chosen)
            yield known, tuple(fields[i] for i in reversed(chosen))


def _could_be_new(field: str) -> bool:
    """Tell a field from a time, and from the words of the program's own output."""
    words = field.split(" ")
    if not all(map(is_value, words)) or (field and not field[0].islower()):
        return False
    return len(words) == 1 or all(":" in word.strip(":") for word in words)


@lru_cache(CACHED)
def _parse_head(text: str) -> _Head:
    fields = text.split(",")
    v0 = len(fields) == _FIELDS - 3
    if v0:
        fields.insert(0, "cpu")
    if len(fields) not in (_FIELDS - 2, _FIELDS - 1) or "_verbose" in text:
        raise malformed("a whole record", text)
    engine, op, impl, prop_kind, descriptors, *middle, aux = fields
    if op == "gemm_api" and not middle:  # 2.7 has attributes, but no auxiliary field
        middle, aux = [aux], ""
    named = is_name(op) and is_value(impl.replace("|", ""))  # zen:matmul:f32|bf16:amd
    if not (_is_engine(engine) and named and _is_prop_kind(prop_kind)):
        raise malformed("the start of a record", text)
    kind = _KINDS.get(op) or op.removesuffix("_v2")
    tensors = parse_v0_tensors(descriptors) if v0 else _tensors(kind, descriptors)
    attributes = parse_attributes(middle[0]) if middle and middle[0][:1] != OVERFLOW else None
    if attributes is None and any(tensor.chosen is not None for tensor in tensors):
        raise malformed("a whole record", text)  # only old versions can lack attributes
    if op == "logsoftmax" and "alg:" not in aux:
        aux = f"alg:logsoftmax {aux}".rstrip()
    first = {tensor.name: rank(tensor.tag) for tensor in reversed(tensors)}
    return _Head(
        (engine, op, kind, impl, prop_kind, tensors, attributes, parse_auxiliary(kind, aux)),
        problem_reader(kind),
        Ranks(first.get("src") or first.get("data"), first.get("wei")),
    )


def _tensors(kind: str, text: str) -> tuple[Tensor, ...]:
    if not text and kind not in ("gemm", "zero_pad"):
        raise malformed("a list of tensors", text)
    return parse_tensors(part_rnn_tensors(text) if kind == "rnn" else text)
