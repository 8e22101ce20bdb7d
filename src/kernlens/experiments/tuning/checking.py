"""Whether a remedy leaves the program's outputs as they were."""

from dataclasses import dataclass, field
from pathlib import Path

from kernlens.experiments.outputs import differences, largest_error

# A program that moves this much by itself can hide a remedy that is plainly wrong.
_UNCHECKABLE = 0.01
_MARGIN = 3


@dataclass
class OutputCheck:
    reference: Path
    """The outputs of the first launch."""
    tolerance: float | None
    _own: float | None = field(default=None, init=False)
    """How far the untouched program is from that, beyond rounding; None if nothing compares."""

    def add_own(self, saved: Path) -> None:
        if found := differences(self.reference, saved):
            beyond = [one for one in found if largest_error([one]) > one.rounding]
            self._own = max(self._own or 0, largest_error(beyond) if beyond else 0)

    @property
    def _is_blind(self) -> bool:
        return self._own is None or self._own > _UNCHECKABLE

    def judge(self, saved: Path, harmless: bool) -> tuple[float | None, str | None]:
        """Return the largest error, and why it rules the remedy out, if it does."""
        if self._is_blind:
            return None, None if harmless else "Its outputs can't be checked."
        found = differences(self.reference, saved)
        if not found:
            return None, "It gave no outputs to check."
        for one in found:
            if one.max_error is None or one.baseline != one.candidate:
                return None, f"Output {one}."
        allowed = max(self.tolerance or 0, _MARGIN * (self._own or 0))
        error = largest_error(found)
        if beyond := [one for one in found if largest_error([one]) > max(allowed, one.rounding)]:
            limit = f"--tolerance {self.tolerance:g}" if self.tolerance else "rounding"
            return error, f"It changes {beyond[0].name} beyond {limit}."
        return error, None

    @property
    def note(self) -> str | None:
        only = "so only remedies that can't change the results are recommended."
        if self._own is None:
            return f"The model returns no tensors that can be compared, {only}"
        if self._is_blind:
            return (
                f"The program's outputs differ from themselves between runs, {only} Give it "
                "fixed inputs to have the others checked."
            )
        if self._own:
            return (
                f"The program's outputs differ from themselves between runs, by {self._own:.1e}. "
                f"A remedy may differ by {_MARGIN} times that."
            )
        return None
