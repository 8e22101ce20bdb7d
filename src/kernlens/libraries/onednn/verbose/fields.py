"""The fields of a verbose line, as parsed. Primitive adds what follows from them."""

from typing import NamedTuple

from kernlens.libraries.onednn.verbose.attributes import Attributes
from kernlens.libraries.onednn.verbose.auxiliary import Auxiliary
from kernlens.libraries.onednn.verbose.problems import Problem
from kernlens.libraries.onednn.verbose.tensors import Tensor


class Fields(NamedTuple):
    """A parsed line, from the engine to the problem. What its dialect does not print is None."""

    engine: str
    """`cpu`, `gpu`, `gpu:1`, or `cpu2gpu` for a reorder across engines."""
    op: str
    """As printed: `pooling_v2`."""
    kind: str
    """As 3.x names it: `pooling`."""
    impl: str
    prop_kind: str
    tensors: tuple[Tensor, ...]
    attributes: Attributes | None
    aux: Auxiliary
    extra_fields: tuple[str, ...]
    """Comma-separated fields that no known version prints."""
    problem: Problem

    def tensor(self, *names: str) -> Tensor | None:
        """Return the first tensor that is present under one of the names."""
        return next((t for t in self.tensors if t.name in names and t.present), None)

    def parameter(self, key: str) -> str | None:
        """Return a value of the auxiliary field, such as `alg`, `axis` or `flags`."""
        return dict(self.aux).get(key)
