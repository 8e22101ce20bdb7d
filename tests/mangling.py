"""What happens to a log between the program and us."""

import bz2
import gzip
import json
import lzma
import re
import sys
import textwrap

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def each_line(change):
    return lambda text: "".join(f"{change(i, line)}\n" for i, line in enumerate(text.splitlines()))


def cut_at(width, *, trim=False):
    """Wrap as a terminal does. Copying from one may trim the spaces at the ends of lines."""

    def cut(_, line):
        pieces = [line[at : at + width] for at in range(0, len(line), width)]
        return "\n".join(piece.rstrip() if trim else piece for piece in pieces)

    return each_line(cut)


def mail_wrapped(text, width=72):
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "".join(f"> {piece}\n" for line in text.splitlines() for piece in wrapper.wrap(line))


def decimal_commas(text):
    def change(_, line):
        return line if ",info," in line else re.sub(r"(?<=\d)\.(?=\d)", ",", line)

    return each_line(change)(text)


PREFIXES = {
    "ci": each_line(lambda i, line: f"2024-02-06T09:{i // 60 % 60:02}:{i % 60:02}.5730120Z {line}"),
    "mpirun": each_line(lambda i, line: f"[1,{i % 12}]<stdout>:{line}"),
    "compose": each_line(lambda i, line: f"\x1b[36mapp-1  | \x1b[0m{line}"),
    "numbered": each_line(lambda i, line: f"{i + 1:6}\t{line}"),
    "quoted": each_line(lambda i, line: f"> > {line}"),
    "indented": each_line(lambda i, line: f"    {line}"),
}
OTHER_CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text.rstrip("\n"),
    "trailing spaces": each_line(lambda i, line: f"{line} "),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "coloured": each_line(lambda i, line: f"\x1b[32m{line}\x1b[0m"),
    "backticks": each_line(lambda i, line: f"`{line}`"),
    "fenced": lambda text: f"It got slower:\n```\n{text}```\nAny idea?\n",
    "markdown escapes": lambda text: text.replace("_", "\\_"),
    "program output": each_line(lambda i, line: f"{line}\nstep {i}, loss 0.25"),
    "mail": mail_wrapped,
    "terminal": cut_at(80),
    "terminal, trimmed": cut_at(80, trim=True),
    "terminal, then quoted": lambda text: PREFIXES["quoted"](cut_at(100)(text)),
    "ci, then terminal": lambda text: cut_at(120)(PREFIXES["ci"](text)),
    "indented twice": lambda text: PREFIXES["indented"](cut_at(90)(PREFIXES["indented"](text))),
    "terminal, double spaced": lambda text: cut_at(70)(text).replace("\n", "\n\n"),
    "quoted in part": each_line(lambda i, line: f"[rank0]: {'> ' * (i % 2)}{line}"),
    "tqdm": each_line(lambda i, line: f"\r {i}%|██ | 1/14 [00:01<00:02, 7.4it/s]{line}"),
    "keras": each_line(lambda i, line: f"\b\b\r{i}/99 [=>...] - ETA: 3s - loss: 0.6890{line}"),
}
ONEDNN_CHANGES = {
    "decimal commas": decimal_commas,
    "docker json": each_line(lambda i, line: json.dumps({"log": f"{line}\n", "stream": "stdout"})),
    "counter": each_line(lambda i, line: f"{line}\n{i}"),
    "glued in pairs": lambda text: re.sub(r"(exec,.*)\n(.*)\n", r"\1\2\n\n", text),
    "terminal, then ci": lambda text: PREFIXES["ci"](cut_at(90)(text)),
    "pointed at": each_line(lambda i, line: line if ",info," in line else f"{line} <-- slow, 3x"),
}
ENCODINGS = {
    "utf-8-sig": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be, no mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: ("café\n" + text).encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


def notebook(text, indent):
    outputs = [
        {"data": {"image/png": "iVBOR" * 50}, "output_type": "display_data"},
        {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)},
    ]
    cell = {"cell_type": "code", "outputs": outputs, "source": ["import os\n", "!./run"]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=indent)


WRAPPERS = {
    "notebook": lambda text: notebook(text, 1),
    "notebook on one line": lambda text: notebook(text, None),
    "part of a notebook": each_line(lambda i, line: "      " + json.dumps(line + "\n") + ","),
    "docker": ONEDNN_CHANGES["docker json"],
    "grep -n": each_line(lambda i, line: f"{i + 7}:{line}"),
    "grep -rn": each_line(lambda i, line: f"out/run-2.log:{i + 7}:{line}"),
    "grep -H": each_line(lambda i, line: f"run.log:{line}"),
    "grep -n -A": each_line(lambda i, line: f"{i + 7}{':-'[i % 2]}{line}"),
    "grep -n in a notebook": lambda text: notebook(WRAPPERS["grep -n"](text), 1),
}
