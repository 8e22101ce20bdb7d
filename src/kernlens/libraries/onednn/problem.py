"""A oneDNN primitive as the model's Problem."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from kernlens.libraries.onednn.verbose import Primitive, differences, problem_key
from kernlens.model.sites import Kernel, Site


class PrimitiveProblem(NamedTuple):
    primitive: Primitive

    @property
    def library(self) -> str:
        return "onednn"

    @property
    def identity(self) -> Hashable:
        return problem_key(self.primitive)

    def changes_to(self, other: "PrimitiveProblem") -> Sequence[tuple[str, str, str]]:
        return differences(self.primitive, other.primitive)


def primitive_of(site: Site) -> Primitive | None:
    problem = site.problem if isinstance(site, Kernel) else None
    return problem.primitive if isinstance(problem, PrimitiveProblem) else None
