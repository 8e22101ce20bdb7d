"""How a model is to be run, and the files through which the child process learns it."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernlens.collectors.onnx.inputs import Feed
from kernlens.collectors.onnx.runtimes import LEVELS


@dataclass(frozen=True)
class Plan:
    model: Path
    feed: Feed
    runtime: str
    threads: int
    warmup: int = 0
    """Runs between the first and the steady ones."""
    iterations: int = 0
    optimization: str = "all"
    provider: str = "cpu"

    def __str__(self) -> str:
        """Return the command that repeats these runs, with no need for a registry."""
        words = ["kernlens", "onnx", str(self.model), *self.feed.flags]
        for flag in ("runtime", "threads", "warmup", "iterations"):
            words += [f"--{flag}", str(getattr(self, flag))]
        for flag in ("optimization", "provider"):
            if getattr(self, flag) != getattr(Plan, flag):
                words += [f"--{flag}", getattr(self, flag)]
        return shlex.join(words)

    def write(self, folder: Path) -> None:
        (folder / "result.json").unlink(missing_ok=True)  # an earlier launch's
        for number, tensor in enumerate(self.feed.tensors.values()):
            np.save(folder / f"{number}.npy", tensor)
        orders = {
            "model": str(self.model),
            "inputs": list(self.feed.tensors),
            "runtime": self.runtime,
            "threads": self.threads,
            "optimization": LEVELS[self.optimization],
            "provider": self.provider,
            "warmup_runs": 1 + self.warmup,
            "iterations": self.iterations,
        }
        (folder / "plan.json").write_text(json.dumps(orders))
