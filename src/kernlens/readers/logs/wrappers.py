"""Takes a program's output out of what holds it: a notebook, a Docker log or `grep -n`.

Source does this for every format. Lines keep their numbers, as far as the wrapper allows.
"""

import json
import re
from collections.abc import Callable
from itertools import pairwise

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_DOCKER_LINE = re.compile(rb'^\{"log": ?(%s), ?"stream":.*\n?' % _STRING, re.MULTILINE)
_NOTEBOOK = re.compile(rb'\s*\{\s*"(?:cells|nbformat\w*|metadata)"\s*:')
_NOTEBOOK_KEY = re.compile(rb'"(?:cells|cell_type|nbformat)"\s*:')
_TEXT_LINE = re.compile(rb"\s*(%s),?\s*" % _STRING)
# Only a notebook's text is wanted. Every string is matched, so that none is entered midway.
_VALUE = re.compile(
    rb'"(?:text|text/plain|source)"\s*:\s*(?:\[((?:\s*%s,?)*+)|(%s))|%s?' % ((_STRING,) * 3)
)
# `12:`, `run.log:12:`, `run.log:` and, around a match, `13-`. `cat -n` pads to six columns
# before its tab, unlike the index column of a table.
_GREP = re.compile(
    rb"^(?:(?P<file>[^\s:]{1,200}\.\w{1,8})(?:[:-](?P<number>\d{1,12})[:-]|(?<=\.log|\.txt|\.out):)"
    rb"|(?P<bare>\d{1,12})[:-]|(?=[ \d]{6}) {0,5}(?P<padded>\d{1,12})\t|--\r?$)",
    re.MULTILINE,
)
_SAMPLED_LINES = 200
_MOST = 0.6


def unwrapper(head: bytes) -> Callable[[bytes], bytes] | None:
    """Return what unwraps a run of whole lines, if the input's start shows a wrapper."""
    if _NOTEBOOK.match(head) and _NOTEBOOK_KEY.search(head):
        return _from_notebook
    lines = [line for line in head.split(b"\n", _SAMPLED_LINES)[:_SAMPLED_LINES] if line.strip()]
    enough = _MOST * len(lines)
    if sum(bool(_DOCKER_LINE.match(line)) for line in lines) > enough:
        return lambda block: _DOCKER_LINE.sub(lambda found: _decoded(found[1]), block)
    if sum(line.rstrip(b", \r").endswith(b'\\n"') for line in lines) > enough:
        return _from_notebook  # a part of one
    if _is_numbered(lines):
        return lambda block: _GREP.sub(b"", block)
    return None


def _is_numbered(lines: list[bytes]) -> bool:
    """Tell line numbers, which rise, from the hours, years and ranks that loggers print."""
    found = [match for match in map(_GREP.match, lines) if match and match.lastgroup]
    places = [(m["file"], int(m["number"] or m["bare"] or m["padded"] or 0)) for m in found]
    rises = all(a[0] != b[0] or not a[1] or a[1] < b[1] for a, b in pairwise(places))
    repeats = len(places) > 1 and not any(file or number for file, number in places)
    return len(found) > _MOST * len(lines) and rises and not repeats


def _from_notebook(block: bytes) -> bytes:
    return b"".join(_text_of(line).removesuffix(b"\n") + b"\n" for line in block.splitlines())


def _text_of(line: bytes) -> bytes:
    if found := _TEXT_LINE.fullmatch(line):
        return _decoded(found[1])
    texts = (value[1] or value[2] for value in _VALUE.finditer(line))
    return b"\n".join(
        b"".join(map(_decoded, re.findall(_STRING, text))).removesuffix(b"\n")
        for text in texts
        if text
    )


def _decoded(string: bytes) -> bytes:
    try:
        text: str = json.loads(string.decode(errors="replace"), strict=False)
    except ValueError:  # an escape that JSON does not have
        return string[1:-1] + b"\n"
    return text.encode(errors="replace")
