"""What one verbose line says about a primitive, the same for every dialect."""

from functools import lru_cache

from kernlens.libraries.onednn.verbose import work
from kernlens.libraries.onednn.verbose.dims import tensor_dims
from kernlens.libraries.onednn.verbose.fields import Fields
from kernlens.libraries.onednn.verbose.grammar import CACHED, Dims
from kernlens.libraries.onednn.verbose.tensors import OVERFLOW, Tensor, format_v0_tensors

FUSED_RELU = "convolution_relu"
"""A kind of its own until 0.17, and a convolution with a post-op since."""


class Primitive(Fields):
    __slots__ = ()

    @property
    def dims(self) -> tuple[Dims | None, ...]:
        """The logical dimensions of each of `tensors`; None where absent or not derivable."""
        return tensor_dims(self)

    @property
    def shape(self) -> str:
        return self.problem.text

    @property
    def dtype(self) -> str | None:
        """`f32`, or the main tensors' types where they differ: `u8:s8:f32`."""
        return _describe(self.tensors)[0]

    @property
    def layout(self) -> str | None:
        """`acdb`, or the main tensors' layouts where they differ: `abcd:Acdb8a:aBcd8b`."""
        return _describe(self.tensors)[1]

    @property
    def fusion(self) -> str | None:
        """The post-ops, `sum+relu`; empty if there are none."""
        if self.attributes is None:
            return "relu" if self.op == FUSED_RELU else None
        return "+".join([op.name.removeprefix("eltwise_") for op in self.attributes.post_ops])

    @property
    def flops(self) -> float | None:
        return work.flops(self)

    @property
    def bytes_moved(self) -> float | None:
        return work.bytes_moved(self)

    def __str__(self) -> str:
        aux = " ".join(f"{key}:{value}" for key, value in self.aux)
        end = (aux, self.shape, *self.extra_fields)
        if self.tensors and self.tensors[0].v0_format:
            tensors = format_v0_tensors(self.tensors)
            return ",".join((self.op, self.impl, self.prop_kind, tensors, *end))
        tensors = " ".join(map(str, self.tensors)) or OVERFLOW
        attributes = () if self.attributes is None else (str(self.attributes),)
        start = (self.engine, self.op, self.impl, self.prop_kind)
        return ",".join((*start, tensors, *attributes, *end))


_MINOR = ("bia", "ws", "stats", "scale", "shift", "diff_bia", "diff_scale", "diff_shift")


@lru_cache(CACHED)
def _describe(tensors: tuple[Tensor, ...]) -> tuple[str | None, str | None]:
    main = [t for t in tensors if t.present and not t.name.startswith(_MINOR)]
    return _joined([t.dtype for t in main]), _joined([t.layout or t.v0_format for t in main])


def _joined(values: list[str | None]) -> str | None:
    if len(set(values)) > 1:
        return ":".join(value or "?" for value in values)
    return values[0] if values else None
