"""oneDNN's C API through ctypes. It knows how to pass each kind of value, and no primitive."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from kernlens.libraries.onednn.plan import constants, model
from kernlens.libraries.onednn.plan.model import Call, Tensor, Unsupported
from kernlens.libraries.onednn.worker.fields import Fields

_ENGINE_KINDS = {"cpu": 1, "gpu": 2}
_IN_ORDER = 1
_TAG_ANY = 1
_QUERY_MEMORY_CONSUMPTION = 6
_QUERY_EXEC_ARG_MD, _QUERY_NDIMS, _QUERY_DIMS, _QUERY_DATA_TYPE = range(255, 259)
_STATUS_REASONS = {
    1: "the library ran out of memory",
    2: "the library finds its arguments invalid",
    3: "the library has no implementation of it for this device",
}


class Refused(Unsupported):
    """A call into the library returned an error."""


class _Version(ctypes.Structure):
    _fields_ = (("major", c_int), ("minor", c_int), ("patch", c_int))


class Dnnl:
    """A loaded library. Loading raises OSError or AttributeError if the file is not one."""

    def __init__(self, path: Path) -> None:
        self.c = ctypes.CDLL(str(path))
        get_version = getattr(self.c, "dnnl_version", None) or self.c.mkldnn_version
        get_version.restype = ctypes.POINTER(_Version)
        version = get_version().contents
        self.version = f"{version.major}.{version.minor}.{version.patch}"
        self.usable = version.major == 3
        self.fields = Fields(self.c)
        self._engines: dict[tuple[str, int], tuple[c_void_p, c_void_p]] = {}
        if self.usable:
            self.c.dnnl_primitive_desc_query_md.restype = c_void_p
            self.c.dnnl_memory_desc_get_size.restype = c_size_t
            self.c.dnnl_engine_get_count.restype = c_size_t
            # The cache takes layouts that differ in a size-1 dimension for the same, and would
            # print an earlier kernel's line.
            self.c.dnnl_set_primitive_cache_capacity(0)

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.c, f"dnnl_{name}", None)
        if function is None:
            raise Unsupported(f"it needs dnnl_{name}, which oneDNN {self.version} lacks")
        if status := function(*arguments):
            reason = _STATUS_REASONS.get(status, f"the library failed with status {status}")
            raise Refused(f"{reason} (dnnl_{name})")

    def engine_and_stream(self, kind: str, index: int = 0) -> tuple[c_void_p, c_void_p]:
        if (kind, index) not in self._engines:
            count = self.c.dnnl_engine_get_count(_ENGINE_KINDS[kind])
            if not count:
                way_out = "; pass --engine cpu to run it on the CPU" if kind == "gpu" else ""
                raise Unsupported(f"this library has no {kind.upper()} engine{way_out}")
            engine, stream = c_void_p(), c_void_p()
            device = c_size_t(index if index < count else 0)
            self.call("engine_create", byref(engine), _ENGINE_KINDS[kind], device)
            self.call("stream_create", byref(stream), engine, _IN_ORDER)
            self._engines[kind, index] = engine, stream
        return self._engines[kind, index]


class Scope(ExitStack):
    """Makes the library's objects on one engine, and destroys them all when it is closed."""

    def __init__(self, dnnl: Dnnl, engine: str = "cpu", index: int = 0) -> None:
        super().__init__()
        self.dnnl = dnnl
        self.device = engine, index
        self.engine, self.stream = dnnl.engine_and_stream(engine, index)

    def inner(self) -> "Scope":
        return Scope(self.dnnl, *self.device)

    def engine_for(self, host: bool) -> c_void_p:
        return self.dnnl.engine_and_stream("cpu")[0] if host else self.engine

    def make(self, kind: str, function: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.dnnl.call(function, byref(handle), *arguments)
        self.callback(self.dnnl.call, f"{kind}_destroy", handle)
        return handle

    def primitive_desc(self, call: Call, *trailing: c_void_p | None) -> c_void_p:
        function = f"{call.name}_primitive_desc_create{call.c_suffix}"
        return self.make("primitive_desc", function, *map(self._pass, call.arguments), *trailing)

    def attributes(self, settings: Sequence[Call], post_ops: Sequence[Call] = ()) -> c_void_p:
        attributes = self.make("primitive_attr", "primitive_attr_create")
        self._apply("primitive_attr", attributes, settings)
        if post_ops:
            chain = self.make("post_ops", "post_ops_create")
            self._apply("post_ops", chain, post_ops)
            self.dnnl.call("primitive_attr_set_post_ops", attributes, chain)
        return attributes

    def descriptor(self, tensor: Tensor) -> c_void_p:
        dtype = constants.DATA_TYPE.values[tensor.dtype]
        layout: Any
        if tensor.tag is not None:
            how, layout = "string_tag", c_char_p(tensor.tag.encode())
        elif tensor.strides is not None:
            how, layout = "strides", _dims(tensor.strides)
        else:
            how, layout = "tag", _TAG_ANY
        shape = len(tensor.dims), _dims(tensor.dims), dtype
        md = self.make("memory_desc", f"memory_desc_create_with_{how}", *shape, layout)
        if tensor.tag is not None and tensor.strides is not None:
            self.dnnl.fields.set_strides(md, tensor.strides)
        if tensor.compensation:
            self.dnnl.fields.set_compensation(md, tensor.compensation)
        if tensor.offset:
            self.dnnl.fields.set_offset(md, tensor.offset)
        return md

    def argument_descriptor(self, pd: c_void_p, arg: int) -> c_void_p | None:
        """Return the descriptor that the primitive expects, or None if it has no such buffer."""
        md = c_void_p(self.dnnl.c.dnnl_primitive_desc_query_md(pd, _QUERY_EXEC_ARG_MD, arg))
        return md if md.value and self.dims(md) else None

    def own_scratchpad(self, pd: c_void_p) -> int:
        """Return the bytes that the library will allocate for itself."""
        size = c_int64()
        self.dnnl.call("primitive_desc_query", pd, _QUERY_MEMORY_CONSUMPTION, 0, byref(size))
        return size.value

    def dims(self, md: c_void_p) -> tuple[int, ...]:
        count, dims = c_int(), ctypes.POINTER(c_int64)()
        self.dnnl.call("memory_desc_query", md, _QUERY_NDIMS, byref(count))
        self.dnnl.call("memory_desc_query", md, _QUERY_DIMS, byref(dims))
        return tuple(dims[: count.value])

    def dtype(self, md: c_void_p) -> str:
        value = c_int()
        self.dnnl.call("memory_desc_query", md, _QUERY_DATA_TYPE, byref(value))
        return {v: name for name, v in constants.DATA_TYPE.values.items()}[value.value]

    def size(self, md: c_void_p) -> int:
        """Return the bytes that a buffer needs.

        The library says 0 for one that starts at an offset, and for one value with strides of 0.
        """
        if offset := self.dnnl.fields.offset(md):
            with self.inner() as scope:
                start = scope.make("memory_desc", "memory_desc_clone", md)
                self.dnnl.fields.set_offset(start, 0)
                size: int = self.dnnl.c.dnnl_memory_desc_get_size(start)
        else:
            size = self.dnnl.c.dnnl_memory_desc_get_size(md)
        element = -(-constants.BITS[self.dtype(md)] // 8)
        return max(size, element * all(self.dims(md))) + offset * element

    def _apply(self, kind: str, handle: c_void_p, calls: Sequence[Call]) -> None:
        for call in calls:
            function = f"{kind}_{call.c_name or call.name}{call.c_suffix}"
            self.dnnl.call(function, handle, *map(self._pass, call.arguments))

    def _pass(self, value: model.Value) -> Any:
        match value:
            case model.COnly():
                return self._pass(value.value)
            case Tensor():
                return self.descriptor(value)
            case model.Tensors():
                return (c_void_p * len(value.values))(*map(self.descriptor, value.values))
            case model.Enum() | model.Arg():
                return c_int64(value.value)
            case model.Dims():
                return _dims(value.values)
            case model.Floats():
                return (c_float * len(value.values))(*value.values)
            case model.Engine():
                return self.engine_for(value.host)
            case float():
                return c_float(value)
            case int():  # a register holds an `int` and a `dnnl_dim_t` alike
                return c_int64(value)
        return None


def _dims(values: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * constants.MAX_DIMS)(*values)
