"""What a reader lost or doubted, in words."""

from collections.abc import Iterator

from kernlens.model.profile import Profile
from kernlens.units import counted


def warnings_of(profile: Profile) -> Iterator[str]:
    for part in (profile, *profile.companions):
        yield from part.warnings
        if part.losses.count:
            shown = [
                f"{loss.source} line {loss.line} ({loss.reason})" for loss in part.losses.examples
            ]
            if more := part.losses.count - len(shown):
                shown.append(f"and {more:,} more")
            yield f"{counted(part.losses.count, 'damaged record')} left out: {'; '.join(shown)}."
