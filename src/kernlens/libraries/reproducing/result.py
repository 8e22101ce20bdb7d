"""What a replay found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from kernlens.analysis.significance import Verdict
from kernlens.libraries.reproducing.jobs import Accuracy, Loaded, Status, Violation
from kernlens.libraries.reproducing.reproducer import Difference
from kernlens.libraries.reproducing.setups import Options, Setup
from kernlens.libraries.reproducing.workload import Workload
from kernlens.model.origins import NO_ORIGIN, Origin
from kernlens.model.sites import Kernel


class Variant(NamedTuple):
    name: str
    time_ms: float | None
    ratio: float | None
    """To the kernel as logged, which was timed beside it."""
    verbose: str | None
    message: str | None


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
    """Whether it ran the logged implementation on the logged problem. It says nothing of values."""
    differences: list[Difference] = field(default_factory=list)
    """From the logged line to the library's."""
    time_ms: float | None = None
    best_ms: float | None = None
    cold_ms: float | None = None
    launches_ms: list[float] = field(default_factory=list)
    disturbed: bool = False
    violations: list[Violation] = field(default_factory=list)
    wrong_output: str | None = None
    """How its output departs from another library's."""
    change: Change | None = None
    accuracy: Accuracy | None = None
    gflop_per_s: float | None = None
    share_of_peak: float | None = None
    bound: str | None = None
    """What limits the peak: `arithmetic` or `memory`."""
    gap: str | None = None
    """Why its time is not that in the model."""
    variants: list[Variant] = field(default_factory=list)
    chosen: str | None = None
    """The implementation that ran, where the input named none."""

    @property
    def is_wrong(self) -> bool:
        return bool(self.wrong_output or (self.accuracy and not self.accuracy.passed))


@dataclass
class Row:
    kernel: Kernel
    logged_ms: float | None
    assumed: tuple[str, ...]
    results: list[Result]
    origins: Sequence[Origin] = ()
    """From the costliest."""

    @property
    def origin(self) -> Origin:
        return self.origins[0] if self.origins else NO_ORIGIN

    @property
    def changed_in(self) -> list[int]:
        """The places of the libraries in which it became clearly slower or faster."""
        decided = (Verdict.WORSE, Verdict.BETTER)
        return [i for i, r in enumerate(self.results) if r.change and r.change.verdict in decided]

    @property
    def changed_between(self) -> list[tuple[int, int]]:
        """For each of those, the place of the library tried before it, and its own."""
        changes = ((self.results[place].change, place) for place in self.changed_in)
        return [(change.against, place) for change, place in changes if change]


@dataclass
class Replay:
    work: Workload
    setups: list[Setup]
    libraries: list[Loaded]
    entries: list[Row]
    launches: int
    """Of each library."""
    options: Options

    @property
    def names(self) -> list[str]:
        return [setup.installation.name for setup in self.setups]

    @property
    def coverage(self) -> float | None:
        """The share of the input's op time in the kernels that ran, as logged, everywhere."""
        whole_ops = self.work.reproducer.runs_whole_ops
        ran = {
            row.kernel
            for row in self.entries
            if all(r.status == "ok" and (r.identical or not whole_ops) for r in row.results)
        }
        total = self.work.total_ms
        return min(sum(self.work.kernels[k].total for k in ran) / total, 1.0) if total else None

    @property
    def results(self) -> list[Result]:
        return [result for row in self.entries for result in row.results]

    @property
    def check_failed(self) -> bool:
        return (self.options.check_bounds or self.options.check_accuracy) and any(
            result.status in ("out-of-bounds", "crashed") or result.is_wrong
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
                "gflop_per_s": result.gflop_per_s,
                "share_of_peak": result.share_of_peak,
                "accurate": result.accuracy and result.accuracy.passed,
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
            "coverage": self.coverage,
            "rows": list(map(self._row, self.entries)),
        }

    def _row(self, row: Row) -> dict[str, Any]:
        return {
            "id": row.kernel.id,
            "op": row.kernel.op,
            "shape": row.kernel.shape,
            "layer": row.origin.layer,
            "line": row.kernel.line,
            "logged_ms": row.logged_ms,
            "assumed": list(row.assumed),
            "changed_in": [self.names[place] for place in row.changed_in],
            "changed_between": [
                [self.names[before], self.names[after]] for before, after in row.changed_between
            ],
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
            "accuracy": result.accuracy and asdict(result.accuracy),
            "gflop_per_s": result.gflop_per_s,
            "share_of_peak": result.share_of_peak,
            "cold_ms": result.cold_ms,
            "gap": result.gap,
            "variants": [variant._asdict() for variant in result.variants],
        }


def remarks(result: Result) -> list[str]:
    """Return what went wrong, as clauses."""
    missed = [str(result.accuracy)] if result.accuracy and not result.accuracy.passed else []
    clauses = *map(str, result.violations), *missed, result.wrong_output, result.message
    return list(filter(None, clauses))
