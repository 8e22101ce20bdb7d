"""The commands for a whole profile: one for each distinct kernel, in order of first appearance."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.libraries.onednn.benchdnn.conditions import Conditions
from kernlens.libraries.onednn.benchdnn.flags import Untranslatable
from kernlens.libraries.onednn.benchdnn.translation import Translation, translate
from kernlens.libraries.onednn.benchdnn.verify import Verification
from kernlens.libraries.onednn.benchdnn.versions import Version
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.reproducing.setups import with_variables
from kernlens.model.costs import CREATE_TIME
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel


class KernelCommand(NamedTuple):
    kernel: Kernel
    translation: Translation | None
    skipped: str | None = None
    """Why there is no translation."""


@dataclass
class Script:
    entries: list[KernelCommand]
    """With a sequence, one for each call; equal calls share one."""
    distinct: list[KernelCommand]
    target: Version
    conditions: Conditions
    mode: str | None = None
    verifications: dict[Kernel, Verification] = field(default_factory=dict)

    @property
    def skipped(self) -> int:
        return sum(entry.translation is None for entry in self.distinct)

    def lines(self) -> Iterator[str]:
        """Yield the lines of a shell script. A kernel's notes stand above its first call."""
        yield from self.conditions.comment
        written: dict[Kernel, str] = {}
        for entry in self.entries:
            if entry.kernel not in written:
                *comments, written[entry.kernel] = self.lines_of(entry)
                yield from comments
            yield written[entry.kernel]

    def lines_of(self, entry: KernelCommand) -> list[str]:
        if entry.translation is None:
            return [f"# skipped: {entry.skipped}"]
        return [*entry.translation.comments, self.as_logged(entry.translation.command(self.mode))]

    def as_logged(self, command: str) -> str:
        """Programs split these lines into words, so variables go in front only for a limit."""
        return with_variables(self.conditions.variables if self.conditions.limited else {}, command)

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {key: "; ".join(value) if isinstance(value, list) else value for key, value in items}
            for items in (self._row(entry).items() for entry in self.entries)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "target": str(self.target),
            "environment": self.conditions.variables,
            "rows": list(map(self._row, self.entries)),
        }

    def _row(self, entry: KernelCommand) -> dict[str, Any]:
        translation, verification = entry.translation, self.verifications.get(entry.kernel)
        return {
            "id": entry.kernel.id,
            "line": entry.kernel.line,
            "command": self.as_logged(translation.command(self.mode)) if translation else None,
            "assumed": list(translation.assumed) if translation else [],
            "inexact": list(translation.inexact) if translation else [],
            "skipped": entry.skipped,
            "status": verification.status if verification else None,
            "detail": (verification.detail or None) if verification else None,
        }


def write_script(
    profile: Profile,
    target: Version,
    *,
    selection: Selection | None = None,
    top: int | None = None,
    mode: str | None = None,
    sequence: bool = False,
) -> Script:
    """Translate the selected kernels. A sequence needs a profile read with Detail.CALLS."""
    profile = _with_primitives(profile)
    selection = selection or Selection()
    selection.require_match(profile)
    costs = {
        site: c.total for site, c in selection.costs(profile).items() if isinstance(site, Kernel)
    }
    kept = set(sorted(costs, key=costs.__getitem__, reverse=True)[:top]) if top else costs
    by_kernel = {kernel: _entry(kernel, target) for kernel in costs if kernel in kept}
    distinct = list(by_kernel.values())
    entries = list(_calls(profile, by_kernel)) if sequence else distinct
    if not entries:
        raise KernlensError(f"{profile.label} has no calls to put in order. Leave out --sequence.")
    return Script(entries, distinct, target, Conditions.of(profile.runs[0]), mode)


def _with_primitives(profile: Profile) -> Profile:
    if not profile.pooled() and CREATE_TIME in profile.metrics:  # a log of creations alone
        profile = replace(profile, metrics=[CREATE_TIME])
    for part in (profile, *profile.companions):
        if any(map(primitive_of, part.pooled())):
            return part
    if profile.format == "onednn":
        raise KernlensError(
            f"{profile.label} has no line of a primitive's execution, and benchdnn commands are "
            "written from those. Run the program with ONEDNN_VERBOSE=1."
        )
    raise KernlensError(
        f"{profile.label} is a profile in the format {profile.format}, but benchdnn runs only "
        "oneDNN's kernels. Get their log with `kernlens record -o DIR -- COMMAND`."
    )


def _entry(kernel: Kernel, target: Version) -> KernelCommand:
    try:
        if (primitive := primitive_of(kernel)) is None:
            raise Untranslatable("it is not a oneDNN primitive")
        return KernelCommand(kernel, translate(primitive, target))
    except Untranslatable as reason:
        # The name of a graph partition is free text, which must not end the comment.
        name = " ".join(filter(None, (kernel.op, kernel.shape))).encode("unicode_escape").decode()
        return KernelCommand(kernel, None, f"{reason} ({name}, kernel {kernel.id})")


def _calls(profile: Profile, by_kernel: dict[Kernel, KernelCommand]) -> Iterator[KernelCommand]:
    for run in profile.runs:
        for calls in run.calls:
            entries = [by_kernel.get(kernel) for kernel in calls.kernels]
            yield from filter(None, map(entries.__getitem__, calls.index))
