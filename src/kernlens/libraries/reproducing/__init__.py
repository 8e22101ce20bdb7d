"""Running a model's kernels outside it. A library takes part through a `Reproducer`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kernlens import registry

if TYPE_CHECKING:
    from kernlens.libraries.reproducing.reproducer import Reproducer, ShellCommand
    from kernlens.model.profile import Profile
    from kernlens.model.sites import Kernel, Site


def reproducer_of(site: Site) -> Reproducer[Any] | None:
    problem = getattr(site, "problem", None)
    row = registry.library_named(problem.library) if problem else None
    return registry.module(row.reproducer).REPRODUCER if row and row.reproducer else None


def commands(kernel: Kernel, profile: Profile) -> list[ShellCommand]:
    """Return the shell commands that run a kernel as it was logged."""
    reproducer = reproducer_of(kernel)
    return reproducer.commands(kernel, profile) if reproducer else []
