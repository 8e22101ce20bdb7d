"""A framework's op with its arguments: the Problem of a PyTorch op or an ONNX node."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Argument(NamedTuple):
    """What the input does not say is None."""

    type: str | None
    """A tensor's element type, such as `f32`; else the profiler's word, such as `ScalarList`."""
    dims: tuple[int, ...] | None = None
    """None for what is not a tensor."""
    strides: tuple[int, ...] | None = None
    value: str | None = None
    """A scalar or a list of them, as the profiler printed it."""
    items: tuple["Argument", ...] = ()
    """The tensors of a list."""


class FrameworkOp(NamedTuple):
    library: str
    """`torch` or `onnx`."""
    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...] = ()

    @property
    def identity(self) -> Hashable:
        shapes = (part.dims for given in self.inputs for part in given.items or (given,))
        return self.name, tuple(filter(None, shapes))

    def changes_to(self, other: "FrameworkOp") -> Sequence[tuple[str, str, str]]:
        """The kernel's own fields say all that differs."""
        return ()
