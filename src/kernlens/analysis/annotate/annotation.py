"""Source lines with their costs, function by function. All costs are those of a mean launch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlens.analysis.annotate.sources import SourceFile
from kernlens.analysis.disagreement import SideBySide
from kernlens.model.costs import Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function

Costs = Mapping[Metric, float]
"""A metric that is left out is 0."""


class Line(NamedTuple):
    number: int
    text: str | None
    """None if the source is missing or too short."""
    costs: Costs
    """Empty for a line of context."""
    elsewhere: bool = False
    """Other functions have a cost on this line too."""


class Listing(NamedTuple):
    """A function's lines in one file, in order. Where numbers jump, lines are left out."""

    source: SourceFile
    lines: list[Line]


@dataclass
class AnnotatedFunction:
    function: Function
    costs: Costs
    listings: list[Listing]
    """Costliest first. There are several where code was inlined from other files."""
    unplaced: Costs
    """The part of `costs` that is on no line."""
    unlisted: Costs
    """The part that is in other files than those that the user named."""


@dataclass
class Annotation:
    profiles: list[Profile]
    totals: dict[Metric, float]
    """Of the whole program, for every metric recorded. Shares refer to these."""
    shown: list[Metric]
    metric: Metric
    """It ranks the functions."""
    functions: list[AnnotatedFunction]
    left_out: int
    """Functions that were asked for, but fell under the threshold or past the top."""
    side_by_side: SideBySide | None = None

    def share(self, costs: Costs, metric: Metric) -> float:
        return costs.get(metric, 0) / self.totals[metric] if self.totals[metric] else 0.0

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each line with a cost, and one without a line for the rest of a function."""
        rows = []
        for entry in self.functions:
            places: list[tuple[str | None, int | None, str | None, Costs]] = [
                (listing.source.recorded, line.number, line.text, line.costs)
                for listing in entry.listings
                for line in listing.lines
            ]
            for file, number, text, costs in [*places, (None, None, None, entry.unplaced)]:
                if costs:
                    where = {"function": entry.function.name, "file": file, "line": number}
                    rows.append(where | self._named(costs) | {"text": text})
        return rows

    def to_dict(self) -> dict[str, Any]:
        found = self.side_by_side.disagreements if self.side_by_side else []
        return {
            "schema": 1,
            "profiles": [
                {"label": profile.label, "format": profile.format, "basis": profile.metric.basis}
                for profile in self.profiles
            ],
            "metric": self.metric.name,
            "totals": self._named(self.totals),
            "functions": [
                {
                    "id": entry.function.id,
                    "function": entry.function.name,
                    "library": entry.function.library,
                    "totals": self._named(entry.costs),
                    "unplaced": self._named(entry.unplaced),
                    "files": [self._listing_dict(listing) for listing in entry.listings],
                }
                for entry in self.functions
            ],
            "disagreements": [disagreement._asdict() for disagreement in found],
        }

    def _listing_dict(self, listing: Listing) -> dict[str, Any]:
        source = listing.source
        return {
            "file": source.recorded,
            "path": source.path and str(source.path),
            "status": source.status,
            "lines": [
                {"line": line.number, "text": line.text, "totals": self._named(line.costs)}
                for line in listing.lines
            ],
        }

    def _named(self, costs: Costs) -> dict[str, float]:
        return {metric.name: costs.get(metric, 0) for metric in self.totals}
