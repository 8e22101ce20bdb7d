"""An input as UTF-8 bytes, whatever its compression and encoding. It is read once, in order."""

import codecs
import contextlib
import io
import json
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.readers.logs.wrappers import unwrapper
from kernlens.readers.request import Request

HEAD_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22
READ_AHEAD_FROM_BYTES = 1 << 25
_PIPE_BYTES = 1 << 20


class Source:
    def __init__(self, path: Path | None, request: Request) -> None:
        """Open a file, or standard input for None."""
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.caveats: list[Caveat] = []
        """Why the input ended early, if it did."""
        self.compressed = False
        self._request = request
        self._read_bytes = HEAD_BYTES
        self._file = self._open()
        self.modified_at = os.fstat(self._file.fileno()).st_mtime if path else None
        self._chunks = self._unwrapped(self._decoded(self._unpacked(self._raw())))
        try:
            self._start = _take(self._chunks, HEAD_BYTES)
        except BaseException:
            self._file.close()
            raise
        self.head = self._start[:HEAD_BYTES]
        """The first 64 KiB, to tell the format by."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield all the bytes, cut anywhere, and read about `size` at a time."""
        self._read_bytes = size or BLOCK_BYTES
        start, self._start = self._start, b""
        return filter(None, _chain(start, self._chunks))

    def blocks(self) -> Iterator[bytes]:
        """Yield runs of whole lines. Only the last can lack its line end; CRLF is left as it is."""
        blocks = self._whole_lines(self.chunks(), self.head)
        status = os.fstat(self._file.fileno())
        # A thread that waits on a pipe could not be interrupted.
        is_long = stat.S_ISREG(status.st_mode) and status.st_size >= READ_AHEAD_FROM_BYTES
        return _read_ahead(blocks) if is_long else blocks

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, without its line end."""
        number = 1
        for block in self.blocks():
            lines = split_lines(block)
            yield from enumerate(lines, number)
            number += len(lines)

    def _open(self) -> io.FileIO:
        try:
            if self.path is None:
                return io.FileIO(sys.stdin.fileno(), closefd=False)
            return io.FileIO(self.path)
        except (OSError, ValueError, AttributeError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> KernlensError:
        cause = getattr(error, "strerror", None) or error
        return KernlensError(f"{self.name}: cannot read it: {cause}.")

    def _raw(self) -> Iterator[bytes]:
        status = os.fstat(self._file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        if stat.S_ISFIFO(status.st_mode) and sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # a larger pipe only saves system calls
                fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        done = 0
        while not self._request.stop.is_set():
            try:
                chunk = self._file.read(self._read_bytes + self._rest_of_line(size is not None))
            except OSError as error:
                raise self._unreadable(error) from error
            if not chunk:
                break
            done += len(chunk)
            if self._request.progress:
                self._request.progress(done, size)
            yield chunk
        if self._request.stop.is_set():
            self.caveats.append(
                Caveat.of(
                    "interrupted", self.name, "interrupted, so this is only what was read so far."
                )
            )

    def _rest_of_line(self, seekable: bool) -> int:
        """Return how much to add to the next read so that it ends a line, which saves a copy."""
        if not seekable:
            return 0
        start = self._file.tell()
        self._file.seek(start + self._read_bytes)
        rest = self._file.read(1024).find(b"\n") + 1
        self._file.seek(start)
        return rest

    def _unpacked(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        start = _take(chunks, 10)
        chunks = _chain(start, chunks)
        if (packing := _packing(start)) is None:
            yield from chunks
            return
        self.compressed = True
        name, unpack, errors = packing
        with unpack(io.BufferedReader(ChunkFile(chunks))) as file:
            parts: list[bytes] = []
            size = 0
            try:
                # read1, unlike read, loses nothing when it meets the end of a cut file.
                while part := file.read1(self._read_bytes):
                    parts.append(part)
                    if (size := size + len(part)) >= self._read_bytes:
                        yield b"".join(parts)
                        parts, size = [], 0
            except EOFError:
                self.caveats.append(
                    Caveat.of(
                        "cut-short",
                        self.name,
                        "the {name} data is cut short, so this is only what it holds.",
                        name=name,
                    )
                )
            except errors as error:
                raise KernlensError(
                    f"{self.name}: its {name} data is corrupt ({error}). Get a fresh copy."
                ) from error
            if parts:
                yield b"".join(parts)

    def _decoded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        start = _take(chunks, 4)
        # A file that was emptied while its writer had it open starts with a hole, which is no text.
        text = re.sub(rb"^\0{4,}", b"", start)
        if (encoding := json.detect_encoding(text)) == "utf-8":
            yield from _chain(start, chunks)
        else:
            yield from map(str.encode, codecs.iterdecode(_chain(text, chunks), encoding, "replace"))

    def _unwrapped(self, chunks: Iterator[bytes], depth: int = 2) -> Iterator[bytes]:
        start = _take(chunks, HEAD_BYTES)
        chunks, head = _chain(start, chunks), start[:HEAD_BYTES]
        if depth and (unwrap := unwrapper(head)):
            chunks = self._unwrapped(map(unwrap, self._whole_lines(chunks, head)), depth - 1)
        yield from chunks

    def _whole_lines(self, chunks: Iterator[bytes], head: bytes) -> Iterator[bytes]:
        old_mac = b"\r" in head and b"\n" not in head
        pending: list[bytes | memoryview] = []
        held = 0
        # A pipe gives small chunks, so they are joined.
        while chunk := _take(chunks, self._read_bytes * 3 // 4):
            if old_mac:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
            if held + (chunk.find(b"\n") if end else len(chunk)) > limits.LINE_BYTES:
                raise KernlensError(
                    f"{self.name}: it has a line longer than {limits.LINE_BYTES >> 20} MiB, "
                    "which no profiler writes. Is it the right file?"
                )
            if end == len(chunk) and not held:
                yield chunk
            elif end:
                yield b"".join([*pending, memoryview(chunk)[:end]])
                pending, held = [], 0
            pending.append(chunk[end:])
            held += len(chunk) - end
        # After Ctrl-C the last line is cut at a random place, perhaps inside its time.
        if held and not self._request.stop.is_set():
            yield b"".join(pending)


class ChunkFile(io.RawIOBase):
    """A readable file over chunks of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def split_lines(block: bytes) -> list[str]:
    return block.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")


def _read_ahead(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Read and unpack the next block on another core, while the caller works on this one."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, blocks, b"")
        while block := following.result():
            following = pool.submit(next, blocks, b"")
            yield block


def _take(chunks: Iterator[bytes], size: int) -> bytes:
    taken = []
    while size > 0 and (chunk := next(chunks, None)) is not None:
        taken.append(chunk)
        size -= len(chunk)
    return b"".join(taken)


def _chain(start: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield start
    yield from chunks


def _packing(
    start: bytes,
) -> tuple[str, Callable[[BinaryIO], Any], tuple[type[Exception], ...]] | None:
    """Return the compression's name, how to open it, and what it raises on bad data."""
    if start.startswith(b"\x1f\x8b"):
        import gzip

        return "gzip", gzip.open, (OSError, zlib.error)
    if start.startswith(b"\xfd7zXZ\x00"):
        import lzma

        return "xz", lzma.open, (lzma.LZMAError,)
    if re.match(rb"BZh[1-9]1AY&SY", start):
        import bz2

        return "bzip2", bz2.open, (OSError,)
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", start):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        return "zstd", zstd.open, (zstd.ZstdError,)
    return None
