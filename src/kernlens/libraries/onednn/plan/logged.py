"""The parts of a logged primitive, checked and turned into the values of a plan."""

import math
import re
from dataclasses import dataclass, field, replace

from kernlens.libraries.onednn import verbose as onednn
from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.model import (
    Arg,
    Buffer,
    Compensation,
    Enum,
    Tensor,
    Unsupported,
    Values,
)
from kernlens.libraries.onednn.verbose.tags import LETTERS, split_tag

# Sums of these are exact in f32 in any order, so libraries can be held to a tight tolerance.
_FLOATS = Values(-15 / 16, 1 / 8, 16)
POSITIVE = Values(1 / 4, 1 / 8, 11)
# Even, because some kernels halve int8 weights; small, because others saturate at 16 bits.
_SIGNED = Values(-6, 2, 7)
_UNSIGNED = Values(0, 1, 8)
_NATURAL = Values(2, 2, 3)
_NEED_POSITIVE = re.compile("eltwise_(log|sqrt|pow)($|_)|binary_div")

_ASSUMED_OFFSET = 16
_LARGEST = 1 << 62
_RNN_COMPENSATION = 4 | 16
_KNOWN_FLAGS = 1 | 2 | 8 | _RNN_COMPENSATION


@dataclass
class Logged:
    primitive: onednn.Primitive
    """Complete, and spelled as 3.x does."""
    device: str
    assumptions: list[str] = field(default_factory=list)

    def assume(self, phrase: str) -> None:
        if phrase not in self.assumptions:
            self.assumptions.append(phrase)

    @property
    def attributes(self) -> onednn.Attributes:
        return self.primitive.attributes or onednn.Attributes()

    @property
    def backward(self) -> bool:
        return self.primitive.prop_kind.startswith("backward")

    @property
    def prop_kind(self) -> Enum:
        return Enum.of(constants.PROP_KIND, self.primitive.prop_kind)

    @property
    def forward_kind(self) -> Enum:
        """That of the primitive itself, or of the forward pass that goes before it."""
        return Enum.of(constants.PROP_KIND, "forward_training") if self.backward else self.prop_kind

    @property
    def algorithm(self) -> Enum:
        return Enum.of(constants.ALGORITHM, self.text("alg"))

    def text(self, key: str) -> str:
        if (value := self.primitive.parameter(key)) is None:
            raise Unsupported(f"the line does not show its {key}")
        return value

    def integer(self, key: str) -> int:
        return small(int(self.text(key)))

    def number(self, key: str) -> float:
        return float(self.text(key))

    def optional(self, logged_name: str, name: str | None = None) -> Tensor | None:
        found = self.each(logged_name, name)
        return found[0] if found else None

    def tensor(self, logged_name: str, name: str | None = None) -> Tensor:
        """Return a tensor as the caller gave it: with no layout if the library chose that."""
        return self._required(self.each(logged_name, name), logged_name)

    def pinned(self, logged_name: str, name: str | None = None) -> Tensor:
        """Return a tensor in its printed layout, whoever chose it."""
        return self._required(self.each(logged_name, name, pin=True), logged_name)

    def each(self, logged_name: str, name: str | None = None, *, pin: bool = False) -> list[Tensor]:
        pairs = zip(self.primitive.tensors, self.primitive.dims, strict=True)
        return [
            self._convert(tensor, dims, name or logged_name, pin)
            for tensor, dims in pairs
            if tensor.name == logged_name and tensor.present
        ]

    def input(self, tensor: Tensor, arg: str | Arg | None = None) -> Buffer:
        """Return a buffer of seeded values. Its argument is that of its name, unless given."""
        arg = arg or tensor.name.upper()
        arg = Arg.of(arg) if isinstance(arg, str) else arg
        return Buffer(tensor.name, arg, "input", self.values(tensor.dtype))

    def inputs(self, *tensors: Tensor | None) -> tuple[Buffer, ...]:
        return tuple(self.input(tensor) for tensor in tensors if tensor)

    def values(self, dtype: str) -> Values:
        """Return values that the type holds exactly, and that no fused function rejects."""
        names = [self.primitive.parameter("alg") or "", *(p.name for p in self.attributes.post_ops)]
        positive = any(map(_NEED_POSITIVE.match, names))
        if dtype[0] not in "su":
            return POSITIVE if positive or dtype == "e8m0" else _FLOATS
        if positive:
            return _NATURAL
        return _SIGNED if dtype[0] == "s" else _UNSIGNED

    @staticmethod
    def _required(found: list[Tensor], logged_name: str) -> Tensor:
        if not found:
            raise Unsupported(f"the line does not show its tensor {logged_name}")
        return found[0]

    def _convert(
        self, logged: onednn.Tensor, dims: onednn.Dims | None, name: str, pin: bool
    ) -> Tensor:
        if not dims:
            raise Unsupported(f"the line does not show the sizes of {logged.name}")
        if logged.kind == "sparse":
            raise Unsupported(f"{logged.name} is sparse, and the line does not show its entries")
        if logged.kind == "any" or (logged.chosen and not (pin and logged.kind == "blocked")):
            return described(name, dims, logged.dtype)
        if logged.kind != "blocked":
            raise Unsupported(f"the line does not describe the {logged.kind} layout of {name}")
        tensor = described(name, dims, logged.dtype, logged.tag, logged.strides)
        if "0" in logged.properties:
            self.assume(f"that {name} starts {_ASSUMED_OFFSET} elements into its buffer")
            tensor = replace(tensor, offset=_ASSUMED_OFFSET)
        return replace(tensor, compensation=_compensation(logged, len(dims)))


