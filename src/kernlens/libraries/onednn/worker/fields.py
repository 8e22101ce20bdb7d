"""The parts of a memory descriptor that no public call sets: offset, strides and compensation.

Applications get such descriptors from the library and pass them on. The structure is private and
varies with version and build, so each field is found by trial on a copy in our own memory. Only a
place that the library has been seen to read as that field is ever written to.
"""

import ctypes
import math
import struct
from collections.abc import Callable
from ctypes import byref, c_int64, c_void_p

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.model import Compensation, Unsupported

_QUERY_STRIDES, _QUERY_OFFSET, _QUERY_INNER_IDXS = 14, 259, 265
_PROBE_DIMS = 16, 48
# The first and last field together add an s32 for each of the 48 columns (thrice in older
# versions). Read at any other place, these bytes add nothing.
_PROBE = Compensation(flags=8, mask=0, scale=0, zero_point_mask=2)
_PROBE_GROWTH = 4 * _PROBE_DIMS[1]
_ROOM = 4096


class Fields:
    def __init__(self, c: ctypes.CDLL) -> None:
        self._c = c
        self._places: dict[str, int] = {}

    def offset(self, md: c_void_p) -> int:
        value = c_int64()
        self._c.dnnl_memory_desc_query(md, _QUERY_OFFSET, byref(value))
        return value.value

    def set_offset(self, md: c_void_p, offset: int) -> None:
        place = self._find("an offset", struct.pack("q", 12345), lambda x: self.offset(x) == 12345)
        _write(md, place, struct.pack("q", offset))

    def set_strides(self, md: c_void_p, strides: tuple[int, ...]) -> None:
        place = self._place_of(md, _QUERY_STRIDES, "blocks with strides")
        _write(md, place, struct.pack(f"{len(strides)}q", *strides))

    def set_compensation(self, md: c_void_p, compensation: Compensation) -> None:
        def has_grown(copy: c_void_p) -> bool:
            growth: int = self._c.dnnl_memory_desc_get_size(copy) - math.prod(_PROBE_DIMS)
            return growth > 0 and growth % _PROBE_GROWTH == 0

        place = self._find("compensation", _packed(_PROBE), has_grown, behind_layout=True)
        _write(md, place, _packed(compensation))

    def _find(
        self,
        what: str,
        probe: bytes,
        is_read: Callable[[c_void_p], bool],
        *,
        behind_layout: bool = False,
    ) -> int:
        if what not in self._places:
            plain = self._plain(what)
            for place in (
                range(len(plain), _ROOM // 2, 8) if behind_layout else range(0, len(plain), 8)
            ):
                copy = ctypes.create_string_buffer(plain, _ROOM)
                md = ctypes.cast(copy, c_void_p)
                _write(md, place, probe)
                if is_read(md):
                    return self._places.setdefault(what, place)
            raise _cannot(what)
        return self._places[what]

    def _plain(self, what: str) -> bytes:
        """Return a plain descriptor up to the end of its layout. Only zeros follow that."""
        md, dims = c_void_p(), (c_int64 * constants.MAX_DIMS)(*_PROBE_DIMS)
        s8 = constants.DATA_TYPE.values["s8"]
        if self._c.dnnl_memory_desc_create_with_strides(byref(md), 2, dims, s8, None):
            raise _cannot(what)
        try:
            end = self._place_of(md, _QUERY_INNER_IDXS, what) + ctypes.sizeof(dims)
            return ctypes.string_at(md, end)
        finally:
            self._c.dnnl_memory_desc_destroy(md)

    def _place_of(self, md: c_void_p, query: int, what: str) -> int:
        """A query for an array returns a pointer into the descriptor."""
        array = c_void_p()
        status = self._c.dnnl_memory_desc_query(md, query, byref(array))
        place = (array.value or 0) - (md.value or 0)
        if status or not 0 < place < _ROOM // 4:
            raise _cannot(what)
        return place


def _packed(compensation: Compensation) -> bytes:
    return struct.pack("Qifi", *compensation)


def _write(md: c_void_p, place: int, data: bytes) -> None:
    ctypes.memmove((md.value or 0) + place, data, len(data))


def _cannot(what: str) -> Unsupported:
    return Unsupported(f"kernlens cannot give this library a tensor that has {what}")
