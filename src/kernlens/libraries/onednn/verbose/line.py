"""The frame of a verbose line: marker, timestamp, operation, body and time, in every dialect."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from kernlens.libraries.onednn.verbose import MalformedLine, Primitive, parse_primitive

MARKERS = ("onednn_graph_verbose,", "onednn_verbose,", "mkldnn_verbose,", "dnnl_verbose,")
MARKER = re.compile(f"(?:{'|'.join(MARKERS)})")
_COMPONENTS = "primitive|graph|ukernel|common"
_FRAME = re.compile(
    rf"(?P<marker>{MARKER.pattern})(?:v\d+,)?"
    # From 2.7 to 3.1, gemm_api rounds its timestamp to six digits, which is of no use.
    r"(?:(?P<stamp>\d{1,20}(?:[.,]\d{1,12})?),|\d(?:[.,]\d{1,12})?e\+\d{2,3},)?"
    rf"(?:(?P<component>{_COMPONENTS}|(?!exec,|info,)[a-z_]+(?=,exec,|,create[:,]|,info,)),)?"
    rf"(?!(?:{_COMPONENTS}),)(?P<operation>[a-z_]+(?::[a-z_]*)?),"
)
# Text may follow the time, as when a user points at it. It must not look like more of the record,
# or like the dots of one that was shortened.
_TIME = re.compile(
    r"[ *_~]{0,3}((?:0|[1-9]\d{0,11})(?:[.,]\d{1,20}|(?![.,]\s*$))(?:[eE](?:[+-]0?\d\d|\d\d?))?)"
    r"(?!\d|[.,:/]\d|%|\.\.|…|x[\d*]|x$|[eE](?:[+-]\d*)?\s*$|[eE][+-]?\d)"
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_PARTITION = re.compile(
    r"\w+(?::\d+)?,\d+,(?:[^,]*,)+?[^,]*,fpm:[\w:]*(?:,[A-Za-z_][^,\s]*){1,3}(?=,)"
)
_CREATION = re.compile(r"(?:create|compile)(?::(?!dispatch|check|debug|start)\w+)?")
_BODY_FIELDS = 8
_MOST_EXTRA_FIELDS = 24
_COLUMNS = (
    "engine", "primitive", "implementation", "prop_kind", "memory_descriptors", "attributes",
    "auxiliary", "problem_desc",
)  # fmt: skip


class Line(NamedTuple):
    text: str
    """From the marker to the time, with decimal commas mended."""
    component: str
    operation: str
    body: str
    """The fields between the operation and the time; all the rest, where there is no time."""
    time_ms: float | None = None
    """None for a line that is not an execution or a creation of its own."""
    start_ms: float | None = None
    primitive: Primitive | None = None


def parse_line(text: str, template: tuple[str, ...] = ()) -> Line:
    """Split a line that starts at its marker. Raises MalformedLine unless it is whole.

    `template` is the header's list of columns from `engine` on. It places a future version's.
    """
    frame = _FRAME.match(text)
    if frame is None:
        raise MalformedLine("it ends before its operation")
    component, operation, rest = _component(frame), frame["operation"], text[frame.end() :]
    if not is_timed(operation):
        return Line(text, component, operation, rest.rstrip())
    primitive = None
    if component == "graph":
        body, time = _split_partition(rest)
    else:
        body, time, primitive = split_body(rest, template, oldest=text.startswith("mkldnn"))
    opening, stamp = frame[0], frame["stamp"]
    if stamp and "," in stamp:
        stamp = stamp.replace(",", ".")
        opening = opening.replace(frame["stamp"], stamp)
    start_ms = float(stamp) if stamp else None
    text = f"{opening}{body},{time}"
    return Line(text, component, operation, body, float(time), start_ms, primitive)


def is_timed(operation: str) -> bool:
    """Whether its time counts. Nested and external times lie inside another line's."""
    return operation == "exec" or bool(_CREATION.fullmatch(operation))


def kind_of_damaged(text: str) -> tuple[str, str] | None:
    """Return the component and operation of a line that isn't whole; None if it is only prose."""
    if frame := _FRAME.match(text):
        return _component(frame), frame["operation"]
    fields = text.rstrip(" .…").split(",")[1:]
    frame_words = ("primitive", "exec")
    plausible = all(
        re.fullmatch(r"v?[\d.]*", field) or any(word.startswith(field) for word in frame_words)
        for field in fields
    )
    return ("primitive", "exec") if plausible else None


def split_body(
    rest: str, template: tuple[str, ...] = (), *, oldest: bool = False
) -> tuple[str, str, Primitive]:
    """Split `BODY,TIME` into the body, the time and what the body means."""
    fields = rest.split(",", _BODY_FIELDS + _MOST_EXTRA_FIELDS)
    if len(fields) == len(template) > _BODY_FIELDS + 1:
        return _split_by_template(fields, template)
    # 0.x prints neither engine nor attributes, and 1.0 no attributes.
    size = _BODY_FIELDS if not oldest else 7 if fields[0][:3] in ("cpu", "gpu") else 6
    if len(fields) > 4 and fields[1] == "sdpa" and fields[4].startswith("query:"):
        size = 7  # 3.7 and 3.8 give each tensor a field, and the mask is optional
    elif len(fields) > 6 and fields[1] == "gemm_api" and fields[6][:1].isdigit():
        size = 7  # 2.7 has no auxiliary field
    problem = MalformedLine("it ends before its time")
    for body, tail in _readings(fields, size):
        if time := _TIME.match(tail):
            try:
                return body, time[1].replace(",", "."), _parse_cached(body)
            except MalformedLine as error:
                problem = error
    raise problem


def _readings(fields: list[str], size: int) -> Iterator[tuple[str, str]]:
    """Yield ways to end the body: a further comma is a decimal one, or opens a future field."""
    for end in range(size, min(len(fields), size + _MOST_EXTRA_FIELDS)):
        body, tail = ",".join(fields[:end]), ",".join(fields[end:])
        if end == size:
            # An LRN's `beta0,75,2` is beta 0.75 and 2 ms: beta is never 0.
            if not (body.endswith("beta0") and "," in tail):
                yield body, tail
        else:
            yield _DECIMAL_COMMA.sub(".", body, end - size), tail
            yield body, tail


def _split_by_template(fields: list[str], template: tuple[str, ...]) -> tuple[str, str, Primitive]:
    named = dict(zip(template, fields, strict=True))
    time = _TIME.match(named.pop("exec_time", ""))
    if time is None or not named.keys() >= set(_COLUMNS):
        raise MalformedLine("its fields are not those of the log's template")
    known = [named.pop(column) for column in _COLUMNS]
    body = ",".join([*known, *(f"{column}:{value}" for column, value in named.items())])
    return body, time[1], _parse_cached(body)


def _split_partition(rest: str) -> tuple[str, str]:
    body = _PARTITION.match(rest) if ",fpm:" in rest else None
    time = body and _TIME.match(rest, body.end() + 1)
    if not body or not time:
        raise MalformedLine("it ends before its time")
    return body[0], time[1].replace(",", ".")


def _component(frame: re.Match[str]) -> str:
    return frame["component"] or ("graph" if "graph" in frame["marker"] else "primitive")


_parse_cached = functools.lru_cache(maxsize=4096)(parse_primitive)
