"""Turns on the logs of oneDNN and MKL for one step, and notes when each record was printed.

Both print to C's `stdout`, which for that step is a socket of ours. The kernel stamps each write,
and that time says which op made the call. Python's own output and file descriptor 1 are left
alone, and whatever else C code prints is passed on. It needs Linux with glibc.
"""

from __future__ import annotations

import ctypes
import math
import os
import platform
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Any

_VARIABLES = ("ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE", "MKL_VERBOSE")
_MARKS = (b"onednn_verbose,", b"dnnl_verbose,", b"MKL_VERBOSE ")
_SO_TIMESTAMPNS = 35
_LINE_BUFFERED = 1
_BUFFER_BYTES = 1 << 14
_MOST_RECORDS = 5000
_TIMESPEC = struct.Struct("ll")


class LibraryLog:
    headers: list[str] = []  # noqa: RUF012 - a library prints its header once in a process

    @classmethod
    def start(cls, torch: Any, with_mkl: bool) -> LibraryLog | None:
        asked_by_user = any(os.environ.get(name, "0") != "0" for name in _VARIABLES)
        if asked_by_user or platform.libc_ver()[0] != "glibc" or not hasattr(torch._C, "_verbose"):
            return None
        return cls(torch, with_mkl)

    def __init__(self, torch: Any, with_mkl: bool) -> None:
        self.records: list[tuple[int, str]] = []
        """Each call's record, with its `perf_counter_ns`."""
        self.complete = True
        self._torch, self._with_mkl = torch, with_mkl and torch.backends.mkl.is_available()
        self._since: float = math.inf
        self._libc = libc = ctypes.CDLL(None)
        libc.fdopen.restype = ctypes.c_void_p
        self._reader, self._writer = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._reader.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._writer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        # A writer may hold the GIL, so waiting for our reader could be waiting for ever.
        self._writer.setblocking(False)
        self._file = ctypes.c_void_p(libc.fdopen(os.dup(self._writer.fileno()), b"w"))
        libc.setvbuf(self._file, None, _LINE_BUFFERED, _BUFFER_BYTES)
        self._stdout = ctypes.c_void_p.in_dll(libc, "stdout")
        self._original = self._stdout.value
        self._offset = time.perf_counter_ns() - time.time_ns()
        self._thread = threading.Thread(target=self._read, name="kernlens", daemon=True)
        self._thread.start()
        self._stdout.value = self._file.value
        self._set_level(2)
        if self._with_mkl:  # its first record takes half a second, to measure the CPU's clock
            ones = torch.ones(2, 2, dtype=torch.float64, device="cpu")
            torch.mm(ones, ones)
        self._since = time.perf_counter_ns()

    def _set_level(self, level: int) -> None:
        torch = self._torch
        if torch.backends.mkldnn.is_available():
            torch._C._verbose.mkldnn_set_verbose(level)
        if self._with_mkl:
            torch._C._verbose.mkl_set_verbose(min(level, 1))

    def abandon(self) -> None:
        self._set_level(0)
        self._stdout.value = self._original

    def stop(self) -> None:
        self.abandon()
        self.complete &= not self._libc.ferror(self._file)
        self._libc.fclose(self._file)
        self._writer.shutdown(socket.SHUT_WR)
        self._thread.join()
        self._writer.close()
        self._reader.close()

    def _read(self) -> None:
        pending = b""
        while True:
            data, stamps, _, _ = self._reader.recvmsg(1 << 18, socket.CMSG_SPACE(_TIMESPEC.size))
            if not data:
                break
            seconds, ns = _TIMESPEC.unpack(stamps[0][2])
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                self._take(line, seconds * 10**9 + ns + self._offset)
        self._pass_on(pending)

    def _take(self, line: bytes, ns: int) -> None:
        if not line.startswith(_MARKS):
            self._pass_on(line + b"\n")
            return
        text = line.decode(errors="replace")
        if ",info," in text or text.startswith(("MKL_VERBOSE oneMKL", "MKL_VERBOSE Intel")):
            self.headers.append(text)
        elif ns < self._since:
            return
        elif len(self.records) < _MOST_RECORDS:
            self.records.append((ns, text))
        else:
            self.complete = False

    def _pass_on(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                data = data[os.write(1, data) :]
