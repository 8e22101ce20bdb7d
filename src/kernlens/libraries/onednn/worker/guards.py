"""Buffers between guard pages and canaries.

A buffer rarely fills its pages, so only one end can touch a guard. A kernel therefore runs twice,
once for each end, and canaries fill the slack at the other.

A fault opens the page, full of canaries, and the kernel goes on. A page that stays clean was read;
one that doesn't shows how far the write went. Nothing here depends on the processor.
"""

import ctypes
import mmap
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_size_t, c_void_p
from typing import Any

from kernlens.libraries.reproducing.jobs import Violation

_PAGE = mmap.PAGESIZE
_GUARD_BYTES = 32 << 20  # address space only
# Not NaN or 0xFF: a sum post-op leaves NaN as it is, and u8 saturates to 0xFF.
_CANARY = 0xA5
_NO_ACCESS = 0
_OPEN = mmap.PROT_READ | mmap.PROT_WRITE
_SA_SIGINFO = 4
_FAULT_ADDRESS_AT = 16

_libc = ctypes.CDLL(None, use_errno=True)
_Handler = ctypes.CFUNCTYPE(None, c_int, c_void_p, c_void_p)


class _Sigaction(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_byte * 128),
        ("flags", c_int),
        ("restorer", c_void_p),
    )


class GuardedBuffer:
    def __init__(self, name: str, size: int, *, at_start: bool) -> None:
        self.name, self.size = name, size
        room = -(-size // _PAGE) * _PAGE
        self._map = mmap.mmap(-1, room + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._map))
        body = self._base + _GUARD_BYTES
        self.address = body if at_start else body + room - size
        self._slack = (body + size if at_start else body), room - size
        self._faults: dict[int, int] = {}
        self._guards = self._base, body + room

    def arm(self) -> None:
        ctypes.memset(self._slack[0], _CANARY, self._slack[1])
        self._faults.clear()
        for guard in self._guards:
            _protect(guard, _GUARD_BYTES, _NO_ACCESS)

    def disarm(self) -> None:
        for guard in self._guards:
            _protect(guard, _GUARD_BYTES, _OPEN)

    def close(self) -> None:
        self._map.close()

    def absorb(self, address: int) -> bool:
        """Open the page at a faulting address, if it is one of this buffer's guards."""
        if not self._base <= address < self._base + len(self._map):
            return False
        page = address - address % _PAGE
        if page not in self._faults:  # two threads can fault on one page
            self._faults[page] = address
            _protect(page, _PAGE, _OPEN)
            ctypes.memset(page, _CANARY, _PAGE)
        return True

    def violations(self) -> Iterator[Violation]:
        """Yield at most one for each end: a write if there was any, else a read."""
        spans = [self._slack, *((page, _PAGE) for page in self._faults)]
        written = [at - self.address for span in spans for at in _dirty_ends(*span)]
        touched = [at - self.address for at in self._faults.values()]
        for before in (True, False):
            if ends := [offset for offset in written if (offset < 0) == before]:
                yield Violation(self.name, "write", min(ends), self.size, max(ends) - min(ends) + 1)
            elif reads := [offset for offset in touched if (offset < 0) == before]:
                yield Violation(self.name, "read", reads[0], self.size, None)


@contextmanager
def watching(buffers: Sequence[GuardedBuffer], before_death: Callable[[], None]) -> Iterator[None]:
    """Absorb faults in the buffers' guards. Any other fault still ends the process."""

    def on_fault(number: int, info: int, context: Any) -> None:
        address = c_size_t.from_address(info + _FAULT_ADDRESS_AT).value
        if not any(buffer.absorb(address) for buffer in buffers):
            _libc.sigaction(signal.SIGSEGV, ctypes.byref(previous), None)
            before_death()

    action, previous = _Sigaction(handler=_Handler(on_fault), flags=_SA_SIGINFO), _Sigaction()
    _libc.sigaction(signal.SIGSEGV, ctypes.byref(action), ctypes.byref(previous))
    try:
        yield
    finally:
        _libc.sigaction(signal.SIGSEGV, ctypes.byref(previous), None)


def _protect(address: int, length: int, access: int) -> None:
    if _libc.mprotect(c_void_p(address), c_size_t(length), access):
        raise OSError(ctypes.get_errno(), "mprotect failed")


def _dirty_ends(address: int, length: int) -> tuple[int, ...]:
    """Return the addresses of the first and last byte that are no longer canaries."""
    data, canary = ctypes.string_at(address, length), bytes([_CANARY])
    if not (tail := len(data.lstrip(canary))):
        return ()
    return address + length - tail, address + len(data.rstrip(canary)) - 1
