"""Where cost is booked: a timed kernel, or a sampled or simulated function."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol, Self, TypeAlias


def _short_id(text: str) -> str:
    # 40 bits: two of 200,000 kernels share an id in 2% of such logs; at 32 bits it is nearly all.
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()


class Role(StrEnum):
    COMPUTE = "compute"
    DATA_MOVEMENT = "data movement"
    COMMUNICATION = "communication"
    WAITING = "waiting"
    """For a device or another thread, whose own work is counted elsewhere."""
    OVERHEAD = "overhead"
    """In no op: the interpreter, or what a step does outside its model."""


class Problem(Protocol):
    """What a kernel computes, in its library's own terms."""

    @property
    def library(self) -> str:
        """Its row in the registry's libraries, which says how to run it again."""

    @property
    def identity(self) -> Hashable:
        """Equal for the same operation on the same sizes, whatever the types and layouts."""

    def changes_to(self, other: Self) -> Sequence[tuple[str, str, str]]:
        """Return each field that differs, with its value here and there."""


class Field(NamedTuple):
    """A text attribute of Kernel that users see."""

    name: str
    groups: bool = False
    """Whether --by takes it."""
    change: str | None = None
    """How a comparison says that it differs; None if it tells one problem from another."""


# Grouping, JSON, CSV, Parquet, the page and comparisons all follow this list.
KERNEL_FIELDS = (
    Field("op", groups=True),
    Field("prop_kind", groups=True, change="changed prop kind"),
    Field("impl", groups=True, change="changed implementation"),
    Field("shape", groups=True),
    Field("dtype", groups=True, change="changed data type"),
    Field("layout", change="changed layout"),
    Field("fusion", change="changed fusion"),
    Field("device", change="moved to another device"),
    Field("node", change="changed its name"),
)


@dataclass(frozen=True, slots=True)
class Kernel:
    """One timed operation. A field that its format does not print is None."""

    key: str
    """Every printed field but the times. It alone decides which calls are the same kernel."""
    op: str = field(compare=False)
    prop_kind: str | None = field(default=None, compare=False)
    shape: str | None = field(default=None, compare=False)
    impl: str | None = field(default=None, compare=False)
    device: str | None = field(default=None, compare=False)
    dtype: str | None = field(default=None, compare=False)
    layout: str | None = field(default=None, compare=False)
    fusion: str | None = field(default=None, compare=False)
    node: str | None = field(default=None, compare=False)
    """The name of its node or layer in the model."""
    flops: float | None = field(default=None, compare=False)
    """Floating-point operations in one call, for the ops that compute more than they move."""
    bytes_moved: float | None = field(default=None, compare=False)
    line: str | None = field(default=None, compare=False)
    """Its first record in the log, mended, from the marker to the time."""
    role: Role = field(default=Role.COMPUTE, compare=False)
    is_reference: bool = field(default=False, compare=False)
    """Its library says that it ran plain fallback code, for lack of a tuned kernel."""
    problem: Problem | None = field(default=None, compare=False, repr=False)

    @property
    def id(self) -> str:
        return _short_id(self.key)


@dataclass(frozen=True, slots=True)
class Function:
    """Code that was sampled or simulated. A helper is one site for each op that called it."""

    name: str
    library: str | None = None
    file: str | None = None
    kind: Literal["kernel", "overhead"] = "overhead"
    op: str | None = None
    """For a kernel, the op that it computes; for overhead, its category, if known."""
    kernel: Kernel | None = None
    """The logged call during which it was sampled."""

    @property
    def id(self) -> str:
        # Paths are left out: they differ between builds of the same code.
        return _short_id(self.name)


Site: TypeAlias = Kernel | Function
