"""A plan brought to life: the primitive, and its buffers with seeded inputs."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p

import numpy as np
from numpy.typing import NDArray

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.model import (
    VALUE_PERIOD,
    WORKSPACE,
    Buffer,
    Plan,
    Tensor,
    Values,
)
from kernlens.libraries.onednn.worker.dnnl import Refused, Scope
from kernlens.libraries.reproducing import memory

Allocator = Callable[[Buffer, int], int]
"""Returns the address of so many zeroed bytes."""

_COARSE = ("f8_e5m2", "f4_e2m1", "f4_e3m0", "e8m0")
"""The types that do not hold the seeded values exactly."""
_LIBRARY_ALLOCATES = c_void_p(-1)


class _ExecArg(ctypes.Structure):
    _fields_ = (("arg", c_int), ("memory", c_void_p))


class Instance:
    """Everything that it makes lives until the scope is closed."""

    def __init__(self, scope: Scope, plan: Plan) -> None:
        memory.require(sum(tensor.bytes for tensor in plan.tensors))
        self._scope, self._plan = scope, plan
        self._forward = Instance(scope, plan.forward) if plan.forward else None
        self._attributes = scope.attributes(plan.settings, plan.post_ops)
        hint = [self._forward._pd] if self._forward else []
        self._pd: c_void_p = scope.primitive_desc(plan.create, *hint, self._attributes)
        self._descriptors = [
            (buffer, md) for buffer in plan.buffers if (md := self._descriptor(buffer))
        ]
        self._memories: dict[str, c_void_p] = {}
        self.unfilled: list[str] = []
        """Inputs left as zeros, because the library cannot convert to their type or layout."""

    def prepare(self, allocate: Allocator | None = None) -> "Instance":
        scope = self._scope
        memory.require(self._bytes_needed())
        self._primitive = scope.make("primitive", "primitive_create", self._pd)
        for seed, (buffer, md) in enumerate(self._descriptors):
            self._memories[buffer.name] = self._make_memory(buffer, md, seed, allocate)
        if self._forward and WORKSPACE.name in self._memories:
            # The workspace holds indices, so only the forward pass can fill it validly.
            with scope.inner() as passing:
                forward = Instance(passing, self._forward._plan).prepare()
                forward._memories[WORKSPACE.name] = self._memories[WORKSPACE.name]
                forward._bind()
                forward.run()
        self._bind()
        return self

    def run(self) -> None:
        scope = self._scope
        status = self._execute(self._primitive, scope.stream, len(self._args), self._args)
        if status := status or self._wait(scope.stream):
            raise Refused(f"the library created it but failed to run it, with status {status}")

    def outputs(self) -> Iterator[tuple[str, str, NDArray[np.float32]]]:
        """Yield each output's name, type and values, in an order that no layout changes."""
        for buffer, md in self._descriptors:
            if buffer.role == "output" and all(dims := self._scope.dims(md)):
                yield buffer.name, self._scope.dtype(md), self._read(buffer, dims)

    def described(self) -> tuple[dict[str, tuple[int, ...]], dict[str, str]]:
        """Return the sizes and the type of each input and output, by name."""
        known = {b.name: md for b, md in self._descriptors if b.role != "internal"}
        dims = {name: self._scope.dims(md) for name, md in known.items()}
        return dims, {name: self._scope.dtype(md) for name, md in known.items()}

    def inputs(self) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Yield what each buffer was filled with. The library is asked only if it had to round."""
        for seed, (buffer, md) in enumerate(self._descriptors):
            if buffer.values:
                dims = self._scope.dims(md)
                if self._scope.dtype(md) in _COARSE and not buffer.host_scalar:
                    yield buffer.name, self._read(buffer, dims).reshape(dims)
                else:
                    count = min(math.prod(dims), VALUE_PERIOD)
                    yield buffer.name, np.resize(seeded(buffer.values, seed, count), dims)

    def _read(self, buffer: Buffer, dims: tuple[int, ...]) -> NDArray[np.float32]:
        with self._scope.inner() as scope:
            plain = _plain_memory(scope, dims)
            _convert(scope, self._memories[buffer.name], plain)
            with _mapped(scope, plain, math.prod(dims)) as values:
                return values.copy()

    def _descriptor(self, buffer: Buffer) -> c_void_p | None:
        if buffer.tensor:
            return self._scope.descriptor(buffer.tensor)
        return self._scope.argument_descriptor(self._pd, buffer.arg.value)

    def _bytes_needed(self) -> int:
        scope = self._scope
        sizes = {buffer.name: scope.size(md) for buffer, md in self._descriptors}
        counts = [math.prod(scope.dims(md)) for b, md in self._descriptors if b.role != "internal"]
        passes = 2 if self._forward and WORKSPACE.name in sizes else 1
        return passes * sum(sizes.values()) + 4 * max(counts) + scope.own_scratchpad(self._pd)

    def _make_memory(
        self, buffer: Buffer, md: c_void_p, seed: int, allocate: Allocator | None
    ) -> c_void_p:
        scope = self._scope
        size, engine = scope.size(md), scope.engine_for(buffer.on_host or buffer.host_scalar)
        if allocate and not buffer.host_scalar:
            handle = c_void_p(allocate(buffer, size))
        else:
            handle = _zeroed(scope, size, engine)
        made = scope.make("memory", "memory_create", md, engine, handle)
        if buffer.values and size:
            try:
                self._fill(made, scope.dims(md), buffer.values, seed)
            except Refused:
                self.unfilled.append(buffer.name)
        if buffer.host_scalar:
            dtype = constants.DATA_TYPE.values[scope.dtype(md)]
            scalar = scope.make("memory_desc", "memory_desc_create_host_scalar", dtype)
            return scope.make("memory", "memory_create_host_scalar", scalar, handle)
        return made

    def _fill(self, target: c_void_p, dims: tuple[int, ...], values: Values, seed: int) -> None:
        """Convert plain floats, so that padding and compensation are as the library wants them."""
        with self._scope.inner() as scope:
            plain = _plain_memory(scope, dims)
            with _mapped(scope, plain, math.prod(dims)) as data:
                period = seeded(values, seed, min(len(data), VALUE_PERIOD))
                for start in range(0, len(data), VALUE_PERIOD):
                    data[start : start + VALUE_PERIOD] = period[: len(data) - start]
            _convert(scope, plain, target)

    def _bind(self) -> None:
        pairs = [(buffer.arg.value, self._memories[buffer.name]) for buffer, _ in self._descriptors]
        self._args = _exec_args(pairs)
        self._execute = self._scope.dnnl.c.dnnl_primitive_execute
        self._wait = self._scope.dnnl.c.dnnl_stream_wait


def seeded(values: Values, seed: int, count: int) -> NDArray[np.float32]:
    """The C++ reproducer computes the same numbers."""
    mixed = (np.arange(count, dtype=np.uint32) + np.uint32(seed * VALUE_PERIOD)) * 0x9E3779B1
    mixed = (mixed ^ (mixed >> 15)) * 0x85EBCA6B
    steps: NDArray[np.float32] = ((mixed >> 13) % values.kinds).astype(np.float32)
    return np.float32(values.low) + np.float32(values.step) * steps


def _exec_args(pairs: Sequence[tuple[int, c_void_p]]) -> ctypes.Array[_ExecArg]:
    return (_ExecArg * len(pairs))(*(_ExecArg(*pair) for pair in pairs))


def _zeroed(scope: Scope, size: int, engine: c_void_p) -> c_void_p:
    """Return a handle to memory from the library, which knows how to get it on any device."""
    count = size // 4 + 1
    holder, handle = _plain_memory(scope, (count,), engine), c_void_p()
    with _mapped(scope, holder, count) as data:
        data.fill(0)
    scope.dnnl.call("memory_get_data_handle", holder, byref(handle))
    return handle


def _plain_memory(scope: Scope, dims: tuple[int, ...], engine: c_void_p | None = None) -> c_void_p:
    md = scope.descriptor(Tensor("plain", dims, "f32", "abcdefghijkl"[: len(dims)]))
    return scope.make("memory", "memory_create", md, engine or scope.engine, _LIBRARY_ALLOCATES)


@contextmanager
def _mapped(scope: Scope, plain: c_void_p, count: int) -> Iterator[NDArray[np.float32]]:
    address = c_void_p()
    scope.dnnl.call("memory_map_data", plain, byref(address))
    yield np.ctypeslib.as_array((ctypes.c_float * count).from_address(address.value or 0))
    scope.dnnl.call("memory_unmap_data", plain, address)


def _convert(scope: Scope, source: c_void_p, target: c_void_p) -> None:
    ends = []
    for end in (source, target):
        md, engine = c_void_p(), c_void_p()
        scope.dnnl.call("memory_get_memory_desc", end, byref(md))
        scope.dnnl.call("memory_get_engine", end, byref(engine))
        ends += [md, engine]
    pd = scope.make("primitive_desc", "reorder_primitive_desc_create", *ends, None)
    reorder = scope.make("primitive", "primitive_create", pd)
    args = _exec_args([(constants.ARGS["SRC"], source), (constants.ARGS["DST"], target)])
    scope.dnnl.call("primitive_execute", reorder, scope.stream, len(args), args)
    scope.dnnl.call("stream_wait", scope.stream)