def outputs(*tensors: Tensor | None) -> tuple[Buffer, ...]:
    return tuple(Buffer(t.name, Arg.of(t.name.upper()), "output") for t in tensors if t)


def renamed(tensor: Tensor, name: str) -> Tensor:
    return replace(tensor, name=name)


def plain(name: str, dims: onednn.Dims, dtype: str | None) -> Tensor:
    return described(name, dims, dtype, LETTERS[: len(dims)])


def described(
    name: str,
    dims: onednn.Dims,
    dtype: str | None,
    tag: str | None = None,
    strides: onednn.Dims = (),
) -> Tensor:
    """Check what the library barely does: it makes a wrong descriptor from a wrong tag."""
    if dtype not in constants.BITS:
        raise Unsupported(f"{name} has the type {dtype}, which oneDNN 3.x lacks")
    if len(dims) > constants.MAX_DIMS or any(size < 0 for size in (*dims, *strides)):
        raise Unsupported(f"the line does not show valid sizes for {name}")
    if any(size > _LARGEST for size in (*dims, *strides)):
        raise Unsupported(f"it is too large: no memory could hold {name}")
    if tag is None:
        return Tensor(name, dims, dtype)
    order, blocks = split_tag(tag) or ("", "")
    blocked = re.findall("[a-z]", blocks)
    fits = len(order) == len(dims) and len(strides) in (0, len(dims))
    whole = set(blocked) == set(re.sub("[a-z]", "", order).lower())
    if not (fits and whole and len(blocked) <= constants.MAX_DIMS):
        raise Unsupported(f"the layout {tag} does not fit {name}, of {len(dims)} dimensions")
    if blocks and strides and _overlaps(dims, strides, blocks):
        raise Unsupported(f"the strides of {name} make its blocks overlap")
    return Tensor(name, dims, dtype, tag if blocks or not strides else None, strides or None)


def _overlaps(dims: onednn.Dims, strides: onednn.Dims, blocks: str) -> bool:
    """The library sizes a buffer by its longest dimension: too little if blocks overlap."""
    sizes = [(LETTERS.index(x), int(size)) for size, x in re.findall("([0-9]+)([a-z])", blocks)]
    steps = [
        -(-dim // math.prod(size for axis, size in sizes if axis == place))
        for place, dim in enumerate(dims)
    ]
    reach = math.prod(size for _, size in sizes)
    for stride, count in sorted(zip(strides, steps, strict=True)):
        if count > 1:
            if stride < reach:
                return True
            reach += stride * (count - 1)
    return False


def small(value: int) -> int:
    """Refuse what would wrap around in a C `int`."""
    if abs(value) >= 1 << 31:
        raise Unsupported(f"the number {value} is out of range")
    return value


def _compensation(tensor: onednn.Tensor, rank: int) -> Compensation | None:
    if not tensor.flags:
        return None
    parts = [re.fullmatch(r"(s8m|zpm)([0-9]{1,4})|(sa)([0-9]\.?[0-9]*)", x) for x in tensor.extras]
    if tensor.flags & ~_KNOWN_FLAGS or not all(parts):
        raise Unsupported(f"{tensor.name} has a compensation that only its own primitive can set")
    values = {part[1] or part[3]: part[2] or part[4] for part in parts if part}
    # That of RNN weights is not printed. It covers every dimension but the input channels.
    mask = ((1 << rank) - 1) & ~4 if tensor.flags & _RNN_COMPENSATION else int(values.get("s8m", 0))
    scale = float(values.get("sa", 1 if tensor.flags & 2 else 0))
    return Compensation(tensor.flags, mask, scale, int(values.get("zpm", 0)))
