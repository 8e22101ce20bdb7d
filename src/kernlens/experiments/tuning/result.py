"""What `tune` found. A ratio is the time of a step with the remedy over the time without."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from kernlens.errors import KernlensError
from kernlens.files import whole_file

NAME = "tune.json"
_SCHEMA = 1
_MOST_BYTES = 1 << 22

Status: TypeAlias = Literal["ok", "skipped", "failed", "differs"]
Ratio: TypeAlias = Annotated[float, msgspec.Meta(ge=1e-12, le=1e12)]


class Attempt(msgspec.Struct):
    """A remedy, or several joined by `+`, in one launch beside the untouched program."""

    id: str
    title: str = ""
    ratio: Ratio | None = None
    interval: tuple[Ratio, Ratio] | None = None
    verdict: str | None = None
    max_error: float | None = None
    """The largest difference in an output, over that output's largest value."""
    status: Status = "ok"
    reason: str | None = None
    one_off_s: float | None = None
    """How much longer it took to reach steady steps."""


class Best(msgspec.Struct):
    """The winner, as measured afresh."""

    ids: list[str]
    ratio: Ratio
    interval: tuple[Ratio, Ratio]
    max_error: float | None
    environment: dict[str, str]
    code: str
    launches: int
    one_off_s: float | None = None
    repaid_after_steps: int | None = None


class Tuning(msgspec.Struct):
    command: str
    baseline_ms: float
    trials: list[Attempt] = []
    """Those that can be recommended come first, fastest first."""
    best: Best | None = None
    notes: list[str] = []
    complete: bool = True
    """False if Ctrl-C or the time limit cut the search short."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": _SCHEMA, **msgspec.json.decode(msgspec.json.encode(self))}

    @property
    def rows(self) -> list[dict[str, Any]]:
        rows = [msgspec.structs.asdict(attempt) for attempt in self.trials]
        for row in rows:
            row["interval_low"], row["interval_high"] = row.pop("interval") or (None, None)
        return rows


def is_tuning(folder: Path) -> bool:
    return (folder / NAME).is_file()


def save(tuning: Tuning, folder: Path) -> None:
    with whole_file(folder / NAME) as file:
        file.write(msgspec.json.format(msgspec.json.encode(tuning.to_dict())) + b"\n")


def load(folder: Path) -> Tuning:
    path = folder / NAME
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(_MOST_BYTES), type=Tuning)
    except OSError as error:
        raise KernlensError(f"{path}: cannot read it: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KernlensError(f"{path} is damaged: {error}. Run `kernlens tune` again.") from error
