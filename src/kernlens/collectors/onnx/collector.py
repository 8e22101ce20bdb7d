"""Records a model's runs: by ONNX Runtime's own profile, or for ggml by sampling."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernlens import machine
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.collectors.onnx import runtimes
from kernlens.collectors.onnx.plan import Plan
from kernlens.errors import KernlensError
from kernlens.process import Command, Outcome
from kernlens.readers.samples import sampled_run
from kernlens.readers.traces import ort_profile
from kernlens.units import counted

_SAMPLED_MS = 2000


@dataclass(frozen=True)
class ModelCollector:
    plan: Plan
    scratch: Path
    """An empty folder, through which the child and we exchange files."""

    takes = frozenset[str]()

    @property
    def name(self) -> str:
        return "onnxruntime" if self.plan.runtime == "ort" else "onnxruntime-ggml"

    @property
    def command(self) -> Command:
        return runtimes.child_command("run", str(self.scratch))

    def check(self) -> ToolCheck:
        found = runtimes.probe(self.plan.runtime)
        if self.plan.runtime == "ort" or not found.works:
            return found
        from kernlens.collectors import sampler

        sampling = sampler.COLLECTOR.check()
        return sampling._replace(detail=f"it needs a sampler, but {sampling.detail}")

    def notices(self, options: Options) -> Sequence[str]:
        if self.plan.runtime == "ort":
            return ()
        from kernlens.collectors import sampler

        return sampler.COLLECTOR.notices(options)

    def collect(self, job: Job) -> None:
        self.plan.write(self.scratch)
        try:
            if self.plan.runtime == "ort":
                self._profile(job)
            else:
                self._sample(job)
        except KernlensError:
            self._require_steady_runs(job)
            raise
        self._require_steady_runs(job)
        self._describe(job)

    def _result(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.scratch / "result.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def _profile(self, job: Job) -> None:
        job.entry.format = ort_profile.FORMAT
        job.entry.details[ort_profile.WARMUP_RUNS] = 1 + self.plan.warmup
        job.run(job.command)
        job.entry.wall_ms = None  # the process's would hide the runs' own, which the profile has
        if written := self._result().get("profile"):
            job.add_output(job.pack(Path(written).replace(self.scratch / "profile.json")))

    def _sample(self, job: Job) -> None:
        from kernlens.collectors import sampler

        def window() -> tuple[float, float] | None:
            start, end = self._result().get("window", (None, None))
            return None if start is None else (1000 * start, 1000 * end)

        job.entry.details[sampled_run.ITERATIONS] = self.plan.iterations
        sampler.COLLECTOR.collect(job, window=window)

    def _require_steady_runs(self, job: Job) -> None:
        """Without one there is nothing to keep, and a second try should need no --force."""
        result, outcome = self._result(), job.outcome
        if outcome is None or len(result.get("runs_ms", ())) > 1 + self.plan.warmup:
            return
        job.entry.outputs.clear()  # samples of loading alone must not pass for the model's
        if outcome.interrupted:
            return
        job.outcome = None
        if outcome.ok and "ops" in result:
            raise KernlensError(self._fallback(result["ops"], outcome))
        raise KernlensError(self.failure(outcome))

    def failure(self, outcome: Outcome) -> str:
        words = runtimes.last_words(outcome, self.plan.runtime)
        return f"Cannot profile {self.plan.model}: {words}"

    def advice(self) -> str | None:
        """Say how many runs a sampler needs, for when these were too short to get a sample."""
        steady = self._result().get("runs_ms", [])[1 + self.plan.warmup :]
        if self.plan.runtime == "ort" or not 0 < sum(steady) < _SAMPLED_MS / 4:
            return None
        enough = int(float(f"{len(steady) * _SAMPLED_MS / sum(steady):.1g}"))
        return (
            f"The steady runs took only {sum(steady):,.1f} ms, which is little to sample. "
            f"Pass --iterations {enough} or more."
        )

    def _fallback(self, ops: dict[str, dict[str, int]], outcome: Outcome) -> str:
        reasons = [line for line in outcome.last_lines if "claiming nothing" in line]
        said = f"\nggml said: {reasons[0].rpartition('msg=')[2].strip()}" if reasons else ""
        return (
            f"ggml took no node of {self.plan.model}: the whole model fell back to "
            f"{', '.join(ops) or 'another provider'}, so there is nothing of ggml to profile. "
            "Use --runtime ort, or run the model in another ggml host under "
            f"`kernlens record --with sampler`.{said}"
        )

    def _describe(self, job: Job) -> None:
        plan, entry, result = self.plan, job.entry, self._result()
        entry.command = str(plan)
        entry.warnings += plan.feed.warnings
        model = str(plan.model.absolute())
        machine.remember(sys.executable, model)
        entry.details["session"] = {
            "model": model,
            "optimization": runtimes.LEVELS[plan.optimization],
            "threads": plan.threads,
            "version": result.get("version"),
            "interpreter": sys.executable,
        }
        runtime = f"ONNX Runtime {result.get('version')}"
        if plan.runtime == "ggml":
            runtime += f", onnxruntime-ggml {result.get('ggml_version')}"
        facts = {
            "model": plan.model.name,
            "inputs": plan.feed.description,
            "runtime": f"{runtime}, {counted(plan.threads, 'thread')}",
        }
        if plan.optimization != "all":
            facts["graph optimization"] = plan.optimization
        if plan.runtime == "ggml" and result:
            facts |= ort_profile.phases(result["loading_ms"], result["runs_ms"], 1 + plan.warmup)
            counts = {name: sum(ops.values()) for name, ops in result.get("ops", {}).items()}
            facts["providers"] = ", ".join(
                f"{name} ({counted(n, 'node')})" for name, n in counts.items()
            )
            entry.warnings += [
                _partial_fallback(name, Counter(ops), sum(counts.values()))
                for name, ops in result.get("ops", {}).items()
                if name != "ggml"
            ]
        entry.facts = facts | entry.facts


def _partial_fallback(provider: str, ops: Counter[str], nodes: int) -> str:
    return (
        f"{ops.total():,} of {nodes:,} nodes fell back to {provider} "
        f"({', '.join(op for op, _ in ops.most_common())}). Their time is not ggml's."
    )
