"""Knows the files that kernlens writes. They quote a log's lines, which must not count again."""

import re
from pathlib import Path

_HEAD_BYTES = 4096
_OPENINGS = {
    "an HTML report": rb"<!doctype html>.*kernlens",
    "a JSON result": rb'\{\s*"schema": \d+,',
    "a CSV result": rb"label,format,id,",
    "a Parquet export": rb"PAR1\x15",
    "a Perfetto export": rb"\n.{1,3}P\x01h\x01",
    "a benchdnn batch": rb"(#[^\n]*\n)*+--reset ",
    "a benchdnn script": rb"(#[^\n]*\n)*+(benchdnn --[^\n]*\n(#[^\n]*\n)*+)++[^\n]*\Z",
}
_REPRODUCERS = ("repro.cpp", "repro.py")
_IN_A_REPRODUCER = re.compile(
    r"repro(-old)?(\.cpp|\.py)?|node(-old)?\.onnx|verbose(-old)?\.log"
    r"|harness\.hpp|Makefile|benchdnn\.sh|report\.md"
)


def kind_of(head: bytes) -> str | None:
    """Say which of our results a file is, by its start."""
    start = head[:_HEAD_BYTES]
    return next((kind for kind, text in _OPENINGS.items() if re.match(text, start, re.S)), None)


def is_own_output(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        # A reproducer's copy of a log line looks like any log, so it is known by its company.
        if _IN_A_REPRODUCER.fullmatch(path.name) and _holds_reproducer(path.parent):
            return True
        with path.open("rb") as file:
            return kind_of(file.read(_HEAD_BYTES)) is not None
    except OSError:
        return False  # its reader will say why


def _holds_reproducer(folder: Path) -> bool:
    if not (report := folder / "report.md").is_file():
        return False
    with report.open("rb") as file:
        ours = file.read(4) == b"### "
    return ours and any((folder / name).is_file() for name in _REPRODUCERS)
