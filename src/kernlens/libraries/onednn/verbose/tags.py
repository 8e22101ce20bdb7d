"""Layout tags such as `aBcd8b`, and the names that MKL-DNN 0.x had for them.

A tag lists the dimensions from outermost to innermost. A capital is a blocked dimension, and its
blocks follow.
"""

import re
from functools import lru_cache

from kernlens.libraries.onednn.verbose.grammar import CACHED, Dims

LETTERS = "abcdefghijkl"

_TAG = re.compile(r"([A-Za-z]{1,12})((?:[1-9][0-9]{0,8}[a-z])*)")

# The logical order of the dimensions in each family of 0.x names: activations, weights, then the
# data, states and weights of an RNN.
_V0_ORDERS = ("x", "ncdhw", "goidhw", "tnc", "ldsnc", "ldigo")


@lru_cache(CACHED)
def split_tag(tag: str) -> tuple[str, str] | None:
    """Return a tag's order and its blocks, ("aBcd", "8b"); None if the text is not a tag."""
    found = _TAG.fullmatch(tag)
    if not found or "".join(sorted(found[1].lower())) != LETTERS[: len(found[1])]:
        return None
    return found[1], found[2]


def rank(tag: str | None) -> int | None:
    parts = split_tag(tag) if tag else None
    return len(parts[0]) if parts else None


def tag_of_v0_name(name: str) -> str | None:
    """Rename the dimensions of a 0.x format in logical order: `nChw8c` is `aBcd8b`."""
    found = _TAG.fullmatch(name)
    if not found:
        return None
    used = set(found[1].lower())
    for order in _V0_ORDERS:
        if used <= set(order):
            logical = "".join(letter for letter in order if letter in used)
            new = LETTERS[: len(logical)]
            tag = name.translate(str.maketrans(logical + logical.upper(), new + new.upper()))
            return tag if split_tag(tag) else None
    return None


def block_sizes(tag: str) -> dict[str, int]:
    """Return the size of the blocks of each dimension, by its letter; 1 for one that has none."""
    block = dict.fromkeys(LETTERS, 1)
    for size, letter in re.findall("([0-9]+)([a-l])", tag):
        block[letter] *= int(size)
    return block


def essence(tag: str, dims: Dims | None) -> str:
    """Drop what makes no difference in memory: the place of a dimension that has one outer step.

    The library rebuilds a tag from strides, so 2x1x4x1 in `acdb` can print as `acbd`.
    """
    parts = split_tag(tag)
    if parts is None or dims is None or len(dims) != len(parts[0]):
        return tag
    order, blocks = parts
    block = block_sizes(blocks)
    sizes = dict(zip(LETTERS, dims, strict=False))
    return "".join(c for c in order.lower() if not 0 <= sizes[c] <= block[c]) + blocks
