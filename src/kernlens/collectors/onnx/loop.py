"""A model as a program with steps, so that it can take turns or be tuned."""

from pathlib import Path

from kernlens.collectors.job import Job
from kernlens.collectors.onnx import runtimes
from kernlens.collectors.onnx.plan import Plan
from kernlens.collectors.probing import Probes


class ModelLoop(Probes):
    def __init__(self, plan: Plan, scratch: Path) -> None:
        super().__init__("ort", "ort")
        scratch.mkdir()
        plan.write(scratch)
        self._plan = plan
        self.command = runtimes.child_command("loop", str(scratch))

    def collect(self, job: Job) -> None:
        job.entry.command = None  # it would name a folder that is about to be deleted
        job.entry.facts |= {"model": self._plan.model.name, "inputs": self._plan.feed.description}
        job.entry.warnings += self._plan.feed.warnings
        job.show = False
        super().collect(job)
