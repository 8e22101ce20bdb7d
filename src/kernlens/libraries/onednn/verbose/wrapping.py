"""Where a verbose line has spaces, for putting a wrapped one together again."""

import re

_TENSOR = r"(?:diff_)?(?:src|wei|bia|dst|data|diff|ws|stats?|scale|shift|msk|qry|key|val)"
_AFTER_A_SPACE = (
    # After a memory descriptor, of 1.0 and later, of 0.x, and of a graph.
    (
        re.compile(r"(?::f[\da-f]+(?::\w[\w.]*)*(?:_mask\d+)?|:::)$"),
        re.compile(rf"{_TENSOR}\w*:"),
    ),
    (
        re.compile(r"^(?:f[a-z]+|in|dt):\w+$"),
        re.compile(r"(?:f(?:src|wei|bia|dst|data|diff|ws|mt)|out):"),
    ),
    (re.compile(r"^(?:in|out)\d+_.*\w$"), re.compile(r"(?:in|out)\d+_")),
    (re.compile(r"^data:.*;$"), re.compile(r"filter:")),
    (re.compile(r":.*[^-+]$"), re.compile(r"attr-|rnn_\w+:")),
    (
        re.compile(r"^(?:alg|alpha|axis|p|direction|activation|bs):.*[^:e]$|^alg:.*[^:]$"),
        re.compile(r"(?:alpha|beta|axis|group|group_size|p|eps|direction|activation|flags):"),
    ),
)


def space_between(left: str, right: str) -> bool:
    """Return whether the text on the two sides of a line break had a space between."""
    if left.endswith(" ") or right.startswith(" "):
        return False
    token = left[max(left.rfind(" "), left.rfind(",")) + 1 :][-200:]
    return any(after.match(right) and before.search(token) for before, after in _AFTER_A_SPACE)
