from typing import Any, NamedTuple


class Finding(NamedTuple):
    id: str
    cost_ms: float | None
    """The time at stake in one launch, or in one step: the most that a cure could save.

    None for samples of an event that is not time.
    """
    evidence: str
    cause: str
    advice: str
    kernels: tuple[str, ...]
    """The ids of the kernels most affected, worst first."""
    layers: tuple[str, ...] = ()
    """Likewise their layers, where the input has them. The model itself is ""."""
    lines: tuple[str, ...] = ()
    """Likewise their source lines, as `infer.py:42`."""
    remedy: str | None = None
    """The id of the remedy with which `tune` would test the advice."""

    @property
    def place(self) -> str:
        """Where to look; empty if the input doesn't say."""
        layers = [layer or "the model itself" for layer in self.layers]
        return " ".join(
            f"{word}{'s' if len(names) > 1 else ''}: {', '.join(names)}."
            for word, names in (("Layer", layers), ("Line", self.lines))
            if names
        )

    @property
    def message(self) -> str:
        return " ".join(filter(None, (self.evidence, self.place, self.cause, self.advice)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "message": self.message,
            "cost_ms": self.cost_ms,
            "kernels": list(self.kernels),
            "layers": list(self.layers),
            "lines": list(self.lines),
            "remedy": self.remedy,
        }
