"""What a replay found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from kernlens.analysis.significance import Verdict
from kernlens.libraries.onednn.verbose import Difference
from kernlens.libraries.onednn.worker.messages import Loaded, Status, Violation
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel


@dataclass
class Change:
    """How a kernel's time differs from that on the library before."""

    against: int
    """That library's place in the list."""
    ratio: float
    verdict: Verdict
    interval: tuple[float, float] | None = None


@dataclass
class Result:
    """One kernel on one library."""

    status: Status
    message: str | None = None
    verbose: str | None = None
    identical: bool = False
    differences: list[Difference] = field(default_factory=list)
    """From the logged line to the library's."""
    time_ms: float | None = None
    best_ms: float | None = None
    launches_ms: list[float] = field(default_factory=list)
    disturbed: bool = False
    violations: list[Violation] = field(default_factory=list)
    wrong_output: str | None = None
    """How its output departs from another library's."""
    change: Change | None = None


@dataclass
class Row:
    kernel: Kernel
    logged_ms: float | None
    assumed: tuple[str, ...]
    results: list[Result]

    @property
    def changed_in(self) -> list[int]:
        """The places of the libraries in which it became clearly slower or faster."""
        decided = (Verdict.WORSE, Verdict.BETTER)
        return [i for i, r in enumerate(self.results) if r.change and r.change.verdict in decided]


@dataclass
class Replay:
    names: list[str]
    libraries: list[Loaded]
    logged: Run
    entries: list[Row]
    launches: int
    """Of each library."""
    checked_bounds: bool = False
    sequence: bool = False

    @property
    def results(self) -> list[Result]:
        return [result for row in self.entries for result in row.results]

    @property
    def check_failed(self) -> bool:
        return self.checked_bounds and any(
            result.status in ("out-of-bounds", "crashed") or result.wrong_output
            for result in self.results
        )

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "id": row.kernel.id,
                "op": row.kernel.op,
                "shape": row.kernel.shape,
                "logged_ms": row.logged_ms,
                "library": name,
                "status": result.status,
                "identical": result.identical,
                "time_ms": result.time_ms,
                "ratio": result.change and result.change.ratio,
                "verdict": result.change and result.change.verdict.value,
                "message": "; ".join(remarks(result)) or None,
                "line": row.kernel.line,
                "verbose": result.verbose,
            }
            for row in self.entries
            for name, result in zip(self.names, row.results, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        libraries = zip(self.names, self.libraries, strict=True)
        return {
            "schema": 1,
            "libraries": [{"name": name, **asdict(loaded)} for name, loaded in libraries],
            "launches": self.launches,
            "rows": list(map(self._row, self.entries)),
        }

    def _row(self, row: Row) -> dict[str, Any]:
        return {
            "id": row.kernel.id,
            "line": row.kernel.line,
            "logged_ms": row.logged_ms,
            "assumed": list(row.assumed),
            "changed_in": [self.names[place] for place in row.changed_in],
            "results": list(map(self._result, self.names, row.results)),
        }

    def _result(self, name: str, result: Result) -> dict[str, Any]:
        change = result.change
        return {
            "library": name,
            "status": result.status,
            "message": "; ".join(remarks(result)) or None,
            "verbose": result.verbose,
            "identical": result.identical,
            "differences": [
                {"field": field, "logged": logged, "replayed": replayed}
                for field, logged, replayed in result.differences
            ],
            "time_ms": result.time_ms,
            "against": change and self.names[change.against],
            "ratio": change and change.ratio,
            "interval": list(change.interval) if change and change.interval else None,
            "verdict": change and change.verdict.value,
            "violations": list(map(asdict, result.violations)),
            "wrong_output": result.wrong_output,
        }


def remarks(result: Result) -> list[str]:
    """Return what went wrong, as clauses."""
    return list(filter(None, (*map(str, result.violations), result.wrong_output, result.message)))
