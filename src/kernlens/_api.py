"""The public functions. Each imports what it needs, so that the command line starts quickly."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from kernlens.errors import KernlensError
from kernlens.model.profile import Profile

if TYPE_CHECKING:
    from kernlens.render.document import Block
    from kernlens.render.writers.data import Tabular

_Path: TypeAlias = str | os.PathLike[str]
_ROWS_THAT_POLARS_SEES = 100


class Result:
    """What `summarize` and `compare` return. It prints as a table, in a notebook too."""

    def __init__(
        self, data: Tabular, document: Callable[[], Iterable[Block]], profiles: Sequence[Profile]
    ) -> None:
        self._data, self._document, self._profiles = data, document, profiles

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Flat records, ready for `pandas.DataFrame` or `polars.DataFrame`.

        A missing value is None. Polars refuses a column that starts with a hundred of those, so
        there it is NaN or the empty string.
        """
        rows = self._data.rows
        names = dict.fromkeys(name for row in rows for name in row)
        columns = [_of_one_type([row.get(name) for row in rows]) for name in names]
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints."""
        return self._data.to_dict()

    def __repr__(self) -> str:
        from kernlens.render.writers import terminal

        return "\n".join(terminal.lines(self._blocks(), terminal.Screen()))

    def _repr_html_(self) -> str:
        from kernlens.render.writers import notebook

        return notebook.html(self._blocks())

    def _blocks(self) -> list[Block]:
        from kernlens.render.document import Paragraph, Span
        from kernlens.render.views.warnings import warnings_of

        texts = [text for profile in self._profiles for text in warnings_of(profile)]
        warnings = [Paragraph([Span(f"warning: {text}", "warn")]) for text in texts]
        return [*warnings, *self._document()]


def _of_one_type(column: list[Any]) -> list[Any]:
    types = {type(value) for value in column if value is not None}
    if types and all(value is None for value in column[:_ROWS_THAT_POLARS_SEES]):
        column = [("" if str in types else math.nan) if v is None else v for v in column]
        types.add(float)
    if types == {int, float}:
        return [value if value is None else float(value) for value in column]
    return column


def _checked(*profiles: Profile) -> list[Profile]:
    if not profiles or not all(isinstance(profile, Profile) for profile in profiles):
        raise KernlensError("This takes profiles. Get each from kernlens.load(path).")
    return list(profiles)


def load(
    path: _Path | Sequence[_Path],
    label: str | None = None,
    format: str | None = None,
    delimiter: str | None = None,
) -> Profile:
    """Read a log, a profile, a recording, or a folder or glob of ranks.

    Several paths are several launches of the same thing. `delimiter` drops everything up to the
    first line that holds it. Raises KernlensError if the input can't be read.
    """
    from kernlens.readers import load as loader
    from kernlens.readers.request import Request

    paths = [os.fspath(p) for p in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise KernlensError("No input. Name a log or a recording.")
    request = Request(format=format, delimiter=delimiter)
    return loader.load(paths, label or loader.label_of(paths[0]), request)


def summarize(
    profile: Profile | Sequence[Profile],
    by: str | Sequence[str] = ("op", "prop_kind"),
    depth: int | None = None,
) -> Result:
    """Group the cost by the fields that `--by` takes, such as layer, line, op or kernel.

    Layers deeper than `depth` count as the layer that holds them.
    """
    from kernlens.analysis import summary
    from kernlens.render.views.summary import blocks

    profiles = _checked(*profile) if isinstance(profile, Iterable) else _checked(profile)
    fields = by.replace(",", " ").split() if isinstance(by, str) else by
    result = summary.summarize(profiles, summary.SummaryOptions(by=tuple(fields), depth=depth))
    return Result(result, lambda: blocks(result), profiles)


def compare(
    baseline: Profile,
    candidate: Profile,
    thresh: float = 1.5,
    *,
    by: str | Sequence[str] = (),
    depth: int | None = None,
) -> Result:
    """Say what changed: by layer where both have steps, else by kernel, or by the fields of `by`.

    With one launch a side, a change must pass the ratio `thresh`.
    """
    from kernlens.analysis.compare import build as analysis
    from kernlens.render.views.compare import blocks

    if not 1 <= thresh < math.inf:
        raise KernlensError(f"thresh is a ratio of at least 1, such as 1.5, but got {thresh}.")
    if depth is not None and depth < 0:
        raise KernlensError(f"depth is 0 or more, but got {depth}.")
    profiles = _checked(baseline, candidate)
    fields = by.replace(",", " ").split() if isinstance(by, str) else by
    options = analysis.CompareOptions(thresh=thresh, by=tuple(fields), depth=depth)
    result = analysis.compare(baseline, candidate, options)
    return Result(result, lambda: blocks(result), profiles)
