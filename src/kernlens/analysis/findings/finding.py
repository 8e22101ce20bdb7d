from typing import Any, NamedTuple


class Finding(NamedTuple):
    id: str
    cost_ms: float
    """The time at stake in one launch: the most that a cure could save."""
    evidence: str
    cause: str
    advice: str
    kernels: tuple[str, ...]
    """The ids of the kernels most affected, worst first."""

    @property
    def message(self) -> str:
        return f"{self.evidence} {self.cause} {self.advice}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "message": self.message,
            "cost_ms": self.cost_ms,
            "kernels": list(self.kernels),
        }
