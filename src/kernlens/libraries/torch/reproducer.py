"""How `replay` and `repro` run PyTorch's ops."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

from kernlens import machine
from kernlens.libraries.reproducing.jobs import Loaded, Unsupported
from kernlens.libraries.reproducing.programs import ProgramReproducer
from kernlens.libraries.reproducing.setups import Options
from kernlens.libraries.torch import schemas
from kernlens.libraries.torch.program import OpProgram, program_of
from kernlens.model.ops import Argument, FrameworkOp
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel, Role

_ON_IMAGES = re.compile("conv|pool|batch_norm|group_norm|upsample")
_PRODUCTS = {"aten::mm": 0, "aten::addmm": 1}
"""The place of the left matrix."""


class Torch(ProgramReproducer[OpProgram]):
    title = "PyTorch"
    module = needs = "torch"
    device_word = "device, such as cpu or cuda"
    flags = frozenset(("--python",))

    def plan(self, kernel: Kernel, logged: Run, options: Options) -> OpProgram:
        if not isinstance(op := kernel.problem, FrameworkOp):
            raise Unsupported("it is not a PyTorch op")
        if kernel.role is Role.COMMUNICATION:
            raise Unsupported("it needs the job's other processes")
        on_gpu = options.engine == "gpu" if options.engine else bool(logged.launched)
        listing = self.ask(logged, options, schemas.LISTING)
        return _program(op, listing, "cuda" if on_gpu else "cpu", logged.threads)

    def variants(self, kernel: Kernel, plan: OpProgram, loaded: Loaded) -> dict[str, OpProgram]:
        found = {}
        for name, op in _variants(plan.source, on_gpu=plan.on_gpu):
            with suppress(Unsupported):
                found[name] = _program(op, plan.listing, plan.device, plan.threads)
        return found


def _program(op: FrameworkOp, listing: bytes, device: str, threads: int | None) -> OpProgram:
    overload = schemas.overload_of(listing, op.name, op.inputs)
    return program_of(op, overload, listing, device, threads)


def _variants(op: FrameworkOp, *, on_gpu: bool) -> Iterator[tuple[str, FrameworkOp]]:
    yield (
        "contiguous inputs",
        op._replace(inputs=tuple(a._replace(strides=None) for a in op.inputs)),
    )
    if _ON_IMAGES.search(op.name):
        yield "channels-last", op._replace(inputs=tuple(map(_channels_last, op.inputs)))
    if on_gpu or machine.computes_in_bf16():
        narrow = (a._replace(type="bf16") if a.type == "f32" else a for a in op.inputs)
        yield "bf16", op._replace(inputs=tuple(narrow))
    if (first := _PRODUCTS.get(op.name)) is not None:
        factors = (a._replace(type="s8") for a in op.inputs[first : first + 2])
        yield "int8", FrameworkOp("torch", "aten::_int_mm", tuple(factors))


def _channels_last(argument: Argument) -> Argument:
    if not (dims := argument.dims) or len(dims) not in (4, 5):
        return argument
    spatial = (dims[1] * math.prod(dims[axis + 1 :]) for axis in range(2, len(dims)))
    return argument._replace(strides=(math.prod(dims[1:]), 1, *spatial))


REPRODUCER = Torch()
