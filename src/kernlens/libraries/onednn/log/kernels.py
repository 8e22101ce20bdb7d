"""From a parsed verbose line to the model's Kernel."""

import functools
import re

from kernlens.libraries.onednn.problem import PrimitiveProblem
from kernlens.libraries.onednn.verbose import Primitive
from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.implementations import is_reference

_LOGICAL_TENSOR = re.compile(r"\b(in|out)\d+_(\w+):\d+:\w+:\w+:([\dx*-]*)")


def kernel_key(body: str) -> str:
    # 2.3 to 3.4 end the attributes in a space, which does not survive being wrapped there.
    return body.replace(" ,", ",")


def primitive_kernel(key: str, primitive: Primitive, line: str) -> Kernel:
    flops, bytes_moved = _work(primitive)
    return Kernel(
        key,
        op=primitive.op,
        prop_kind=primitive.prop_kind,
        shape=primitive.shape,
        impl=primitive.impl or None,
        device=primitive.engine,
        dtype=primitive.dtype,
        layout=primitive.layout,
        fusion=primitive.fusion,
        flops=flops,
        bytes_moved=bytes_moved,
        line=line,
        role=Role.DATA_MOVEMENT if primitive.kind == "reorder" else Role.COMPUTE,
        is_reference=is_reference(primitive.op, primitive.impl),
        problem=PrimitiveProblem(primitive),
    )


@functools.lru_cache(maxsize=4096)  # every rank of a job has the same kernels
def _work(primitive: Primitive) -> tuple[float | None, float | None]:
    return primitive.flops, primitive.bytes_moved


def partition_kernel(body: str, line: str) -> Kernel:
    engine, _, kind, op_names, rest = body.split(",", 4)
    *impl, backend = rest.rpartition(",fpm:")[2].split(",")[1:]
    tensors = _LOGICAL_TENSOR.findall(rest)
    return Kernel(
        body,
        op=kind or "partition",
        shape=":".join(dims for role, _, dims in tensors if role == "in") or None,
        impl=impl[0] if impl else backend,
        device=engine,
        dtype=":".join(dict.fromkeys(dtype for _, dtype, _ in tensors)) or None,
        node=op_names or None,
        line=line,
    )
