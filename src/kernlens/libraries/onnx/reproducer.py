"""How `replay` and `repro` run ONNX Runtime's nodes. The modules that need `onnx` load late."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from kernlens import machine
from kernlens.errors import KernlensError
from kernlens.libraries.reproducing.jobs import Job, Outcome, Unsupported
from kernlens.libraries.reproducing.programs import ProgramReproducer
from kernlens.libraries.reproducing.reproducer import Difference
from kernlens.libraries.reproducing.setups import Options, Setup, cores
from kernlens.model.ops import FrameworkOp
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel

if TYPE_CHECKING:
    from kernlens.libraries.onnx.graphs import Graph
    from kernlens.libraries.onnx.program import NodeProgram

_DEFAULT_LEVEL = "ORT_ENABLE_ALL"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxRuntime(ProgramReproducer["NodeProgram"]):
    title = "ONNX Runtime"
    module = "onnxruntime"
    needs = "onnxruntime and numpy"
    device_word = "execution provider"
    flags = frozenset(("--python", "--model", "--real-weights"))

    def __init__(self) -> None:
        self._graphs: dict[tuple[str, str, str], Graph] = {}

    def plan(self, kernel: Kernel, logged: Run, options: Options) -> NodeProgram:
        if find_spec("onnx") is None:
            raise KernlensError("Rebuilding a node needs onnx. Run `pip install 'kernlens[onnx]'`.")
        from kernlens.libraries.onnx.program import program_of

        if not isinstance(op := kernel.problem, FrameworkOp):
            raise Unsupported("it is not an ONNX node")
        provider = kernel.impl if re.fullmatch(r"\w+", kernel.impl or "", re.ASCII) else _CPU
        for path, level in _models(logged, options):
            graph = self._graph(path, level, provider or _CPU, logged, options)
            if found := graph.find(kernel.node or "", op):
                break
        else:
            raise Unsupported(
                "the optimised model has no such node: it has changed, or ran with other options "
                "or another version"
            )
        if options.engine:
            provider = _CPU if options.engine == "cpu" else provider if provider != _CPU else _CUDA
        guess = [f"the first of {len(found)} unnamed nodes that fit"] if len(found) > 1 else []
        return program_of(
            found[0],
            op.outputs,
            provider or _CPU,
            logged.threads,
            real_weights=options.real_weights,
            assumptions=guess,
        )

    def _graph(self, path: str, level: str, provider: str, logged: Run, options: Options) -> Graph:
        from kernlens.libraries.onnx.graphs import OPTIMISING, Graph

        if (key := (path, level, provider)) not in self._graphs:
            graph = Graph()
            said = self.ask(logged, options, OPTIMISING, *key, str(graph.path))
            if not graph.path.exists():
                reason = " ".join(said.decode(errors="replace").split()).rstrip(".")
                raise KernlensError(f"{path}: ONNX Runtime cannot load it: {reason}.")
            graph.load()
            self._graphs[key] = graph
        return self._graphs[key]

    def threads(self, setup: Setup, job: Job) -> int | None:
        """The runtime does not read OMP_NUM_THREADS, so that does not overrule the recording."""
        logged = next((plan.threads for plan in job.plans.values()), None)
        return setup.threads or (logged if (logged or 0) <= cores() else None)

    def differences(self, kernel: Kernel, outcome: Outcome) -> Sequence[Difference] | None:
        if outcome.shapes is None or not isinstance(kernel.problem, FrameworkOp):
            return None
        logged = [list(output.dims or ()) for output in kernel.problem.outputs]
        same = logged == outcome.shapes
        return [] if same else [Difference("outputs", str(logged), str(outcome.shapes))]


def _models(logged: Run, options: Options) -> list[tuple[str, str]]:
    """A stranger's recording could name a private model, which must not reach a report."""
    if options.model:
        levels = [level for _, level in logged.models]
        levels = levels or [
            _DEFAULT_LEVEL,
            "ORT_ENABLE_EXTENDED",
            "ORT_ENABLE_BASIC",
            "ORT_DISABLE_ALL",
        ]
        return [(str(options.model.absolute()), level) for level in dict.fromkeys(levels)]
    usable = [
        (path, level)
        for path, level in logged.models
        if machine.is_remembered(path) and os.path.isfile(path)  # noqa: PTH113 - it never raises
    ]
    if not usable:
        where = (
            f"{logged.models[0][0]!r} is gone, or was not profiled here"
            if logged.models
            else "the input does not name its file"
        )
        raise KernlensError(
            f"A node's attributes and weights are in its model, but {where}. Name it with --model."
        )
    return usable


REPRODUCER = OnnxRuntime()
