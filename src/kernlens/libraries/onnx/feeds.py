"""Values for a node's inputs. Those that set a shape are worked out from the recorded outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernlens.libraries.onnx.graphs import Found
from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.model.ops import Argument

DTYPES = {
    "f64": "float64", "f32": "float32", "f16": "float16", "bool": "bool",
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip
_OF_POSITIVES = ("Sqrt", "Log", "Pow", "Div", "Reciprocal", "BatchNormalization", "Mod")
_TAKES_OUTPUT_SHAPE = {("Reshape", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Resize", 3)}
_INDEXED_ON_AXIS = ("Gather", "GatherElements", "ScatterElements")


class Feed(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int, ...]
    exactly: tuple[float, ...] | None = None
    between: tuple[float, float] = (-1, 1)
    """From the first up to, and without, the second."""

    @property
    def source(self) -> str:
        """The expression in `repro.py`."""
        if self.exactly is not None:
            return f'np.array({list(self.exactly)}, "{self.dtype}").reshape({self.dims})'
        low, high = self.between
        return f'np.array(random.{self._method}({low}, {high}, {self.dims}), "{self.dtype}")'

    def values(self, random: np.random.RandomState) -> NDArray[Any]:
        if self.exactly is not None:
            return np.array(self.exactly, self.dtype).reshape(self.dims)
        return np.array(getattr(random, self._method)(*self.between, self.dims), self.dtype)

    @property
    def _method(self) -> str:
        return "uniform" if "float" in self.dtype else "randint"


def feeds_of(found: Found, outputs: Sequence[Argument]) -> tuple[Feed, ...]:
    feeds = []
    for name, argument in found.inputs.items():
        place = list(found.node.input).index(name)
        if (
            argument.type not in DTYPES
            or argument.dims is None
            or min(argument.dims, default=0) < 0
        ):
            raise Unsupported(f"NumPy cannot hold its input {place}, of type {argument.type!r}")
        feed = Feed(name, DTYPES[argument.type], argument.dims)
        try:
            exact = _exact(found, place, [output.dims or () for output in outputs])
            between = _between(found, place, feed)
        except (LookupError, ArithmeticError, ValueError) as error:
            raise Unsupported("its recorded shapes do not fit its node in the model") from error
        feeds.append(
            feed._replace(exactly=None if exact is None else tuple(exact), between=between)
        )
    return tuple(feeds)


def _exact(found: Found, place: int, outputs: list[tuple[int, ...]]) -> Sequence[float] | None:
    op, result, axis = found.node.op_type, outputs[0], found.attribute("axis", None)
    if (op, place) in _TAKES_OUTPUT_SHAPE:
        return result
    if op == "Range":
        start, step = ((found.constant(at) or [usual])[0] for at, usual in ((0, 0), (2, 1)))
        limit = (found.constant(1) or [start + step * result[0]])[0]
        return [(limit - step * result[0], limit, step)[place]]
    if place == 0:
        return None
    pairs = list(zip(found.dims(0), result, strict=False))
    if op == "Slice":
        return _slice(found, place, pairs)
    if (op, place) == ("Resize", 2):
        return [(after + 0.01) / before if after != before else 1 for before, after in pairs]
    by_op = {
        "Tile": lambda: [after // before for before, after in pairs],
        "Pad": lambda: [*([0] * len(pairs)), *(after - before for before, after in pairs)],
        "TopK": lambda: [result[-1 if axis is None else axis]],
        "Split": lambda: [dims[axis or 0] for dims in outputs],
    }
    return by_op[op]() if place == 1 and op in by_op else None


def _slice(found: Found, place: int, pairs: list[tuple[int, int]]) -> Sequence[int]:
    count = found.dims(1)[0]
    axes = found.constant(3) or range(count)
    if len(found.node.input) > 3 and found.node.input[3] in found.inputs:
        axes = sorted(range(len(pairs)), key=lambda axis: pairs[axis][0] == pairs[axis][1])[:count]
    steps, given_starts, given_ends = (found.constant(at) for at in (4, 1, 2))
    steps = steps or [1] * count
    starts, ends = [], []
    for number, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        size, kept = pairs[axis]
        first = given_starts[number] if given_starts else 0
        if given_ends and not given_starts:
            first = slice(given_ends[number]).indices(size)[1] - kept * step
        starts.append(slice(first, None).indices(size)[0])
        ends.append(starts[-1] + kept * step)
    return (starts, ends, axes, steps)[place - 1]


def _between(found: Found, place: int, feed: Feed) -> tuple[float, float]:
    op = found.node.op_type
    if "float" in feed.dtype:  # a lone value is usually a scale
        return (0.5, 1.5) if op in _OF_POSITIVES or not feed.dims else (-1, 1)
    if feed.dtype == "bool":
        return 0, 2
    if feed.dtype.endswith("int8"):
        return (0, 128) if feed.dtype == "uint8" else (-64, 64)
    if op in _INDEXED_ON_AXIS and place == 1:
        return 0, found.dims(0)[found.attribute("axis", 0)]
    if op.endswith("EmbedLayerNormalization") and place == 0:
        return 0, found.dims(2)[0]
    if "Attention" in op and place > 2 and len(feed.dims) == 1:  # each sequence's length
        return found.dims(0)[1], found.dims(0)[1] + 1
    if op.endswith("ND") or (op.endswith("EmbedLayerNormalization") and place == 1):
        return 0, 1
    return 1, 2  # a mask that hides nothing, and a safe divisor
