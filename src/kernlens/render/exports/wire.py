"""Protocol Buffers' wire format, for one message or for millions of one layout.

Generated classes take microseconds a message, which is a minute for a long log. The encoding is
described at https://protobuf.dev/programming-guides/encoding/.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.uint8]
"""A message, or part of one, in each row."""


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def nested(field: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return varint(field << 3 | 2) + varint(len(body)) + body


def text(field: int, value: str) -> bytes:
    return nested(field, value.encode(errors="replace"))


def packed(field: int, values: Iterable[int]) -> bytes:
    return nested(field, *map(varint, values))


def number_rows(field: int, values: NDArray[np.int64]) -> Rows:
    """Encode values that are not negative. A varint may be padded, so all get the same width."""
    width = len(varint(int(values.max())))
    digits = np.empty((len(values), width), np.uint8)
    for place in range(width):
        digits[:, place] = (values >> 7 * place).astype(np.uint8) | 0x80
    digits[:, -1] &= 0x7F
    return _joined(varint(field << 3), digits)


def nested_rows(field: int, *parts: bytes | Rows) -> Rows:
    size = sum(len(part) if isinstance(part, bytes) else part.shape[1] for part in parts)
    return _joined(varint(field << 3 | 2) + varint(size), *parts)


def _joined(*parts: bytes | Rows) -> Rows:
    count = next(len(part) for part in parts if not isinstance(part, bytes))
    return np.hstack(
        [
            np.broadcast_to(np.frombuffer(part, np.uint8), (count, len(part)))
            if isinstance(part, bytes)
            else part
            for part in parts
        ]
    )
