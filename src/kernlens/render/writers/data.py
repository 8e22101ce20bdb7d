"""Results for programs: JSON and CSV."""

import csv
import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TextIO

from kernlens.render.writers.terminal import printable


class Tabular(Protocol):
    @property
    def rows(self) -> Sequence[Mapping[str, Any]]:
        """Flat records of scalars, for CSV and data frames."""

    def to_dict(self) -> dict[str, Any]: ...


def write_json(data: Mapping[str, Any], out: TextIO) -> None:
    # Indenting takes the standard library off its C encoder, so only a terminal gets it.
    out.write(json.dumps(data, indent=2 if out.isatty() else None, allow_nan=False) + "\n")


def write_csv(rows: Sequence[Mapping[str, Any]], out: TextIO) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts with one of these; an apostrophe keeps it text.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
